"""Functions as arguments: lambdas, and the names that stand for them."""

from __future__ import annotations

from collections.abc import Callable

from esque.base.wording import counted
from esque.frontend.context import Context, Operand
from esque.frontend.context.paths import is_path, peek
from esque.frontend.context.state import Enclosing
from esque.frontend.infer.core.annotations import value_type
from esque.frontend.infer.core.expectations import check, discard, expect
from esque.frontend.infer.core.patterns import pattern
from esque.frontend.infer.core.sizes import contained
from esque.frontend.resolve.targets import Binding, describe
from esque.frontend.types import ERROR, UNIT, Fn, Type, Unknown, tree
from esque.frontend.types.solver import ANY
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Note
from esque_syntax.source import Span


def function(
    cx: Context, node: Operand, params: tuple[Type, ...], result: Type | None = None
) -> tree.Expr:
    """Check a function that will be called with `params`, and must give `result` if that is set."""
    inner = node if isinstance(node, tree.Typed) else unwrap(node)
    params = tuple(map(cx.solver.resolve, params))
    if isinstance(inner, ast.Lambda):
        found = _lambda(cx, inner, params, result)
    elif isinstance(inner, ast.Name) and (local := cx.scope.function(inner.text)):
        found = use_function(cx, local, inner.span, params)
        wanted = Fn(params, result or Unknown(ANY))
        expect(cx, found, wanted, lambda: [Note("it is bound here", local.span)])
    elif not isinstance(inner, tree.Typed) and _can_be_called(cx, inner):
        found = _wrapped(cx, inner, params, result)
    else:
        found = cx.infer(inner)
        if found.type is not ERROR:
            message = f"expected a function, found `{cx.show(found.type)}`"
            names = ", ".join("xyz"[: len(params)] if len(params) < 4 else "...")
            help = f"write a lambda, `|{names}| ...`, or a function's name"
            found = cx.report("E0301", message, node.span, help=help)
    cx.results.types.setdefault(node.span, found.type)
    return found


def result_of(cx: Context, function: tree.Expr) -> Type:
    type = cx.type_of(function)
    return type.result if isinstance(type, Fn) else ERROR


def _can_be_called(cx: Context, node: ast.Expr) -> bool:
    node = node.base if isinstance(node, ast.Index) else node
    if not is_path(cx, node, is_called=True):
        return False
    found = peek(cx, node)
    if found is None:
        return not (isinstance(node, ast.Name) and node.text in cx.scope.visible)
    return describe(found) in ("a function", "a struct", "a variant")


def use_function(cx: Context, local: Binding, span: Span, params: tuple[Type, ...]) -> tree.Expr:
    cx.use(local, span)
    return cx.functions.on_use[local.symbol](span, params)


def built(
    cx: Context, span: Span, params: tuple[Type, ...], body: Callable[..., tree.Expr]
) -> tree.Expr:
    """A lambda that the source does not spell out, from its body given its parameters."""
    with cx.scope.region(span) as start:
        binds = [tree.Bind(span, type, cx.scope.symbol("x")) for type in params]
        value = body(*(tree.Use(span, bind.type, bind.symbol) for bind in binds))
    result = contained(cx, value, start, "function's result")
    return tree.Lambda(span, Fn(params, result), [*binds], value)


def _wrapped(
    cx: Context, callee: ast.Expr, params: tuple[Type, ...], result: Type | None
) -> tree.Expr:
    """`f` as `|x| f(x)`, so that its generics are inferred like any call's."""

    def body(*args: tree.Expr) -> tree.Expr:
        call = ast.Call(callee.span, callee, [ast.Arg(arg.span, None, arg) for arg in args])  # type: ignore[arg-type]
        return cx.infer(call) if result is None else check(cx, call, result)

    return built(cx, callee.span, params, body)


def _lambda(
    cx: Context, node: ast.Lambda, params: tuple[Type, ...], result: Type | None
) -> tree.Expr:
    if miscounted := len(node.params) != len(params):
        takes = counted(len(node.params), "parameter")
        message = f"this lambda takes {takes}, but it will be called with {len(params)}"
        help = f"it is given `{'`, `'.join(map(cx.show, params))}`" if params else ""
        cx.report("E0305", message, node.span, help=help)
        params = (ERROR,) * len(node.params)
    outer = cx.enclosing
    with cx.scope.region(node.span) as start:
        patterns = [_param(cx, param, type, start) for param, type in zip(node.params, params)]
        declared = node.result and value_type(cx, node.result)
        returned = declared or result or Unknown(ANY)
        cx.enclosing, effects = Enclosing(returned, start), cx.calls.effects
        body = cx.infer(node.body, declared or result)
        if returned == UNIT and cx.calls.effects > effects:
            body = discard(cx, body)
    cx.enclosing = outer
    if contained(cx, body, start, "lambda's result") is ERROR or miscounted:
        return tree.Invalid(node.span, ERROR)
    expect(cx, body, returned)
    if contained(cx, body, start, "lambda's result") is ERROR:  # as a `return` may have made it
        return tree.Invalid(node.span, ERROR)
    if declared and result:
        expect(cx, body, result)
    return tree.Lambda(node.span, Fn(tuple(p.type for p in patterns), returned), patterns, body)


def _param(cx: Context, node: ast.LambdaParam, type: Type, start: int) -> tree.Pattern:
    if node.type is not None:
        written = value_type(cx, node.type)

        def blame() -> None:
            message = f"this lambda is given `{cx.show(type)}`, not `{cx.show(written)}`"
            cx.report("E0301", message, node.span)

        cx.solver.require(type, written, blame)
        type = written
    return pattern(cx, node.pattern, type, "lambda", start, annotated=node.type is not None)
