"""Common subexpression elimination for whole loops and matrix products.

Before `cse`:
    %1: f32 = loop(0, N, 1.0) { ... }
    %3: f32 = loop(0, N, 1.0) { ... }
    ... = add(%1, %3)
After `cse`:
    ... = add(%1, %1)
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.builder import Copier
from esque.ir.low import Load
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Var
from esque.passes.analysis.value_numbering import ValueNumbers
from esque.passes.context import Context
from esque.simplify import prune


def eliminate_common_loops(function: Function, context: Context) -> None:
    if (body := without_redundancy(function.body)) is not function.body:
        function.body = prune(body, context.effects)


def without_redundancy(block: Block) -> Block:
    """Nothing reads a redundant value any more, though the code for it is still there."""
    earlier = ValueNumbers(block.instrs).earlier
    return _Reuse(earlier).body(block) if earlier else block


class _Reuse(Copier):
    def __init__(self, earlier: dict[Var, tuple[Var, ...]]) -> None:
        super().__init__()
        self.earlier = earlier

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        return [*map(self._first, instr.results, super().rewrite(instr, args))]

    def _first(self, original: Var, copy: Atom) -> Atom:
        value, *row = self.atoms(self.earlier[original]) if original in self.earlier else [copy]
        value = self.one(Load(), value, *row) if row else value
        return value if value.type == copy.type else copy
