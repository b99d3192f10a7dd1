"""Numbers that an `f32` cannot hold, where the digits that it drops decide the result."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping

from esque.base.primitives import COMPARISONS, INFIX, PRIMITIVES
from esque.base.scalars import F32, nearest_f32
from esque.frontend.lints import writing
from esque.frontend.lints.dataflow import Dataflow
from esque.frontend.resolve import constants
from esque.frontend.types import tree
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix

_EXACT = "eye one_hot outer dot cumsum sort relu clamp _uniform _normal".split()  # noqa: SIM905
_EPSILON = 2.0**-24  # the most by which rounding changes an `f32`, relatively
_NOISE = 1e-14  # the same, for a number that an `f64` computation printed
_WRITTEN = re.compile(r"-?[\d_]+(\.[\d_]+)?([eE][-+]?\d+)?")

Finding = tuple[tree.Expr, str]  # a literal or a variable that names one, and what becomes of it


def rounds(node: ast.Node) -> bool:
    """Whether a float may differ from the exact result of its own operation."""
    if isinstance(node, tree.Literal):
        return isinstance(node.value, int | float) and abs(nearest_f32(node.value) - node.value) > 0
    if isinstance(node, tree.Step):
        by = node.operand.value if isinstance(node.operand, tree.Literal) else None
        is_power_of_two = isinstance(by, int | float) and abs(math.frexp(by)[0]) == 0.5
        return node.op == "/" and not is_power_of_two
    if isinstance(node, tree.Builtin):
        return node.name in PRIMITIVES and PRIMITIVES[node.name].cost > 1
    return isinstance(node, tree.Call) and bool(node.args) and node.function.name not in _EXACT


def rounded_literals(flow: Dataflow) -> Iterator[Diagnostic]:
    groups = {node: group for group in flow.body.defaulted for node in group}
    if isinstance(flow.source.node, ast.Const) and flow.body.value in groups:
        if constants.number(flow.db, flow.ref):
            return  # it has the type of each use, and is judged there
        own = groups[flow.body.value]  # a wider one would change the constant's type
        groups = {node: group for node, group in groups.items() if group is not own}
    seen = set()
    for expr, message in (*_alone(flow, groups), *_in_pairs(flow), *_too_fine(flow, groups)):
        literal = flow.value(expr)
        key = groups.get(literal) or literal
        if key in seen or "f32" in (text := writing.text_of(flow, literal)):
            continue
        seen.add(key)
        help, fixes = "an `f32` holds about 7 digits: compute this in `f64`", list[Fix]()
        if literal in groups:
            new = f"{text}_f64" if _WRITTEN.fullmatch(text) else f"({text} as f64)"
            help = f"a float is an `f32` unless something needs another type: write `{new}`"
            fixes = [Fix.replace(f"Change to `{new}`", literal.span, new)]
        yield Diagnostic("W0602", message, expr.span, help=help, fixes=(*fixes,))


def _number(flow: Dataflow, expr: tree.Expr) -> float | None:
    value = flow.number(expr) if expr.type is F32 else None
    return float(value) if value is not None and math.isfinite(value) else None


def _shown(value: float) -> str:
    return f"{value:.10g}".replace("inf", "INF")


def _alone(flow: Dataflow, defaulted: Mapping[tree.Typed, object]) -> Iterator[Finding]:
    """A number that becomes a plainer one: 0, 1, infinity, or a neighbouring integer."""
    for literal in flow.all(tree.Literal):
        if (value := _number(flow, literal)) is None or (held := nearest_f32(value)) == value:
            continue
        is_plain = math.isinf(held) or (held.is_integer() and abs(held) < 1000)
        is_other_integer = literal in defaulted and value.is_integer() and value % 10 != 0
        is_data = isinstance(flow.parents[literal], tree.MakeTensor) and literal not in defaulted
        is_meant = abs(held - value) > _NOISE * abs(value)
        if (is_plain or (is_other_integer and abs(value) < 2**53)) and is_meant and not is_data:
            yield literal, f"as an `f32`, {value!r} is {_shown(held)}"


def _in_pairs(flow: Dataflow) -> Iterator[Finding]:
    """Two numbers that an `f32` cannot tell apart, or whose sum is just one of them."""
    for chain in flow.all(tree.Chain):
        left, step = chain.first, chain.steps[0]
        if (a := _number(flow, left)) is None or (b := _number(flow, step.operand)) is None:
            continue
        x, y = nearest_f32(a), nearest_f32(b)
        culprit = left if x != a else step.operand
        compares = INFIX.get(step.op) in ("sub", *COMPARISONS)
        if compares and x == y and abs(a - b) > _NOISE * abs(a):
            yield culprit, f"as `f32`s, {a!r} and {b!r} are the same number"
        elif step.op in ("+", "-") and x and y:
            total = nearest_f32(x + y if step.op == "+" else x - y)
            if abs(total) == max(abs(x), abs(y)):
                small = left if abs(a) < abs(b) else step.operand
                yield small, f"in `f32`, {a!r} {step.op} {b!r} is exactly {_shown(total)}"


def _too_fine(
    flow: Dataflow, groups: Mapping[tree.Typed, tuple[tree.Typed, ...]]
) -> Iterator[Finding]:
    """`abs(a - b) < tolerance`, where rounding `b` alone may be a larger error."""
    for chain in flow.all(tree.Chain):
        if chain.steps[0].op not in ("<", "<=", ">", ">="):
            continue
        sides = chain.first, chain.steps[0].operand
        for error, bound in (sides, sides[::-1]):
            tolerance, args = _number(flow, bound), flow.call(error, "abs")
            if not tolerance or not args or not (pair := flow.operands(args[0], "-")):
                continue
            is_inexact = any(rounds(n) for n in groups.get(bound, ()) if n is not flow.value(bound))
            for expected in pair:
                if (value := _number(flow, expected)) is None:
                    continue
                lost = abs(value) * _EPSILON if is_inexact else _lost_digits(value)
                if 0 < tolerance < lost:
                    yield expected, f"an `f32` near {value!r} is not accurate to {tolerance!r}"


def _lost_digits(value: float) -> float:
    """By how much a number is changed, if it is written with more digits than an `f32` prints."""
    return abs(nearest_f32(value) - value) if float(f"{value:.9g}") != value else 0
