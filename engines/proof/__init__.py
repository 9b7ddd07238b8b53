"""Engines that cover the whole problem, and so give bounds and proofs."""
