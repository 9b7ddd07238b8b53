"""Bucket elimination, exact or in mini-buckets: orders, plans and table arithmetic."""
