"""Skips a loop that would only add zeros, as the adjoint of a loser of `max` or `select` does.

Before `skip-zeros`:
    %25: f32 = select(%24, %20, 0.0)
    ... = loop<reassociate>(0, M, ...) { ... mul_zero(%25, ...) ... store<add>(...) ... }
After `skip-zeros`:
    ... = if(%24) { ... loop<reassociate>(0, M, ...) { ... } ... }
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from esque.ir.nodes import Function, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Extent, Var, shape_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import chains_of
from esque.passes.analysis.properties import definitions_in, may_reassociate
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter


class SkipZeros(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        # For each value, the conditions of which each makes it zero by being false.
        self.masks: defaultdict[Atom, frozenset[Atom]] = defaultdict(frozenset)
        for instr in instrs_in(function.body.instrs):
            if isinstance(instr.op, Elementwise):
                parts = [self.masks[arg] for arg in instr.args]
                self.masks[instr.result] = _combined(instr.op.name, instr.args, parts)
        self.tested: set[Atom] = set()

    def concerns(self, instr: Instr) -> bool:
        return self._mask(instr) is not None

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        plain = partial(super().rewrite_loop, loop, count, initial)
        if (mask := self._mask(loop)) is None:
            return plain()
        self.tested.add(mask)
        results = self.choose(self.atom(mask), plain, lambda: initial)
        self.tested.remove(mask)
        return results

    def _mask(self, loop: Instr) -> Var | None:
        """A condition from before the loop, without which it changes nothing."""
        if not may_reassociate(loop) or loop.outputs or self.summaries[loop].fails:
            return None
        chains = chains_of(loop, self.summaries)
        if not all(shape_of(c.latest.type) and c.only_adds_to_cells for c in chains):
            return None
        masks = [self.masks[s.value] for chain in chains for s in chain.accesses]
        if not masks or not (usable := frozenset.intersection(*masks) - self.tested):
            return None
        blocks = [block for instr in instrs_in([loop]) for block in instr.blocks]
        usable -= {var for b in blocks for var in (*b.params, *definitions_in(b.instrs))}
        # Any of them will do.
        return min((m for m in usable if isinstance(m, Var)), key=lambda m: m.order, default=None)


def _combined(name: str, args: Sequence[Atom], masks: list[frozenset[Atom]]) -> frozenset[Atom]:
    match name:
        case "select":
            (test, _, other), (_, chosen, _) = args, masks
            return chosen | {test} if isinstance(other, Const) and other.value == 0 else frozenset()
        case "mul_zero" | "neg":
            return masks[0] | masks[-1]
        case "mul" if any(isinstance(a, Const) and math.isfinite(float(a.value)) for a in args):
            return masks[0] | masks[1]
        case "add" | "sub":
            return masks[0] & masks[1]
    return frozenset()
