"""Stacks each cell of a tiny row on its own, if the cells are only ever read one by one.

The usual case is the saved state of a small simulation. Cells that nothing reads are then not kept.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from esque.ir.control import Loop
from esque.ir.nodes import Function, Instr
from esque.ir.ops import row_of
from esque.ir.values import Atom, Const, Extent, Shape, dim_of, size
from esque.ir.walk import count_uses, instrs_in
from esque.passes.analysis.properties import is_scalar_load
from esque.passes.context import Context
from esque.passes.loops.scalar_replacement import is_tiny, places_in
from esque.passes.rewriting.rewriter import Rewriter


class Components(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        loads = (i for i in instrs_in(function.body.instrs) if is_scalar_load(i))
        by_cell = Counter(i.args[0] for i in loads if all(type(a) is Const for a in i.args[2:]))
        uses = count_uses(function.body)
        self.separable = {whole for whole, count in by_cell.items() if count == uses[whole]}
        self.stacks: dict[tuple[Atom, Shape], Atom] = {}

    @staticmethod
    def concerns(instr: Instr) -> bool:
        outputs = instr.results[len(instr.args) - 2 :] if isinstance(instr.op, Loop) else ()
        return any(is_tiny(row_of(output.type)) for output in outputs)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        stack = is_scalar_load(instr) and self.stacks.get((instr.args[0], instr.subscripts[1:]))
        return [self.load(stack, [dim_of(args[1])])] if stack else super().rewrite(instr, args)

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        cells = [
            (k, at)
            for k, output in enumerate(loop.results)
            if k >= len(initial) and output in self.separable and is_tiny(row_of(output.type))
            for at in places_in(row_of(output.type))
        ]
        if not cells:
            return super().rewrite_loop(loop, count, initial)

        def step(i: Extent, *states: Atom) -> list[Atom]:
            results = self.splice(loop.blocks[0], [size(i), *states])
            return results + [self.load(results[k], at) for k, at in cells]

        results, count = self.for_loop(count, initial, step, loop.op), len(loop.results)
        self.stacks.update(zip(((loop.results[k], at) for k, at in cells), results[count:]))
        return results[:count]
