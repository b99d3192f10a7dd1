"""Clean-ups that keep results exactly and code readable.

`simplifier` folds by `algebra` and `constants`, and eliminates common subexpressions. `dead_code`
drops what that leaves behind, and `preconditions` puts a callee's checks before a loop's own.
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.nodes import Function
from esque.ir.walk import Effects, reachable
from esque.simplify.dead_code import prune, prune_program
from esque.simplify.preconditions import with_preconditions
from esque.simplify.simplifier import Simplifier

__all__ = ["Simplifier", "prune", "simplify"]


def simplify(entries: Sequence[Function]) -> None:
    """Simplifies a differentiated program in place, and drops its custom rules."""
    effects = Effects()
    for function in reachable(*entries):
        function.vjp_rule = function.jvp_rule = None
        body = Simplifier(effects).body(function.body)
        function.body = with_preconditions(function, body, effects)
    prune_program(entries)
