"""A call whose callee is known and whose arguments are still to be checked."""

from __future__ import annotations

from esque.frontend.context import Context, Invocation
from esque.frontend.infer.core.lambdas import function, names_function
from esque.frontend.messages.wording import counted
from esque.frontend.types import ERROR, tree
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.diagnostics import Note

_ALONG_LAST_AXIS = (
    "softmax",
    "log_softmax",
    "logsumexp",
    "argmax",
    "argmin",
    "cumsum",
    "sort",
    "argsort",
    "norm",
)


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
        elif isinstance(inner, ast.Name) and (local := cx.local(inner.text)):
            cx.use(local, inner.span)
    return tree.Invalid(call.span, ERROR)


def miscounted(cx: Context, call: Invocation, wanted: str | int, *signatures: str) -> tree.Expr:
    takes = wanted if isinstance(wanted, str) else counted(wanted, "argument")
    message = f"`{call.name}` takes {takes}, but is given {len(call.args)}"
    help = ""
    if call.name in ("max", "min") and len(call.args) == 1:
        help = f"for the {call.name}imum along a tensor's last axis, write `{call.name}/v`"
    elif call.name in ("sum", "mean") and len(call.args) == 2:
        help = "to sum along one axis, write `+/[axis=0] x`" + ", and divide" * (
            call.name == "mean"
        )
    elif call.name in ("concat", "reshape"):
        help = "give the arguments one by one, not in a list or a tuple"
    elif call.name in _ALONG_LAST_AXIS:
        help = "it works along the last axis; `transpose` brings another one there"
    notes = [Note(f"{'or' if k else 'it is'} `{each}`") for k, each in enumerate(signatures)]
    cx.report("E0305", message, call.span, help=help, notes=notes)
    return abandon(cx, call)
