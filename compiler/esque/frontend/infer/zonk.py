"""Zonking: each unknown in the tree is replaced by its solution, or else by its default."""

from __future__ import annotations

import sys

from esque.base.dims import Dim
from esque.base.scalars import F32, I32, Scalar
from esque.frontend.context import Context
from esque.frontend.types import Size, Type, Unknown, element_of, tree
from esque.frontend.types.solver import follow
from esque_syntax import ast


def solve_deferred(cx: Context) -> None:
    """Run the checks that had to wait until nothing more can be inferred."""
    while cx.functions.unused:
        next(reversed(cx.functions.unused.values()))()
    for block, position, lets in reversed(cx.functions.hoisted):
        block[position:position] = lets
    cx.solver.settle()
    for check in cx.solver.deferred:
        check()
    for _, _, blame in cx.solver.pending if not cx.has_errors else []:
        blame()


def zonk(cx: Context, root: tree.Expr | None) -> None:
    done: dict[int, tuple[Type, Type]] = {}

    def final(type: Type) -> Type:
        if isinstance(type, Scalar):
            return type
        if id(type) not in done:
            done[id(type)] = type, cx.solver.final(type)
        return done[id(type)][1]

    def either(value: Type | Size) -> Type | Size:
        return size(value) if isinstance(value, Dim) else final(value)

    size, results = cx.solver.resolve_size, cx.results
    defaulted: dict[Unknown, list[tree.Typed]] = {}
    for node in ast.walk(root) if root else ():
        if isinstance(node, tree.Typed):
            element = follow(element_of(follow(node.type)))
            node.type = final(node.type)
            if isinstance(element, Unknown) and element_of(node.type) is F32:
                defaulted.setdefault(element, []).append(node)
        if isinstance(node, tree.Literal):
            _check_range(cx, node)
        elif isinstance(node, tree.SizeValue):
            node.size = size(node.size)
        elif isinstance(node, tree.Slice):
            node.length = size(node.length)
        elif isinstance(node, tree.MakeVariant):
            node.sizes = tuple(map(size, node.sizes))
        elif isinstance(node, tree.Call):
            node.generics = tuple(map(either, node.generics))
            node.batch = tuple(map(size, node.batch))
    for body in results.bodies.values():
        body.defaulted = tuple(map(tuple, defaulted.values()))
    for binding in results.bindings:
        binding.type = final(binding.type)
    results.types = {span: final(type) for span, type in results.types.items()}
    results.stages = [(span, final(type)) for span, type in results.stages]
    results.instantiations = [
        found._replace(arguments=tuple((g, either(value)) for g, value in found.arguments))
        for found in results.instantiations
    ]


def _check_range(cx: Context, literal: tree.Literal) -> None:
    value, type = literal.value, literal.type
    if isinstance(value, bool) or not isinstance(value, int):
        return
    if isinstance(type, Scalar) and type.is_integer:
        if value in type.range:
            return
        label = f"`{type}` holds {type.range[0]} to {type.range[-1]}"
        help = "add a suffix, as in `_i64`" if type == I32 else f"to wrap it, write `as {type}`"
    elif abs(value) > sys.float_info.max:
        label, help = "", "infinity is `INF`"
    else:
        return
    message = f"`{cx.quote(literal.span)}` does not fit in `{cx.show(type)}`"
    cx.report("E0306", message, literal.span, label, help)
