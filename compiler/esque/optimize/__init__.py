"""Turns differentiated CEIR into fast loop form. docs/internals/optimizer.md explains each pass."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from esque.autodiff import checkpoint_loops
from esque.ceir.nodes import Function
from esque.ceir.walk import Effects, call_groups, is_recursive, reachable
from esque.optimize.expansion.bounds import HoistChecks
from esque.optimize.expansion.expand import Expand
from esque.optimize.expansion.inline import inline_calls
from esque.optimize.expansion.unfold import unfold_recursion
from esque.optimize.loops.fuse import Fuse
from esque.optimize.loops.hoist import Hoist
from esque.optimize.loops.interchange import Interchange
from esque.optimize.loops.replays import FuseReplays
from esque.optimize.loops.share import share
from esque.optimize.loops.sparse import Sparse
from esque.optimize.loops.tables import ColumnTables, Tables
from esque.optimize.loops.unroll import Unroll
from esque.optimize.loops.windows import Windows
from esque.optimize.matrices.products import Products
from esque.optimize.storage.components import Components
from esque.optimize.storage.gather import Gather
from esque.optimize.storage.localize import Localize
from esque.optimize.storage.promote import Promote
from esque.optimize.storage.recompute import Recompute, RecomputeViews
from esque.optimize.storage.registers import Registers
from esque.optimize.storage.views import Views
from esque.optimize.vectors.arithmetic import spell_out_sizes
from esque.optimize.vectors.collapse import Collapse
from esque.optimize.vectors.columns import Columns
from esque.optimize.vectors.distribute import Distribute
from esque.optimize.vectors.outputs import Outputs
from esque.optimize.vectors.peel import Peel
from esque.optimize.vectors.schedule import schedule
from esque.optimize.vectors.transposes import Transposes

__all__ = ["Options", "optimize", "unfold_recursion"]

PASSES: tuple[Callable[[Function, Effects], None], ...] = (
    Expand.run,
    RecomputeViews.run,
    Unroll.run,
    Registers.run,
    HoistChecks.run,
    Tables.run,
    Hoist.run,
    FuseReplays.run,
    share,
    Recompute.run,
    Products.run,
    share,
    Gather.run,
    Windows.run,
    Localize.run,
    Promote.run,
    Interchange.run,
    Recompute.run,
    Views.run,
    Fuse.run,
    ColumnTables.run,
    Hoist.run,
    Sparse.run,
    Components.run,
    Outputs.run,
    Distribute.run,
    Columns.run,
    Transposes.run,
    Collapse.run,
    Peel.run,
    Gather.run,
    Peel.run,
)


@dataclass(frozen=True, slots=True)
class Options:
    checkpoint_budget: int = 64 << 20  # bytes of saved states, for one loop
    debug: bool = False  # keep the program's own functions separate, for breakpoints


def optimize(entries: Sequence[Function], options: Options | None = None) -> list[Function]:
    """A copy of the program in loop form."""
    budget, effects = (options or Options()).checkpoint_budget, Effects()
    with _collector_paused():
        copies = inline_calls(entries)
        for function in reachable(*copies):
            function.body = checkpoint_loops(function.body, budget)
    for group in call_groups(copies):
        for function in group:
            for improve in (*PASSES, spell_out_sizes):
                with _collector_paused():
                    improve(function, effects)
            function.body = schedule(function.body, is_recursive(group))
    return copies


@contextmanager
def _collector_paused() -> Iterator[None]:
    """A pass makes little garbage until it ends, and looking for it would double its time."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
