"""Merges a loop with its own adjoint, where that replays the loop's steps, to do them just once.

It goes before loops are split for matrix products, after which the two would look nothing alike.
"""

from __future__ import annotations

from collections.abc import Iterable

from esque.ir.control import Assert, Loop
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import fails_itself, inner_loops
from esque.passes.analysis.summaries import Summaries
from esque.passes.loops.fusion import Plan
from esque.passes.loops.merge import Member
from esque.passes.rewriting.rewriter import Rewriter


class FuseReplays(Rewriter):
    @staticmethod
    def concerns(instr: Instr) -> bool:
        replays = any(not inner.derivative for inner in inner_loops(instr))
        return instr.derivative == "adjoint" and bool(instr.attributes.primal) and replays

    def splice(self, block: Block, args: Iterable[Atom]) -> list[Atom]:
        primals = {i.attributes.of(None) for i in block.instrs if self.concerns(i)}
        if originals := {i for i in block.instrs if i.attributes in primals and inner_loops(i)}:
            pairs = {*originals, *filter(self.concerns, block.instrs)}
            block = _ReplayPlan(block, self.summaries, pairs).fused()
        return super().splice(block, args)


class _ReplayPlan(Plan):
    def __init__(self, block: Block, summaries: Summaries, pairs: set[Instr]) -> None:
        self.pairs = pairs
        super().__init__(block, summaries)

    def sinks(self, instr: Instr) -> bool:
        is_other_loop = isinstance(instr.op, Loop) and instr not in self.pairs
        return super().sinks(instr) or (is_other_loop and not self.summaries[instr].fails)

    def pays(self, members: list[Member], new: Member, feeds: bool) -> bool:
        (adjoint, *others), original = (member.loop for member in members), new.loop
        if others or adjoint.attributes != original.attributes.of("adjoint"):
            return False
        # The adjoint's checks must be among those that the step has just passed.
        passed = {i.attributes.primal for i in instrs_in([original]) if isinstance(i.op, Assert)}
        return all(
            isinstance(i.op, Assert) and i.attributes.primal in passed - {None}
            for i in instrs_in([adjoint])
            if fails_itself(i)
        )
