"""Functions as arguments: lambdas, and the names that stand for them."""

from __future__ import annotations

from collections.abc import Callable

from esque.frontend.context import Context, Operand
from esque.frontend.infer.core.annotations import value_type
from esque.frontend.infer.core.expectations import discard, expect
from esque.frontend.infer.core.lookup import is_path, local_function, peek
from esque.frontend.infer.core.patterns import pattern
from esque.frontend.infer.core.sizes import contained
from esque.frontend.messages.wording import counted, describe
from esque.frontend.resolve.targets import Binding
from esque.frontend.types import ERROR, UNIT, Fn, Type, Unknown, tree
from esque.frontend.types.solver import ANY
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Note
from esque_syntax.source import Span


def names_function(cx: Context, node: ast.Expr) -> bool:
    """Whether an expression is a function, where a value could also stand."""
    node = unwrap(node)
    if isinstance(node, ast.Index) and isinstance(node.base, ast.Name | ast.Field):
        node = node.base
    if isinstance(node, ast.Name) and (local := cx.local(node.text)):
        return isinstance(local.type, Fn)
    if is_path(cx, node) and (found := peek(cx, node)):
        return describe(found) == "a function"
    return isinstance(node, ast.Lambda)


def function(
    cx: Context, node: Operand, params: tuple[Type, ...], result: Type | None = None
) -> tree.Expr:
    """Check a function that will be called with `params`, and must give `result` if that is set."""
    inner = node if isinstance(node, tree.Typed) else unwrap(node)
    params = tuple(map(cx.solver.resolve, params))
    if isinstance(inner, ast.Lambda):
        found = _lambda(cx, inner, params, result)
    elif isinstance(inner, ast.Name) and (local := local_function(cx, inner.text)):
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
    cx.facts.types.setdefault(node.span, found.type)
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
        return not (isinstance(node, ast.Name) and node.text in cx.scope)
    return describe(found) in ("a function", "a struct", "a variant")


def use_function(cx: Context, local: Binding, span: Span, params: tuple[Type, ...]) -> tree.Expr:
    cx.use(local, span)
    return cx.functions[local.symbol](span, params)


def built(
    cx: Context, span: Span, params: tuple[Type, ...], body: Callable[[list[tree.Expr]], tree.Expr]
) -> tree.Expr:
    """A lambda that the source does not spell out, from its body given its parameters."""
    start = cx.count
    with cx.region(span):
        binds = [tree.Bind(span, type, cx.symbol("x")) for type in params]
        value = body([tree.Use(span, bind.type, bind.symbol) for bind in binds])
    result = contained(cx, value, start, "function's result")
    return tree.Lambda(span, Fn(params, result), [*binds], value)


def _wrapped(
    cx: Context, callee: ast.Expr, params: tuple[Type, ...], result: Type | None
) -> tree.Expr:
    """`f` as `|x| f(x)`, so that its generics are inferred like any call's."""

    def body(args: list[tree.Expr]) -> tree.Expr:
        call = ast.Call(callee.span, callee, [ast.Arg(arg.span, None, arg) for arg in args])  # type: ignore[arg-type]
        effects = cx.effects
        value = cx.infer(call, result)
        if result == UNIT and cx.effects > effects:
            return discard(cx, value)
        return value if result is None else expect(cx, value, result)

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
    start, outer = cx.count, (cx.result, cx.lambda_start)
    with cx.region(node.span):
        patterns = [_param(cx, param, type, start) for param, type in zip(node.params, params)]
        declared = node.result and value_type(cx, node.result)
        cx.result, cx.lambda_start = declared or result or Unknown(ANY), start
        effects = cx.effects
        body = cx.infer(node.body, declared or result)
        if cx.result == UNIT and cx.effects > effects:
            body = discard(cx, body)
    returned, (cx.result, cx.lambda_start) = cx.result, outer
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
