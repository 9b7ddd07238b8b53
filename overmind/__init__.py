"""OVERMIND: most probable explanations, by a deadline and with a proven bound."""
