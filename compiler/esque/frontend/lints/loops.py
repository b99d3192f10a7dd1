"""Loops of every form, and what changes from one of their steps to the next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeAlias

from esque.base.graphs import reachable
from esque.base.query import query
from esque.frontend.inputs.sources import Sources
from esque.frontend.lints.dataflow import Dataflow, dataflow, symbols_read
from esque.frontend.types import Ref, Symbol, tree
from esque.frontend.types.tree import variables
from esque_syntax import ast

Source: TypeAlias = ast.Node | Symbol

# For each loop, the position of its function, and that of its first state if it has one.
_FORMS = {
    **dict.fromkeys(("tabulate", "map", "each"), (-1, None)),
    **dict.fromkeys(("fold", "scan", "scan_with", "iterate_until"), (1, 0)),
    "iterate": (2, 1),
}


class Loop(NamedTuple):
    node: tree.Builtin | tree.For
    step: tree.Lambda | tree.For
    init: tree.Expr | None = None  # the first state, which is the step's first parameter

    @property
    def name(self) -> str:
        return self.node.name if isinstance(self.node, tree.Builtin) else "for"

    @property
    def state_in_result(self) -> tuple[int, ...]:
        """Where the next state is in what a step gives."""
        return (0,) * (self.name == "scan_with")


def loop_at(flow: Dataflow, node: ast.Node) -> Loop | None:
    if isinstance(node, tree.For):
        return Loop(node, node)
    if isinstance(node, tree.Builtin) and node.name in _FORMS:
        function, init = _FORMS[node.name]
        if isinstance(step := flow.value(node.args[function]), tree.Lambda):
            return Loop(node, step, None if init is None else node.args[init])
    return None


def loops_around(flow: Dataflow, node: ast.Node) -> Iterator[Loop]:
    """Those whose every step may run a node, the nearest first."""

    def outward(inner: ast.Node) -> list[ast.Node]:
        if isinstance(inner, tree.Lambda):
            return flow.consumers(inner)
        return [flow.parents[inner]] if inner in flow.parents else []

    way = reachable([node], outward)
    for outer in way:
        if (loop := loop_at(flow, outer)) and loop.step.body in way:
            yield loop


def is_fixed(
    flow: Dataflow, loop: Loop, values: Iterable[ast.Node], by: tree.Pattern | None = None
) -> bool:
    """Whether values are surely the same in every step, or for all values of the index `by`."""
    return _changing(flow.db, flow.ref, loop, by).isdisjoint(values)


@query
def _changing(db: Sources, ref: Ref, loop: Loop, by: tree.Pattern | None) -> set[Source]:
    flow, step = dataflow(db, ref), loop.step
    patterns = [by] if by else [step.variable] if isinstance(step, tree.For) else step.params
    symbols = {symbol for pattern in patterns for symbol, *_ in variables(pattern)}
    symbols -= _passed_on(flow, loop)
    for node in ast.walk(step.body):
        if isinstance(node, tree.Assign):
            symbols.update(symbol for symbol, *_ in variables(node.target))
        elif isinstance(node, tree.MutRef):
            symbols.add(node.symbol)
    readers = _readers(db, ref)
    roots: list[Source] = [*symbols]
    return {*reachable(roots, lambda source: readers.get(source, ()))}


@query
def _readers(db: Sources, ref: Ref) -> dict[Source, list[Source]]:
    """The opposite of `_sources`."""
    flow = dataflow(db, ref)
    found: dict[Source, list[Source]] = {}
    for reader in influences(flow, [flow.body]):
        for source in _sources(flow, reader):
            found.setdefault(source, []).append(reader)
    return found


def _passed_on(flow: Dataflow, loop: Loop) -> set[Symbol]:
    """The parts of a loop's state that every step hands on as they are."""
    if loop.init is None or not isinstance(loop.step, tree.Lambda) or flow.all(tree.Return):
        return set()
    found = set()
    for symbol, _, path in variables(loop.step.params[0], loop.state_in_result):
        part = flow.value(loop.step.body)
        while path and isinstance(part, tree.MakeTuple):
            part, path = flow.value(part.items[path[0]]), path[1:]
        if not path and isinstance(part, tree.Use) and part.symbol == symbol:
            found.add(symbol)
    return found


def influences(flow: Dataflow, values: Iterable[Source]) -> Iterable[Source]:
    """Like `Dataflow.inputs`, with the variables, and what those of loops range over."""
    return reachable(values, lambda each: _sources(flow, each))


def _sources(flow: Dataflow, each: Source) -> list[Source]:
    if isinstance(each, Symbol):
        return [*(given.value for given in flow.definitions.get(each, ())), *_ranges(flow, each)]
    return [*ast.children(each), *symbols_read(each)]


def _ranges(flow: Dataflow, symbol: Symbol) -> Iterator[ast.Node]:
    owners = flow.around(flow.binds[symbol]) if symbol in flow.binds else ()
    owner = next((node for node in owners if not isinstance(node, tree.TuplePattern)), None)
    if isinstance(owner, tree.For):
        yield from (owner.start, owner.stop)
    for user in flow.consumers(owner) if isinstance(owner, tree.Lambda) else ():
        call = flow.parents[user] if isinstance(user, tree.Use) else user
        loop = loop_at(flow, call)
        if loop is None or not isinstance(call, tree.Builtin):
            yield call
        elif loop.init is None:
            yield from call.args[:-1]
        else:
            yield loop.init if symbol in _passed_on(flow, loop) else call
