"""Passes that do away with tensors, or with traffic to them."""
