"""Transposes a matrix that a loop goes through again and again, if its rows are short.

A vector can then hold one element of many rows, and nothing is summed across its lanes. Where the
sizes are known only at run time, both versions of the loop are kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir.low import Allocate, Load
from esque.ir.nodes import Function, Instr
from esque.ir.values import (
    Atom,
    Const,
    Extent,
    Shape,
    const,
    scalar_of,
    shape_of,
    size,
    sizes,
)
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import inner_loops, is_scalar_load, trip_count
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter

_SHORT_ROW, _LARGEST_BODY = 48, 100


@dataclass
class _Plan:
    """For a loop over the rows of some matrices."""

    loads: list[Instr]
    # Made before the loop around it: whether to use the transposes, and those by original.
    pays: Atom = field(init=False)
    transposes: dict[Atom, Atom] = field(default_factory=dict)


class Transposes(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.model = context.costs
        self.plans: dict[Instr, _Plan] = {}
        self.redirected: dict[Instr, Atom] = {}

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return any(_row_loads(inner) for inner in inner_loops(instr))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if transposed := self.redirected.get(instr):
            return [self.one(Load(), transposed, args[2], args[1])]
        return super().rewrite(instr, args)

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if plan := self.plans.pop(loop, None):
            return self.choose(
                plan.pays,
                lambda: self._redirect(loop, count, initial, plan),
                lambda: Rewriter.rewrite_loop(self, loop, count, initial),
            )
        if not self.model[loop].vectorizes:
            for inner in inner_loops(loop):
                self._prepare(loop, inner, size(count))
        return super().rewrite_loop(loop, count, initial)

    def _prepare(self, outer: Instr, loop: Instr, repeats: Atom) -> None:
        summaries = self.model.summaries
        loads = [load for load in _row_loads(loop) if load.args[0] in summaries[outer].reads]
        if not loads or not self.model[loop].is_parallel or summaries[loop].size > _LARGEST_BODY:
            return
        if self.model.in_vectors(loop, loads) >= self.model[loop].best:
            return
        self.plans[loop] = plan = _Plan(loads)
        matrices = dict.fromkeys(load.args[0] for load in loads)
        plan.pays = self.compute("le", Const(self.context.target.lanes(), I64), repeats)
        for matrix in self.atoms(matrices):
            rows, columns = sizes(shape_of(matrix.type))
            for low, high in (
                (Const(self.context.target.lanes(), I64), rows),
                (columns, Const(_SHORT_ROW, I64)),
            ):
                plan.pays = self.compute("bit_and", plan.pays, self.compute("le", low, high))
        for original, matrix in zip(matrices, self.atoms(matrices)):
            plan.transposes[original] = self._transpose(matrix, plan.pays)

    def _transpose(self, matrix: Atom, pays: Atom) -> Atom:
        shape: Shape = shape_of(matrix.type)[::-1]
        return self.choose(
            pays,
            lambda: [self.transposed(matrix)],
            lambda: [self.one(Allocate(), const(0, scalar_of(matrix.type)), *sizes(shape))],
        )[0]

    def _redirect(
        self, loop: Instr, count: Extent, initial: list[Atom], plan: _Plan
    ) -> Sequence[Atom]:
        self.redirected = {load: plan.transposes[load.args[0]] for load in plan.loads}
        results = self.copy_loop(loop, count, initial)
        self.redirected = {}
        return results


def _row_loads(loop: Instr) -> list[Instr]:
    """The loads by which a loop and one inside it go through a whole matrix, row by row."""
    return [
        load
        for inner in inner_loops(loop)
        for load in instrs_in([inner])
        if is_scalar_load(load)
        and load.subscripts == (Dim.of(loop.index), Dim.of(inner.index))
        and shape_of(load.args[0].type) == (trip_count(loop), trip_count(inner))
    ]
