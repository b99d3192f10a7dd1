"""Integer expressions as sizes: polynomials where they are, and otherwise opaque."""

from __future__ import annotations

from collections.abc import Callable

from esque.base.dims import Dim, Quotient
from esque.base.scalars import I32, I64, Scalar
from esque.frontend.context import Context, Operand
from esque.frontend.messages.mismatches import explain_symbol
from esque.frontend.types import ERROR, Size, Symbol, Tuple, Type, Unknown, parts, symbols_in, tree
from esque.frontend.types.limits import MAX_SIZE
from esque.frontend.types.sizes import combine, combine_values
from esque.frontend.types.solver import INTEGER, NUMERIC, follow, narrow, prefer, sorts
from esque_syntax.diagnostics import Fix
from esque_syntax.source import Span

Atom = Callable[[tree.Expr], Size | None]
Arithmetic = Callable[[Size, str, Size], Size | None]


def may_round_down(cx: Context, size: Size) -> bool:
    """Whether a quotient in it may be negative, and so differ from the same division of values."""

    def is_known(symbol: Symbol) -> bool:
        return symbol.value is not None or cx.scope.is_shape_parameter(symbol)

    factors = (factor for term, _ in size.terms for factor in term)
    return any(isinstance(f, Quotient) and not Dim.of(f).is_nonnegative(is_known) for f in factors)


def size_of(
    cx: Context, expr: tree.Expr, atom: Atom = lambda _: None, arithmetic: Arithmetic = combine
) -> Size | None:
    """An integer expression as a polynomial. `atom` may stand in for the parts that are not."""
    match expr:
        case tree.Literal(value=int(value)) if abs(value) <= MAX_SIZE:
            return Dim.constant(value)
        case tree.SizeValue():
            return cx.solver.resolve_size(expr.size)
        case tree.Use() if not cx.scope.is_mutable(expr.symbol):
            return size_of_variable(cx, expr.symbol)
        case tree.Unary(op="-"):
            found = size_of(cx, expr.operand, atom, arithmetic)
            return None if found is None else -found
        case tree.Cast() if _keeps_size(cx, expr):
            return size_of(cx, expr.value, atom, arithmetic)
        case tree.Chain():
            total = size_of(cx, expr.first, atom, arithmetic)
            for step in expr.steps:
                right = total and size_of(cx, step.operand, atom, arithmetic)
                total = arithmetic(total, step.op, right) if total and right else None
            return total or atom(expr)
    return atom(expr)


def _keeps_size(cx: Context, cast: tree.Cast) -> bool:
    """A cast between integers does, unless it may be meant to wrap: `300 as u8` is 44."""
    source, target = follow(cast.value.type), follow(cast.type)
    if isinstance(target, Scalar) and target.bits < 32 and type(cast.value) is not tree.SizeValue:
        return False
    if isinstance(source, Unknown):
        is_integer = source.allowed == INTEGER or is_integral_arithmetic(cx, cast.value)
    else:
        is_integer = sorts(source) == INTEGER
    return is_integer and (_is_wide(cast.type) or not isinstance(cast.value, tree.Literal))


def is_integral_arithmetic(cx: Context, expr: tree.Expr) -> bool:
    """Whether this is made of integer literals and sizes, and could yet turn out to be a float."""
    if not isinstance(type := follow(expr.type), Unknown) or type.allowed != NUMERIC:
        return False
    if isinstance(expr, tree.Chain):
        operands = (expr.first, *(step.operand for step in expr.steps))
        return all(is_integral_arithmetic(cx, operand) for operand in operands)
    if isinstance(expr, tree.Unary):
        return is_integral_arithmetic(cx, expr.operand)
    if isinstance(expr, tree.Use):
        return expr.symbol in cx.values.integral
    return isinstance(expr, tree.Literal | tree.SizeValue)


def _is_wide(type: Type) -> bool:
    return isinstance(type := follow(type), Unknown) or type in (I32, I64)


def size_of_variable(cx: Context, symbol: Symbol) -> Size:
    """`let m = n + 1` is `n + 1`, unless its type is so narrow that wrapping may be meant."""
    if symbol not in cx.values.sizes:
        value = cx.values.definitions.get(symbol)
        is_plain = isinstance(value, tree.Literal | tree.SizeValue | tree.Use)
        found = None
        if value and (is_plain or _is_wide(value.type)):
            found = size_of(cx, value, arithmetic=combine_values)
        cx.values.sizes[symbol] = found or Dim.of(symbol)
        cx.values.has_folded_size |= cx.values.sizes[symbol].as_int is not None
    return cx.values.sizes[symbol]


def integer(cx: Context, node: Operand, role: str) -> tree.Expr:
    """Check something that may be of any integer type."""
    return require_integer(cx, cx.infer(node), role)


def require_integer(cx: Context, expr: tree.Expr, role: str) -> tree.Expr:
    if narrow(expr.type, INTEGER):
        return expr
    help, fixes = "", []
    if isinstance(expr, tree.Use) and expr.symbol in cx.values.integral:
        name = expr.symbol.name
        help = f"an earlier use made `{name}` a float: write `{name} as {cx.show(expr.type)}` there"
    elif "float" in sorts(follow(expr.type)):
        help = "convert it with `as i32`"
        fixes = [Fix.wrap("Convert to `i32`", expr.span, "(", ") as i32")]
    elif isinstance(follow(expr.type), Tuple) and expr.span.of(cx.source.text).startswith("("):
        help = "give the sizes one by one, as in `zeros(2, 3)`"
        inside = Span(expr.span.start + 1, expr.span.end - 1).of(cx.source.text)
        fixes = [Fix.replace("Remove the parentheses", expr.span, inside)]
    message = f"{role} must be an integer, but this is `{cx.show(expr.type)}`"
    return cx.report("E0301", message, expr.span, help=help, fixes=fixes)


def pin(
    cx: Context, expr: tree.Expr, lets: list[tree.Statement], arithmetic: Arithmetic = combine
) -> Size:
    """The size that an integer expression gives. An opaque one adds its `let` to `lets`."""
    if (found := size_of(cx, expr, arithmetic=arithmetic)) is not None:
        return found
    symbol = cx.scope.symbol(f"size{cx.scope.clock}")
    cx.values.definitions[symbol], cx.values.sizes[symbol] = expr, Dim.of(symbol)
    lets.append(tree.Let(expr.span, tree.Bind(expr.span, expr.type, symbol), expr, False))
    return cx.values.sizes[symbol]


def after(lets: list[tree.Statement], expr: tree.Expr) -> tree.Expr:
    return tree.Block(expr.span, expr.type, lets, expr) if lets else expr


def as_size(cx: Context, expr: tree.Expr, type: Type = I64) -> tuple[tree.Expr, Size]:
    """An integer expression as a size, and as an expression of `type` that is exactly that."""
    if expr.type is ERROR:
        return expr, cx.unknown_size("_")
    if isinstance(expr, tree.Literal) and isinstance(expr.value, int) and expr.value >= 2**31:
        prefer(expr.type, I64)
    lets: list[tree.Statement] = []
    size = pin(cx, expr, lets)
    return after(lets, tree.SizeValue(expr.span, type, size)), size


def size_argument(cx: Context, node: Operand) -> tuple[tree.Expr, Size]:
    return as_size(cx, integer(cx, node, "a size"))


def contained(cx: Context, expr: tree.Expr, start: int, place: str) -> Type:
    """The type of a region's value, which cannot mention a size bound inside it, after `start`."""
    type = cx.type_of(expr)
    for symbol in symbols_in(type):
        if symbol.order > start and symbol not in cx.solver.open:
            expr, name = tree.tail(expr), symbol.name
            message = f"the type of this {place} depends on `{name}`, which exists only in it"
            help = "bind the size outside with `let`, or state it with `as`, which checks it"
            label = f"this is `{cx.show(type)}`"
            cx.report("E0310", message, expr.span, label, help, [explain_symbol(cx, symbol)])
            return ERROR
    return type


def decide_later(cx: Context, value: Type | Size, what: str, span: Span) -> None:
    """A later use may decide a type or a size, but only with sizes that have values here."""
    time, solver = cx.scope.clock, cx.solver
    is_open = any(
        (isinstance(part, Unknown) and "compound" in part.allowed)
        or (isinstance(part, Dim) and not solver.open.isdisjoint(part.symbols()))
        for part in parts(value)
    )

    def check() -> None:
        for symbol in symbols_in(solver.resolve_argument(value)):
            if cx.has_errors:
                return
            if symbol in solver.open:
                help = "give it in brackets, as in `f[3](x)`, or give the result a type with `let`"
                cx.report("E0308", f"cannot infer {what}", span, help=help)
            elif not cx.scope.was_live(symbol, time):
                message = f"{what} would depend on `{symbol.name}`, which has no value here"
                cx.report("E0310", message, span, notes=[explain_symbol(cx, symbol)])

    if is_open:
        cx.solver.deferred.append(check)
