"""Networks, evidence, queries and results. Imports nothing else of OVERMIND."""
