"""The ways to write an expression. Each takes the generator and a type, and returns text."""

from fuzz.productions import arithmetic, control, functions, idioms, kernels, tensors  # noqa: F401
