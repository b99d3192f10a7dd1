"""Merges a loop with its own adjoint, where that replays the loop's steps, to do them just once.

It goes before loops are split for matrix products, after which the two would look nothing alike.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from esque.ir.control import Assert, Loop
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import Summaries, fails_itself, inner_loops
from esque.passes.loops.fusion import Plan
from esque.passes.loops.merge import Member
from esque.passes.rewriting.rewriter import Rewriter


class FuseReplays(Rewriter):
    @staticmethod
    def concerns(instr: Instr) -> bool:
        replays = any(not inner.origin.derivative for inner in inner_loops(instr))
        return instr.origin.derivative == "adjoint" and replays

    def splice(self, block: Block, args: Iterable[Atom]) -> list[Atom]:
        places = {replace(i.origin, derivative=None) for i in block.instrs if self.concerns(i)}
        originals = (
            {i for i in block.instrs if inner_loops(i) and i.origin in places} if places else ()
        )
        if originals:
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
        if others or adjoint.origin != replace(original.origin, derivative="adjoint"):
            return False
        # The adjoint's checks must be among those that the step has just passed.
        passed = {i.origin for i in instrs_in([original]) if isinstance(i.op, Assert)}
        return all(
            isinstance(i.op, Assert) and replace(i.origin, derivative=None) in passed
            for i in instrs_in([adjoint])
            if fails_itself(i)
        )
