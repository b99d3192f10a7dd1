"""Lowering: from the typed tree of a program without errors to CEIR.

Tuples and structs become their leaves, mutation becomes SSA, and type and function arguments are
specialised away. `program` makes each instance once; a `frame.Frame` lowers one body by the rules
that the other modules here register, one for each kind of node.
"""

# Importing these registers their rules. The other modules with rules come in through them.
from esque.lower import builtins, checks, expressions, statements  # noqa: F401
from esque.lower.program import Entry, fixed_at_f32, lower

__all__ = ["Entry", "fixed_at_f32", "lower"]
