"""Dimensions: integer polynomials in normal form, so equal sizes compare equal.

A quotient is kept as it was written, which is how messages show it and how the checker tells
whether it may be negative. Only comparison brings it to normal form.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final, Generic, Protocol, TypeVar

# Exactness is proved by trying a grid of values; past this many points we do not try.
_MOST_POINTS = 512
_MOST_TERMS = 4096  # past which a product of quotients is compared as it is written


class Symbol(Protocol):
    """What a dimension is a polynomial over: a checker's binding, or a CEIR variable."""

    @property
    def name(self) -> str: ...

    @property
    def order(self) -> int:
        """Sorts the symbols of a dimension. Different symbols must differ in it."""


S = TypeVar("S", bound=Symbol)
T = TypeVar("T", bound=Symbol)


@dataclass(frozen=True, slots=True)
class Quotient(Generic[S]):
    """A floored division that is not provably exact, and so an opaque factor."""

    numerator: Dim[S]
    denominator: Dim[S]


class Dim(Generic[S]):
    """The sum of `terms`, each factors times a coefficient, divided exactly by `divisor`.

    The constant term comes last. Compiling spends much of its time here, hence the short cuts.
    """

    __slots__ = ("_reduced", "_symbols", "as_int", "as_symbol", "divisor", "terms")

    def __init__(
        self, terms: tuple[tuple[tuple[S | Quotient[S], ...], int], ...], divisor: int = 1
    ) -> None:
        self.terms: Final = terms
        self.divisor: Final = divisor
        self.as_int: int | None = None if terms else 0
        self.as_symbol: S | None = None
        self._symbols: tuple[S, ...] | None = None
        if len(terms) == 1:
            factors, coefficient = terms[0]
            if not factors:
                self.as_int = coefficient
            elif len(factors) == coefficient == divisor == 1 and type(factors[0]) is not Quotient:
                self.as_symbol = factors[0]  # type: ignore[assignment]

    def __eq__(self, other: object) -> bool:
        if type(other) is not Dim:
            return False
        if self.terms == other.terms and self.divisor == other.divisor:
            return True
        a, b = self.reduced(), other.reduced()
        return (a is not self or b is not other) and (a.terms, a.divisor) == (b.terms, b.divisor)

    def __hash__(self) -> int:
        return hash(self.reduced().terms)

    def reduced(self) -> Dim[S]:
        """The same size with its quotients in normal form."""
        if self.as_symbol is not None or self.as_int is not None:
            return self
        found: Dim[S] | None = getattr(self, "_reduced", _ONE)  # stored pickles lack it
        if found is _ONE:
            self._reduced = found = _with_reduced_quotients(self)
        return found or self

    def __repr__(self) -> str:
        return f"Dim({self.terms}, {self.divisor})"

    @staticmethod
    def constant(value: int) -> Dim[Any]:
        return Dim((((), value),) if value else ())

    @staticmethod
    def of(factor: T | Quotient[T]) -> Dim[T]:
        return Dim((((factor,), 1),))

    def symbols(self) -> list[S]:
        if self.as_symbol is not None:
            return [self.as_symbol]
        if self._symbols is None:
            found: list[S] = []
            for factors, _ in self.terms:
                for factor in factors:
                    if isinstance(factor, Quotient):
                        found += factor.numerator.symbols() + factor.denominator.symbols()
                    else:
                        found.append(factor)
            self._symbols = tuple(dict.fromkeys(found))
        return list(self._symbols)

    def __add__(self, other: Dim[S] | int) -> Dim[S]:
        shift = other if isinstance(other, int) else other.as_int
        if self.divisor == 1 and shift is not None:
            varying = self.terms
            if varying and not varying[-1][0]:
                varying, shift = varying[:-1], shift + varying[-1][1]
            return Dim((*varying, ((), shift)) if shift else varying)
        right = _lift(other)
        if self.divisor == right.divisor:
            return _normal(self.terms + right.terms, self.divisor)
        terms = [(factors, c * right.divisor) for factors, c in self.terms]
        terms += [(factors, c * self.divisor) for factors, c in right.terms]
        return _normal(terms, self.divisor * right.divisor)

    def __neg__(self) -> Dim[S]:
        return Dim(tuple([(factors, -c) for factors, c in self.terms]), self.divisor)

    def __sub__(self, other: Dim[S] | int) -> Dim[S]:
        return self + -other

    def __mul__(self, other: Dim[S] | int) -> Dim[S]:
        scale = other if isinstance(other, int) else other.as_int
        if self.divisor == 1 and scale:
            return self if scale == 1 else Dim(tuple([(f, c * scale) for f, c in self.terms]))
        right = _lift(other)
        terms = [(f + g, c * d) for f, c in self.terms for g, d in right.terms]
        return _normal(terms, self.divisor * right.divisor)

    def __floordiv__(self, other: Dim[S] | int) -> Dim[S]:
        right = _lift(other)
        if by := right.as_int:
            if (value := self.as_int) is not None:
                return Dim.constant(value // by)
            sign = 1 if by > 0 else -1
            exact = _normal([(f, c * sign) for f, c in self.terms], self.divisor * abs(by))
            if exact._is_always_whole():
                return exact
        elif (cancelled := self._cancel(right)) is not None:
            return cancelled
        return Dim.of(Quotient(self, right))

    def _cancel(self, other: Dim[S]) -> Dim[S] | None:
        """`self / other`, when `other` is one term whose factors every term of `self` has."""
        if len(other.terms) != 1 or other.divisor != 1 or self.divisor != 1:
            return None
        common, by = other.terms[0]
        terms = []
        for factors, coefficient in self.terms:
            if (rest := _without(factors, common)) is None:
                return None
            terms.append((rest, coefficient))
        return _normal(terms, 1) // by

    def _is_always_whole(self) -> bool:
        """A polynomial that is whole from 0 to its degree in each factor is whole everywhere."""
        if self.divisor == 1:
            return True
        degrees: dict[S | Quotient[S], int] = {}
        for factors, _ in self.terms:
            for factor in factors:
                degrees[factor] = max(degrees.get(factor, 0), factors.count(factor))
        if math.prod(degree + 1 for degree in degrees.values()) > _MOST_POINTS:
            return False
        for point in itertools.product(*(range(degree + 1) for degree in degrees.values())):
            at = dict(zip(degrees, point))
            if sum(c * math.prod(at[f] for f in fs) for fs, c in self.terms) % self.divisor:
                return False
        return True

    def map(self, replace: Callable[[S], Dim[T]]) -> Dim[T]:
        """This dimension with each symbol replaced."""
        if self.as_symbol is not None:
            return replace(self.as_symbol)
        parts: list[tuple[Dim[T], int]] = []
        for factors, coefficient in self.terms:
            term: Dim[T] = _ONE
            for f in factors:
                if isinstance(f, Quotient):
                    value = f.numerator.map(replace) // f.denominator.map(replace)
                else:
                    value = replace(f)
                term = value if term is _ONE else term * value
            parts.append((term, coefficient))
        by = math.lcm(*[part.divisor for part, _ in parts])
        terms = [(f, c * k * by // part.divisor) for part, k in parts for f, c in part.terms]
        return _normal(terms, by * self.divisor)

    def evaluate(self, values: Mapping[S, Any]) -> int:
        """The exact value. Raises ZeroDivisionError where a quotient divides by zero."""
        total = 0
        for factors, term in self.terms:
            for f in factors:
                if isinstance(f, Quotient):
                    term *= f.numerator.evaluate(values) // f.denominator.evaluate(values)
                else:
                    term *= int(values[f])
            total += term
        return total // self.divisor

    def is_nonnegative(self, known: Callable[[S], bool]) -> bool:
        """Whether this is provably at least 0, given the symbols that are `known` to be."""
        return all(
            coefficient > 0
            and all(
                f.numerator.is_nonnegative(known) and f.denominator.is_nonnegative(known)
                if isinstance(f, Quotient)
                else known(f)
                for f in factors
            )
            for factors, coefficient in self.terms
        )

    def format(self, name: Callable[[S], str]) -> str:
        """As esque source, led by a positive term if there is one: `N-K+1`, `3-N`."""

        def grouped(dim: Dim[S]) -> str:
            plain = dim.as_symbol is not None or (dim.as_int or -1) > 0
            return dim.format(name) if plain else f"({dim.format(name)})"

        text = ""
        terms = sorted(self.terms, key=lambda term: (not term[0], term[1] < 0))
        if terms and terms[0][1] < 0:
            terms.sort(key=lambda term: term[1] < 0)
        for factors, c in terms:
            parts = [str(abs(c))] if abs(c) != 1 or not factors else []
            alone = len(parts) + len(factors) == 1 and (c > 0 or bool(text))
            for f in factors:
                if isinstance(f, Quotient):
                    quotient = f"{grouped(f.numerator)}/{grouped(f.denominator)}"
                    parts.append(quotient if alone else f"({quotient})")
                else:
                    parts.append(name(f))
            text += ("-" if c < 0 else "+" if text else "") + "*".join(parts)
        return (text or "0") if self.divisor == 1 else f"({text})/{self.divisor}"

    def __str__(self) -> str:
        return self.format(lambda symbol: symbol.name)


_ONE = Dim.constant(1)


def product(dims: Iterable[Dim[S]]) -> Dim[S]:
    total: Dim[S] = _ONE
    for dim in dims:
        total *= dim
    return total


def _lift(value: Dim[S] | int) -> Dim[S]:
    return Dim.constant(value) if isinstance(value, int) else value


def _without(
    factors: tuple[S | Quotient[S], ...], common: tuple[S | Quotient[S], ...]
) -> tuple[S | Quotient[S], ...] | None:
    """One product divided by another, if that is exact."""
    rest = list(factors)
    for factor in common:
        if factor not in rest:
            return None
        rest.remove(factor)
    return tuple(rest)


def _key(factor: S | Quotient[S]) -> tuple[Any, ...]:
    if isinstance(factor, Quotient):
        return (1, _dim_key(factor.numerator), _dim_key(factor.denominator))
    return (0, factor.order)


def _dim_key(dim: Dim[S]) -> tuple[Any, ...]:
    return [([*map(_key, factors)], c) for factors, c in dim.terms], dim.divisor


def _normal(terms: Iterable[tuple[tuple[S | Quotient[S], ...], int]], divisor: int) -> Dim[S]:
    merged: dict[tuple[S | Quotient[S], ...], int] = {}
    for factors, coefficient in terms:
        ordered = factors if len(factors) < 2 else tuple(sorted(factors, key=_key))
        merged[ordered] = merged.get(ordered, 0) + coefficient
    common = 1 if divisor == 1 else math.gcd(divisor, *merged.values())
    kept = [(factors, c // common) for factors, c in merged.items() if c]
    if len(kept) > 1:
        kept.sort(key=lambda term: (-len(term[0]), [*map(_key, term[0])]))
    return Dim(tuple(kept), divisor // common)


def _with_reduced_quotients(dim: Dim[S]) -> Dim[S] | None:
    """None if it stays as it is."""
    if not any(type(f) is Quotient for factors, _ in dim.terms for f in factors):
        return None
    parts = []
    for factors, coefficient in dim.terms:
        values = [
            _floor(f.numerator.reduced(), f.denominator.reduced())
            if isinstance(f, Quotient)
            else Dim.of(f)
            for f in factors
        ]
        if math.prod(len(value.terms) for value in values) > _MOST_TERMS:
            return None
        parts.append(product(values) * coefficient)
    total = sum(parts[1:], parts[0])
    return _normal(total.terms, total.divisor * dim.divisor)


def _floor(top: Dim[S], bottom: Dim[S]) -> Dim[S]:
    """`top / bottom` in normal form: a polynomial, and one quotient of what that leaves over."""
    if not bottom.terms:
        return Dim.of(Quotient(top, bottom))
    scale = top.divisor * bottom.divisor * (1 if bottom.terms[0][1] > 0 else -1)
    top, bottom = top * scale, bottom * scale
    whole, rest = _divide(top, bottom)
    if (by := bottom.as_int) is None:
        return whole + Dim.of(Quotient(rest, bottom))
    if merged := _merged(top, by):
        return merged
    if merged := _merged(rest, by):
        return whole + merged
    if rest.as_int is not None:
        return whole
    if (common := math.gcd(by, *(c for factors, c in rest.terms if factors))) > 1:
        lowest = _normal([(factors, c // common) for factors, c in rest.terms], 1)
        return whole + _floor(lowest, Dim.constant(by // common))
    # `n / c` is `-((c-1-n) / c)`, so `(N+1)/2` is `N - N/2`. The lesser spelling stands for both.
    other_whole, other = _divide(bottom - 1 - rest, bottom)
    if _dim_key(other) < _dim_key(rest):
        return whole - other_whole - Dim.of(Quotient(other, bottom))
    return whole + Dim.of(Quotient(rest, bottom))


def _merged(top: Dim[S], by: int) -> Dim[S] | None:
    """`(n/c + k) / by` as the one quotient `(n + c*k) / (c*by)`, if `top` has that form."""
    for factors, sign in top.terms:
        match factors:
            case (Quotient(n, c) as inner,) if abs(sign) == 1 and c.as_int:
                rest = top - Dim.of(inner) * sign
                return _floor((n if sign > 0 else c - 1 - n) + rest * c, c * by)
    return None


def _divide(top: Dim[S], bottom: Dim[S]) -> tuple[Dim[S], Dim[S]]:
    """Long division of polynomials with whole coefficients: the quotient and the remainder."""
    leading, by = bottom.terms[0]
    whole: Dim[S] = Dim.constant(0)
    while len(top.terms) <= _MOST_TERMS:
        divided = ((_without(factors, leading), c // by) for factors, c in top.terms)
        terms = tuple([(factors, c) for factors, c in divided if c and factors is not None])
        if not terms:
            break
        step = _normal(terms, 1)
        whole, top = whole + step, top - step * bottom
    return whole, top
