"""Overseer, allocator, consumer and producer, and the one runner that drives them."""
