"""Turns each loop into a `For`, which records how its steps depend on one another.

Before `roles`:
    loop<reassociate>(0, N, -inf) { ... = max(...)
    ... = loop(0, N, 0.0) { ... = mul(s, v)
After `roles`:
    for<reassociate, (max)>(0, N, -inf) { ...
    ... = for<(carried)>(0, N, 0.0) { ...
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from esque.ir.control import Loop
from esque.ir.low import For
from esque.ir.nodes import Block, Function, Instr
from esque.ir.walk import instrs_in
from esque.passes.analysis.dependence import roles_of
from esque.passes.context import Context


def assign_roles(function: Function, context: Context) -> None:
    ops = {
        loop: For(loop.op.reverse, loop.op.reassociate, tuple(roles_of(loop, context.summaries)))
        for loop in instrs_in(function.body.instrs)
        if isinstance(loop.op, Loop)
    }
    mark(function, ops)


def mark(function: Function, ops: Mapping[Instr, For]) -> None:
    """Gives some loops new operations. No variable changes."""

    def block(old: Block) -> Block:
        return replace(old, instrs=tuple([nest(i) if i.blocks else i for i in old.instrs]))

    def nest(old: Instr) -> Instr:
        blocks = tuple(map(block, old.blocks))
        return old.with_parts(ops.get(old, old.op), old.args, old.results, blocks)

    if ops:
        function.body = block(function.body)
