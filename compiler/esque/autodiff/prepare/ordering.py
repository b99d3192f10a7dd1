"""Puts the reads of a tensor before the branch or call that may hand it on unchanged.

In `(if c { a ./ norm(a) } else { a }, a[i])` the read is last, so going back it is first, and
starts an adjoint of its own for `a`. In the other order it adds to the one that is handed back.
"""

from __future__ import annotations

from dataclasses import replace

from esque.autodiff.analysis.coverage import Coverage
from esque.autodiff.context import Context
from esque.ir.control import Call, If, Match
from esque.ir.nodes import Block, Function, Instr
from esque.ir.walk import map_blocks, reads


def reads_first(function: Function, cx: Context) -> Block:
    coverage = cx.coverages[function]

    def reorder(block: Block) -> Block:
        instrs = [map_blocks(instr, reorder) for instr in block.instrs]
        for k in reversed(range(len(instrs))):
            if (last := _last_read(instrs, k, coverage)) > k and not cx.effects(instrs[k]):
                instrs.insert(last, instrs.pop(k))
        return block if tuple(instrs) == block.instrs else replace(block, instrs=tuple(instrs))

    return reorder(function.body) if coverage.partial else function.body


def _last_read(instrs: list[Instr], k: int, coverage: Coverage) -> int:
    """Where a tensor that instruction `k` may hand on is last read, before its results are."""
    instr, last = instrs[k], k
    types = [result.type for result in instr.results if result in coverage.partial]
    if not types or not isinstance(instr.op, If | Match | Call):
        return k
    handed = {var for var in reads(instr) if var in coverage.partial and var.type in types}
    for place, later in enumerate(instrs[k + 1 :] if handed else (), k + 1):
        operands = set(reads(later))
        if not operands.isdisjoint(instr.results):
            break
        if operands & handed and all(result.type not in types for result in later.results):
            last = place
    return last
