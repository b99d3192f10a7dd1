"""Unrolls loops of a few steps."""

from __future__ import annotations

import math
from collections.abc import Sequence

from esque.ceir.control import Loop
from esque.ceir.nodes import Instr
from esque.ceir.ops import Stack
from esque.ceir.values import Atom, Const
from esque.optimize.common.rewriter import Rewriter
from esque.optimize.common.traits import count_of
from esque.scalars import I64

_MOST_STEPS, _MOST_INSTRS = 4, 400


def is_unrollable(instr: Instr) -> bool:
    return isinstance(instr.op, Loop) and _unrolled_size(instr) <= _MOST_INSTRS


def _unrolled_size(instr: Instr) -> float:
    steps = count_of(instr).as_int if isinstance(instr.op, Loop) else 1
    if not steps or not 0 < steps <= _MOST_STEPS:
        return math.inf
    total = 0.0
    for inner in (inner for block in instr.blocks for inner in block.instrs):
        if (total := total + _unrolled_size(inner)) > _MOST_INSTRS:
            break
    return 1 + steps * total


class Unroll(Rewriter):
    concerns = staticmethod(is_unrollable)

    def rewrite_loop(self, instr: Instr, op: Loop, args: list[Atom]) -> Sequence[Atom]:
        if not is_unrollable(instr):
            return super().rewrite_loop(instr, op, args)
        steps, states, rows = range(count_of(instr).as_int or 0), args[2:], {}
        for step in reversed(steps) if op.reverse else steps:
            results = self.splice(instr.blocks[0], [Const(step, I64), *states])
            states, rows[step] = results[: len(states)], results[len(states) :]
        return states + [self.make(Stack(), *items) for items in zip(*map(rows.__getitem__, steps))]
