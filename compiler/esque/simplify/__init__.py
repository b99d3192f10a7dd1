"""Clean-ups that keep results exactly and code readable: folding, sharing and dead code."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.nodes import Block, Function
from esque.ir.walk import Effects, map_functions
from esque.simplify.dead_code import prune, prune_program
from esque.simplify.preconditions import with_preconditions
from esque.simplify.simplifier import Simplifier

__all__ = ["Simplifier", "prune", "prune_program", "simplify"]


def simplify(entries: Sequence[Function]) -> list[Function]:
    """A simplified copy of a differentiated program."""
    effects = Effects()

    def simplified(function: Function) -> Block:
        return with_preconditions(function, Simplifier(effects).body(function.body), effects)

    copies = map_functions(entries, simplified)
    prune_program(copies)
    return copies
