"""Turns differentiated CEIR into fast loop form. Each pass is one module, run in this order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from esque.ceir.nodes import Function
from esque.ceir.walk import Effects, reachable
from esque.optimize.arithmetic import Arithmetic
from esque.optimize.expand import Expand
from esque.optimize.inline import inline_calls
from esque.optimize.schedule import schedule
from esque.simplify import prune


@dataclass(frozen=True, slots=True)
class Options:
    checkpoint_budget: int = 64 << 20  # bytes of saved states, for one loop


def optimize(entries: Sequence[Function], options: Options | None = None) -> list[Function]:
    """A copy of the program in loop form."""
    copies = inline_calls(entries)
    effects = Effects()
    for function in reachable(*copies):
        Expand(function, effects).run()
        function.body = prune(Arithmetic(effects).body(function.body), effects)
        schedule(function)
    return copies
