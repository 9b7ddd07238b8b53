"""Engines for the questions beyond the best explanation: rankings, posteriors, clashes and batches."""
