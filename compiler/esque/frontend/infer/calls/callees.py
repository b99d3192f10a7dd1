"""Calls and pipelines: finds out what is being called."""

from __future__ import annotations

from functools import partial

from esque.base.wording import counted
from esque.frontend.context import Context, Invocation, Operand
from esque.frontend.context.paths import is_path
from esque.frontend.infer.calls import higher_order  # noqa: F401  (it adds its rules to `RULES`)
from esque.frontend.infer.calls.applications import call_function
from esque.frontend.infer.calls.builtins import MANY, RULES
from esque.frontend.infer.calls.constructors import make_struct, make_variant
from esque.frontend.infer.calls.invocation import abandon, argument_type, miscounted
from esque.frontend.infer.core.expectations import expect
from esque.frontend.infer.core.lambdas import function, result_of, use_function
from esque.frontend.infer.core.lookup import lookup
from esque.frontend.messages.calls import advise_map, cast_in_pipeline, labelled, not_callable
from esque.frontend.messages.numpy_syntax import advise_call, advise_method
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.names import member_of
from esque.frontend.resolve.targets import Binding, Item, Member, describe
from esque.frontend.types import ERROR, Fn, Type, tree
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Note
from esque_syntax.source import Span


def call(cx: Context, node: ast.Call, expected: Type | None) -> tree.Expr:
    type_of = partial(argument_type, cx)
    if isinstance(node.callee, ast.Field) and not is_path(cx, node.callee, is_called=True):
        return advise_method(cx, node, node.callee, type_of)
    args: list[Operand] = [arg.value for arg in node.args]
    labels = [arg.label for arg in node.args]
    advice = advise_call(cx, node, type_of)
    return advice or invoke(cx, node.callee, node.span, args, labels, expected)


def pipe(cx: Context, node: ast.Pipe, expected: Type | None) -> tree.Expr:
    value = cx.infer(node.operands[0])
    for stage in node.operands[1:]:
        callee, args = (stage.callee, stage.args) if isinstance(stage, ast.Call) else (stage, [])
        operands: list[Operand] = [value, *(arg.value for arg in args)]
        labels = [None, *(arg.label for arg in args)]
        hint = expected if stage is node.operands[-1] else None
        value = invoke(cx, callee, node.span.to(stage.span), operands, labels, hint)
        cx.results.stages.append((stage.span, value.type))
        cx.results.types[stage.span] = value.type
    return value


def invoke(
    cx: Context,
    callee: ast.Expr,
    span: Span,
    args: list[Operand],
    labels: list[ast.Name | None],
    expected: Type | None,
) -> tree.Expr:
    path = unwrap(callee)
    given = path if isinstance(path, ast.Index) and is_path(cx, path.base, is_called=True) else None
    path = given.base if given else path
    name = path.name if isinstance(path, ast.Field) else path
    text = name.text if isinstance(name, ast.Name) else "this function"
    expected = expected and cx.solver.resolve(expected)
    call = Invocation(text, span, name.span, args, expected)
    if isinstance(path, ast.Lambda):
        return _apply(cx, call, path)
    if not is_path(cx, path, is_called=True):
        if isinstance(path, ast.Cast) and args and isinstance(args[0], tree.Typed):
            cast_in_pipeline(cx, span, path)
        elif (type := cx.infer(path).type) is not ERROR:
            not_callable(cx, path, f"`{cx.show(type)}`")
        return abandon(cx, call)
    target = lookup(cx, path, "function")
    if isinstance(target, Item) and target.kind == "enum":  # as in `enum Id { Id(i32) }`
        target = member_of(cx.db, target, target.ref.name) or target
    if isinstance(target, Item) and target.kind == "struct":
        return make_struct(cx, call, target.ref, given, labels)
    if target is not None and (label := next(filter(None, labels), None)):
        labelled(cx, call, target, label, labels.index(label))
    elif isinstance(target, Item) and target.kind == "function":
        return call_function(cx, call, target.ref, given)
    elif isinstance(target, Member):
        return make_variant(cx, call, target, given, path)
    elif isinstance(target, Binding) and target.type is ERROR:
        pass
    elif isinstance(target, Builtin | Binding) and given is not None:
        help = "to choose a type, give the result one, as in `let x: f64[3] = zeros(3)`"
        cx.report("E0305", f"`{text}` takes no arguments in brackets", given.span, help=help)
    elif isinstance(target, Builtin) and target.name in RULES:
        return _builtin(cx, call, target)
    elif isinstance(target, Binding) and isinstance(target.type, Fn):
        return _apply(cx, call, target)
    elif target is not None:
        not_callable(cx, path, describe(target))
    return abandon(cx, call)


def _builtin(cx: Context, call: Invocation, builtin: Builtin) -> tree.Expr:
    fewest, most, rule = RULES[builtin.name]
    if fewest <= len(call.args) <= most:
        return rule(cx, call)
    takes = counted(fewest, "argument")
    if most > fewest:
        takes = f"at least {takes}" if most == MANY else f"{fewest} or {most} arguments"
    return miscounted(cx, call, takes, builtin.signature)


def _apply(cx: Context, call: Invocation, callee: Binding | ast.Lambda) -> tree.Expr:
    is_checked = isinstance(callee, Binding) and callee.symbol not in cx.functions.unused
    known = callee.type if isinstance(callee, Binding) and is_checked else None
    if isinstance(known, Fn) and len(known.params) != len(call.args):
        return miscounted(cx, call, len(known.params), cx.show(known))
    hints = known.params if isinstance(known, Fn) else (None,) * len(call.args)
    args = list(map(cx.infer, call.args, hints))
    types = tuple(map(cx.type_of, args))
    if isinstance(callee, ast.Lambda):
        found = function(cx, callee, types)
    else:
        found = use_function(cx, callee, call.callee, types)
        note = Note(f"`{callee.name}` is bound here", callee.span)
        params = found.type.params if isinstance(found.type, Fn) else ()
        reported = len(cx.results.diagnostics)
        for arg, param in zip(args, params):
            expect(cx, arg, param, lambda: [note])
        if advise_map(cx, call, args, [*map(cx.solver.resolve, params)], reported):
            return tree.Invalid(call.span, ERROR)
    return tree.Apply(call.span, result_of(cx, found), found, args)
