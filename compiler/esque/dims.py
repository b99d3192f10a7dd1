"""Dimensions: integer polynomials in normal form, so equal sizes compare equal."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Final, Generic, Protocol, TypeVar

# Exactness is proved by trying a grid of values; past this many points we do not try.
_MOST_POINTS = 512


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

    __slots__ = ("_symbols", "as_int", "as_symbol", "divisor", "terms")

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
        return type(other) is Dim and self.terms == other.terms and self.divisor == other.divisor

    def __hash__(self) -> int:
        return hash(self.terms)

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
            rest = list(factors)
            for factor in common:
                if factor not in rest:
                    return None
                rest.remove(factor)
            terms.append((tuple(rest), coefficient))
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


def _key(factor: S | Quotient[S]) -> tuple[Any, ...]:
    if isinstance(factor, Quotient):
        sides = (factor.numerator, factor.denominator)
        return (1, *(([([*map(_key, fs)], c) for fs, c in d.terms], d.divisor) for d in sides))
    return (0, factor.order)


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
