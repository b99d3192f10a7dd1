"""Interprocedural dataflow: which values lead to which, with a summary for each call."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from esque.ir.control import Loop, Until
from esque.ir.nodes import Function, Instr
from esque.ir.values import Atom, Type, Var
from esque.ir.walk import call_groups, is_recursive

# Sets of parameters or results are bit masks. The lowest bit stands for the marked values.
MARK = 1

Link = tuple[Atom, Var]


def mask(positions: Iterable[int]) -> int:
    return sum(2 << position for position in set(positions))


@dataclass
class Graph:
    """One function's links. After `solve`, it tells what each value comes from and leads to."""

    function: Function
    links: list[tuple[Var, Var]] = field(default_factory=list)
    sources: defaultdict[Atom, int] = field(default_factory=lambda: defaultdict(int))
    sinks: defaultdict[Atom, int] = field(default_factory=lambda: defaultdict(int))
    singular: set[Instr] = field(default_factory=set)
    integer_tests: set[Atom] = field(default_factory=set)
    nan_rows: set[Atom] = field(default_factory=set)  # tensors that may have unused rows of NaN

    def link(self, links: Iterable[Link], matters: Callable[[Type], bool]) -> None:
        for source, target in links:
            if isinstance(source, Var) and matters(source.type) and matters(target.type):
                self.links.append((source, target))

    def solve(self) -> None:
        for k, param in enumerate(self.function.params):
            self.sources[param] |= mask([k])
        for k, result in enumerate(self.function.body.results):
            self.sinks[result] |= mask([k])
        _spread(self.sources, self.links)
        _spread(self.sinks, [(target, source) for source, target in reversed(self.links)])

    def summary(self) -> list[int]:
        sources = [self.sources[result] for result in self.function.body.results]
        return sources + [self.sinks[param] for param in self.function.params]

    def is_marked(self, atom: Atom) -> bool:
        return bool(self.sinks[atom] & MARK)

    def mark_sinks(self, atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            self.sinks[atom] |= MARK


def _spread(masks: defaultdict[Atom, int], links: Sequence[tuple[Var, Var]]) -> None:
    changed = True
    while changed:
        changed = False
        for source, target in links:
            if masks[source] & ~masks[target]:
                masks[target] |= masks[source]
                changed = True


class Analysis:
    def __init__(self) -> None:
        self._graphs: dict[Function, Graph] = {}

    def __getitem__(self, function: Function) -> Graph:
        if function not in self._graphs:
            for group in call_groups([function], skipped=self._graphs):
                self._solve(group)
        return self._graphs[function]

    def forget(self, group: Iterable[Function]) -> None:
        for function in group:
            self._graphs.pop(function, None)

    def _solve(self, group: Sequence[Function]) -> None:
        self._graphs.update((member, Graph(member)) for member in group)
        while True:
            before = [self._graphs[member].summary() for member in group]
            for member in group:
                self._graphs[member] = graph = self.build(member)
                graph.solve()
            after = [self._graphs[member].summary() for member in group]
            if before == after or not is_recursive(group):
                return

    def build(self, function: Function) -> Graph:
        raise NotImplementedError

    def through_call(self, instr: Instr, callee: Function, graph: Graph) -> Iterator[Link]:
        inner = self._graphs[callee]
        graph.mark_sinks(a for a, p in zip(instr.args, callee.params) if inner.is_marked(p))
        for result, returned in zip(instr.results, callee.body.results):
            sources = inner.sources[returned]
            graph.sources[result] |= sources & MARK
            yield from ((arg, result) for k, arg in enumerate(instr.args) if sources & (2 << k))


def in_order(instrs: Sequence[Instr]) -> Iterator[tuple[Instr, bool]]:
    """Each instruction on the way in (True) and, if it has blocks, on the way out again."""
    pending = [(instr, True) for instr in reversed(instrs)]
    while pending:
        instr, entering = pending.pop()
        yield instr, entering
        if entering and instr.blocks:
            pending.append((instr, False))
            pending += [(i, True) for block in instr.blocks[::-1] for i in block.instrs[::-1]]


def passed_on(instr: Instr, entering: bool) -> Iterator[Link]:
    """The values that a branch or loop hands on unchanged."""
    if isinstance(instr.op, Loop | Until):
        for initial, carried, yielded, final in instr.states:
            yield from [(initial, carried)] if entering else [(yielded, carried), (yielded, final)]
    elif not entering:
        for arm in instr.blocks:
            yield from zip(arm.results, instr.results)
