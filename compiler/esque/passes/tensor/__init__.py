"""From calls and tensor operations to loops over scalars, with explicit checks."""
