"""Finds the tensors that an addition may as well update in place."""

from __future__ import annotations

from collections import Counter

from esque.ir import ops
from esque.ir.control import Call, If, Loop, Match
from esque.ir.nodes import Block, Function
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Tensor
from esque.ir.walk import instrs_in


def read_once_in(function: Function) -> set[Atom]:
    """The tensors that no path through the code uses twice."""
    once: set[Atom] = set()

    def uses_in(block: Block) -> Counter[Atom]:
        """Of the tensors from outside it."""
        uses = Counter(block.results)
        for instr in block.instrs:
            uses.update(instr.args)
            inner: Counter[Atom] = Counter()
            for nested in instr.blocks:
                inner |= uses_in(nested)
            uses.update(inner if isinstance(instr.op, If | Match) else dict.fromkeys(inner, 2))
        for var in (*block.params, *(result for i in block.instrs for result in i.results)):
            once.update([var] * (uses.pop(var, 0) == 1 and isinstance(var.type, Tensor)))
        return Counter({atom: n for atom, n in uses.items() if isinstance(atom.type, Tensor)})

    uses_in(function.body)
    return once


def accumulators_in(function: Function, read_once: set[Atom]) -> set[Atom]:
    """The tensors that are threaded through the code, from one use to the next."""
    candidates = [] if function.signature else list(function.params)
    for instr in instrs_in(function.body.instrs):
        if isinstance(instr.op, Loop):
            candidates += instr.blocks[0].params[1:] + instr.results[: len(instr.args) - 2]
        elif isinstance(instr.op, ops.Update | If | Match | Call):
            candidates += instr.results
    found = read_once.intersection(candidates)
    for instr in instrs_in(function.body.instrs):
        if instr.op == Elementwise("add") and instr.results[0] in read_once:
            found.update(instr.results * any(arg in found for arg in instr.args))
    return found
