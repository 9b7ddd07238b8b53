"""Benchmarks: the product against its peers, and against itself."""
