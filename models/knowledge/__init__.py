"""Bayesian Knowledge Bases: their rules, their faults, and their form for the engines."""
