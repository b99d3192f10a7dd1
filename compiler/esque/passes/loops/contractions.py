"""Finds the sums of products in a loop nest that amount to a matrix product.

In `out[...] += a * b`, a loop is a row loop if `out` and only `a` depend on it, a column loop if
`out` and only `b` do, a batch loop if all three do, and otherwise it is summed over.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from esque.ir.control import Loop
from esque.ir.low import Store
from esque.ir.nodes import Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Var, const, scalar_of, vars_in
from esque.ir.walk import count_uses, instrs_in
from esque.passes.analysis.dependence import chains_of, roles_of
from esque.passes.analysis.properties import definitions_in, inner_loops
from esque.passes.analysis.summaries import Summaries
from esque.passes.tensor.gemm import pays

Loops = tuple[Instr, ...]
_ADD, _ADD_TO_CELL = Elementwise("add"), Store(add=True)


class Carrier(NamedTuple):
    """A loop that only adds to the accumulator, in any order."""

    loop: Instr
    slot: int  # of the accumulator, among the loop-carried values
    addition: Instr  # of the product to a cell, or of the product or an inner sum to a scalar


class Contraction(NamedTuple):
    path: Loops  # each directly inside the one before
    sink: Instr  # the `add` or `Store` that takes the product
    factors: tuple[Atom, ...]
    carriers: list[Carrier]  # the last loops of the path
    batch: Loops
    rows: Loops
    columns: Loops
    summed: Loops


class Dependences:
    """For each variable made in a loop, the induction variables that it varies with."""

    def __init__(self, loop: Instr, summaries: Summaries) -> None:
        self.summaries = summaries
        self.indices: dict[Var, frozenset[Var]] = {}
        self.definitions = definitions_in(instrs_in([loop]))
        self._scan(loop)

    def of(self, *atoms: Atom) -> frozenset[Var]:
        found = (self.indices.get(var, ()) for atom in atoms for var in vars_in(atom))
        return frozenset().union(*found)

    def _scan(self, instr: Instr) -> None:
        whole = self.of(*self.summaries[instr].reads)
        self.indices.update(dict.fromkeys(instr.results, whole))
        if isinstance(instr.op, Loop):
            self.indices[instr.index] = own = frozenset([instr.index])
            self.indices.update(dict.fromkeys(instr.carried, whole | own))
            for inner in instr.body.instrs:
                self._scan(inner)


def sinks(*path: Instr) -> Iterator[tuple[Loops, Instr]]:
    """The additions that are at least three loops deep, each with the loops around it."""
    if len(path) > 2:
        yield from ((path, i) for i in path[-1].body.instrs if i.op in (_ADD, _ADD_TO_CELL))
    for inner in inner_loops(path[-1]):
        yield from sinks(*path, inner)


def contraction_at(path: Loops, sink: Instr, known: Dependences) -> Contraction | None:
    _, term, *cell = sink.args
    product = known.definitions.get(term) if isinstance(term, Var) else None
    if not product or product.op != Elementwise("mul") or not scalar_of(term.type).is_float:
        return None
    a, b = map(known.of, product.args)
    computed = {var for index in cell for var in vars_in(index)} - {loop.index for loop in path}
    ragged = known.of(*(loop.stop for loop in path))
    if not a - b or not b - a or ragged or computed & known.indices.keys():
        return None
    carriers = [*(_cell_carriers if cell else _scalar_carriers)(path, sink, known)][::-1]
    output = known.of(*cell) | {loop.index for loop in path[: len(path) - len(carriers)]}
    batch, *sides = (
        tuple(loop for loop in path if loop.index in indices)
        for indices in (a & b & output, (a - b) & output, (b - a) & output, (a & b) - output)
    )
    counts = ([loop.trip_count for loop in side] for side in sides)
    if len(sum(sides, batch)) < len(path) or not pays(*counts):
        return None
    return Contraction(path, sink, product.args, carriers, batch, *sides)


def _cell_carriers(path: Loops, store: Instr, known: Dependences) -> Iterator[Carrier]:
    """From the innermost loop outwards."""
    for loop in reversed(path):
        chains, roles = chains_of(loop, known.summaries), roles_of(loop, known.summaries)
        slot = next((k for k, chain in enumerate(chains) if store in chain.accesses), None)
        if slot is None or not chains[slot].only_adds or roles[slot] == "carried":
            return
        yield Carrier(loop, slot, store)


def _scalar_carriers(path: Loops, add: Instr, known: Dependences) -> Iterator[Carrier]:
    """From the innermost loop outwards, while each adds up the sums that the one inside makes."""
    *outer, loop = path
    state, _ = add.args
    if state not in loop.carried:
        return
    slot = loop.carried.index(state)
    if loop.yielded[slot] is not add.result or roles_of(loop, known.summaries)[slot] != "add":
        return
    yield Carrier(loop, slot, add)
    total = loop.finals[slot]
    if outer and loop.initial[slot] == const(0, scalar_of(total.type)):
        around = outer[-1].body
        for instr in around.instrs:
            if instr.op == _ADD and instr.args[-1] is total and count_uses(around)[total] == 1:
                yield from _scalar_carriers(tuple(outer), instr, known)
