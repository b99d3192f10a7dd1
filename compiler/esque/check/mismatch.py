"""Requiring a type, and explaining the difference when an expression has another."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate

from esque.check import tree
from esque.check.context import Context, Operand
from esque.check.sizes import explain_symbol, known_value
from esque.check.solver import NUMERIC, sorts
from esque.check.types import (
    ERROR,
    UNIT,
    Size,
    Tensor,
    Type,
    dims_of,
    element_of,
    parts,
    rebuild,
)
from esque.dims import Dim
from esque_syntax import ast
from esque_syntax.diagnostics import Fix, Note
from esque_syntax.source import Span

# Says why a type is wanted. It is called only on a mismatch.
Why = Callable[[], Iterable[Note]]

_MOST_STEPS = 200
_SCALAR_FOR_TENSOR = "a scalar does not become a tensor by itself: write `x .* ones(n)`"


def check(cx: Context, node: Operand, wanted: Type, why: Why = tuple) -> tree.Expr:
    effects = cx.effects
    expr = cx.infer(node, wanted)
    if wanted == UNIT and cx.effects > effects:
        return discard(cx, expr)
    return expect(cx, expr, wanted, why)


def expect(cx: Context, expr: tree.Expr, wanted: Type, why: Why = tuple) -> tree.Expr:
    cx.solver.require(expr.type, wanted, lambda: mismatch(cx, expr, wanted, why()))
    return expr


def discard(cx: Context, expr: tree.Expr) -> tree.Expr:
    """`expr` for its effects alone."""
    if cx.type_of(expr) == UNIT:
        return expr
    return tree.Block(expr.span, UNIT, [evaluate(expr)], tree.MakeTuple(expr.span, UNIT, []))


def evaluate(expr: tree.Expr) -> tree.Let:
    return tree.Let(expr.span, tree.Wildcard(expr.span, expr.type), expr, False)


def tail(expr: tree.Expr) -> tree.Expr:
    """The expression that gives a block its value."""
    while isinstance(expr, tree.Block):
        expr = expr.value
    return expr


def skeleton(type: Type) -> Type:
    """A type without its sizes."""
    return rebuild(type, lambda leaf: leaf, lambda _: Dim.constant(0))


def sizes_in(type: Type) -> list[Size]:
    return [part for part in parts(type) if isinstance(part, Dim)]


def mismatch(cx: Context, expr: tree.Expr, wanted: Type, why: Iterable[Note] = ()) -> None:
    expr = tail(expr)
    found, wanted = cx.solver.final(expr.type), cx.solver.final(wanted)
    if any(part is ERROR for type in (found, wanted) for part in parts(type)):
        return
    is_same_element = element_of(found) == element_of(wanted)
    is_shape = skeleton(found) == skeleton(wanted) or (is_same_element and bool(dims_of(found)))
    is_shape = is_shape or (is_same_element and bool(dims_of(wanted)))
    notes = list(why)
    if is_shape:
        differing = [a for a, b in zip(sizes_in(found), sizes_in(wanted)) if a != b]
        others = [b for a, b in zip(sizes_in(found), sizes_in(wanted)) if a != b]
        notes = [*origin(cx, expr, (differing or sizes_in(found))[:1]), *notes]
        notes += _unusual_symbols(cx, [*differing[:1], *others[:1]])
    help, fixes = _shape_advice(cx, expr, found, wanted) if is_shape else _advice(cx, expr, wanted)
    kind, code = ("shape", "E0302") if is_shape else ("type", "E0301")
    shown = cx.show(found), cx.show(wanted)
    message = f"{kind} mismatch: expected `{shown[1]}`, found `{shown[0]}`"
    if shown[0] == shown[1]:
        help = help or "these are different things with the same name"
    cx.report(code, message, expr.span, f"this is `{shown[0]}`", help, notes, fixes)


def _shape_advice(cx: Context, expr: tree.Expr, found: Type, wanted: Type) -> tuple[str, list[Fix]]:
    have, need = dims_of(found), dims_of(wanted)
    if len(have) == 2 and have == need[::-1]:
        return "its axes are the other way round: use `transpose`", [transposing(cx, expr)]
    if have and not need:
        help = "to get one number, add the elements up with `sum`, or take one with `[i]`"
        return help, [cx.wrap("Add up the elements", expr.span, "sum(", ")")]
    if need and not have:
        return _SCALAR_FOR_TENSOR, []
    if len(have) != len(need):
        return "", []
    pairs = [(known_value(a), known_value(b)) for a, b in zip(sizes_in(found), sizes_in(wanted))]
    if any(a is not None and b is not None and a != b for a, b in pairs):
        return "", []
    if any(not cx.solver.open.isdisjoint(size.symbols()) for size in sizes_in(wanted)):
        return "", []  # those are the callee's sizes, which cannot be written here
    help = f"if the sizes are sure to be equal, `as {cx.show(wanted)}` checks that at run time"
    return help, [converting(cx, expr, cx.show(wanted))]


def _advice(cx: Context, expr: tree.Expr, wanted: Type) -> tuple[str, list[Fix]]:
    found = cx.solver.final(expr.type)
    have, need = sorts(element_of(found)), sorts(element_of(wanted))
    if found == UNIT and cx.text[: expr.span.end].rstrip("} \t\r\n").endswith(";"):
        end = len(cx.text[: expr.span.end].rstrip("} \t\r\n"))
        fix = Fix.replace("Remove the `;`", expr.span._replace(start=end - 1, end=end), "")
        return "a block that ends in `;` has no value", [fix]
    if dims_of(found) != dims_of(wanted):
        return _SCALAR_FOR_TENSOR if sorts(found) <= NUMERIC else "", []
    if need <= NUMERIC and have <= NUMERIC | {"bool"}:
        name = cx.show(element_of(wanted))
        return f"numbers never convert by themselves: write `as {name}`", [
            converting(cx, expr, name)
        ]
    if need == {"bool"} and have <= NUMERIC:
        return "a number is not a condition: compare it, as in `x != 0`", []
    return "", []


def converting(cx: Context, expr: tree.Expr, type: str) -> Fix:
    is_loose = isinstance(expr, tree.Chain | tree.Range | tree.If | tree.Match)
    text = expr.span.of(cx.text)
    is_loose = (is_loose or "|>" in text) and not _is_parenthesised(text)
    before, after = ("(", ")") if is_loose else ("", "")
    return cx.wrap(f"Convert with `as {type}`", expr.span, before, f"{after} as {type}")


def _is_parenthesised(text: str) -> bool:
    depths = accumulate((letter == "(") - (letter == ")") for letter in text[:-1])
    return text.endswith(")") and all(depths)


def transposing(cx: Context, expr: tree.Expr) -> Fix:
    return cx.wrap("Transpose it", expr.span, "transpose(", ")")


def origin(cx: Context, expr: tree.Expr, sizes: Iterable[Size]) -> list[Note]:
    """Where each of these sizes of an expression's type came from."""
    notes = []
    for size in sizes:
        size = cx.solver.resolve_size(size)
        source = expr
        for _ in range(_MOST_STEPS):
            inner = (e for e in inputs(cx, source) if size in sizes_in(cx.solver.resolve(e.type)))
            if (found := next(inner, None)) is None:
                break
            source = found
        binding = cx.bindings.get(source.symbol) if isinstance(source, tree.Use) else None
        what, span = (f"`{binding.name}`", binding.span) if binding else ("this", source.span)
        if source is not expr or binding:
            message = f"the size `{size}` comes from {what}, which is `{cx.show(source.type)}`"
            notes.append(Note(message, span))
    return notes


def inputs(cx: Context, expr: tree.Expr) -> Iterator[tree.Expr]:
    """What an expression is directly computed from, looking through `let`s without a type."""
    if isinstance(expr, tree.Use):
        binding = cx.bindings.get(expr.symbol)
        if expr.symbol in cx.values and not (binding and binding.annotated):
            yield cx.values[expr.symbol]
    elif isinstance(expr, tree.Block):
        yield expr.value
    elif isinstance(expr, tree.Chain):
        yield expr.first
        yield from (step.operand for step in expr.steps[:_MOST_STEPS])
    elif not isinstance(expr, tree.Resize):
        for child in ast.children(expr):
            if isinstance(child, tree.Typed) and not isinstance(child, tree.Lambda):
                yield child  # type: ignore[misc]


def _unusual_symbols(cx: Context, sizes: list[Size]) -> list[Note]:
    """Shape parameters speak for themselves, unless another size has the same name."""
    symbols = list(dict.fromkeys(symbol for size in sizes for symbol in size.symbols()))
    names = [symbol.name for symbol in symbols]
    plain = {s for s in symbols if s in cx.bindings and cx.bindings[s].kind == "shape"}
    return [
        explain_symbol(cx, symbol)
        for symbol in symbols
        if symbol not in cx.solver.open and (symbol not in plain or names.count(symbol.name) > 1)
    ]


def clash(
    cx: Context,
    message: str,
    span: Span,
    sides: tuple[tuple[tree.Expr, Size], tuple[tree.Expr, Size]],
    help: str = "",
    fixes: Iterable[Fix] = (),
) -> None:
    """Two operands whose sizes should agree."""
    notes = []
    for expr, size in sides:
        notes += origin(cx, expr, [size]) or [Note(f"this is `{cx.show(expr.type)}`", expr.span)]
    left, right = (cx.solver.resolve_size(size) for _, size in sides)
    notes += _unusual_symbols(cx, [left, right])
    if not help and any(s not in cx.bindings and s in cx.values for s in (left - right).symbols()):
        help = "each such expression is a new size; to use one twice, bind it with `let`"
    if not help and all(size.as_symbol and known_value(size) is None for size in (left, right)):
        help = "sizes with different names may differ; if these cannot, give them one name"
    cx.report("E0302", message, span, f"`{left}` is not `{right}`", help, notes, fixes)


def tensor_argument(cx: Context, expr: tree.Expr, role: str, help: str = "") -> Tensor | None:
    """The type of something that must be a tensor. None has been reported."""
    if isinstance(type := cx.type_of(expr), Tensor):
        return type
    if type is not ERROR:
        message = f"{role} needs a tensor, but this is `{cx.show(type)}`"
        cx.report("E0301", message, expr.span, help=help)
    return None
