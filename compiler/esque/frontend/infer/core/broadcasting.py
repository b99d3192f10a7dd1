"""The type of an element-wise operation on two operands."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from esque.base.scalars import F32, F64
from esque.frontend import types
from esque.frontend.context import Context
from esque.frontend.infer.core.definitions import float_leaves
from esque.frontend.infer.core.expectations import expect
from esque.frontend.messages import fixes
from esque.frontend.messages.fixes import changing_operator, converting, transposing, untransposed
from esque.frontend.messages.mismatches import clash, inputs
from esque.frontend.types import ERROR, Size, Type, dims_of, element_of, solver, tensor, tree
from esque.frontend.types.solver import FLOAT, INTEGER, LOGICAL, NUMERIC, narrow, prefer, sorts
from esque_syntax.diagnostics import Fix, Note
from esque_syntax.source import Span

_WORDS = {
    FLOAT: "floats",
    INTEGER: "integers",
    NUMERIC: "numbers",
    LOGICAL: "bools",
    solver.SCALAR: "scalars and tensors of them",
    NUMERIC | LOGICAL: "numbers and bools",
    INTEGER | LOGICAL: "integers and bools",
}
_MOST_STEPS = 200


class Operation(NamedTuple):
    name: str  # as written
    span: Span
    takes: frozenset[str]  # the sorts of element
    is_leafwise: bool = True


def admit(cx: Context, operation: Operation, operand: tree.Expr) -> Type:
    """An operand's type, if the operation takes it."""
    type = cx.type_of(operand)
    if types.is_aggregate(type):
        if operation.is_leafwise and "float" in operation.takes and holds_floats(cx, type):
            return type
    elif narrow(element_of(type), operation.takes):
        return type
    element, help, fixes = element_of(type), "", []
    if isinstance(element, types.TypeParam):
        bound = "Integer" if operation.takes == INTEGER else "Float"
        is_any = element.bound == "Any"
        known = "may be any type" if is_any else f"is only known to be {element.bound}"
        help = f"`{element.name}` {known}; bound it by `{bound}`"
    elif sorts(element) <= NUMERIC | LOGICAL and "float" in operation.takes:
        help, fixes = "convert it with `as f32`", [converting(cx, operand, "f32")]
    elif types.is_aggregate(type) and operation.name in ("==", "!="):
        help = "take an enum apart with `match`, and compare other values part by part"
    words = _WORDS[operation.takes]
    message = f"`{operation.name}` works on {words}, but this is `{cx.show(type)}`"
    return cx.report("E0304", message, operand.span, help=help, fixes=fixes).type


def holds_floats(cx: Context, type: Type) -> bool:
    """Literals count, and then become floats, where nothing else in the type is one."""
    type = cx.solver.resolve(type)
    if not float_leaves(cx.db, type):
        for part in types.parts(type):
            if isinstance(part, types.Unknown):
                prefer(part, F32)
    return bool(float_leaves(cx.db, type))


def broadcast(cx: Context, operation: Operation, left: tree.Expr, right: tree.Expr) -> Type:
    a = admit(cx, operation, left)
    is_same_mistake = a is ERROR and cx.type_of(right) == left.type
    b = ERROR if is_same_mistake else admit(cx, operation, right)
    if a is ERROR or b is ERROR:
        return ERROR
    if types.is_aggregate(a) or types.is_aggregate(b):
        return _leafwise(cx, operation, left, right)
    blame = partial(_different_elements, cx, operation, left, right)
    if not cx.solver.require(element_of(a), element_of(b), blame):
        return ERROR
    dims = common_dims(cx, operation, left, right)
    return ERROR if dims is None else tensor(element_of(a), dims)


def _leafwise(cx: Context, operation: Operation, left: tree.Expr, right: tree.Expr) -> Type:
    whole, other = (left, right) if types.is_aggregate(left.type) else (right, left)
    if types.is_aggregate(other.type):
        expect(cx, right, left.type, lambda: [Note("the other side has that type", left.span)])
        return left.type
    if not narrow(other.type, FLOAT):
        shown = cx.show(whole.type)
        message = f"`{operation.name}` cannot combine `{shown}` with `{cx.show(other.type)}`"
        help = f"the other side must be a `{shown}` too, or one float"
        return cx.report("E0301", message, operation.span, help=help).type
    leaves = float_leaves(cx.db, whole.type)
    if len(leaves) == 1 and "compound" not in sorts(leaf := leaves.pop()):
        expect(cx, other, leaf)
    else:  # it is converted to each leaf's type, so a literal keeps all its digits
        prefer(other.type, F64)
    return whole.type


def _different_elements(
    cx: Context, operation: Operation, left: tree.Expr, right: tree.Expr
) -> None:
    a, b = cx.solver.final(left.type), cx.solver.final(right.type)
    # Suggest the conversion that loses least.
    widest = "float" in sorts(element_of(b)) and element_of(a) != F64
    widest = widest and ("float" not in sorts(element_of(a)) or element_of(b) == F64)
    operand, target = (left, b) if widest else (right, a)
    name = cx.show(element_of(target))
    message = f"`{operation.name}` cannot combine `{cx.show(a)}` with `{cx.show(b)}`"
    help = f"numbers never convert by themselves: write `as {name}`"
    notes = [Note(f"this is `{cx.show(side.type)}`", side.span) for side in (left, right)]
    cx.report("E0301", message, operation.span, "", help, notes, [converting(cx, operand, name)])


def common_dims(
    cx: Context, operation: Operation, left: tree.Expr, right: tree.Expr
) -> tuple[Size, ...] | None:
    """The longer shape, which must end in the shorter."""
    a, b = dims_of(left.type), dims_of(right.type)
    for x, y in zip(reversed(a), reversed(b)):
        if not cx.solver.require(x, y, partial(_different_sizes, cx, operation, left, right, x, y)):
            return None
    if a and b and len(a) != len(b) and (found := _reduced_back(cx, left, right)):
        message = "this reduction is broadcast back along a different axis from the one it removed"
        small = left if len(a) < len(b) else right
        help, fixes = _keeping(cx, found)
        notes = [] if found is small else [Note("the axis is removed here", found.span)]
        label = "lines up with the last axis"
        cx.report("W0302", message, small.span, label, help, notes, fixes)
    return a if len(a) >= len(b) else b


def _different_sizes(
    cx: Context, operation: Operation, left: tree.Expr, right: tree.Expr, x: Size, y: Size
) -> None:
    a, b = dims_of(cx.type_of(left)), dims_of(cx.type_of(right))
    help, fixes = "", list[Fix]()
    if found := _reduced_back(cx, left, right):
        help, fixes = _keeping(cx, found)
    elif len(a) == 2 and a == b[::-1]:
        side = left if untransposed(left) and not untransposed(right) else right
        help, fixes = "one side's axes are the other way round", [transposing(cx, side)]
    elif len(a) == len(b) == 2 and operation.name == ".*" and a[1] == b[0]:
        help = "for a matrix product, write `@`"
        fixes = [changing_operator(cx, left, operation.span, right, "@")]
    elif 1 in (x.as_int, y.as_int):
        help = "an axis of size 1 never stretches: drop it, or repeat with `broadcast`"
    elif len(a) != len(b):
        help = "the shorter shape must match the last axes; `broadcast` repeats along others"
    shapes = f"`{cx.show(left.type)}` and `{cx.show(right.type)}`"
    message = f"shape mismatch: `{operation.name}` cannot combine {shapes}"
    clash(cx, message, left.span.to(right.span), ((left, x), (right, y)), help, fixes)


def _reduced_back(cx: Context, left: tree.Expr, right: tree.Expr) -> tree.Expr | None:
    """A reduction, behind the smaller operand, of an inner axis of the larger one's shape."""
    small, large = sorted((left, right), key=lambda side: len(dims_of(side.type)))
    shape = dims_of(cx.type_of(small))
    pending = [small]
    for expr in pending:
        if isinstance(expr, tree.Reduce | tree.Fold) and expr in cx.values.reductions:
            if expr.axis > 0 and dims_of(cx.type_of(expr.value)) == dims_of(cx.type_of(large)):
                return expr
        elif isinstance(expr, tree.Call) and expr.batch and len(expr.batch) == len(shape):
            if any(dims_of(cx.type_of(arg)) == dims_of(cx.type_of(large)) for arg in expr.args):
                return expr  # such as `norm(m)`
        elif len(pending) < _MOST_STEPS and _is_pointwise(expr):
            pending += (e for e in inputs(cx, expr) if dims_of(cx.type_of(e)) == shape)
    return None


def _keeping(cx: Context, reduction: tree.Expr) -> tuple[str, list[Fix]]:
    help = "to repeat each result along the axis that it came from"
    if not isinstance(reduction, tree.Call):
        op = cx.values.reductions[reduction]
        at = op.options.span.end - 1 if op.options else op.span.end
        space = "" if cx.source.text[at : at + 1].isspace() else " "
        text = ", keep" if op.options else f"[keep]{space}"
        return f"{help}, reduce with `[keep]`", [Fix.replace("Keep the axis", Span(at, at), text)]
    axis = len(reduction.batch)
    sizes = max((dims_of(cx.type_of(arg)) for arg in reduction.args), key=len)[axis:]
    rest = f", {axis}, {', '.join(map(cx.show, sizes))}"
    fix = fixes.calling(cx, "Keep the axis", "broadcast", reduction, rest)
    return f"{help}, use `broadcast`", [fix] if fixes.can_write(cx, *sizes) else []


def _is_pointwise(expr: tree.Expr) -> bool:
    if isinstance(expr, tree.Chain):
        return expr.steps[0].op != "@"
    if isinstance(expr, tree.Call):
        return expr.lifting == "elementwise"
    return isinstance(expr, tree.Use | tree.Unary | tree.Cast | tree.Builtin | tree.Block)


def combined(cx: Context, operation: Operation, operands: list[tree.Expr]) -> Type:
    """The type of an element-wise function of any number of operands."""
    widest = operands[0]
    type = admit(cx, operation, widest)
    for operand in operands[1:]:
        if type is not ERROR:
            type = broadcast(cx, operation, widest, operand)
        is_wider = len(dims_of(operand.type)) > len(dims_of(widest.type))
        if is_wider or types.is_aggregate(operand.type):
            widest = operand
    return type
