"""Merges loops of one block that have the same count, outermost first.

Before `fuse`:
    %0: f32[N] = loop(0, N) { ... exp(...) ... }
    ... = loop<reassociate>(0, N, 0.0) { ... load(%0, i%1) ... add(...) ... }
After `fuse`:
    ... = loop<reassociate>(0, N, 0.0) { ... exp(...) ... add(...) ... }
Before `fuse-repeats`:
    ... = loop(0, N) { ... loop<reassociate>(0, M, 0.0) { ... } ... sin(%2) ... }
    ... = loop(0, N) { ... loop<reassociate>(0, M, 0.0) { ... } ... cos(%12) ... }
After `fuse-repeats`:
    ... = loop(0, N) { ... loop<reassociate>(0, M, 0.0) { ... } ... sin(%3) ... cos(%3) ... }

Going backwards through a block, each loop joins a later one where its dependences allow, by
preference the first that reads its output. Code only ever moves down, so it stays behind the
checks that protect it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations

from esque.base.primitives import EXPENSIVE
from esque.ir.control import Loop
from esque.ir.low import Allocate
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Broadcast, Stack
from esque.ir.values import Atom, Extent, Var, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import (
    fails_itself,
    inner_loops,
    is_scalar_arithmetic,
    is_scalar_load,
)
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.value_numbering import Number, ValueNumbers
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
        is_free = any(member.op.reassociate for member in everyone)
        return not is_free or all(member.may_reassociate for member in everyone)


class Plan:
    def __init__(self, block: Block, summaries: Summaries) -> None:
        self.block, self.summaries = block, summaries
        self.groups = [Group([])]  # from the end of the block backwards
        self.by_count: defaultdict[Extent, list[int]] = defaultdict(list)
        self.readers: defaultdict[Var, list[tuple[int, Member | None]]] = defaultdict(list)
        self.consumed_in: dict[Atom, int] = {}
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
        after += (self.consumed_in[var] for var in summary.reads if var in self.consumed_in)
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
            self.consumed_in[atom] = max(at, self.consumed_in.get(atom, 0))

    def _group_for(self, new: Member, nearest: int) -> int | None:
        alike = self.by_count[new.loop.trip_count]
        candidates = [at for at in alike[-_GROUPS_TRIED:] if at > nearest]
        if nearest in alike and self._may_share(new, nearest):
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
        if any(self.consumed_in.get(var) == at for var in new.summary.reads):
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


class FuseRepeats(Fuse):
    """Fuses only nests that hold the same inner loop, before `find-products` splits them up."""

    def concerns(self, instr: Instr) -> bool:
        return bool(inner_loops(instr))

    def plan(self, block: Block) -> Plan | None:
        nests = [*filter(inner_loops, block.instrs)]
        counts = Counter(nest.trip_count for nest in nests)
        nests = [nest for nest in nests if counts[nest.trip_count] > 1]
        numbers = ValueNumbers(nests)
        work = {nest: _inner_values(nest, numbers) for nest in nests}
        pairs = {
            (first, second)
            for first, second in combinations(nests, 2)
            if work[first] & work[second] and _repeats_checks(first, second, numbers)
        }
        return _PairPlan(block, self.summaries, pairs) if pairs else None


def _inner_values(nest: Instr, numbers: ValueNumbers) -> set[Number]:
    found = (numbers.of(result) for inner in inner_loops(nest) for result in inner.results)
    return {number for number in found if not number.states}


def _repeats_checks(first: Instr, second: Instr, numbers: ValueNumbers) -> bool:
    """Whether a step of `second` can fail only if that step of `first` has."""
    passed = [numbers.checks.get(instr) for instr in instrs_in([first])]
    checks = (numbers.checks.get(instr) for instr in instrs_in([second]) if fails_itself(instr))
    return all(check and not check.states and check in passed for check in checks)


class _PairPlan(Plan):
    def __init__(self, block: Block, summaries: Summaries, pairs: set[tuple[Instr, Instr]]) -> None:
        self.pairs, self.paired = pairs, {loop for pair in pairs for loop in pair}
        super().__init__(block, summaries)

    def sinks(self, instr: Instr) -> bool:
        is_other_loop = isinstance(instr.op, Loop) and instr not in self.paired
        return super().sinks(instr) or (is_other_loop and not self.summaries[instr].fails)

    def pays(self, members: list[Member], new: Member, feeds: bool) -> bool:
        return all((new.loop, member.loop) in self.pairs for member in members)
