"""Interval arithmetic, and other signs that a formula's argument is kept in a safe range."""

from __future__ import annotations

from itertools import product
from math import inf, isnan
from operator import add, mul, sub
from typing import Literal

from esque.base.graphs import reachable
from esque.base.scalars import F64
from esque.frontend.lints.dataflow import REARRANGING, Dataflow, follow, library_name, symbols_read
from esque.frontend.types import dims_of, element_of, tree
from esque.frontend.types.solver import sorts
from esque_syntax import ast

_RANGES = dict.fromkeys(("tanh", "sigmoid", "sin", "cos", "softmax"), (-1.0, 1.0))
_RANGES |= dict.fromkeys(("abs", "relu", "softplus"), (0.0, inf))
_BOUNDED = ("clamp", "log_softmax", "layer_norm")
_CHOICES = ("max", "min", "logsumexp", "abs", "relu", "select")


def may_round_to(flow: Dataflow, p: tree.Expr, limit: Literal[0, 1]) -> bool:
    """Whether a probability may: not if it is the `sigmoid` or `softmax` of something bounded."""
    if args := flow.call(p, "sigmoid"):
        low, high = _range(flow, args[0])
        saturates = 36 if element_of(p.type) == F64 else 16
        return high > saturates if limit else -low > _largest_exponent(p)
    if args := flow.call(p, "softmax"):
        low, high = _range(flow, args[0])
        return high - low > _largest_exponent(p)
    return True


def _largest_exponent(x: tree.Expr) -> int:
    """`exp` of this, and of its negative, are normal numbers of the same type."""
    return 708 if element_of(x.type) == F64 else 87


def _range(flow: Dataflow, x: tree.Expr, depth: int = 5) -> tuple[float, float]:
    """Interval arithmetic. Named constants and a `clamp`'s limits are trusted to be small."""
    x = flow.value(x)
    if (number := flow.number(x)) is not None:
        return number, number
    if depth == 0:
        return -inf, inf
    if isinstance(x, tree.Unary):
        low, high = _range(flow, x.operand, depth - 1)
        return -high, -low
    if args := flow.call(x, "clamp"):
        low, high = _range(flow, args[1], depth - 1)[0], _range(flow, args[2], depth - 1)[1]
        return low if low > -inf else 0, high if high < inf else 0
    for name, combine in (("max", max), ("min", min), ("*", mul), ("+", add), ("-", sub)):
        if len(sides := flow.operands(x, name) or flow.call(x, name)) == 2:
            ends = [combine(a, b) for a, b in product(*(_range(flow, s, depth - 1) for s in sides))]
            return (-inf, inf) if any(map(isnan, ends)) else (min(ends), max(ends))
    return (0, 0) if _is_constant(x) else _RANGES.get(library_name(x) or "", (-inf, inf))


def _is_constant(x: tree.Expr) -> bool:
    return not any(map(symbols_read, ast.walk(x)))


def may_overflow(flow: Dataflow, x: tree.Expr) -> bool:
    """Whether `exp(x)` may: not if `x` is a constant, or has been shifted or bounded."""
    x = flow.value(x)
    is_bounded = library_name(x) in _BOUNDED or _is_constant(x)
    if is_bounded or max(map(abs, _range(flow, x))) <= _largest_exponent(x):
        return False
    left, right = flow.operands(x, "*") or (x, x)
    if isinstance(left, tree.Unary) and flow.are_same(left.operand, right):
        return False
    sides = flow.operands(x, "-")
    if sides and (_is_minimum(flow, *sides) or _is_minimum(flow, *sides[::-1])):
        return _is_minimum(flow, *sides)  # `v .- min/v` is never negative, and the reverse is safe
    if sides and len(dims_of(sides[1].type)) < len(dims_of(x.type)):
        return False

    def arithmetic(node: ast.Node) -> list[ast.Node]:
        if isinstance(node, tree.Use):
            return [definition.value for definition in flow.definitions.get(node.symbol, ())]
        is_opaque = isinstance(node, tree.Call | tree.Builtin | tree.Reduce)
        is_opaque = is_opaque and library_name(node) not in (*REARRANGING, "stop_gradient")
        is_product = isinstance(node, tree.Chain) and node.steps[0].op == "@"
        return [] if is_opaque or is_product else ast.children(node)

    def chooses(node: ast.Node) -> bool:
        name = node.op if isinstance(node, tree.Reduce) else library_name(node)
        return name in _CHOICES or isinstance(node, tree.If)

    # What is subtracted, here or by the function that is called, may be the largest element.
    subtracted: list[ast.Node] = [
        part.operand
        for part in follow(x, arithmetic)
        if isinstance(part, tree.Unary) or (isinstance(part, tree.Step) and part.op == "-")
    ]
    subtracted += x.args[1:] if isinstance(x, tree.Call) else []
    is_capped = chooses(x) and library_name(x) not in ("abs", "relu")
    return not (is_capped or any(map(chooses, reachable(subtracted, arithmetic))))


def _is_minimum(flow: Dataflow, v: tree.Expr, x: tree.Expr) -> bool:
    x = flow.value(x)
    return isinstance(x, tree.Reduce) and x.op == "min" and flow.are_same(x.value, v)


def is_guarded(flow: Dataflow, node: tree.Expr, inner: tree.Expr) -> bool:
    """Whether it runs only after a comparison of a float that it is computed from."""
    if not (conditions := list(flow.conditions(node))):
        return False
    tested = {
        use.symbol
        for condition in conditions
        for part in ast.walk(flow.value(condition))
        if isinstance(part, tree.Chain) and part.steps[0].op in ("<", "<=", ">", ">=")
        for use in ast.walk(part)
        if isinstance(use, tree.Use) and "float" in sorts(element_of(use.type))
    }
    read = (symbol for root in (node, inner) for n in ast.walk(root) for symbol in symbols_read(n))
    return not tested.isdisjoint(read)
