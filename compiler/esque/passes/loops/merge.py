"""What decides whether sibling loops can be merged, and the merging itself."""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir.control import Loop
from esque.ir.low import Load, Role
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Tensor, Var, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import with_value
from esque.passes.analysis.dependence import chains_of, own_axis, roles_of
from esque.passes.analysis.properties import cost, is_arithmetic
from esque.passes.analysis.summaries import Summaries
from esque.passes.loops.cse import ValueNumbering
from esque_syntax.caching import cached_property

_STEP = Dim.of(Var("", I64))  # stands for the index of any loop


class Member:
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
            own_row = isinstance(instr.op, Load) and instr.args[1] is self.loop.index
            others.update(() if own_row else instr.args)
            others.update(result for block in instr.blocks for result in block.results)
        return self.tensors - others

    @cached_property
    def manners(self) -> list[set[object]]:
        """For each state, the ways of using it that let two loops interleave."""
        found: list[set[object]] = []
        for thread, role in zip(chains_of(self.loop, self.summaries), self.roles):
            found.append(set())
            if role == "own" and (axis := own_axis(self.loop, thread, self.summaries)) is not None:
                index = thread.accesses[0].subscripts[axis]
                found[-1].add((axis, with_value(index, self.loop.index, _STEP)))
            if role != "carried" and self.op.reassociate and thread.only_adds:
                found[-1].add("adds")
        return found

    def can_feed(self, result: Var, reader: Member, sole_use: bool) -> bool:
        """Whether the reader can take this result a step at a time."""
        slot, states = self.loop.results.index(result), reader.loop.args[2:]
        if slot >= len(self.roles):
            return result in reader.read_by_rows
        if result in reader.read_by_rows:
            self.manners[slot] &= {(0, _STEP)}
            return bool(self.manners[slot])
        if not sole_use or [state for state in states if result in vars_in(state)] != [result]:
            return False
        (body,) = reader.loop.blocks
        captured = result in body.results or any(
            result in self.summaries[instr].reads for instr in body.instrs
        )
        # Every loop along a chain of them must keep to the same manner.
        self.manners[slot] &= reader.manners[states.index(result)]
        return not captured and bool(self.manners[slot])


class _Forwarder(ValueNumbering):
    """Reads a step's row of a stacked output straight from the code that made it."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[Atom, Atom] = {}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Load) and args[0] in self.rows:
            row = self.rows[args[0]]
            return super().rewrite(instr, [row, *args[2:]]) if args[2:] else [row]
        return super().rewrite(instr, args)


def merged(members: list[Member]) -> Instr:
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
        copier.copies.update(zip(loop.results, values[: len(current)]))
        copier.rows.update(zip(loop.results[len(current) :], values[len(current) :]))
    ordered = {result: states[result][1] for result in sorted(states, key=lambda r: states[r][0])}
    ordered |= copier.rows
    body = Block((index, *params), tuple(copier.instrs), tuple(ordered.values()))
    reverse = any(member.op.reverse and not member.in_any_order for member in members)
    op, first = Loop(reverse, any(member.op.reassociate for member in members)), members[0].loop
    results = tuple(result for result in ordered if isinstance(result, Var))
    return first.with_parts(op, (*first.args[:2], *initial), results, (body,))
