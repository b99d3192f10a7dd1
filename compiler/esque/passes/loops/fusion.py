"""Merges loops of one block that have the same count, outermost first.

Before `fuse`:
    %0: f32[N] = loop(0, N) { ... exp(...) ... }
    ... = loop<reassociate>(0, N, 0.0) { ... load(%0, i%1) ... add(...) ... }
After `fuse`:
    ... = loop<reassociate>(0, N, 0.0) { ... exp(...) ... add(...) ... }

Going backwards through a block, each loop joins a later one where its dependences allow, by
preference the first that reads its output. Code only ever moves down, so it stays behind the
checks that protect it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from esque.base.primitives import EXPENSIVE
from esque.ir.control import Loop
from esque.ir.low import Allocate
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Broadcast, Stack
from esque.ir.values import Atom, Extent, Var, vars_in
from esque.passes.analysis.properties import is_scalar_arithmetic, is_scalar_load
from esque.passes.analysis.summaries import Summaries
from esque.passes.context import Context
from esque.passes.loops.merge import Member, merged
from esque.passes.rewriting.rewriter import Rewriter

_LARGEST, _LARGEST_UNRELATED, _GROUPS_TRIED = 600, 60, 8


class Fuse(Rewriter):
    def __init__(self, function: Function, context: Context) -> None:
        super().__init__(function, context)
        self.merged: set[Instr] = set()  # these have yet to be simplified

    def plan(self, block: Block) -> Plan | None:
        several = sum(isinstance(instr.op, Loop) for instr in block.instrs) > 1
        return Plan(block, self.summaries) if several else None

    def arrange(self, block: Block) -> Block:
        if (plan := self.plan(block)) is None:
            return block
        fused = plan.fused()
        self.merged |= {*fused.instrs} - {*block.instrs}
        return fused

    def rewrite_loop(self, loop: Instr, count: Extent, initial: list[Atom]) -> Sequence[Atom]:
        rewrite = self.copy_loop if loop in self.merged else super().rewrite_loop
        return rewrite(loop, count, initial)


@dataclass
class Group:
    """One instruction, or loops to be merged. Both lists are built backwards."""

    instrs: list[Instr]
    before: list[Instr] = field(default_factory=list)  # scalar code that has sunk to just here
    members: list[Member] = field(default_factory=list)

    def can_take(self, new: Member) -> bool:
        everyone = [*self.members, new]
        if len({member.op.reverse for member in everyone if not member.in_any_order}) > 1:
            return False
        return all(m.may_reassociate for m in everyone) or not any(
            m.op.reassociate for m in everyone
        )


class Plan:
    def __init__(self, block: Block, summaries: Summaries) -> None:
        self.block, self.summaries = block, summaries
        self.groups = [Group([])]  # from the end of the block backwards
        self.by_count: defaultdict[Extent, list[int]] = defaultdict(list)
        self.readers: defaultdict[Var, list[tuple[int, Member | None]]] = defaultdict(list)
        self.taken_in: dict[Atom, int] = {}
        self.yielded = Counter(var for result in block.results for var in vars_in(result))
        for instr in reversed(block.instrs):
            self._place(instr)

    def _place(self, instr: Instr) -> None:
        summary = self.summaries[instr]
        sinks = self.sinks(instr)
        # A loop without results holds the checks that another has been rid of.
        merges = isinstance(instr.op, Loop) and instr.results and not sinks
        member = Member(instr, self.summaries) if merges else None
        # It must come before what reads its results, and what updates its operands in place.
        after = [at for result in instr.results for at, _ in self.readers[result]]
        after += (self.taken_in[var] for var in summary.reads if var in self.taken_in)
        if sinks:
            at = max(after, default=0)
            self.groups[at].before.append(instr)
        else:
            found = self._group_for(member, max(after, default=0)) if member else None
            at = len(self.groups) if found is None else found
            if found is None:
                self.groups.append(Group([]))
            if member and found is None:
                self.by_count[instr.trip_count].append(at)
            self.groups[at].instrs.append(instr)
            self.groups[at].members += [member] if member else []
        for var in summary.reads:
            self.readers[var].append((at, member))
        for atom in summary.consumes:
            self.taken_in[atom] = max(at, self.taken_in.get(atom, 0))

    def _group_for(self, new: Member, nearest: int) -> int | None:
        candidates = [
            at for at in self.by_count[new.loop.trip_count][-_GROUPS_TRIED:] if at > nearest
        ]
        members = self.groups[nearest].members
        if (
            members
            and members[0].loop.trip_count == new.loop.trip_count
            and self._may_share(new, nearest)
        ):
            candidates.insert(0, nearest)
        for at in candidates:
            # A check stays ahead of everything that it may protect.
            if new.summary.fails and at < len(self.groups) - 1:
                continue
            feeds = any(g == at for result in new.loop.results for g, _ in self.readers[result])
            if self.groups[at].can_take(new) and self.pays(self.groups[at].members, new, feeds):
                return at
        return None

    def sinks(self, instr: Instr) -> bool:
        """Whether an instruction moves down to where it is needed, out of the loops' way."""
        fills = isinstance(instr.op, Allocate | Broadcast | Stack)
        return fills or is_scalar_arithmetic(instr) or is_scalar_load(instr)

    def pays(self, members: list[Member], new: Member, feeds: bool) -> bool:
        everyone = [*members, new]
        size = sum(member.summary.size for member in everyone)
        # Of two loops that may fail, the first must get to its error first.
        if size > _LARGEST or sum(member.summary.fails for member in everyone) > 1:
            return False
        related = feeds or any(new.tensors & member.tensors for member in members)
        if not any(member.is_scalar for member in everyone):
            return related or size <= _LARGEST_UNRELATED
        if sum(member.vector_work for member in everyone) >= EXPENSIVE:
            return False
        # Loops that merely read the same data gain little, so they must also be alike.
        kinds = {(m.in_any_order, m.summary.has_loops) for m in everyone if m.is_scalar}
        both = new.is_scalar and any(member.is_scalar for member in members)
        return feeds or (related and both and len(kinds) == 1)

    def _may_share(self, new: Member, at: int) -> bool:
        """Whether whatever in a group depends on a loop does so step by step."""
        if any(self.taken_in.get(var) == at for var in new.summary.reads):
            return False
        for result in new.loop.results:
            readers = self.readers[result]
            sole_use = len(readers) == 1 and not self.yielded[result]
            for group, reader in readers:
                if group == at and not (reader and new.can_feed(result, reader, sole_use)):
                    return False
        return True

    def fused(self) -> Block:
        instrs: list[Instr] = []
        for group in reversed(self.groups):
            instrs += reversed(group.before)
            instrs += [merged(group.members[::-1])] if len(group.members) > 1 else group.instrs
        return Block(self.block.params, tuple(instrs), self.block.results)
