"""What decides whether sibling loops can be merged, and the merging itself."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir.builder import Copier
from esque.ir.control import Loop
from esque.ir.low import Load, Role
from esque.ir.nodes import Instr, State
from esque.ir.values import Atom, Tensor, Var, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.affine import with_value
from esque.passes.analysis.dependence import chains_of, disjoint_axis, roles_of
from esque.passes.analysis.properties import cost, is_arithmetic
from esque.passes.analysis.summaries import Summaries
from esque.passes.loops.cse import without_redundancy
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
        work = (cost(i) for i in instrs_in(loop.body.instrs) if is_arithmetic(i))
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
            own_row = isinstance(instr.op, Load) and instr.indices[0] is self.loop.index
            others.update(() if own_row else instr.args)
            others.update(result for block in instr.blocks for result in block.results)
        return self.tensors - others

    @cached_property
    def patterns(self) -> list[set[object]]:
        """For each state, the access patterns that let two loops interleave."""
        found: list[set[object]] = []
        for chain, role in zip(chains_of(self.loop, self.summaries), self.roles):
            found.append(set())
            if (
                role == "disjoint"
                and (axis := disjoint_axis(self.loop, chain, self.summaries)) is not None
            ):
                index = chain.accesses[0].subscripts[axis]
                found[-1].add((axis, with_value(index, self.loop.index, _STEP)))
            if role != "carried" and self.op.reassociate and chain.only_adds:
                found[-1].add("adds")
        return found

    def can_feed(self, result: Var, reader: Member, sole_use: bool) -> bool:
        """Whether the reader can take this result a step at a time."""
        slot, states = self.loop.results.index(result), reader.loop.initial
        if slot >= len(self.roles):
            return result in reader.read_by_rows
        if result in reader.read_by_rows:
            self.patterns[slot] &= {(0, _STEP)}
            return bool(self.patterns[slot])
        if not sole_use or [state for state in states if result in vars_in(state)] != [result]:
            return False
        body = reader.loop.body
        captured = result in body.results or any(
            result in self.summaries[instr].reads for instr in body.instrs
        )
        # Every loop along a chain of them must keep to the same pattern.
        self.patterns[slot] &= reader.patterns[states.index(result)]
        return not captured and bool(self.patterns[slot])


class _Forwarder(Copier):
    """Reads a step's row of a stacked output straight from the code that made it."""

    def __init__(self) -> None:
        super().__init__()
        self.rows: dict[Atom, Atom] = {}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Load) and (row := self.rows.get(instr.tensor)):
            _, _, *inner = args
            return super().rewrite(instr, [row, *inner]) if inner else [row]
        return super().rewrite(instr, args)


def merged(members: list[Member]) -> Instr:
    """One loop that takes a step of each in turn. A state that one hands to the next is shared."""
    first, copier = members[0].loop, _Forwarder()
    states: list[State] = []
    slots: dict[Atom, int] = {}  # by the final value that each state has so far
    outputs: dict[Var, Atom] = {}
    for loop in (member.loop for member in members):
        for start, final in zip(loop.initial, loop.finals):
            slots[final] = slots.pop(start, len(states))
            if slots[final] == len(states):
                carried = Var("", start.type)
                states.append(State(start, carried, carried, final))
        current = [states[slots[final]].yielded for final in loop.finals]
        values = dict(zip(loop.results, copier.splice(loop.body, [first.index, *current])))
        for final in loop.finals:
            states[slots[final]] = states[slots[final]]._replace(yielded=values[final], final=final)
            copier.copies[final] = values[final]
        outputs |= {output: values[output] for output in loop.outputs}
        copier.rows.update(outputs.items())
    reverse = any(member.op.reverse and not member.in_any_order for member in members)
    op = Loop(reverse, any(member.op.reassociate for member in members))
    loop = first.rebuilt(copier.instrs, states, outputs)
    return replace(loop, op=op, blocks=(without_redundancy(loop.body),))
