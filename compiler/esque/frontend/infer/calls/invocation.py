"""Recovery from a call that is wrong: its arguments are checked all the same."""

from __future__ import annotations

from esque.base.wording import counted
from esque.frontend.context import Context, Invocation
from esque.frontend.context.paths import names_function
from esque.frontend.infer.core.lambdas import function
from esque.frontend.messages.numpy_names import arity_advice
from esque.frontend.types import ERROR, Type, tree
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Note


def abandon(cx: Context, call: Invocation) -> tree.Expr:
    """Check the arguments of a call that is wrong, for their own errors and for the editor."""
    for arg in call.args:
        if isinstance(arg, tree.Typed):
            continue
        if isinstance(inner := unwrap(arg), ast.Lambda):
            function(cx, inner, (ERROR,) * len(inner.params))
        elif isinstance(inner, ast.MutRef):
            cx.infer(inner.target)
        elif not names_function(cx, inner):
            cx.infer(arg)
        elif isinstance(inner, ast.Name) and (local := cx.scope.get(inner.text)):
            cx.use(local, inner.span)
    return tree.Invalid(call.span, ERROR)


def miscounted(cx: Context, call: Invocation, wanted: str | int, *signatures: str) -> tree.Expr:
    takes = wanted if isinstance(wanted, str) else counted(wanted, "argument")
    message = f"`{call.name}` takes {takes}, but is given {len(call.args)}"
    notes = [Note(f"{'or' if k else 'it is'} `{each}`") for k, each in enumerate(signatures)]
    help = arity_advice(call.name, len(call.args))
    cx.report("E0305", message, call.span, help=help, notes=notes)
    return abandon(cx, call)


def argument_type(cx: Context, arg: ast.Arg) -> Type | None:
    """None for what is not a value, such as a lambda."""
    inner = unwrap(arg.value)
    if isinstance(inner, ast.Lambda | ast.MutRef) or names_function(cx, inner):
        abandon(cx, Invocation("", arg.span, arg.span, [arg.value], None))
        return None
    return cx.type_of(cx.infer(arg.value))
