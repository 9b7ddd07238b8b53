"""Burgess's on-line maintenance test bed: a half adder that fails, and an agent that keeps it working."""
