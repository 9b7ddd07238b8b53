"""The library of tasks: per algorithm, its kernels and its performance model."""
