"""The table of the builtins' typing rules, and the rules of those that take no function."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, partial

from esque.base.primitives import PRIMITIVES
from esque.base.scalars import BOOL, F32, I32, I64, SCALARS, STRING, U64
from esque.frontend import types
from esque.frontend.context import Context, Invocation, Operand
from esque.frontend.context.results import Site
from esque.frontend.infer.core import broadcasting
from esque.frontend.infer.core.broadcasting import Operation, admit, combined, common_dims
from esque.frontend.infer.core.definitions import float_leaves
from esque.frontend.infer.core.expectations import check, expect, tensor_argument
from esque.frontend.infer.core.sizes import after, integer, size_argument, size_of
from esque.frontend.messages.mismatches import clash
from esque.frontend.resolve.names import library
from esque.frontend.resolve.targets import Item
from esque.frontend.types import ERROR, UNIT, Size, Type, dims_of, element_of, tensor, tree
from esque.frontend.types.sizes import combined_size, known_value
from esque.frontend.types.solver import ANY, FLOAT, INTEGER, LOGICAL, NUMERIC, SCALAR, narrow, sorts
from esque_syntax.diagnostics import Note

Rule = Callable[[Context, Invocation], tree.Expr]
MANY = 1 << 30

# For each builtin: the fewest and the most arguments, and its rule.
RULES: dict[str, tuple[int, int, Rule]] = {}


def rule(names: str, fewest: int, most: int | None = None) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), (fewest, most or fewest, function)))
        return function

    return register


def builtin(call: Invocation, type: Type, *args: tree.Expr) -> tree.Expr:
    return tree.Builtin(call.span, type, call.name, list(args))


def invalid(call: Invocation) -> tree.Expr:
    return tree.Invalid(call.span, ERROR)


@cache
def _sorts_taken(name: str) -> frozenset[str]:
    scalars = (scalar for scalar in SCALARS.values() if scalar.kind in PRIMITIVES[name].takes)
    return frozenset(sort for scalar in scalars for sort in sorts(scalar))


def _elementwise(cx: Context, call: Invocation) -> tree.Expr:
    takes = _sorts_taken(call.name)
    args = [cx.infer(arg) for arg in call.args]
    type = combined(cx, Operation(call.name, call.callee, takes), args)
    if call.name not in ("add", "mul"):
        return builtin(call, type, *args)
    return tree.binary(call.span, type, args[0], PRIMITIVES[call.name].operator, args[1])


# Any of these that has a rule of its own below takes that one instead.
RULES.update((p.name, (p.arity, p.arity, _elementwise)) for p in PRIMITIVES.values() if p.doc)


@rule("polygamma", 2)
def _polygamma(cx: Context, call: Invocation) -> tree.Expr:
    order, x = check(cx, call.args[0], I32), cx.infer(call.args[1])
    return builtin(call, admit(cx, Operation(call.name, call.callee, FLOAT), x), order, x)


@rule("select", 3)
def _select(cx: Context, call: Invocation) -> tree.Expr:
    mask, a, b = (cx.infer(arg) for arg in call.args)
    if types.is_aggregate(cx.type_of(a)) and types.is_aggregate(cx.type_of(b)):
        return builtin(call, a.type, expect(cx, mask, BOOL), a, expect(cx, b, a.type))
    operation = Operation(call.name, call.callee, NUMERIC | LOGICAL, is_leafwise=False)
    type = broadcasting.broadcast(cx, operation, a, b)
    expect(cx, mask, tensor(BOOL, dims_of(cx.type_of(mask))))
    widest = max(a, b, key=lambda side: len(dims_of(side.type)))
    dims = None if ERROR in (type, mask.type) else common_dims(cx, operation, mask, widest)
    return builtin(call, ERROR if dims is None else tensor(element_of(type), dims), mask, a, b)


@rule("sum mean", 1)
def _sum(cx: Context, call: Invocation) -> tree.Expr:
    x = cx.infer(call.args[0])
    is_sum = call.name == "sum"
    type = admit(cx, Operation(call.name, call.callee, NUMERIC if is_sum else FLOAT, is_sum), x)
    total = element_of(type)
    if types.is_aggregate(type):
        leaves = float_leaves(cx.db, type)
        is_known = len(leaves) == 1 and sorts(total := next(iter(leaves))) <= NUMERIC
        total = total if is_known else types.Unknown(FLOAT)
    found = tree.Builtin(call.span, total, "sum", [x])
    if is_sum:
        return found
    count = tree.SizeValue(call.span, total, combined_size("*", dims_of(type)))
    return tree.binary(call.span, total, found, "/", count)


def sizes(cx: Context, nodes: list[Operand]) -> tuple[list[tree.Expr], tuple[Size, ...]]:
    found = [size_argument(cx, node) for node in nodes]
    return [expr for expr, _ in found], tuple(size for _, size in found)


def shaped(cx: Context, call: Invocation, type: Type, *args: tree.Expr) -> tree.Expr:
    is_invalid = any(arg.type is ERROR for arg in args)
    return builtin(call, ERROR if is_invalid else cx.limit(type), *args)


@rule("zeros ones", 1, MANY)
def _filled(cx: Context, call: Invocation) -> tree.Expr:
    args, dims = sizes(cx, call.args)
    element = types.Unknown(NUMERIC | LOGICAL if call.name == "zeros" else NUMERIC, F32)
    return shaped(cx, call, types.Tensor(element, dims), *args)


@rule("zeros_like stop_gradient print", 1)
def _identity(cx: Context, call: Invocation) -> tree.Expr:
    x = cx.infer(call.args[0], None if call.expected == UNIT else call.expected)
    return _printing(cx, call, x) if call.name == "print" else builtin(call, x.type, x)


@rule("print_i32 print_f32 print_str", 1)
def _print_scalar(cx: Context, call: Invocation) -> tree.Expr:
    type = {"print_i32": I32, "print_f32": F32, "print_str": STRING}[call.name]
    note = Note("`print` takes a value of any type")
    return _printing(cx, call, check(cx, call.args[0], type, lambda: [note]))


def _printing(cx: Context, call: Invocation, x: tree.Expr) -> tree.Expr:
    cx.calls.effects += 1
    cx.calls.sites.append(Site(call.name, call.callee, is_io=True))
    return builtin(call, x.type, x)


def axis_number(cx: Context, node: Operand, count: int) -> tree.Literal | None:
    """One of `count` axes, which must be a constant. A negative one counts from the end."""
    expr = integer(cx, node, "an axis")
    if expr.type is ERROR:
        return None
    size = size_of(cx, expr)
    if size is None or (axis := size.as_int) is None:
        cx.report("E0311", "an axis must be a constant", expr.span)
    elif not -count <= axis < count:
        cx.report("E0311", f"there is no axis {axis}", expr.span, f"the axes are 0 to {count - 1}")
    else:
        return tree.Literal(expr.span, I32, axis % count)
    return None


@rule("broadcast", 3, MANY)
def _broadcast(cx: Context, call: Invocation) -> tree.Expr:
    x = cx.infer(call.args[0])
    type = cx.type_of(x)
    if isinstance(type, types.Unknown):
        narrow(type, SCALAR)
    axis = axis_number(cx, call.args[1], len(dims_of(type)) + 1) if type is not ERROR else None
    args, new = sizes(cx, call.args[2:])
    if axis is None:
        return invalid(call)
    old, at = dims_of(type), int(axis.value)
    return shaped(cx, call, tensor(element_of(type), old[:at] + new + old[at:]), x, axis, *args)


@rule("transpose", 1, MANY)
def _transpose(cx: Context, call: Invocation) -> tree.Expr:
    x = cx.infer(call.args[0])
    if (type := tensor_argument(cx, x, "`transpose`")) is None:
        return invalid(call)
    rank = len(type.dims)
    order = [*range(rank - 2), rank - 1, rank - 2] if rank > 1 else [0]
    if call.args[1:]:
        axes = [axis_number(cx, arg, rank) for arg in call.args[1:]]
        order = [int(axis.value) for axis in axes if axis]
        if None in axes:
            return invalid(call)
        if sorted(order) != list(range(rank)):
            message = f"`transpose` needs each of the {rank} axes of `{cx.show(type)}` once"
            return cx.report("E0311", message, call.span)
    literals = (tree.Literal(call.span, I32, axis) for axis in order)
    dims = tuple(type.dims[axis] for axis in order)
    return builtin(call, types.Tensor(type.element, dims), x, *literals)


@rule("reshape", 2, MANY)
def _reshape(cx: Context, call: Invocation) -> tree.Expr:
    x = cx.infer(call.args[0])
    type = tensor_argument(cx, x, "`reshape`")
    args, dims = sizes(cx, call.args[1:])
    if type is None:
        return invalid(call)
    result = types.Tensor(type.element, dims)
    if not cx.values.has_folded_size:
        have, need = combined_size("*", type.dims), combined_size("*", dims)
        for arg in (arg for arg, size in zip(args, dims) if size.as_int == -1):
            help = f"write `{cx.show(have // -need)}`"
            return cx.report("E0309", "`reshape` does not work out a size", arg.span, help=help)
        if None not in (counts := (known_value(have), known_value(need))) and len(set(counts)) > 1:
            message = f"shape mismatch: cannot reshape `{cx.show(type)}` to `{cx.show(result)}`"
            cx.report("E0302", message, call.span, f"{counts[0]} elements are not {counts[1]}")
    return shaped(cx, call, result, x, *args)


@rule("concat", 2, MANY)
def _concat(cx: Context, call: Invocation) -> tree.Expr:
    joined, *others = (cx.infer(arg) for arg in call.args)
    advice = "put an element in brackets; for the second axis, write `map(a, b, concat)`"
    for other in others:
        a, b = (tensor_argument(cx, side, "`concat`", advice) for side in (joined, other))
        if a is None or b is None:
            return invalid(call)
        if len(a.dims) == len(b.dims):
            message = f"shape mismatch: `concat` cannot join `{cx.show(a)}` and `{cx.show(b)}`"
            help = "it joins along the first axis, so the others must match"
            for x, y in zip(a.dims[1:], b.dims[1:]):
                sides = (joined, x), (other, y)
                if not cx.solver.require(x, y, partial(clash, cx, message, call.span, sides, help)):
                    return invalid(call)
        expect(cx, other, types.Tensor(a.element, b.dims[:1] + a.dims[1:]))
        type = types.Tensor(a.element, (combined_size("+", (a.dims[0], b.dims[0])), *a.dims[1:]))
        joined = builtin(call, type, joined, other)
    return joined


@rule("reverse", 1)
def _reverse(cx: Context, call: Invocation) -> tree.Expr:
    x = cx.infer(call.args[0])
    return builtin(call, tensor_argument(cx, x, "`reverse`") or ERROR, x)


@rule("scatter_add", 3)
def _scatter_add(cx: Context, call: Invocation) -> tree.Expr:
    base, indices, values = (cx.infer(arg) for arg in call.args)
    type = tensor_argument(cx, base, "`scatter_add`")
    numbers = admit(cx, Operation(call.name, call.callee, NUMERIC, is_leafwise=False), base)
    places = admit(cx, Operation("an index", call.callee, INTEGER), indices)
    if type is None or ERROR in (numbers, places):
        return invalid(call)
    note = Note("there is a row of values for each of these indices", indices.span)
    wanted = tensor(type.element, dims_of(places) + type.dims[1:])
    if dims_of(wanted) and sorts(cx.type_of(values)) <= NUMERIC:
        repeats = [tree.SizeValue(values.span, I64, size) for size in dims_of(wanted)]
        args = [expect(cx, values, type.element), tree.Literal(values.span, I32, 0), *repeats]
        values = tree.Builtin(values.span, wanted, "broadcast", args)
    expect(cx, values, wanted, lambda: [note])
    return builtin(call, type, base, indices, values)


@rule("uniform normal", 1, MANY)
def _random(cx: Context, call: Invocation) -> tree.Expr:
    seed = integer(cx, call.args[0], "a seed")
    if isinstance(seed, tree.Literal) and isinstance(seed.type, types.Unknown):
        seed.type.default = I64
    args, dims = sizes(cx, call.args[1:])
    if any(arg.type is ERROR for arg in (seed, *args)):
        return invalid(call)
    flat = library(cx.db)[f"_{call.name}"]
    assert isinstance(flat, Item)
    element, count = types.Unknown(FLOAT), combined_size("*", dims)
    draws = tree.Call(
        call.span, types.Tensor(element, (count,)), flat.ref, (element, count),
        [tree.Cast(seed.span, U64, seed)], None, (), (),
    )  # fmt: skip
    if not dims:
        first = tree.At(call.span, tree.Literal(call.span, I32, 0))
        return tree.Index(call.span, element, draws, [first])
    # The sizes are computed first, since the number of draws needs them.
    lets = [let for arg in args if isinstance(arg, tree.Block) for let in arg.statements]
    values = [tree.SizeValue(call.span, I64, size) for size in dims]
    reshaped = tree.Builtin(call.span, types.Tensor(element, dims), "reshape", [draws, *values])
    return after(lets, reshaped if len(dims) > 1 else draws)


@rule("assert", 1, 2)
def _assert(cx: Context, call: Invocation) -> tree.Expr:
    holds = check(cx, call.args[0], BOOL)
    why = check(cx, call.args[1], STRING) if call.args[1:] else None
    text = tree.Literal(call.span, STRING, cx.quote(holds.span))
    return builtin(call, UNIT, holds, why or text)


@rule("fail", 1)
def _fail(cx: Context, call: Invocation) -> tree.Expr:
    return builtin(call, types.Unknown(ANY), check(cx, call.args[0], STRING))
