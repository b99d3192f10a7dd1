"""Unrolls loops of a few steps, which makes the indices of tiny tensors constant.

Before `unroll`:
    ... = loop<reassociate>(0, 2, 0.0) { ... load(p, i) ... }
After `unroll`:
    ... = load(p, 0)
    ... = load(p, 1)
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from esque.base.dims import Dim
from esque.ir.control import Loop
from esque.ir.nodes import Instr
from esque.ir.ops import Stack
from esque.ir.values import Atom, Extent
from esque.passes.analysis.properties import is_arithmetic, is_scalar_load
from esque.passes.rewriting.rewriter import Rewriter

_MOST_STEPS, _MOST_INSTRS = 4, 400
_PLAIN_FOLD = 90  # so that only a few are made


def _unrolled_size(instr: Instr, is_inner: bool = False) -> float:
    steps = instr.trip_count.as_int if isinstance(instr.op, Loop) else 1
    if not steps or not 0 < steps <= _MOST_STEPS:
        # The sums of a few columns can then fuse with the loop that makes the rows.
        return _PLAIN_FOLD if _is_plain_fold(instr) and is_inner else math.inf
    total = 0.0
    for inner in (inner for block in instr.blocks for inner in block.instrs):
        if (total := total + _unrolled_size(inner, is_inner=True)) > _MOST_INSTRS:
            break
    return 1 + steps * total


def _is_plain_fold(loop: Instr) -> bool:
    instrs = loop.body.instrs
    return len(instrs) == 2 and is_scalar_load(instrs[0]) and is_arithmetic(instrs[1])


class Unroll(Rewriter):
    def concerns(self, instr: Instr) -> bool:
        return isinstance(instr.op, Loop) and _unrolled_size(instr) <= _MOST_INSTRS

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if not self.concerns(loop):
            return super().rewrite_loop(loop, count, initial)
        assert isinstance(loop.op, Loop)
        steps, states, rows = range(count.as_int or 0), initial, {}
        for i in reversed(steps) if loop.op.reverse else steps:
            states, rows[i] = self.step(loop, Dim.constant(i), states)
        return states + [self.make(Stack(), *items) for items in zip(*map(rows.__getitem__, steps))]
