"""The derivatives of element-wise primitives and reductions, which serve both modes.

Such a derivative only scales: each rule maps an operand's tangent to its part of the result's
tangent, and equally the result's adjoint to its part of the operand's.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from esque.base.scalars import I32
from esque.ir.builder import Builder
from esque.ir.control import Loop
from esque.ir.ops import Convert, Reduce, Transpose, row_of
from esque.ir.values import Atom, Const, const, scalar_of, shape_of


@dataclass(frozen=True)
class Site:
    """One use of a primitive, `y = f(args)`, and the derivative `d` that is passing through it."""

    builder: Builder
    args: Sequence[Atom]
    y: Atom
    d: Atom
    singular: bool = False  # the slope may be infinite here
    guarded: bool = False  # `d` may be infinite, or a zero that has to mask anything

    @property
    def a(self) -> Atom:
        return self.args[0]

    @property
    def b(self) -> Atom:
        return self.args[1]

    def __call__(self, primitive: str, *args: Atom | float) -> Atom:
        return self.builder.apply(primitive, *args)

    def times(self, slope: Atom) -> Atom:
        return self("mul_zero" if self.singular or self.guarded else "mul", self.d, slope)

    def over(self, divisor: Atom) -> Atom:
        if self.singular:
            return self.times(self("div", 1, divisor))
        return self("div", self.d, divisor)


def _power(s: Site) -> Atom:
    if isinstance(s.b, Const) and s.b.value == 2:
        return s.times(s("mul", s.b, s.a))
    return s.times(s("mul_zero", s.b, s("pow", s.a, s("sub", s.b, 1))))


def _extreme(wins: str, loses: str) -> Callable[[Site], Atom]:
    def rule(s: Site) -> Atom:
        half, nan = (const(value, scalar_of(s.y.type)) for value in (0.5, math.nan))
        slope = s("select", s(loses, s.a, s.b), 0, s("select", s("eq", s.a, s.b), half, nan))
        return s("mul_zero", s.d, s("select", s(wins, s.a, s.b), 1, slope))

    return rule


def _per_radius_squared(s: Site, top: Atom) -> Atom:
    radius = s("hypot", s.a, s.b)
    return s.times(s("div", s("div", top, radius), radius))


def _per_radius(s: Site, top: Atom) -> Atom:
    return s.times(s("select", s("eq", s.y, 0), 0, s("div", top, s.y)))


def _bell(s: Site) -> Atom:
    return s("exp", s("mul", s("mul", -0.5, s.a), s.a))


# One rule for each operand; None where it is not a float.
PARTIALS: dict[str, tuple[Callable[[Site], Atom] | None, ...]] = {
    "add": (lambda s: s.d, lambda s: s.d),
    "sub": (lambda s: s.d, lambda s: s("neg", s.d)),
    "neg": (lambda s: s("neg", s.d),),
    "mul": (lambda s: s.times(s.b), lambda s: s.times(s.a)),
    "mul_zero": (lambda s: s("mul_zero", s.d, s.b), lambda s: s("mul_zero", s.d, s.a)),
    "div": (lambda s: s.over(s.b), lambda s: s("neg", s.times(s("div", s.y, s.b)))),
    "rem": (lambda s: s.d, lambda s: s.times(s("round", s("div", s("sub", s.y, s.a), s.b)))),
    "min": (_extreme("lt", "gt"), _extreme("gt", "lt")),
    "max": (_extreme("gt", "lt"), _extreme("lt", "gt")),
    "abs": (lambda s: s.times(s("sign", s.a)),),
    "select": (None, lambda s: s("select", s.a, s.d, 0), lambda s: s("select", s.a, 0, s.d)),
    "sqrt": (lambda s: s.times(s("div", 0.5, s.y)),),
    "pow": (_power, lambda s: s.times(s("mul_zero", s.y, s("log", s.a)))),
    "exp": (lambda s: s.times(s.y),),
    "expm1": (lambda s: s.times(s("exp", s.a)),),
    "log": (lambda s: s.over(s.a),),
    "log1p": (lambda s: s.over(s("add", 1, s.a)),),
    "sin": (lambda s: s.times(s("cos", s.a)),),
    "cos": (lambda s: s("neg", s.times(s("sin", s.a))),),
    "tan": (lambda s: s.times(s("add", 1, s("mul", s.y, s.y))),),
    "tanh": (lambda s: s.times(s("sub", 1, s("mul", s.y, s.y))),),
    "atan2": (
        lambda s: _per_radius_squared(s, s.b),
        lambda s: s("neg", _per_radius_squared(s, s.a)),
    ),
    "hypot": (lambda s: _per_radius(s, s.a), lambda s: _per_radius(s, s.b)),
    # Not `exp(-x * x)`, whose exponent has a slope that can overflow.
    "erf": (lambda s: s.times(s("mul", 2 / math.sqrt(math.pi), s("pow", _bell(s), 2))),),
    "ndtr": (lambda s: s.times(s("mul", 1 / math.sqrt(2 * math.pi), _bell(s))),),
    "lgamma": (lambda s: s.times(s("polygamma", const(0, I32), s.a)),),
    "polygamma": (None, lambda s: s.times(s("polygamma", s("add", s.a, 1), s.b))),
}


def through_reduction(s: Site, op: Reduce) -> Atom:
    """`s.d`, which has the operand's shape, scaled by the reduction's slope in each element."""
    if op.name == "add":
        return s.d
    if op.name == "mul":
        return s.times(_product_of_others(s.builder, s.a, op.axis))

    def along_axis(reduced: Atom) -> Atom:
        return s.builder.broadcast(reduced, [shape_of(s.a.type)[op.axis]], op.axis)

    # Not `s.y`: if that was saved and the operand replayed, they may differ in the last bit.
    best = s.builder.one(op, s.a)
    # Nothing loses to NaN, so then every element has a share, which is NaN.
    chosen = s("not", s("lt" if op.name == "max" else "gt", s.a, along_axis(best)))
    ties = s.builder.sum_axes(s.builder.one(Convert(scalar_of(s.a.type)), chosen), 1, op.axis)
    share = s("select", s("eq", best, best), s("div", 1, ties), math.nan)
    return s("select", chosen, s("mul_zero", s.d, along_axis(share)), 0)


def _product_of_others(b: Builder, x: Atom, axis: int) -> Atom:
    """Running products from both ends, since dividing the total fails at a zero."""
    rank = len(shape_of(x.type))
    order = (axis, *(k for k in range(rank) if k != axis))
    rows = b.one(Transpose(order), x)

    def running(name: str, op: Loop) -> Atom:
        def step(i: Atom, so_far: Atom) -> list[Atom]:
            return [b.apply("mul", so_far, b.at(rows, i)), so_far]

        products = b.loop(shape_of(rows.type)[0], [b.fill(1, row_of(rows.type))], step, op)[1]
        products.name = name
        return products

    others = b.apply("mul", running("before", Loop()), running("after", Loop(reverse=True)))
    return b.one(Transpose(tuple(map(order.index, range(rank)))), others)
