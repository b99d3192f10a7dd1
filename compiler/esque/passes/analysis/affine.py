"""How an index, which is a polynomial and mostly affine, moves with an induction variable."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from esque.base.dims import Dim, Quotient
from esque.ir.values import Extent, Shape, Var

_ZERO, _ONE = Dim.constant(0), Dim.constant(1)


def slope(dim: Extent, var: Var) -> Extent | None:
    """How much `dim` grows when `var` grows by one. None if `var` is inside a quotient."""
    if dim.as_symbol is not None:
        return _ONE if dim.as_symbol is var else _ZERO
    terms = []
    for factors, coefficient in dim.terms:
        for factor in factors:
            if isinstance(factor, Quotient) and var in Dim.of(factor).symbols():
                return None
        if var in factors:
            terms.append((tuple([f for f in factors if f is not var]), coefficient))
            if factors.count(var) > 1:
                return with_value(dim, var, Dim.of(var) + 1) - dim if _plain(dim, var) else None
    step = Dim(tuple(terms), dim.divisor)
    return step if dim.divisor == 1 else step + 0


def stride(dim: Extent, var: Var) -> int | None:
    """The slope, if it is a constant."""
    step = slope(dim, var)
    return None if step is None or step.divisor != 1 else step.as_int


def with_value(dim: Extent, var: Var, value: Extent) -> Extent:
    return dim.map(lambda other: value if other is var else Dim.of(other))


def quotients(dim: Extent) -> Iterator[Quotient[Var]]:
    for factors, _ in dim.terms:
        for factor in factors:
            if isinstance(factor, Quotient):
                yield factor
                yield from quotients(factor.numerator)
                yield from quotients(factor.denominator)


def _plain(dim: Extent, var: Var) -> bool:
    """Whether `dim` is at most quadratic in `var`."""
    hidden = any(var in Dim.of(quotient).symbols() for quotient in quotients(dim))
    return not hidden and all(factors.count(var) <= 2 for factors, _ in dim.terms)


def may_divide_by_zero(dim: Extent) -> bool:
    return any(not quotient.denominator.as_int for quotient in quotients(dim))


def strides_of(shape: Shape) -> list[Extent]:
    """How many elements apart neighbours are along each axis."""
    strides: list[Extent] = [Dim.constant(1)]
    for length in shape[:0:-1]:
        strides.append(strides[-1] * length)
    return strides[::-1]


def offset_of(shape: Shape, place: Sequence[Extent]) -> Extent:
    return sum((i * step for i, step in zip(place, strides_of(shape))), Dim.constant(0))
