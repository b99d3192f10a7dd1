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
from esque.passes.analysis.affine import stride
from esque.passes.analysis.costs import steps_of
from esque.passes.analysis.properties import (
    contains,
    inner_loops,
    is_number,
    is_signed,
    trip_count,
)
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import ZERO, Rewriter

_WIDEST_EDGE = 4
_CHOICES = [Elementwise(name) for name in ("select", "min", "max")]


class Peel(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.model = context.costs
        self.in_vector = False

    @staticmethod
    def concerns(instr: Instr) -> bool:
        if not isinstance(instr.op, Loop) or inner_loops(instr) or steps_of(instr) <= _WIDEST_EDGE:
            return False
        return (contains(instr, If) or _chooses_indices(instr)) and any(_edges(instr))

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        # A loop that chooses its indices can seldom run in vectors until it is peeled.
        outputs = loop.blocks[0].results[len(initial) :]
        may_gain = self.model[loop].vectorizes or (
            self.concerns(loop)
            and _chooses_indices(loop)
            and self.model[loop].is_parallel
            and all(is_number(output.type) for output in outputs)
        )
        if self.in_vector or not may_gain:
            return super().rewrite_loop(loop, count, initial)
        self.in_vector = True
        peels = self.concerns(loop)
        results = (self._peel if peels else super().rewrite_loop)(loop, count, initial)
        self.in_vector = False
        return results

    def _peel(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        (head, tail), states = _edges(loop), len(initial)
        interior = count - head - tail

        def step(i: Extent, *current: Atom) -> list[Atom]:
            results = self.splice(loop.blocks[0], [size(i), *current[:states]])
            stored = zip(current[states:], results[states:])
            return results[:states] + [self.store(whole, value, [i]) for whole, value in stored]

        def edge_step(k: Extent, *current: Atom) -> list[Atom]:
            is_head = self.compute("lt", size(k), Const(head, I64))
            i = k + dim_of(self.compute("select", is_head, ZERO, skipped))
            exists = self.compute("lt", size(k), size(count))
            return [*self.choose(exists, lambda: step(i, *current), lambda: current)]

        zeros = (const(0, scalar_of(output.type)) for output in loop.results[states:])
        outputs = [self.one(Allocate(), zero, size(count)) for zero in zeros]
        skipped = self.compute("max", size(interior), ZERO)
        partly = self.for_loop(Dim.constant(head + tail), initial + outputs, edge_step, loop.op)
        self.decides = True
        results = self.for_loop(
            interior, partly, lambda i, *current: step(i + head, *current), loop.op
        )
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
            elif (at := (trip_count(loop) - point).as_int) is not None and at <= _WIDEST_EDGE:
                tail = max(tail, at - with_below)
    return head, tail
