"""Blocks, and what kernels add to them: assignment and `for`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from esque.ceir.builder import Builder
from esque.ceir.control import Loop
from esque.ceir.values import Atom, Extent, dim_of, size
from esque.check import tree, types
from esque.check.types import Symbol
from esque.lower.arithmetic import OPERATORS, combine, is_composite, primitive
from esque.lower.frame import Frame, lowers
from esque.lower.places import locate, picked, route_of, unwind, updated
from esque.lower.values import Route, Value, each_leaf, fit, items, part_at, routes, single
from esque.scalars import I32, I64
from esque_syntax.ast import Node, children


@lowers(tree.Block)
def block(f: Frame, node: tree.Block) -> Value:
    f.lower_all(node.statements)
    return f.lower(node.value)


@lowers(tree.Assign)
def assign(f: Frame, node: tree.Assign) -> Value:
    _store(f, node.target, node.op, f.lower(node.value), node.value.type)
    return ()


def _store(f: Frame, target: tree.Expr, op: str | None, value: Value, type: types.Type) -> None:
    if isinstance(target, tree.Wildcard):
        return
    if isinstance(target, tree.MakeTuple):
        parts = type.items if isinstance(type, types.Tuple) else [t.type for t in target.items]
        for item, part, part_type in zip(target.items, items(value), parts):
            _store(f, item, None, part, part_type)
        return
    root, steps = unwind(target)
    assert isinstance(root, tree.Use)
    route, stages = locate(f, steps)
    whole, both = part_at(f.variables[root.symbol], route), [target.type, type]
    adds = bool(stages) and op in ("+", "-") and not is_composite(target.type)
    if adds:
        value = f.apply("neg", single(value)) if op == "-" else value
    elif op:
        value = primitive(f, OPERATORS[op], [picked(f, whole, stages), value], both)
    elif is_composite(target.type) and not is_composite(type):
        value = combine(f, "fill", _second, [picked(f, whole, stages), value], both)
    new = each_leaf(lambda old, part: updated(f, old, stages, part, adds), whole, value)
    f.assign(root.symbol, route, new)


def _second(b: Builder, args: Sequence[Atom]) -> Atom:
    return fit(b, args[1], args[0].type)


@lowers(tree.For)
def for_(f: Frame, node: tree.For) -> Value:
    bounds = _bound(f, node.start), _bound(f, node.stop)
    inside = list(_own_nodes(node.body))
    slots = {
        (symbol, leaf): None
        for symbol, route in (place for inner in inside for place in _written(inner))
        if symbol in f.variables
        for leaf in routes(part_at(f.variables[symbol], route), route)
    }

    def body(index: Atom) -> Value:
        f.define(node.variable.symbol, node.variable.type, index)
        return f.lower(node.body)

    op = Loop(node.reverse, "reassociate" in f.signature.attributes)
    f.repeat(op, bounds, list(slots), body, any(isinstance(n, tree.Return) for n in inside))
    return ()


def _own_nodes(root: Node) -> Iterator[Node]:
    """The nodes under `root` that are not inside a lambda."""
    pending = [root]
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, tree.Lambda):
            pending += reversed(children(node))


def _written(node: Node) -> list[tuple[Symbol, Route]]:
    if isinstance(node, tree.MutRef):
        return [(node.symbol, ())]
    return _targets(node.target) if isinstance(node, tree.Assign) else []


def _targets(target: tree.Expr) -> list[tuple[Symbol, Route]]:
    if isinstance(target, tree.MakeTuple):
        return [place for item in target.items for place in _targets(item)]
    root, steps = unwind(target)
    return [(root.symbol, route_of(steps))] if isinstance(root, tree.Use) else []


def _bound(f: Frame, node: tree.Expr) -> Atom:
    """A loop bound. As a dimension, `N - K + 1` lets later stages prove indices in range."""
    type = f.scalar(node.type)
    if isinstance(node, tree.Chain) and type in (I32, I64) and _is_polynomial(node):
        return size(_polynomial(f, node), type)
    return f.atom(node)


def _is_polynomial(node: tree.Expr) -> bool:
    if isinstance(node, tree.Chain):
        sums = all(step.op in ("+", "-") and _is_polynomial(step.operand) for step in node.steps)
        return sums and _is_polynomial(node.first)
    return isinstance(node, tree.Literal | tree.SizeValue | tree.Use)


def _polynomial(f: Frame, node: tree.Expr) -> Extent:
    if not isinstance(node, tree.Chain):
        return dim_of(f.atom(node))
    total = _polynomial(f, node.first)
    for step in node.steps:
        total += _polynomial(f, step.operand) * (1 if step.op == "+" else -1)
    return total
