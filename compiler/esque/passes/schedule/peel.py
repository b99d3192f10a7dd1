"""Gives a loop's first and last few steps a loop of their own, if its branches are only for them.

Before `peel`:
    loop(0, N) { |i: i64|
        ... = eq(i, 0)
After `peel`:
    loop(0, 1, ...) { |i: i64, ...
        ... = eq(i, 0)
    ... = loop(0, N-1, ...) { |i%1: i64, ...
        ... = load(x, i%1+1)

What remains is the interior of a stencil, whose vectors need no masks.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from esque.base.dims import Dim
from esque.base.primitives import COMPARISONS
from esque.base.scalars import I64
from esque.ir.control import If
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Extent, Size, dim_of, size
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import stride
from esque.passes.analysis.costs import steps_of
from esque.passes.analysis.properties import inner_loops, is_number, is_signed
from esque.passes.context import Context
from esque.passes.loops.additions import LiftAdditions
from esque.passes.rewriting.rewriter import ZERO
from esque.passes.schedule.planning import Nest, Planner
from esque.passes.schedule.store_rows import storing_step

_WIDEST_EDGE = 4
_CHOICES = [Elementwise(name) for name in ("select", "min", "max")]


def peel(function: Function, context: Context) -> None:
    """The interior of an adjoint may turn out to be a stencil, which has edges of its own."""
    for run in (_Peel.run, LiftAdditions.run, _Peel.run):
        before = function.body
        run(function, context)
        if function.body is before:
            break


class _Peel(Planner[tuple[int, int]]):
    def plan(self, loop: Instr, around: Nest) -> tuple[int, int] | None:
        if inner_loops(loop) or steps_of(loop) <= _WIDEST_EDGE:
            return None
        inside = list(instrs_in(loop.body.instrs))
        # Such a loop can seldom run in vectors until it is peeled.
        chooses_indices = any(
            isinstance(side, Size) for i in inside if i.op in _CHOICES for side in i.args
        )
        if not (chooses_indices or any(isinstance(i.op, If) for i in inside)):
            return None
        if not any(edges := _edges(loop)) or any(self.costs[n].vectorizes for n in around):
            return None
        cost, makes_numbers = self.costs[loop], all(is_number(row.type) for row in loop.rows)
        gains = cost.vectorizes or (chooses_indices and cost.is_parallel and makes_numbers)
        return edges if gains else None

    def transform(self, plan: tuple[int, int], loop: Instr, initial: list[Atom]) -> Sequence[Atom]:
        (head, tail), count = plan, self.dim(loop.trip_count)
        interior, step = count - head - tail, partial(storing_step, self, loop)

        def edge_step(k: Extent, *current: Atom) -> list[Atom]:
            is_head = self.compute("lt", size(k), Const(head, I64))
            i = k + dim_of(self.compute("select", is_head, ZERO, skipped))
            exists = self.compute("lt", size(k), size(count))
            return [*self.choose(exists, lambda: step(i, *current), lambda: current)]

        outputs = [self.allocate(self.type_of(output)) for output in loop.outputs]
        skipped = self.compute("max", size(interior), ZERO)
        partly = self.for_loop(Dim.constant(head + tail), initial + outputs, edge_step, loop.op)
        self.decides = True
        results = self.for_loop(interior, partly, lambda k, *now: step(k + head, *now), loop.op)
        self.decides = False
        return results


def _edges(loop: Instr) -> tuple[int, int]:
    """How many steps at each end differ from the rest in some comparison of the index."""
    head = tail = 0
    for instr in instrs_in([loop]):
        name = instr.op.name if isinstance(instr.op, Elementwise) else ""
        if name not in (*COMPARISONS, "min", "max"):
            continue
        left, right = instr.args
        if not is_signed(left.type):
            continue
        gap = dim_of(left) - dim_of(right)
        if (direction := stride(gap, loop.index)) in (1, -1):
            # The sides are equal at `point`, whose step may go with those below it or above it.
            point = Dim.of(loop.index) - gap * direction
            with_below = name in ("min", "max", *(("lt", "ge"), ("le", "gt"))[direction == 1])
            with_above = name in ("min", "max", *(("le", "gt"), ("lt", "ge"))[direction == 1])
            if (at := point.as_int) is not None and at < _WIDEST_EDGE:
                head = max(head, at + (not with_above))
            elif (at := (loop.trip_count - point).as_int) is not None and at <= _WIDEST_EDGE:
                tail = max(tail, at - with_below)
    return head, tail
