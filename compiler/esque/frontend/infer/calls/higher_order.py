"""The type rules of the builtins that take a function: loops and derivatives."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from esque.base.scalars import BOOL, I32
from esque.frontend import types
from esque.frontend.context import Context, Invocation
from esque.frontend.context.paths import names_function
from esque.frontend.infer.calls.builtins import MANY, Rule, builtin, rule, shaped, sizes
from esque.frontend.infer.calls.invocation import abandon
from esque.frontend.infer.core.broadcasting import holds_floats
from esque.frontend.infer.core.expectations import check, tensor_argument
from esque.frontend.infer.core.lambdas import function, result_of
from esque.frontend.infer.core.sizes import integer
from esque.frontend.messages.mismatches import clash
from esque.frontend.resolve.builtins import BUILTINS
from esque.frontend.types import ERROR, UNIT, Size, Type, dims_of, element_of, tensor, tree
from esque.frontend.types.solver import ANY, FLOAT, narrow, sorts
from esque.frontend.types.tree import tail
from esque_syntax.diagnostics import Fix, Note


def _rows(cx: Context, call: Invocation, values: list[tree.Expr]) -> tuple[Size, tuple[Type, ...]]:
    """The leading axis that some tensors, or tuples of them, share; and their rows."""
    lengths: list[tuple[tree.Expr, Size]] = []

    def row(value: tree.Expr, type: Type) -> Type:
        if isinstance(type, types.Tuple) and type.items:
            return types.Tuple(tuple(row(value, item) for item in type.items))
        if tensor_argument(cx, tree.Invalid(value.span, type), f"`{call.name}`") is None:
            return ERROR
        lengths.append((value, dims_of(type)[0]))
        return tensor(element_of(type), dims_of(type)[1:])

    rows = tuple(row(value, cx.type_of(value)) for value in values)
    for other in lengths[1:]:
        shapes = f"`{cx.show(lengths[0][0].type)}` and `{cx.show(other[0].type)}`"
        message = f"shape mismatch: `{call.name}` needs {shapes} to have the same length"
        blame = partial(clash, cx, message, call.span, (lengths[0], other))
        cx.solver.require(lengths[0][1], other[1], blame)
    return lengths[0][1] if lengths else cx.unknown_size("_"), rows


def _function_at(position: int) -> Callable[[Rule], Rule]:
    """Refuses a call whose function is somewhere else, as in other languages' `map(f, v)`."""

    def checked(rule: Rule, cx: Context, call: Invocation) -> tree.Expr:
        found = [n for n in call.args if not isinstance(n, tree.Typed) and names_function(cx, n)]
        if not found or call.args[position] in found:
            return rule(cx, call)
        message = f"`{call.name}` takes its function in another place"
        cx.report("E0301", message, found[0].span, help=f"it is `{BUILTINS[call.name].signature}`")
        return abandon(cx, call)

    return lambda rule: partial(checked, rule)


@rule("tabulate", 2, MANY)
@_function_at(-1)
def _tabulate(cx: Context, call: Invocation) -> tree.Expr:
    args, dims = sizes(cx, call.args[:-1])
    f = function(cx, call.args[-1], (I32,) * len(dims))
    return shaped(cx, call, tensor(result_of(cx, f), dims), *args, f)


@rule("each", 2)
@rule("map", 2, MANY)
@_function_at(-1)
def _map(cx: Context, call: Invocation) -> tree.Expr:
    values = [cx.infer(arg) for arg in call.args[:-1]]
    length, rows = _rows(cx, call, values)
    f = function(cx, call.args[-1], rows)
    type = tensor(result_of(cx, f), (length,)) if call.name == "map" else UNIT
    return shaped(cx, call, ERROR if ERROR in rows else type, *values, f)


@rule("fold scan scan_with", 3)
@_function_at(1)
def _fold(cx: Context, call: Invocation) -> tree.Expr:
    init = cx.infer(call.args[0], call.expected if call.name == "fold" else None)
    values = cx.infer(call.args[2])
    length, (row,) = _rows(cx, call, [values])
    state, output = init.type, types.Unknown(ANY)
    step = types.Tuple((state, output)) if call.name == "scan_with" else state
    f = function(cx, call.args[1], (state, row), step)
    type = state
    if call.name == "scan":
        type = tensor(cx.solver.resolve(state), (length,))
    elif call.name == "scan_with":
        type = types.Tuple((state, tensor(cx.solver.resolve(output), (length,))))
    return shaped(cx, call, ERROR if row is ERROR else type, init, f, values)


@rule("iterate", 3)
@_function_at(2)
def _iterate(cx: Context, call: Invocation) -> tree.Expr:
    count, init = integer(cx, call.args[0], "a count"), cx.infer(call.args[1], call.expected)
    step = function(cx, call.args[2], (init.type,), init.type)
    return builtin(call, init.type, count, init, step)


@rule("iterate_until", 4)
def _iterate_until(cx: Context, call: Invocation) -> tree.Expr:
    init = cx.infer(call.args[0], call.expected)
    step = function(cx, call.args[1], (init.type,), init.type)
    done = function(cx, call.args[2], (init.type,), BOOL)
    return builtin(call, init.type, init, step, done, integer(cx, call.args[3], "a count"))


def _point(cx: Context, call: Invocation, message: str, help: str = "") -> tree.Expr:
    """The second argument, which must hold floats. Its type goes in the `{}` of `message`."""
    x = cx.infer(call.args[1])
    type = cx.type_of(x)
    if isinstance(type, types.Unknown | types.Tensor) and not types.is_aggregate(type):
        narrow(element_of(type), FLOAT)
    if holds_floats(cx, type):
        return x
    return cx.report("E0402", message.format(cx.show(type)), x.span, help=help)


def _differentiated(cx: Context, call: Invocation) -> tuple[tree.Expr, tree.Expr, Type]:
    """The function, the point, and the type of the function's result."""
    x = _point(cx, call, f"`{call.name}` cannot differentiate by `{{}}`, which holds no floats")
    start = len(cx.calls.sites)
    f = function(cx, call.args[0], (x.type,))
    cx.calls.mark(start, call.name)
    return f, x, result_of(cx, f)


def _result(f: tree.Expr) -> tree.Expr:
    return tail(f.body) if isinstance(f, tree.Lambda) else f


def require_loss(cx: Context, value: tree.Expr, type: Type, transform: str) -> None:
    """A float scalar; for "value_and_grad", maybe first in a pair."""
    type = cx.solver.resolve(type)
    is_pair = isinstance(type, types.Tuple) and len(type.items) == 2
    if is_pair and isinstance(type, types.Tuple) and transform == "value_and_grad":
        type = type.items[0]
    if narrow(type, FLOAT):
        return
    help, fixes = "", []
    if dims_of(type):
        help = "add the elements up with `sum`, or take all their derivatives with `jacobian`"
        if not (isinstance(value.type, types.Fn | types.Tuple) or isinstance(value, tree.Return)):
            fixes = [Fix.wrap("Add up the elements", value.span, "sum(", ")")]
    elif is_pair and transform != "value_and_grad":
        help = "to return something with the loss, use `value_and_grad`"
    elif "integer" in sorts(type):
        help = "an integer changes only in steps, so it has no gradient"
    message = f"a gradient is of one float, but this is `{cx.show(type)}`"
    cx.report("E0404", message, value.span, help=help, fixes=fixes)


def require_differentiable(cx: Context, value: tree.Expr, type: Type) -> None:
    if not holds_floats(cx, type):
        message = f"this is `{cx.show(type)}`, which holds no floats and so has no derivative"
        cx.report("E0404", message, value.span)


@rule("grad value_and_grad", 2)
def _grad(cx: Context, call: Invocation) -> tree.Expr:
    f, x, y = _differentiated(cx, call)
    require_loss(cx, _result(f), y, call.name)
    return builtin(call, x.type if call.name == "grad" else types.Tuple((y, x.type)), f, x)


@rule("jvp vjp", 3)
def _directional(cx: Context, call: Invocation) -> tree.Expr:
    f, x, y = _differentiated(cx, call)
    seed, result, what = (x.type, y, "point") if call.name == "jvp" else (y, x.type, "result")
    note = Note(f"`{call.name}` takes a direction of the same type as the {what}")
    direction = check(cx, call.args[2], seed, lambda: [note])
    require_differentiable(cx, _result(f), y)
    return builtin(call, types.Tuple((y, result)), f, x, direction)


@rule("jacobian hessian", 2)
def _jacobian(cx: Context, call: Invocation) -> tree.Expr:
    f, x, y = _differentiated(cx, call)
    if types.is_aggregate(point := cx.type_of(x)):
        message = f"`{call.name}` needs a float or a tensor of them, but this is `{cx.show(point)}`"
        return cx.report("E0402", message, x.span)
    if call.name == "hessian":
        require_loss(cx, _result(f), y, call.name)
        return shaped(cx, call, tensor(point, dims_of(point)), f, x)
    if not narrow(element_of(y), FLOAT):
        message = f"`jacobian` needs a float or a tensor of them, but this is `{cx.show(y)}`"
        return cx.report("E0404", message, _result(f).span)
    return shaped(cx, call, tensor(element_of(y), dims_of(y) + dims_of(point)), f, x)


@rule("check_grad", 2)
def _check_grad(cx: Context, call: Invocation) -> tree.Expr:
    help = "to hold a value fixed, capture it: `check_grad(|w| loss(w, labels), w)`"
    x = _point(cx, call, "`{}` holds no floats to vary", help)
    start = len(cx.calls.sites)
    f = function(cx, call.args[0], (x.type,))
    if not holds_floats(cx, y := result_of(cx, f)):
        cx.report("E0404", f"this gives `{cx.show(y)}`, which has no derivative to check", f.span)
    if printing := next((site for site in cx.calls.sites[start:] if site.is_io), None):
        cx.report("E0407", "this is `@io`, so it has no derivative to check", printing.span)
    cx.calls.effects += 1  # a check whose answer is dropped still fails its test
    return builtin(call, BOOL, f, x)
