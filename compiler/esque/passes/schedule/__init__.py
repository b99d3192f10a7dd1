"""Shapes loops for vectors and threads, and marks them for the back end."""
