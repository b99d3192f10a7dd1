"""Lowering: from the typed tree of a program without errors to CEIR.

Tuples and structs become their leaves, mutation becomes SSA, and type and function arguments are
specialised away. `program` makes each instance once; a `frame.Frame` lowers one body by the rules
that the other modules here register, one for each kind of node.
"""

from esque.lower import builtins, calls, derivatives, expressions, loops, patterns, statements
from esque.lower.program import Entry, lower

__all__ = ["Entry", "lower"]

# Importing these registers their rules.
del builtins, calls, derivatives, expressions, loops, patterns, statements
