"""Marks the outermost loop of each nest whose steps threads can share.

Before `parallelize`:
    for<()>(0, N) { |i: i64|
        ... = for<(carried)>(0, M, 0.0) {
After `parallelize`:
    for<(), threads>(0, N) { |i: i64|
        ... = for<(carried)>(0, M, 0.0) {
"""

from __future__ import annotations

from dataclasses import replace

from esque.ir.control import Call
from esque.ir.low import For
from esque.ir.nodes import Function, Instr
from esque.ir.values import shape_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.costs import StepWork
from esque.passes.analysis.properties import is_thread_safe
from esque.passes.analysis.summaries import consumed_by
from esque.passes.context import Context
from esque.passes.schedule.planning import nests_in
from esque.passes.schedule.roles import mark


def parallelize(function: Function, context: Context) -> None:
    if context.is_recursive:  # its loops are mostly short
        return
    ops: dict[Instr, For] = {}
    for *around, loop in nests_in(function.body):
        # A flat loop that runs again and again is too rarely long to be worth the code.
        if not ops.keys().isdisjoint(around) or (around and not context.summaries[loop].has_loops):
            continue
        if isinstance(op := loop.op, For) and "carried" not in op.roles and _shares(loop, context):
            count, step = loop.trip_count.as_int, StepWork(loop, context.target).as_int
            pays = count is None or step is None or count * step >= 2 * context.target.chunk_work
            ops[loop] = replace(op, threads=pays)
    mark(function, ops)


def _shares(loop: Instr, context: Context) -> bool:
    """Whether steps can run at once, and none copies a tensor from outside to change it."""
    inside, outside = list(instrs_in(loop.body.instrs)), context.summaries[loop].reads
    if (loop.trip_count.as_int or 2) < 2 or not is_thread_safe(inside, [*outside, *loop.results]):
        return False
    changed = (atom for i in inside if not isinstance(i.op, Call) for atom in consumed_by(i))
    return not any(atom in outside and shape_of(atom.type) for atom in changed)
