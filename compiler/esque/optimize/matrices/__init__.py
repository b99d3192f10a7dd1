"""Finds matrix products among loop nests."""
