"""Blocks, and what kernels add to them: assignment and `for`."""

from __future__ import annotations

from esque.base.primitives import INFIX
from esque.frontend import types
from esque.frontend.types import Symbol, is_aggregate, tree
from esque.ir.control import Loop
from esque.ir.values import Atom, dim_of
from esque.lower.arithmetic import convert, primitive
from esque.lower.frame import Frame, lowers
from esque.lower.loops import counting
from esque.lower.places import locate, picked, position, unwind, updated
from esque.lower.values import Route, Value, each_leaf, items, part_at, routes, single
from esque_syntax.ast import Node, walk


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
    whole = part_at(f.variables[root.symbol], route)
    adds = bool(stages) and op in ("+", "-") and not is_aggregate(target.type)
    if adds:
        value = f.apply("neg", single(value)) if op == "-" else value
    elif op:
        value = primitive(f, INFIX[op], [picked(f, whole, stages), value], [target.type, type])
    new = each_leaf(lambda old, part: updated(f, old, stages, part, adds), whole, value)
    f.assign(root.symbol, route, new)


@lowers(tree.For)
def for_(f: Frame, node: tree.For) -> Value:
    bounds, type = (position(f, node.start), position(f, node.stop)), f.scalar(node.variable.type)
    if node.inclusive:
        bounds = counting(f, bounds[0], dim_of(bounds[1]) - dim_of(bounds[0]) + 1)
    inside = list(walk(node.body, skip=tree.Lambda))
    slots = {
        (symbol, leaf): None
        for symbol, route in (place for inner in inside for place in _written(inner))
        if symbol in f.variables
        for leaf in routes(part_at(f.variables[symbol], route), route)
    }

    def body(index: Atom) -> Value:
        f.bind(node.variable.symbol, node.variable.type, convert(f, index, type))
        return f.lower(node.body)

    op = Loop(node.reverse, "reassociate" in f.signature.attributes)
    f.repeat(op, bounds, list(slots), body, any(isinstance(n, tree.Return) for n in inside))
    return ()


def _written(node: Node) -> list[tuple[Symbol, Route]]:
    if isinstance(node, tree.MutRef):
        return [(node.symbol, ())]
    targets = tree.variables(node.target) if isinstance(node, tree.Assign) else ()
    return [(symbol, route) for symbol, route, _ in targets]
