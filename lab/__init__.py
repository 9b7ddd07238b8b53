"""Benchmarks, performance profiles and the papers' experiments."""
