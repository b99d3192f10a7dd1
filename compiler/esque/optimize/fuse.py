"""Merges loops of one block that have the same count, outermost first.

Going backwards through a block, each loop joins a later one where its dependences allow, by
preference the first that reads its output. Code only ever moves down, so it stays behind the
checks that protect it.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from esque.ceir.control import Loop
from esque.ceir.low import Allocate, Load, Role
from esque.ceir.nodes import Block, Function, Instr
from esque.ceir.ops import Broadcast, Stack
from esque.ceir.values import Atom, Extent, Tensor, Var, vars_in
from esque.ceir.walk import Effects, instrs_in
from esque.dims import Dim
from esque.optimize.facts import with_value
from esque.optimize.rewriter import Rewriter
from esque.optimize.share import Sharer
from esque.optimize.states import own_axis, roles_of, threads_of
from esque.optimize.traits import (
    DEAR,
    Summaries,
    cost,
    count_of,
    index_of,
    is_arithmetic,
    is_safe,
    is_scalar_load,
    place_of,
)
from esque.scalars import I64

_LARGEST, _LARGEST_UNRELATED, _GROUPS_TRIED = 600, 60, 8
_STEP = Dim.of(Var("", I64))  # stands for the index of any loop


class Fuse(Rewriter):
    def __init__(self, function: Function, effects: Effects) -> None:
        super().__init__(function, effects)
        self.summaries = Summaries()

    def splice(self, block: Block, args: Iterable[Atom]) -> list[Atom]:
        if sum(isinstance(instr.op, Loop) for instr in block.instrs) > 1:
            block = _Plan(block, self.summaries).fused()
        return super().splice(block, args)


class _Member:
    """A loop, and what decides whom it may join."""

    def __init__(self, loop: Instr, summaries: Summaries) -> None:
        assert isinstance(loop.op, Loop)
        self.loop, self.op, self.summaries, self.summary = loop, loop.op, summaries, summaries[loop]
        self.roles: list[Role] = roles_of(loop, summaries)
        self.in_any_order = "carried" not in self.roles and not self.summary.fails
        self.tensors = {var for var in self.summary.reads if isinstance(var.type, Tensor)}
        # The work that vectors speed up, and that joining a loop without them would slow down.
        flat = self.in_any_order and not self.summary.has_loops
        work = (cost(i) for i in instrs_in(loop.blocks[0].instrs) if is_arithmetic(i))
        self.vector_work = sum(work) if flat else 0
        self.is_scalar = not flat

    @cached_property
    def may_reassociate(self) -> bool:
        return self.op.reassociate or self.roles == roles_of(self.loop, self.summaries, True)

    @cached_property
    def read_by_rows(self) -> set[Var]:
        """The tensors of which each step loads only from its own row."""
        others: set[Atom] = set()
        for instr in instrs_in([self.loop]):
            own_row = isinstance(instr.op, Load) and instr.args[1] is index_of(self.loop)
            others.update(() if own_row else instr.args)
            others.update(result for block in instr.blocks for result in block.results)
        return self.tensors - others

    @cached_property
    def manners(self) -> list[set[object]]:
        """For each state, the ways of using it that let two loops interleave."""
        found: list[set[object]] = []
        for thread, role in zip(threads_of(self.loop, self.summaries), self.roles):
            found.append(set())
            if role == "own" and (axis := own_axis(self.loop, thread, self.summaries)) is not None:
                index = place_of(thread.accesses[0])[axis]
                found[-1].add((axis, with_value(index, index_of(self.loop), _STEP)))
            if role != "carried" and self.op.reassociate and thread.only_adds:
                found[-1].add("adds")
        return found

    def can_feed(self, result: Var, reader: _Member, sole_use: bool) -> bool:
        """Whether the reader can take this result a step at a time."""
        slot, states = self.loop.results.index(result), reader.loop.args[2:]
        if slot >= len(self.roles):
            return result in reader.read_by_rows
        if not sole_use or [state for state in states if result in vars_in(state)] != [result]:
            return False
        (body,) = reader.loop.blocks
        captured = result in body.results or any(
            result in self.summaries[instr].reads for instr in body.instrs
        )
        # Every loop along a chain of them must keep to the same manner.
        self.manners[slot] &= reader.manners[states.index(result)]
        return not captured and bool(self.manners[slot])


@dataclass
class _Group:
    """One instruction, or loops to be merged. Both lists are built backwards."""

    instrs: list[Instr]
    before: list[Instr] = field(default_factory=list)  # scalar code that has sunk to just here
    members: list[_Member] = field(default_factory=list)

    def admits(self, new: _Member, feeds: bool) -> bool:
        everyone = [*self.members, new]
        size = sum(member.summary.size for member in everyone)
        if size > _LARGEST:
            return False
        if len({member.op.reverse for member in everyone if not member.in_any_order}) > 1:
            return False
        if any(m.op.reassociate for m in everyone) and not all(m.may_reassociate for m in everyone):
            return False
        related = feeds or any(new.tensors & member.tensors for member in self.members)
        if not any(member.is_scalar for member in everyone):
            return related or size <= _LARGEST_UNRELATED
        if sum(member.vector_work for member in everyone) >= DEAR:
            return False
        # Loops that merely read the same data gain little, so they must also be alike.
        kinds = {(m.in_any_order, m.summary.has_loops) for m in everyone if m.is_scalar}
        both = new.is_scalar and any(member.is_scalar for member in self.members)
        return feeds or (related and both and len(kinds) == 1)


class _Plan:
    def __init__(self, block: Block, summaries: Summaries) -> None:
        self.block, self.summaries = block, summaries
        self.groups = [_Group([])]  # from the end of the block backwards
        self.by_count: defaultdict[Extent, list[int]] = defaultdict(list)
        self.readers: defaultdict[Var, list[tuple[int, _Member | None]]] = defaultdict(list)
        self.taken_in: dict[Atom, int] = {}
        self.yielded = Counter(var for result in block.results for var in vars_in(result))
        for instr in reversed(block.instrs):
            self._place(instr)

    def _place(self, instr: Instr) -> None:
        summary = self.summaries[instr]
        member = _Member(instr, self.summaries) if isinstance(instr.op, Loop) else None
        # It must come before what reads its results, and what updates its operands in place.
        after = [at for result in instr.results for at, _ in self.readers[result]]
        after += (self.taken_in[var] for var in summary.reads if var in self.taken_in)
        if is_safe(instr) or is_scalar_load(instr) or _fills(instr):
            at = max(after, default=0)
            self.groups[at].before.append(instr)
        else:
            found = self._group_for(member, max(after, default=0)) if member else None
            at = len(self.groups) if found is None else found
            if found is None:
                self.groups.append(_Group([]))
            if member and found is None:
                self.by_count[count_of(instr)].append(at)
            self.groups[at].instrs.append(instr)
            self.groups[at].members += [member] if member else []
        for var in summary.reads:
            self.readers[var].append((at, member))
        for atom in summary.takes:
            self.taken_in[atom] = max(at, self.taken_in.get(atom, 0))

    def _group_for(self, new: _Member, nearest: int) -> int | None:
        candidates = [
            at for at in self.by_count[count_of(new.loop)][-_GROUPS_TRIED:] if at > nearest
        ]
        members = self.groups[nearest].members
        if (
            members
            and count_of(members[0].loop) == count_of(new.loop)
            and self._may_share(new, nearest)
        ):
            candidates.insert(0, nearest)
        for at in candidates:
            group = self.groups[at]
            # Errors keep their order, and a check stays ahead of everything that it may protect.
            passes = at < len(self.groups) - 1 or any(m.summary.fails for m in group.members)
            if new.summary.fails and passes:
                continue
            feeds = any(g == at for result in new.loop.results for g, _ in self.readers[result])
            if group.admits(new, feeds):
                return at
        return None

    def _may_share(self, new: _Member, at: int) -> bool:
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
            instrs += [_merged(group.members[::-1])] if len(group.members) > 1 else group.instrs
        return Block(self.block.params, tuple(instrs), self.block.results)


def _fills(instr: Instr) -> bool:
    return isinstance(instr.op, Allocate | Broadcast | Stack)


class _Forwarder(Sharer):
    """Reads a step's row of a stacked output straight from the code that made it."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[Atom, Atom] = {}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Load) and args[0] in self.rows:
            row = self.rows[args[0]]
            return super().rewrite(instr, [row, *args[2:]]) if args[2:] else [row]
        return super().rewrite(instr, args)


def _merged(members: list[_Member]) -> Instr:
    index, copier = Var("i", I64), _Forwarder()
    initial: list[Atom] = []
    params: list[Var] = []
    # By the result that each becomes: the place of a state, and its value so far.
    states: dict[Atom, tuple[int, Atom]] = {}
    for member in members:
        loop, current = member.loop, []
        for start in loop.args[2:]:
            if start not in states:
                initial.append(start)
                params.append(Var("", start.type))
            current.append(states.pop(start) if start in states else (len(params) - 1, params[-1]))
        values = copier.splice(loop.blocks[0], [index, *(value for _, value in current)])
        states.update((r, (k, v)) for r, (k, _), v in zip(loop.results, current, values))
        copier.rows.update(zip(loop.results[len(current) :], values[len(current) :]))
    ordered = {result: states[result][1] for result in sorted(states, key=lambda r: states[r][0])}
    ordered |= copier.rows
    body = Block((index, *params), tuple(copier.instrs), tuple(ordered.values()))
    reverse = any(member.op.reverse and not member.in_any_order for member in members)
    op, first = Loop(reverse, any(member.op.reassociate for member in members)), members[0].loop
    results = tuple(result for result in ordered if isinstance(result, Var))
    return Instr(op, (*first.args[:2], *initial), results, (body,), first.origin)
