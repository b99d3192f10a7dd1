"""Explains how a type differs from the one required, and where each size came from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from esque.frontend.context import Context
from esque.frontend.messages import fixes
from esque.frontend.messages.fixes import calling, converting, transposing, untransposed
from esque.frontend.resolve.builtins import BUILTINS
from esque.frontend.types import ERROR, UNIT, Size, Symbol, Type, dims_of, element_of, parts, tree
from esque.frontend.types.sizes import differing_sizes, known_value, sizes_in, skeleton
from esque.frontend.types.solver import NUMERIC, sorts
from esque.frontend.types.tree import tail
from esque_syntax import ast
from esque_syntax.diagnostics import Fix, Note
from esque_syntax.rewriting import around
from esque_syntax.source import Span

_MOST_STEPS = 200
_SCALAR_FOR_TENSOR = "a scalar does not become a tensor by itself: write `x .* ones(n)`"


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
        pair = next(iter(differing_sizes(found, wanted)), ())
        notes = [*origin(cx, expr, (pair or sizes_in(found))[:1]), *notes]
        notes += _unusual_symbols(cx, [*pair])
    help, fixes = _shape_advice(cx, expr, found, wanted) if is_shape else _advice(cx, expr, wanted)
    kind, code = ("shape", "E0302") if is_shape else ("type", "E0301")
    shown = cx.show(found), cx.show(wanted)
    message = f"{kind} mismatch: expected `{shown[1]}`, found `{shown[0]}`"
    if shown[0] == shown[1]:
        help = help or "these are different things with the same name"
    cx.report(code, message, expr.span, f"this is `{shown[0]}`", help, notes, fixes)


def _shape_advice(cx: Context, expr: tree.Expr, found: Type, wanted: Type) -> tuple[str, list[Fix]]:
    have, need = dims_of(found), dims_of(wanted)
    if len(have) > 1 and have != need and _could_be(cx, fixes.swap_last(have), need):
        remedy = "remove the" if untransposed(expr) else "use"
        return f"its axes are the other way round: {remedy} `transpose`", [transposing(cx, expr)]
    if have and not need:
        help = "to get one number, add the elements up with `sum`, or take one with `[i]`"
        return help, [calling(cx, "Add up the elements", "sum", expr)]
    if need and not have:
        return _SCALAR_FOR_TENSOR, []
    if len(have) != len(need):
        return "", []
    clashing = {size for pair in zip(have, need) if pair[0] != pair[1] for size in pair}
    if fix := _transposed_argument(cx, expr, clashing):
        return "another argument has its axes the other way round: remove its `transpose`", [fix]
    pairs = [(known_value(a), known_value(b)) for a, b in differing_sizes(found, wanted)]
    if any(a is not None and b is not None and a != b for a, b in pairs):
        return "", []
    if any(not cx.solver.open.isdisjoint(size.symbols()) for size in sizes_in(wanted)):
        return "", []  # those are the callee's sizes, which cannot be written here
    help = f"if the sizes are sure to be equal, `as {cx.show(wanted)}` checks that at run time"
    # Shape parameters are the caller's to choose, so `as` would only put the error off.
    symbols = (s for a, b in differing_sizes(found, wanted) for s in (a - b).symbols())
    is_offered = any(s.value is None and not cx.scope.is_shape_parameter(s) for s in symbols)
    is_offered &= not untransposed(expr) and fixes.can_write(cx, *sizes_in(wanted))
    return help, [converting(cx, expr, cx.show(wanted))] if is_offered else []


def _transposed_argument(cx: Context, expr: tree.Expr, clashing: set[Size]) -> Fix | None:
    """Removes a `transpose` that swaps the two sizes, from an earlier argument of the same call."""
    root = cx.source.node
    calls = [node for node in around(root, expr.span) if isinstance(node, ast.Call)] if root else []
    for arg in next((call.args for call in calls[::-1] if call.span != expr.span), ()):
        match arg.value:
            case ast.Call(callee=callee, args=[inner]) if arg.span.end <= expr.span.start:
                is_transpose = cx.results.references.get(callee.span) == BUILTINS["transpose"]
                dims = dims_of(cx.solver.resolve(cx.results.types.get(arg.value.span, ERROR)))
                if is_transpose and set(dims[-2:]) == clashing:
                    title = "Remove the `transpose`"
                    return cx.source.rewrite(title, arg.value.span, inner.value.span)
    return None


def _could_be(cx: Context, have: Sequence[Size], need: Sequence[Size]) -> bool:
    """Whether two shapes are the same, given that a size still to be inferred may be any."""
    pairs = zip(have, need)
    return len(have) == len(need) and all(a == b or b.as_symbol in cx.solver.open for a, b in pairs)


def _advice(cx: Context, expr: tree.Expr, wanted: Type) -> tuple[str, list[Fix]]:
    found = cx.solver.final(expr.type)
    have, need = sorts(element_of(found)), sorts(element_of(wanted))
    if found == UNIT and cx.source.text[: expr.span.end].rstrip("} \t\r\n").endswith(";"):
        end = len(cx.source.text[: expr.span.end].rstrip("} \t\r\n"))
        fix = Fix.replace("Remove the `;`", expr.span._replace(start=end - 1, end=end), "")
        return "a block that ends in `;` has no value", [fix]
    if dims_of(found) != dims_of(wanted):
        return _SCALAR_FOR_TENSOR if sorts(found) <= NUMERIC else "", []
    if need <= NUMERIC and have <= NUMERIC | {"bool"}:
        name = cx.show(element_of(wanted))
        help = f"numbers never convert by themselves: write `as {name}`"
        return help, [converting(cx, expr, name)]
    if need == {"bool"} and have <= NUMERIC:
        return "a number is not a condition: compare it, as in `x != 0`", []
    return "", []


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
        binding = cx.scope.bindings.get(source.symbol) if isinstance(source, tree.Use) else None
        what, span = (f"`{binding.name}`", binding.span) if binding else ("this", source.span)
        if source is not expr or binding:
            message = f"the size `{size}` comes from {what}, which is `{cx.show(source.type)}`"
            notes.append(Note(message, span))
    return notes


def inputs(cx: Context, expr: tree.Expr) -> Iterator[tree.Expr]:
    """What an expression is directly computed from, looking through `let`s without a type."""
    if isinstance(expr, tree.Use):
        binding = cx.scope.bindings.get(expr.symbol)
        if expr.symbol in cx.values.definitions and not (binding and binding.annotated):
            yield cx.values.definitions[expr.symbol]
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
    plain = {s for s in symbols if cx.scope.is_shape_parameter(s)}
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
    opaque = cx.values.definitions.keys() - cx.scope.bindings.keys()
    if not help and opaque.intersection((left - right).symbols()):
        help = "each such expression is a new size; to use one twice, bind it with `let`"
    if not help and all(size.as_symbol and known_value(size) is None for size in (left, right)):
        help = "sizes with different names may differ; if these cannot, give them one name"
    cx.report("E0302", message, span, f"`{left}` is not `{right}`", help, notes, fixes)


def explain_symbol(cx: Context, symbol: Symbol) -> Note:
    """Where a size comes from."""
    if symbol.value is not None:
        return Note(f"`{symbol.name}` is a named size: it matches only itself, not {symbol.value}")
    if (binding := cx.scope.bindings.get(symbol)) is not None:
        what = "a shape parameter" if binding.kind == "shape" else "this variable's value"
        return Note(f"`{symbol.name}` is {what}", binding.span)
    if value := cx.values.definitions.get(symbol):
        return Note(f"`{symbol.name}` is this value, known only at run time", value.span)
    return Note(f"`{symbol.name}` is still to be inferred")
