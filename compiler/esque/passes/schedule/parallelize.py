"""Marks the outermost loop of each nest whose steps threads can share.

Before `parallelize`:
    for<()>(0, N) { |i: i64|
        ... = for<(carried)>(0, M, 0.0) {
After `parallelize`:
    for<(), threads>(0, N) { |i: i64|
        ... = for<(carried)>(0, M, 0.0) {
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from esque.ir.low import For
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Enum, element_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import element_is_number
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.work import StepWork
from esque.passes.context import Context
from esque.passes.schedule.roles import mark


def parallelize(function: Function, context: Context) -> None:
    if context.is_recursive:  # its loops are mostly short
        return
    ops = {}
    for loop, op in _outermost(function.body, context.summaries, is_repeated=False):
        count, step = loop.trip_count.as_int, StepWork(loop, context.target).as_int
        if count is None or step is None or count * step >= 2 * context.target.chunk_work:
            ops[loop] = replace(op, threads=True)
    mark(function, ops)


def _outermost(
    block: Block, summaries: Summaries, is_repeated: bool
) -> Iterator[tuple[Instr, For]]:
    for instr in block.instrs:
        op = instr.op
        # A flat loop that runs again and again is too rarely long to be worth the code.
        is_long = isinstance(op, For) and (not is_repeated or summaries[instr].has_loops)
        if isinstance(op, For) and is_long and _can_share(instr, op, summaries):
            yield instr, op
        else:
            for inner in instr.blocks:
                yield from _outermost(inner, summaries, is_repeated or isinstance(op, For))


def _can_share(loop: Instr, op: For, summaries: Summaries) -> bool:
    """Threads must not share what is counted: enums, and tensors that a step would copy."""
    if "carried" in op.roles or summaries[loop].fails or (loop.trip_count.as_int or 2) < 2:
        return False
    outside = summaries[loop].reads.keys()
    return (
        all(element_is_number(var.type) for instr in instrs_in([loop]) for var in instr.results)
        and not any(isinstance(element_of(var.type), Enum) for var in outside)
        and all(outside.isdisjoint(summaries[instr].consumes) for instr in loop.body.instrs)
    )
