"""Engines that improve solutions by local change. They prove nothing."""
