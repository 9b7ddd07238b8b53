"""Ways to make a problem smaller or tighter that keep one of its optima."""
