"""Holds a tall matrix of a few columns transposed, while a nest goes through all pairs of rows.

Points in space are the usual case: each coordinate then lies along memory, as vectors need.
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.ceir.control import Loop, Match
from esque.ceir.low import Gemm, Load, Store
from esque.ceir.nodes import Function, Instr
from esque.ceir.values import Atom, Const, shape_of
from esque.ceir.walk import Effects, instrs_in
from esque.optimize.common.lanes import LANES
from esque.optimize.common.rewriter import Rewriter
from esque.optimize.common.states import threads_of
from esque.optimize.common.traits import (
    count_of,
    holds,
    index_of,
    inner_loops,
    is_scalar_load,
)

_MOST_COLUMNS = 4


class Columns(Rewriter):
    def __init__(self, function: Function, effects: Effects) -> None:
        super().__init__(function, effects)
        # The accesses to swap the indices of, with the transpose unless they are to a state.
        self.swapped: dict[Instr, Atom | None] = {}

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return bool(_down_columns(instr))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr not in self.swapped:
            return super().rewrite(instr, args)
        whole, *value, row, column = args
        return [self.one(instr.op, self.swapped[instr] or whole, *value, column, row)]

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        accesses = [access for access in _down_columns(instr) if access not in self.swapped]
        if not accesses or holds(instr, Match) or holds(instr, Gemm):
            return super().rewrite_loop(instr, op, args)
        for matrix in dict.fromkeys(access.args[0] for access in accesses):
            if matrix in self.summaries[instr].reads:
                loads = (i for i in instrs_in([instr]) if is_scalar_load(i) and i.args[0] is matrix)
                self.swapped.update(dict.fromkeys(loads, self.transposed(*self.atoms([matrix]))))
        turned = []
        for k, thread in enumerate(threads_of(instr, self.summaries)):
            if not thread.escapes and not set(accesses).isdisjoint(thread.accesses):
                self.swapped.update(dict.fromkeys(thread.accesses))
                args[2 + k] = self.transposed(args[2 + k])
                turned.append(k)
        results = super().rewrite_loop(instr, op, args)
        return [self.transposed(r) if k in turned else r for k, r in enumerate(results)]


def _down_columns(outer: Instr) -> list[Instr]:
    """The accesses by which an inner loop goes down a whole column in each of many steps."""
    return [
        access
        for loop in inner_loops(outer)
        if not inner_loops(loop) and count_of(loop) == count_of(outer)
        for access in instrs_in([loop])
        if isinstance(access.op, Load | Store)
        and len(shape := shape_of(access.args[0].type)) == 2
        and 0 < (shape[1].as_int or 0) <= _MOST_COLUMNS
        and shape[0] == count_of(loop)
        and (shape[0].as_int or LANES) >= LANES
        and access.args[-2] is index_of(loop)
        and isinstance(access.args[-1], Const)
    ]
