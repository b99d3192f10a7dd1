"""Skips a loop that would only add zeros, as the adjoint of a loser of `max` or `select` does.

Before `skip-zeros`:
    %25: f32 = select(%24, %20, 0.0)
    ... = loop<reassociate>(0, M, ...) { ... mul_zero(%25, ...) ... store<add>(...) ... }
After `skip-zeros`:
    ... = if(%24) { ... loop<reassociate>(0, M, ...) { ... } ... }
"""

from __future__ import annotations

import math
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

_LONGEST_CHAIN = 12


class SkipZeros(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.originals = definitions_in(instrs_in(function.body.instrs))
        self.masks: dict[Atom, frozenset[Atom]] = {}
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
        masks = [self._masks(s.value, _LONGEST_CHAIN) for chain in chains for s in chain.accesses]
        if not masks or not (usable := frozenset.intersection(*masks) - self.tested):
            return None
        nested = [*instrs_in([loop])]
        usable -= {
            *definitions_in(nested),
            *(p for i in nested for b in i.blocks for p in b.params),
        }
        # Any of them will do.
        return min((m for m in usable if isinstance(m, Var)), key=lambda m: m.order, default=None)

    def _masks(self, value: Atom, depth: int) -> frozenset[Atom]:
        """The conditions of which each makes a value zero by being false."""
        made = self.originals.get(value) if isinstance(value, Var) else None
        if not made or not isinstance(made.op, Elementwise) or not depth:
            return frozenset()
        if value not in self.masks:
            parts = [self._masks(arg, depth - 1) for arg in made.args]
            self.masks[value] = _combined(made.op.name, made.args, parts)
        return self.masks[value]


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
