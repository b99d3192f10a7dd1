"""Unary and binary operators, matrix products, ranges and casts."""

from __future__ import annotations

from functools import partial

from esque.base.dims import Dim
from esque.base.primitives import COMPARISONS, PRIMITIVES
from esque.base.scalars import BOOL, I32, I64, U64
from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.infer.core import sizes
from esque.frontend.infer.core.annotations import value_type
from esque.frontend.infer.core.broadcasting import Operation, admit, broadcast
from esque.frontend.infer.core.expectations import expect
from esque.frontend.messages.fixes import changing_operator, transposing, untransposed
from esque.frontend.messages.mismatches import clash, mismatch
from esque.frontend.types import ERROR, Size, Type, dims_of, element_of, solver, tensor, tree
from esque.frontend.types.sizes import combine_values, known_value, sizes_in, skeleton
from esque.frontend.types.solver import FLOAT, LOGICAL, NUMERIC, follow, narrow, prefer, sorts
from esque_syntax import ast
from esque_syntax.diagnostics import Fix, Note
from esque_syntax.source import Span

_COMPARISONS = {PRIMITIVES[name].operator for name in COMPARISONS}


def unary(cx: Context, node: ast.Unary, expected: Type | None) -> tree.Expr:
    operand = cx.infer(node.operand, expected)
    if node.op.text == "-" and isinstance(node.operand, ast.IntLit | ast.FloatLit):
        # One literal, so that the lowest integer fits.
        assert isinstance(operand, tree.Literal) and not isinstance(operand.value, str)
        return tree.Literal(node.span, operand.type, -operand.value)
    takes = NUMERIC if node.op.text == "-" else LOGICAL
    type = admit(cx, Operation(node.op.text, node.op.span, takes), operand)
    return tree.Unary(node.span, type, node.op.text, operand)


def chain(cx: Context, nodes: list[ast.Expr], ops: list[ast.Op], span: Span) -> tree.Expr:
    first = cx.infer(nodes[0])
    whole = tree.Chain(first.span, first.type, first, [])
    left, is_whole = first, sizes.is_integral_arithmetic(cx, first)
    for op, node in zip(ops, nodes[1:]):
        right = cx.infer(node)
        is_whole = is_whole and sizes.is_integral_arithmetic(cx, right)
        type = binary(cx, op, left, right)
        if is_whole and op.text in ("/", "./"):
            cx.solver.deferred.append(partial(_ambiguous_division, cx, left, right))
        step = tree.Step(first.span.to(right.span), type, op.text.lstrip("."), right)
        whole.steps.append(step)
        left = tree.Chain(step.span, type, first, whole.steps)
    whole.span, whole.type = span, left.type
    return whole


def binary(cx: Context, op: ast.Op, left: tree.Expr, right: tree.Expr) -> Type:
    if op.options is not None:
        message = "`[axis=...]` and `[keep]` belong to a fold, but this is a division"
        return cx.report("E0311", message, op.options.span).type
    if op.text == "@":
        return _matrix_product(cx, op, left, right)
    name = op.text.lstrip(".")
    takes = solver.SCALAR if name in ("==", "!=") else NUMERIC
    operation = Operation(op.text, op.span, takes, name not in _COMPARISONS)
    type = broadcast(cx, operation, left, right)
    if name == op.text and (dims_of(type) or types.is_aggregate(type)):
        needs_dot(cx, op, left, right)
        if name == "*" and len(dims_of(left.type)) + len(dims_of(right.type)) > 2:
            return ERROR
    return tensor(BOOL, dims_of(type)) if name in _COMPARISONS and type is not ERROR else type


def needs_dot(cx: Context, op: ast.Op, left: tree.Expr, right: tree.Expr) -> None:
    culprit = left if dims_of(left.type) or types.is_aggregate(left.type) else right
    help = f"write `.{op.text}` to work element by element"
    fixes = [Fix.replace(f"Change to `.{op.text}`", op.span, f".{op.text}")]
    if op.text == "*" and dims_of(left.type) and dims_of(right.type):
        help += ", or `@` for a matrix product"
        if dims_of(left.type)[-1] == dims_of(right.type)[-2:][0]:
            fixes.append(changing_operator(cx, left, op.span, right, "@"))
    what = f"`{cx.quote(culprit.span)}` is `{cx.show(culprit.type)}`"
    message = f"`{op.text}` works on scalars, but {what}"
    cx.report("E0303", message, op.span, help=help, fixes=fixes)


def logic(cx: Context, node: ast.Logic, _: Type | None) -> tree.Expr:
    operands = [condition(cx, operand, node.ops[0].text) for operand in node.operands]
    steps = [
        tree.Step(node.span.to(operand.span), BOOL, op.text, operand)
        for op, operand in zip(node.ops, operands[1:])
    ]
    return tree.Chain(node.span, BOOL, operands[0], steps)


def condition(cx: Context, node: ast.Expr, role: str) -> tree.Expr:
    expr = cx.infer(node, BOOL)
    if not isinstance(type := cx.type_of(expr), types.Tensor) or not narrow(type.element, LOGICAL):
        return expect(cx, expr, BOOL)
    function = {"&&": "bit_and(a, b)", "||": "bit_or(a, b)"}.get(role, "select(c, a, b)")
    message = f"`{role}` needs one `bool`, but this is `{cx.show(type)}`"
    return cx.report("E0301", message, expr.span, help=f"element by element, use `{function}`")


def _ambiguous_division(cx: Context, left: tree.Expr, right: tree.Expr) -> None:
    if sorts(type := cx.solver.final(left.type)) != FLOAT:
        return
    span, name = left.span.to(right.span), cx.show(type)
    top, bottom = left.span.of(cx.source.text), right.span.of(cx.source.text)
    if top.isdigit() or bottom.isdigit():
        exact = f"{top}.0 / {bottom}" if top.isdigit() else f"{top} / {bottom}.0"
    else:
        exact = f"{top} / {bottom} as {name}"
    whole = f"({span.of(cx.source.text)}) as {name}"
    fixes = [
        cx.source.rewrite("Divide as floats", span, exact),
        cx.source.rewrite("Truncate", span, whole),
    ]
    message = f"this divides integers, but its result is used as `{name}`"
    help = f"write `{exact}` to keep the fraction, or `{whole}` to drop it"
    cx.report("E0307", message, span, help=help, fixes=fixes)


def _matrix_product(cx: Context, op: ast.Op, left: tree.Expr, right: tree.Expr) -> Type:
    operation = Operation("@", op.span, NUMERIC, is_leafwise=False)
    a, b = admit(cx, operation, left), admit(cx, operation, right)
    if a is ERROR or b is ERROR:
        return ERROR
    if not isinstance(a, types.Tensor) or not isinstance(b, types.Tensor):
        message = f"`@` multiplies tensors, but it has `{cx.show(a)}` and `{cx.show(b)}`"
        fix = changing_operator(cx, left, op.span, right, ".*")
        return cx.report("E0304", message, op.span, help="scale with `.*`", fixes=[fix]).type
    shapes = f"shape mismatch: `@` cannot multiply `{cx.show(a)}` by `{cx.show(b)}`"
    span = left.span.to(right.span)
    blame = partial(mismatch, cx, right, tensor(a.element, b.dims))
    if not cx.solver.require(b.element, a.element, blame):
        return ERROR
    batch_dims = a.dims[:-2], b.dims[:-2]
    help = "batch axes must be equal"
    if all(batch_dims) and len(batch_dims[0]) != len(batch_dims[1]):
        help += ", or one side must be a single matrix"
        return cx.report("E0302", shapes, span, "the batch axes differ", help).type
    for x, y in zip(*batch_dims):
        sides = (left, x), (right, y)
        if not cx.solver.require(x, y, partial(clash, cx, shapes, span, sides, help)):
            return ERROR
    x, y = a.dims[-1], b.dims[-2:][0]

    def inner_sizes_differ() -> None:
        axis = "only" if len(b.dims) == 1 else "first" if len(b.dims) == 2 else "next to last"
        help = f"the left side's last axis must match the right side's {axis} axis"
        sides = [(right, "right")] * (len(b.dims) > 1 and b.dims[-1] == x)
        sides += [(left, "left")] * (len(a.dims) > 1 and a.dims[-2] == y)
        sides.sort(key=lambda side: not untransposed(side[0]))
        fixes = [transposing(cx, side, f"Transpose the {which} side") for side, which in sides]
        if sides and (inner := untransposed(sides[0][0])):
            help += f"; `{cx.quote(inner.span)}` would fit without the `transpose`"
        elif sides:
            help += f"; `transpose({cx.quote(sides[0][0].span)})` would fit"
        clash(cx, shapes, span, ((left, x), (right, y)), help, fixes)

    if not cx.solver.require(x, y, inner_sizes_differ):
        return ERROR
    columns = b.dims[-1:] if len(b.dims) > 1 else ()
    return tensor(a.element, (batch_dims[0] or batch_dims[1]) + a.dims[-2:-1] + columns)


def bounds(cx: Context, node: ast.Range) -> tuple[tree.Expr | None, tree.Expr | None]:
    """The two ends of a range, which are of one integer type."""
    ends = node.start, node.end
    start, end = (sizes.integer(cx, e, "the end of a range") if e else None for e in ends)
    if start and end:
        expect(cx, end, start.type, lambda: [Note("the range starts with that type", start.span)])
    return start, end


def extent(
    cx: Context, start: tree.Expr, end: tree.Expr, lets: list[tree.Statement]
) -> tuple[tree.Expr, Size]:
    """Where a range starts, and `end - start`. In `p..p+K` that is `K`, whatever `p` is."""
    atoms: dict[str, Size] = {}

    def atom(expr: tree.Expr) -> Size | None:
        if any(isinstance(part, tree.MutRef | tree.Assign) for part in ast.walk(expr)):
            return None
        text = "".join(expr.span.of(cx.source.text).split())
        return atoms.setdefault(text, Dim.of(cx.scope.symbol("_")))

    low, high = (sizes.size_of(cx, each, atom, combine_values) for each in (start, end))
    if low is not None and high is not None:
        length = high - low
        is_known = not any(Dim.of(symbol) in atoms.values() for symbol in length.symbols())
        # Otherwise the start must be rounded as the length is, or the end would be missed.
        if is_known and not (sizes.may_round_down(cx, low) and sizes.may_round_down(cx, length)):
            return start, length
    low, high = (sizes.pin(cx, each, lets, combine_values) for each in (start, end))
    return tree.SizeValue(start.span, start.type, low), high - low


def range_value(cx: Context, node: ast.Range, _: Type | None) -> tree.Expr:
    start, end = bounds(cx, node)
    if not start or not end or ERROR in (start.type, end.type):
        return tree.Invalid(node.span, ERROR)
    lets: list[tree.Statement] = []
    start, length = extent(cx, start, end, lets)
    type = types.Tensor(start.type, (length + (node.op.text == "..="),))
    return sizes.after(lets, tree.Range(node.span, type, start))


def cast(cx: Context, node: ast.Cast, _: Type | None) -> tree.Expr:
    target = value_type(cx, node.type)
    value = cx.infer(node.value, target if dims_of(target) else None)
    found = cx.type_of(value)
    if found is ERROR or target is ERROR:
        return tree.Invalid(node.span, target if dims_of(target) else ERROR)
    if types.is_aggregate(target) or types.is_aggregate(found):
        return _resize(cx, node, value, target)
    source, element = element_of(found), element_of(target)
    if isinstance(source, types.Unknown):
        _choose_source(cx, value, source, element)
    if follow(source) != element:
        if not sorts(element) <= NUMERIC or not narrow(source, NUMERIC | LOGICAL):
            help = "compare it instead, as in `x != 0`" if element == BOOL else ""
            message = f"`as` cannot convert `{cx.show(found)}` to `{cx.show(target)}`"
            cx.report("E0316", message, node.span, help=help)
        value = tree.Cast(node.span, tensor(element, dims_of(found)), value)
    return _resize(cx, node, value, target) if dims_of(target) else value


def _choose_source(cx: Context, value: tree.Expr, source: types.Unknown, target: Type) -> None:
    """A literal must not lose anything on its way into a cast."""
    if "integer" in source.allowed and source.default is not None and source.default.is_integer:
        written = [part.value for part in ast.walk(value) if isinstance(part, tree.Literal)]
        numbers = [n for n in written if isinstance(n, int) and n not in I32.range]
        if numbers or isinstance(value, tree.SizeValue):
            prefer(source, U64 if any(n > I64.range[-1] for n in numbers) else I64)
        return
    is_shared = any(
        isinstance(part, tree.Use) and follow(element_of(part.type)) is source
        for part in ast.walk(value)
    )
    if not is_shared and sorts(target) <= source.allowed:
        cx.solver.require(source, target, lambda: None)


def _resize(cx: Context, node: ast.Cast, value: tree.Expr, target: Type) -> tree.Expr:
    found = cx.type_of(value)
    if isinstance(found, types.Unknown) and "compound" in found.allowed:
        return expect(cx, value, target)
    message = f"`as` cannot convert `{cx.show(found)}` to `{cx.show(target)}`"
    fits = cx.solver.require(skeleton(found), skeleton(target), lambda: None)
    found = cx.type_of(value)
    if not fits or skeleton(found) != skeleton(cx.solver.resolve(target)):
        help = "to change a tensor's shape, use `reshape`" if dims_of(found) else ""
        return tree.Invalid(cx.report("E0316", message, node.span, help=help).span, target)
    for have, need in zip(sizes_in(found), sizes_in(target)):
        if have.as_symbol in cx.solver.open:
            cx.solver.require(have, need, lambda: None)
        elif cx.values.has_folded_size:
            continue
        elif None not in (pair := (known_value(have), known_value(need))) and pair[0] != pair[1]:
            cx.report("E0316", message, node.span, f"{pair[0]} is not {pair[1]}")
            break
    return tree.Resize(node.span, target, value)
