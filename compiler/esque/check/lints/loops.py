"""Loops of every form, and what changes from one of their steps to the next."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from esque.check import tree
from esque.check.graphs import reachable
from esque.check.lints.dataflow import Dataflow, symbols_read, variables
from esque.check.types import Symbol
from esque_syntax import ast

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
    flow: Dataflow, loop: Loop, values: Iterable[ast.Node], by: Iterable[ast.Node] | None = None
) -> bool:
    """Whether values are surely the same in every step, or for all values of the patterns `by`."""
    step = loop.step
    patterns = by or ([step.variable] if isinstance(step, tree.For) else step.params)
    changing = {symbol for pattern in patterns for symbol, *_ in variables(pattern)}
    changing -= _passed_on(flow, loop)
    for node in influences(flow, values):
        if not changing.isdisjoint(symbols_read(node)):
            return False
        is_mutable = isinstance(node, tree.Use | tree.MutRef) and node.symbol not in flow.values
        if is_mutable and any(step in flow.around(change) for change in flow.changes(node)):
            return False
    return True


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


def influences(flow: Dataflow, values: Iterable[ast.Node]) -> Iterable[ast.Node]:
    """Like `Dataflow.inputs`, and also what the variables of loops range over."""

    def sources(node: ast.Node) -> list[ast.Node]:
        found = ast.children(node)
        for symbol in symbols_read(node):
            found += [definition.value for definition in flow.definitions.get(symbol, ())]
            found += _ranges(flow, symbol)
        return found

    return reachable(values, sources)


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
