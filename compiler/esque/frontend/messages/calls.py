"""What to say of a call that is wrong. Tensors given in place of their rows get a `map`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import count

from esque.frontend.context import Context, Invocation
from esque.frontend.messages.fixes import library_name
from esque.frontend.messages.numpy_names import ADVICE
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Item, Target
from esque.frontend.types import Fn, Named, Tuple, Type, TypeParam, dims_of, element_of, tree
from esque.frontend.types.solver import SCALAR, sorts
from esque.frontend.types.tree import tail
from esque_syntax import ast
from esque_syntax.diagnostics import Fix
from esque_syntax.rewriting import Part, around, commas
from esque_syntax.source import Span


def advise_map(
    cx: Context, call: Invocation, args: Sequence[tree.Expr], params: Sequence[Type], since: int
) -> bool:
    """Make the errors after the first `since` one that advises `map`, if that would mend them."""
    errors = cx.results.diagnostics[since:]
    if not errors:
        return False
    pairs = [(cx.type_of(arg), param) for arg, param in zip(args, params)]
    extra = [_extra_axes(cx, *pair) for pair in pairs]
    batch_dims = {dims_of(type)[:n] for (type, _), n in zip(pairs, extra) if n > 0}
    spans = {part.span for arg, n in zip(args, extra) if n > 0 for part in (arg, tail(arg))}
    if len(batch_dims) != 1 or min(extra) < 0 or not all(error.span in spans for error in errors):
        return False
    has_rows = any(dims_of(param) for param, n in zip(params, extra) if n)
    help = f"to apply `{call.name}` to each {'row' if has_rows else 'element'}, use `map`"
    parts = _mapped(cx, call, [arg.span for arg in args], extra)
    fixes = [cx.source.rewrite("Apply it with `map`", call.span, *parts)]
    if call.expected is not None and sorts(call.expected) <= SCALAR and not has_rows:
        help += "; to get one number, use `sum` on its results or on its argument"
        summed = f"{library_name(cx, 'sum')}(", *parts, ")"
        fixes = [cx.source.rewrite("Add up the results", call.span, *summed), *errors[0].fixes]
    is_by_name = any(arg.span == _callee(cx, call) for arg in args)  # as the `f` of `map(m, f)`
    if is_by_name or any(isinstance(arg, tree.MutRef) for arg in args):
        fixes = list[Fix]()
    cx.results.diagnostics[since:] = [errors[0]._replace(help=help, fixes=(*fixes,))]
    return True


def _extra_axes(cx: Context, type: Type, param: Type) -> int:
    """How many more axes an argument has than its parameter; -1 if that is not all."""
    element = element_of(param)
    if isinstance(element, TypeParam):
        if not sorts(element) <= SCALAR:
            return 0
        fits = bool(sorts(element_of(type)) & sorts(element))
    else:
        is_opaque = isinstance(element, Named | Tuple | Fn)
        fits = is_opaque or cx.solver.may_unify(element_of(type), element)
    return len(dims_of(type)) - len(dims_of(param)) if fits else -1


def _mapped(cx: Context, call: Invocation, args: list[Span], extra: list[int]) -> list[Part]:
    taken = {*re.findall(r"\w+", cx.source.text), *names.declared(cx.db, cx.ref.module)}
    fresh: Iterator[str] = (name for k in count(1) if (name := "x" + str(k) * (k > 1)) not in taken)
    callee = _callee(cx, call)
    given: list[Part] = [*args]
    parts: list[Part] = []
    for level in range(depth := max(extra)):
        mapped = [position for position, n in enumerate(extra) if n]
        parts += [f"{library_name(cx, 'map')}(", *commas(given[k] for k in mapped), ", "]
        if level == depth - 1 and len(mapped) == len(args):
            return [*parts, callee, ")" * depth]
        for position in mapped:
            given[position] = next(fresh)
        parts.append(f"|{', '.join(str(given[position]) for position in mapped)}| ")
    return [*parts, callee, "(", *commas(given), ")" * (depth + 1)]


def _callee(cx: Context, call: Invocation) -> Span:
    """The whole name, with its module and any arguments in brackets."""
    root = cx.source.node
    span = call.callee
    for node in around(root, span)[::-1] if root else ():
        is_name = isinstance(node, ast.Field) and node.name.span == span
        if is_name or (isinstance(node, ast.Index) and node.base.span == span):
            span = node.span
    return span


def labelled(cx: Context, call: Invocation, target: Target, label: ast.Name, position: int) -> None:
    is_function = isinstance(target, Item) and target.kind == "function"
    params = cx.signature(target.ref).params if isinstance(target, Item) and is_function else ()
    help, fixes = "pass it by position", []
    if label.text in ("axis", "dim"):
        help = "choose an axis with a fold, as in `+/[axis=0] x`, or `transpose` first"
    elif position < len(params) and params[position].name == label.text:
        written = Span(label.span.start, call.args[position].span.start)
        fixes = [Fix.replace("Remove the name", written, "")]
    cx.report("E0305", "only a struct takes arguments by name", label.span, help=help, fixes=fixes)


def cast_in_pipeline(cx: Context, pipeline: Span, stage: ast.Cast) -> None:
    fix = Fix.wrap("Convert the pipeline's result", pipeline.to(stage.value.span), "(", ")")
    message = "`as` binds tighter than `|>`, so this converts the function"
    cx.report("E0204", message, stage.span, help="write `(x |> f) as i32`", fixes=[fix])


def not_callable(cx: Context, node: ast.Expr, what: str) -> None:
    message = f"`{cx.quote(node.span)}` is {what}, not a function"
    help = "index a tensor with `x[i]`, and multiply with `*`" if what != "an enum" else ""
    if what == "a module":
        help = ADVICE.get(cx.quote(node.span), "call one of its functions, as in `layers.dense(x)`")
    cx.report("E0204", message, node.span, help=help or "make one with one of its variants")
