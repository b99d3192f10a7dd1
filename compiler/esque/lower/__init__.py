"""Lowering: from the typed tree of a program without errors to CEIR.

Tuples and structs become their leaves (`values`, `layouts`), mutation becomes SSA (`ssa`), and
functions are monomorphised for their type and function arguments:

    monomorphise  the worklist, which declares `instances` and fills in their `bodies`
    frame         lowers one body, by the rule that another module here registers for each node
    unit          what the bodies share; it answers their requests for instances
"""

# Importing these registers their rules. The other modules with rules come in through them.
from esque.lower import builtins, expressions, gradient_checks, statements  # noqa: F401
from esque.lower.monomorphise import Entry, fixed_at_f32, lower

__all__ = ["Entry", "fixed_at_f32", "lower"]
