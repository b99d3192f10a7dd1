"""The base of the passes that reshape the loops for which the cost model sees a gain."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Generic, TypeVar

from esque.ir.control import Loop
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Extent
from esque.passes.context import Context
from esque.passes.rewriting.rewriter import Rewriter

Plan = TypeVar("Plan")
Nest = tuple[Instr, ...]  # loops, each inside the one before


class Planner(Rewriter, Generic[Plan]):
    """Looks at each loop as it is, outer ones first, and then rewrites those with a plan."""

    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.costs, self.plans = context.costs, dict[Instr, Plan]()

    @classmethod
    def run(cls, function: Function, context: Context) -> None:
        planner = cls(function, context)
        for *around, loop in nests_in(function.body):
            if plan := planner.plan(loop, tuple(around)):
                planner.plans[loop] = plan
        if planner.plans:
            planner.rewrite_function()

    def concerns(self, instr: Instr) -> bool:
        return instr in self.plans

    def plan(self, loop: Instr, around: Nest) -> Plan | None:
        raise NotImplementedError

    def transform(self, plan: Plan, loop: Instr, initial: list[Atom]) -> Sequence[Atom]:
        raise NotImplementedError

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        if loop in self.plans:
            return self.transform(self.plans[loop], loop, initial)
        return super().rewrite_loop(loop, count, initial)


def nests_in(block: Block, around: Nest = ()) -> Iterator[Nest]:
    """Each loop, after those around it."""
    for instr in block.instrs:
        nest = around
        if isinstance(instr.op, Loop):
            yield (nest := (*around, instr))
        for inner in instr.blocks:
            yield from nests_in(inner, nest)
