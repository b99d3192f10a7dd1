"""Turns differentiated CEIR into fast loop form. docs/internals/optimizer.md explains each pass."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from esque.autodiff import checkpoint_loops
from esque.ir.nodes import Function
from esque.ir.walk import Effects, call_groups, is_recursive, reachable
from esque.passes.loops.check_hoisting import HoistChecks
from esque.passes.loops.components import Components
from esque.passes.loops.copy_elision import Views
from esque.passes.loops.cse import share
from esque.passes.loops.fusion import Fuse
from esque.passes.loops.interchange import Interchange
from esque.passes.loops.licm import Hoist
from esque.passes.loops.products import Products
from esque.passes.loops.promote import Promote
from esque.passes.loops.promotion import Localize
from esque.passes.loops.recompute import Recompute, RecomputeViews
from esque.passes.loops.replays import FuseReplays
from esque.passes.loops.scalar_replacement import Registers
from esque.passes.loops.scatter_to_gather import Gather
from esque.passes.loops.skip_zeros import Sparse
from esque.passes.loops.tables import ColumnTables, Tables
from esque.passes.loops.tiling import Windows
from esque.passes.loops.unroll import Unroll
from esque.passes.schedule.arithmetic import spell_out_sizes
from esque.passes.schedule.collapse import Collapse
from esque.passes.schedule.columns import Columns
from esque.passes.schedule.distribute import Distribute
from esque.passes.schedule.outputs import Outputs
from esque.passes.schedule.peel import Peel
from esque.passes.schedule.schedule import schedule
from esque.passes.schedule.transposes import Transposes
from esque.passes.tensor.expand import Expand
from esque.passes.tensor.inline import inline_calls
from esque.passes.tensor.unfold import unfold_recursion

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
