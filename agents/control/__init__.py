"""The control law. It sees only unit-free factors and imports nothing else of OVERMIND."""
