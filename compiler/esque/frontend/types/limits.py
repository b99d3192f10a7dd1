"""How much the checker accepts. Each limit is far above real use; past it comes one diagnostic."""

from __future__ import annotations

from esque.base.dims import Quotient
from esque.frontend.types import Size
from esque_syntax.source import Span

MAX_DIAGNOSTICS = 200  # of one file, and of one declaration
MAX_SIZE_WEIGHT = 500  # terms and factors in one size
MAX_SIZE = 2**63 - 1
MAX_TYPE_PARTS = 5_000
MAX_RANK = 32
MAX_CLOSURE_COPIES = 500  # of `let` lambdas in one function, for uses at other types
MAX_SPECIALISATIONS = 10_000  # copies of generic functions that one function needs


class LimitExceeded(Exception):
    """A limit was passed, so the rest of the declaration is not checked."""

    span: Span | None = None


def weight(size: Size) -> int:
    """How long a size is, written out."""
    total = len(size.terms)
    for factors, coefficient in size.terms:
        if abs(coefficient) > MAX_SIZE:
            return MAX_SIZE_WEIGHT + 1
        for f in factors:
            total += weight(f.numerator) + weight(f.denominator) if isinstance(f, Quotient) else 1
    return total
