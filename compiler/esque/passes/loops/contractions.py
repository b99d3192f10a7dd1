"""Finds the sums of products in a loop nest that amount to a matrix product.

In `out[...] += a * b`, a loop is a row loop if `out` and only `a` depend on it, a column loop if
`out` and only `b` do, a batch loop if all three do, and otherwise it is summed over.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from esque.ir.control import Loop
from esque.ir.low import Store
from esque.ir.nodes import Instr
from esque.ir.ops import Elementwise
from esque.ir.values import Atom, Var, const, scalar_of, vars_in
from esque.passes.analysis.dependence import chains_of, roles_of
from esque.passes.analysis.properties import inner_loops, is_number, trip_count
from esque.passes.analysis.summaries import Summaries

_SHORTEST_SIDE, _LEAST_WORK = 4, 4096


@dataclass(frozen=True)
class Contraction:
    path: tuple[Instr, ...]  # loops, each directly inside the one before
    factors: tuple[Atom, Atom]
    # The `add` or `Store` that takes the product in the innermost loop. For an `add`, then those
    # that take each inner loop's sum in the loop around it.
    sinks: tuple[Instr, ...]
    absorbed: int  # how many of the innermost loops the accumulator passes through
    batch: tuple[Instr, ...]
    rows: tuple[Instr, ...]
    columns: tuple[Instr, ...]
    summed: tuple[Instr, ...]

    @property
    def is_store(self) -> bool:
        return isinstance(self.sinks[0].op, Store)


class Dependences:
    """For each variable made in a loop, the indices of the loops around it that it varies with."""

    def __init__(self, loop: Instr, summaries: Summaries) -> None:
        self.summaries = summaries
        self.indices: dict[Var, frozenset[Var]] = {}
        self.definitions: dict[Var, Instr] = {}
        self.uses: Counter[Var] = Counter()
        self._scan(loop)

    def of(self, *atoms: Atom) -> frozenset[Var]:
        found = (self.indices.get(var, ()) for atom in atoms for var in vars_in(atom))
        return frozenset().union(*found)

    def _scan(self, instr: Instr) -> None:
        self.uses.update(var for arg in instr.args for var in vars_in(arg))
        self.definitions.update(dict.fromkeys(instr.results, instr))
        whole = self.of(*self.summaries[instr].reads)
        self.indices.update(dict.fromkeys(instr.results, whole))
        if isinstance(instr.op, Loop):
            (body,), own = instr.blocks, frozenset([instr.index])
            self.indices.update(dict.fromkeys(body.params[1:], whole | own))
            self.indices[instr.index] = own
            self.uses.update(var for result in body.results for var in vars_in(result))
            for inner in body.instrs:
                self._scan(inner)
        elif instr.blocks:
            self.uses.update(dict.fromkeys(self.summaries[instr].reads, 2))


def contractions_in(loop: Instr, known: Dependences) -> Iterator[Contraction]:
    """Those whose outermost loop is `loop`."""
    for path in _paths((loop,)):
        for instr in path[-1].blocks[0].instrs if len(path) > 2 else ():
            if found := contraction_at(path, instr, known):
                yield found


def _paths(path: tuple[Instr, ...]) -> Iterator[tuple[Instr, ...]]:
    yield path
    for inner in inner_loops(path[-1]):
        yield from _paths((*path, inner))


def contraction_at(path: tuple[Instr, ...], sink: Instr, known: Dependences) -> Contraction | None:
    is_store = sink.op == Store(add=True)
    if not is_store and sink.op != Elementwise("add"):
        return None
    term = sink.args[1]
    product = known.definitions.get(term) if isinstance(term, Var) else None
    if not product or product.op != Elementwise("mul") or not scalar_of(term.type).is_float:
        return None
    a, b = (known.of(factor) for factor in product.args)
    if not a - b or not b - a:
        return None
    if is_store:
        sinks, absorbed = [sink], _stores_through(path, sink, known.summaries)
        output = known.of(*sink.args[2:]) | {loop.index for loop in path[: len(path) - absorbed]}
        regular = {loop.index for loop in path}
        if any(v in known.indices and v not in regular for i in sink.args[2:] for v in vars_in(i)):
            return None
    else:
        sinks = _sums_through(path, sink, known)
        absorbed = len(sinks)
        output = frozenset(loop.index for loop in path[: len(path) - absorbed])
    batch, rows, columns, summed = (
        tuple(loop for loop in path if loop.index in indices)
        for indices in (a & b & output, (a - b) & output, (b - a) & output, (a & b) - output)
    )
    ragged = any(known.of(loop.args[1]) for loop in path)
    if (
        ragged
        or len(batch + rows + columns + summed) < len(path)
        or not _is_large(rows, columns, summed)
    ):
        return None
    factors = product.args[0], product.args[1]
    return Contraction(path, factors, tuple(sinks), absorbed, batch, rows, columns, summed)


def _is_large(*sides: Sequence[Instr]) -> bool:
    """Whether each side has a loop, and the product is not known to be small."""
    lengths = [math.prod(trip_count(loop).as_int or math.inf for loop in side) for side in sides]
    return min(lengths) >= _SHORTEST_SIDE and math.prod(lengths) >= _LEAST_WORK


def _stores_through(path: Sequence[Instr], store: Instr, summaries: Summaries) -> int:
    """How many of the innermost loops only add to the store's tensor, and may in any order."""
    for depth, loop in enumerate(reversed(path)):
        threads = zip(chains_of(loop, summaries), roles_of(loop, summaries))
        if not any(
            store in thread.accesses and thread.only_adds and role != "carried"
            for thread, role in threads
        ):
            return depth
    return len(path)


def _sums_through(path: Sequence[Instr], add: Instr, known: Dependences) -> list[Instr]:
    """The additions, one to a loop, by which a term gets into a scalar sum."""
    sinks: list[Instr] = []
    for depth, loop in reversed(list(enumerate(path))):
        (body,), state = loop.blocks, add.args[0]
        if state not in body.params[1:] or not is_number(state.type):
            break
        slot = body.params.index(state) - 1
        if (
            body.results[slot] is not add.results[0]
            or roles_of(loop, known.summaries)[slot] != "add"
        ):
            break
        sinks.append(add)
        total, start = loop.results[slot], loop.args[2 + slot]
        around = path[depth - 1].blocks[0].instrs if depth else ()
        takers = [i for i in around if i.op == Elementwise("add") and i.args[1] is total]
        if not takers or known.uses[total] > 1 or start != const(0, scalar_of(total.type)):
            break
        add = takers[0]
    return sinks
