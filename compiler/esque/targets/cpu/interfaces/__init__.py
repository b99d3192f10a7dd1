"""What wraps an entry for its callers: C, with a header, and Python, with tables of arguments."""
