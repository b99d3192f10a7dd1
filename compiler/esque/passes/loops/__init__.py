"""Passes that move, merge and skip loops."""
