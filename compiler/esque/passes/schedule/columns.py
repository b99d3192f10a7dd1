"""Holds a matrix transposed while a loop goes down its columns again and again.

Each column then lies along memory, as vectors need. The usual cases are points in space, met in all
pairs, and a `transpose` inside an iteration.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from esque.ir.control import Loop, Match
from esque.ir.low import Gemm, Load, Store
from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Const, Extent, shape_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import chains_of
from esque.passes.analysis.properties import (
    contains,
    inner_loops,
    is_scalar_load,
    trip_count,
)
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter

_MOST_COLUMNS, LANES = 4, 8


class Columns(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        # The accesses to swap the indices of, with the transpose unless they are to a state.
        self.swapped: dict[Instr, Atom | None] = {}
        self.model = context.costs

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return bool(_down_columns(instr) or any(_sweeps_across(instr)))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr not in self.swapped:
            return super().rewrite(instr, args)
        whole, *value, row, column = args
        return [self.one(instr.op, self.swapped[instr] or whole, *value, column, row)]

    def rewrite_loop(self, instr: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        tall = [access for access in _down_columns(instr) if access not in self.swapped]
        across = [a for loop, a in _sweeps_across(instr) if self._is_strided(instr, loop, a)]
        if not (tall or across) or contains(instr, Match) or contains(instr, Gemm):
            return super().rewrite_loop(instr, count, initial)
        for matrix in dict.fromkeys(access.args[0] for access in tall + across):
            if matrix in self.summaries[instr].reads:
                candidates = (
                    instrs_in([instr]) if any(a.args[0] is matrix for a in tall) else across
                )
                loads = (i for i in candidates if is_scalar_load(i) and i.args[0] is matrix)
                self.swapped.update(dict.fromkeys(loads, self.transposed(*self.atoms([matrix]))))
        turned = []
        for k, thread in enumerate(chains_of(instr, self.summaries)):
            uses = set(thread.accesses)
            if uses and not thread.escapes and (uses.intersection(tall) or uses.issubset(across)):
                self.swapped.update(dict.fromkeys(thread.accesses))
                initial[k] = self.transposed(initial[k])
                turned.append(k)
        results = super().rewrite_loop(instr, count, initial)
        return [self.transposed(r) if k in turned else r for k, r in enumerate(results)]

    def _is_strided(self, outer: Instr, over_columns: Instr, access: Instr) -> bool:
        """Whether an access still jumps through memory, given the loops that run in vectors."""
        return access not in self.swapped and not any(
            self.model[loop].vectorizes for loop in (outer, over_columns)
        )


def _sweeps_across(outer: Instr) -> Iterator[tuple[Instr, Instr]]:
    """The nests inside a loop that go through a whole matrix by columns, and their accesses."""
    for loop in instrs_in(outer.blocks[0].instrs) if isinstance(outer.op, Loop) else ():
        for inner in inner_loops(loop):
            for access in () if inner_loops(inner) else instrs_in([inner]):
                if (
                    isinstance(access.op, Load | Store)
                    and access.args[-2:] == (inner.index, loop.index)
                    and shape_of(access.args[0].type) == (trip_count(inner), trip_count(loop))
                ):
                    yield loop, access


def _down_columns(outer: Instr) -> list[Instr]:
    """The accesses by which an inner loop goes down a whole column in each of many steps."""
    return [
        access
        for loop in inner_loops(outer)
        if not inner_loops(loop) and trip_count(loop) == trip_count(outer)
        for access in instrs_in([loop])
        if isinstance(access.op, Load | Store)
        and len(shape := shape_of(access.args[0].type)) == 2
        and 0 < (shape[1].as_int or 0) <= _MOST_COLUMNS
        and shape[0] == trip_count(loop)
        and (shape[0].as_int or LANES) >= LANES
        and access.args[-2] is loop.index
        and isinstance(access.args[-1], Const)
    ]
