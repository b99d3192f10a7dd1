"""Calls, `let`, and function values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TypeAlias

from esque.base.dims import Dim
from esque.frontend import types
from esque.frontend.types import Signature, Symbol, tree
from esque.ir.builder import Builder, enclose
from esque.ir.control import Assert, Call
from esque.ir.layout import leaves
from esque.ir.values import Atom, Extent, Var, scalar_of, shape_of, size
from esque.ir.walk import free_vars
from esque.lower.arithmetic import aligned, combine
from esque.lower.frame import Frame, lowers
from esque.lower.patterns import bind
from esque.lower.unit import Lifting, Request
from esque.lower.values import Closure, Value, arguments, fit_all, flatten, shaped_like, unflatten

# Emits a function's application to the given arguments.
Applier: TypeAlias = Callable[..., Value]


@lowers(tree.Let)
def let(f: Frame, node: tree.Let) -> Value:
    if not isinstance(node.value.type, types.Fn):
        bind(f, node.pattern, f.lower(node.value), node.mutable)
    elif isinstance(node.pattern, tree.Bind):
        f.closures[node.pattern.symbol] = _when_used(f, node.value, node.pattern.symbol.name)
    return ()


def _when_used(f: Frame, node: tree.Expr, name: str) -> Callable[[], Closure]:
    """A lambda takes its type from its first use, so that may mention sizes not yet computed."""
    if isinstance(node, tree.Use):
        return f.closures[node.symbol]
    assert isinstance(node, tree.Lambda)
    emit, symbols = _in_place(f, node), types.symbols_in(node.type)
    lifted = functools.cache(lambda *_: _lift(f, node, name, emit))
    return lambda: lifted(*map(f.values.get, symbols))


@lowers(tree.Call)
def call(f: Frame, node: tree.Call) -> Value:
    signature = f.unit.db.signature(node.function)
    if "elementwise" in signature.attributes:
        return _call_elementwise(f, node)
    closures, values = [], []
    for arg, param in zip(node.args, signature.params):
        if isinstance(param.type, types.Fn):
            closures.append(closure(f, arg, f"{f.ref.name}_{param.name}"))
        else:
            values.append(f.lower(arg))
    args = flatten(tuple(values))
    given = tuple(f.layout(g) for g in node.generics if not isinstance(g, Dim))
    dims = tuple(f.extent(g) for g in node.generics if isinstance(g, Dim))
    _check_signs(f, signature, dims, args)
    shape = tuple(map(f.extent, node.batch)) if node.lifting == "batched" else ()
    lifting = Lifting(False, tuple(len(shape) * b for b in node.batched)) if shape else None
    request = Request(node.function, given, dims, tuple(closures), lifting, shape, f.sizes)
    results = f.unit.call(f, request, args)

    for arg in reversed(node.args):
        if isinstance(arg, tree.MutRef):
            old = f.variables[arg.symbol]
            before = [atom.type for atom in flatten(old)]
            new = [results.pop() for _ in before][::-1]
            f.assign(arg.symbol, (), shaped_like(old, fit_all(f, tuple(new), before)))
    return f.typed(tuple(results), node.type)


def _check_signs(f: Frame, callee: Signature, dims: Sequence[Extent], args: list[Atom]) -> None:
    symbols = (generic for generic in callee.generics if isinstance(generic, Symbol))
    axes = [dim for arg in args for dim in shape_of(arg.type)]
    for symbol, dim in zip(symbols, dims):
        if dim not in axes and not dim.is_nonnegative(f.sizes.__contains__):
            message = f"negative size: `{symbol.name}` of `{callee.ref.name}` is ", ""
            f.emit(Assert(message), [f.apply("ge", size(dim), 0), size(dim)])


def _call_elementwise(f: Frame, node: tree.Call) -> Value:
    """Goes by the operands, as inside a lifted function what is typed `T` may be a tensor."""
    unit = f.unit

    def leaf(b: Builder, atoms: Sequence[Atom]) -> Atom:
        args = aligned(b, atoms)
        shapes = [shape_of(arg.type) for arg in args]
        shape = max(shapes, key=len)
        lifting = Lifting(True, tuple(map(len, shapes))) if shape else None
        request = Request(node.function, (scalar_of(args[0].type),), lifting=lifting, shape=shape)
        return unit.call(b, request, args)[0]

    of = [arg.type for arg in node.args]
    return combine(f, node.function.name, leaf, f.lower_all(node.args), of)


@lowers(tree.Apply)
def apply(f: Frame, node: tree.Apply) -> Value:
    return applier(f, node.function)(*f.lower_all(node.args))


def applier(f: Frame, node: tree.Expr) -> Applier:
    """A function value to be applied once: a lambda is emitted in place, and any other called."""
    assert isinstance(node.type, types.Fn)
    if isinstance(node, tree.Lambda):
        return _in_place(f, node)
    result, (function, captured) = node.type.result, closure(f, node, f"{f.ref.name}_step")

    def call(*args: Value) -> Value:
        flat = arguments(f, function, [*captured, *flatten(args)])
        return f.typed(tuple(f.call(function, flat)), result)

    return call


def _in_place(f: Frame, node: tree.Lambda) -> Applier:
    assert isinstance(node.type, types.Fn)
    result, captured = node.type.result, dict(f.variables)

    def emit(*args: Value) -> Value:
        now, f.variables = f.variables, dict(captured)
        for pattern, arg in zip(node.params, args, strict=True):
            bind(f, pattern, arg)
        layout = f.layout(result)
        atoms = f.returning(leaves(layout), lambda: f.lower(node.body))
        f.variables = now
        return unflatten(layout, atoms)

    return emit


def closure(f: Frame, node: tree.Expr, name: str) -> Closure:
    """A function value. A lambda becomes a function called `name`, with its captures in front."""
    return _when_used(f, node, name)()


def _lift(f: Frame, node: tree.Lambda, name: str, emit: Applier) -> Closure:
    assert isinstance(node.type, types.Fn)
    layouts = [f.layout(type) for type in node.type.params]
    params = [[Var("", type) for type in leaves(layout)] for layout in layouts]
    block = f.block(
        (var for group in params for var in group),
        lambda *_: flatten(emit(*map(unflatten, layouts, params))),
    )
    captured = sorted(free_vars(block), key=lambda var: (var not in f.sizes, var.order))
    function = enclose(name, block, captured)
    function.size_count = sum(var in f.sizes for var in captured)
    function.origin = f.origin_of(node.span)
    function.in_library = function.origin.in_library
    if len(block.instrs) == 1 and isinstance(block.instrs[0].op, Call):
        function.inline = True  # a function that was passed by name
    return Closure(function, tuple(captured))
