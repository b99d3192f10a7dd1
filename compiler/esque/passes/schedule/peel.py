"""Gives a loop's first and last few steps a loop of their own, if its branches are only for them.

What remains is the interior of a stencil, whose vectors need no masks.
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import Dim
from esque.base.primitives import COMPARISONS
from esque.base.scalars import I64
from esque.ir.control import If, Loop
from esque.ir.low import Allocate
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Extent, Size, const, dim_of, scalar_of, size
from esque.ir.walk import instrs_in
from esque.passes.analysis.constraints import stride
from esque.passes.analysis.lanes import steps_of
from esque.passes.analysis.properties import (
    count_of,
    holds,
    inner_loops,
    is_number,
    is_signed,
)
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import ZERO, Rewriter
from esque.passes.schedule.schedule import Scheduler

_WIDEST_EDGE = 4
_CHOICES = [Elementwise(name) for name in ("select", "min", "max")]


class Peel(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.model = Scheduler(function.body)
        self.in_vector = False

    @staticmethod
    def concerns(instr: Instr) -> bool:
        if not isinstance(instr.op, Loop) or inner_loops(instr) or steps_of(instr) <= _WIDEST_EDGE:
            return False
        return (holds(instr, If) or _chooses_indices(instr)) and any(_edges(instr))

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        # A loop that chooses its indices can seldom run in vectors until it is peeled.
        outputs = instr.blocks[0].results[len(args) - 2 :]
        may_gain = instr in self.model.vectors or (
            self.concerns(instr)
            and _chooses_indices(instr)
            and self.model.is_parallel(instr)
            and all(is_number(output.type) for output in outputs)
        )
        if self.in_vector or not may_gain:
            return super().rewrite_loop(instr, op, args)
        self.in_vector = True
        peels = self.concerns(instr)
        results = (self._peel if peels else super().rewrite_loop)(instr, op, args)
        self.in_vector = False
        return results

    def _peel(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        (head, tail), count, states = _edges(instr), dim_of(args[1]), len(args) - 2
        interior = count - head - tail

        def step(i: Extent, *current: Atom) -> list[Atom]:
            results = self.splice(instr.blocks[0], [size(i), *current[:states]])
            stored = zip(current[states:], results[states:])
            return results[:states] + [self.store(whole, value, [i]) for whole, value in stored]

        def edge_step(k: Extent, *current: Atom) -> list[Atom]:
            is_head = self.compute("lt", size(k), Const(head, I64))
            i = k + dim_of(self.compute("select", is_head, ZERO, skipped))
            exists = self.compute("lt", size(k), args[1])
            return [*self.choose(exists, lambda: step(i, *current), lambda: current)]

        zeros = (const(0, scalar_of(output.type)) for output in instr.results[states:])
        outputs = [self.one(Allocate(), zero, args[1]) for zero in zeros]
        skipped = self.compute("max", size(interior), ZERO)
        partly = self.sweep(Dim.constant(head + tail), args[2:] + outputs, edge_step, op)
        self.decides = True
        results = self.sweep(interior, partly, lambda i, *current: step(i + head, *current), op)
        self.decides = False
        return results


def _chooses_indices(loop: Instr) -> bool:
    choices = (instr for instr in instrs_in([loop]) if instr.op in _CHOICES)
    return any(isinstance(side, Size) for instr in choices for side in instr.args)


def _edges(loop: Instr) -> tuple[int, int]:
    """How many steps at each end differ from the rest in some comparison of the index."""
    head = tail = 0
    index = loop.index
    for instr in instrs_in([loop]):
        name = instr.op.name if isinstance(instr.op, Elementwise) else ""
        if name not in (*COMPARISONS, "min", "max") or not is_signed(instr.args[0].type):
            continue
        gap = dim_of(instr.args[0]) - dim_of(instr.args[1])
        if (direction := stride(gap, index)) in (1, -1):
            # The sides are equal at `point`, whose step may go with those below it or above it.
            point = Dim.of(index) - gap * direction
            with_below = name in ("min", "max", *(("lt", "ge"), ("le", "gt"))[direction == 1])
            with_above = name in ("min", "max", *(("le", "gt"), ("lt", "ge"))[direction == 1])
            if (at := point.as_int) is not None and at < _WIDEST_EDGE:
                head = max(head, at + (not with_above))
            elif (at := (count_of(loop) - point).as_int) is not None and at <= _WIDEST_EDGE:
                tail = max(tail, at - with_below)
    return head, tail
