"""Skips a loop that would only add zeros, as the adjoint of a loser of `max` or `select` does."""

from __future__ import annotations

import math
from collections.abc import Sequence

from esque.ir.control import Loop
from esque.ir.low import Store
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Const, Extent, Var, shape_of
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import chains_of
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter

_LONGEST_CHAIN = 12


class SkipZeros(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        instrs = instrs_in(function.body.instrs)
        self.originals = {var: instr for instr in instrs for var in instr.results}
        self.masks: dict[Atom, frozenset[Atom]] = {}
        self.tested: set[Atom] = set()

    @staticmethod
    def concerns(instr: Instr) -> bool:
        return instr.op == Elementwise("select") and _is_zero(instr.args[2])

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        mask = self._mask(loop, loop.op)
        if mask is None:
            return super().rewrite_loop(loop, count, initial)
        self.tested.add(mask)
        results = self.choose(
            self.atoms([mask])[0],
            lambda: Rewriter.rewrite_loop(self, loop, count, initial),
            lambda: initial,
        )
        self.tested.remove(mask)
        return results

    def _mask(self, loop: Instr, op: Loop) -> Atom | None:
        """A condition from before the loop, without which it changes nothing."""
        sums = len(loop.results) == len(loop.args) - 2 and all(
            shape_of(r.type) for r in loop.results
        )
        if not op.reassociate or not sums or self.summaries[loop].fails:
            return None
        threads = chains_of(loop, self.summaries)
        stores = [access for thread in threads for access in thread.accesses]
        if any(t.escapes for t in threads) or any(s.op != Store(add=True) for s in stores):
            return None
        masks = [self._masks(store.args[1], _LONGEST_CHAIN) for store in stores]
        inside = {var for instr in instrs_in([loop]) for var in instr.results}
        inside.update(p for i in instrs_in([loop]) for block in i.blocks for p in block.params)
        usable = frozenset.intersection(*masks) - inside - self.tested if masks else ()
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
        case "select" if _is_zero(args[2]):
            return masks[1] | {args[0]}
        case "mul_zero" | "neg":
            return masks[0] | masks[-1]
        case "mul" if any(isinstance(a, Const) and math.isfinite(float(a.value)) for a in args):
            return masks[0] | masks[1]
        case "add" | "sub":
            return masks[0] & masks[1]
    return frozenset()


def _is_zero(atom: Atom) -> bool:
    return isinstance(atom, Const) and atom.value == 0
