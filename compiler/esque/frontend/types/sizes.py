"""Arithmetic on sizes, within the limits on how large one may be."""

from __future__ import annotations

from collections.abc import Iterable

from esque.base.dims import Dim, Quotient
from esque.frontend.types import Size, Type, parts, rebuild
from esque.frontend.types.limits import MAX_SIZE_WEIGHT, LimitExceeded, weight


def combine(left: Size, op: str, right: Size) -> Size | None:
    """One step of arithmetic on sizes, if its result is a size and not too large."""
    if op == "*" and len(left.terms) * len(right.terms) <= MAX_SIZE_WEIGHT:
        found = left * right
    elif op in ("+", "-"):
        found = left + right if op == "+" else left - right
    elif op == "/" and right.as_int != 0:
        found = left // right
    elif op == "%" and (left.as_int or 0) > 0 and (right.as_int or 0) > 0:
        found = left - left // right * right
    else:
        return None
    return found if weight(found) <= MAX_SIZE_WEIGHT else None


def combined_size(op: str, sizes: Iterable[Size]) -> Size:
    """The sum or the product of some sizes, which has to be one."""
    total: Size = Dim.constant(1 if op == "*" else 0)
    for size in sizes:
        if (found := combine(total, op, size)) is None:
            raise LimitExceeded("a size here is too large")
        total = found
    return total


def combine_values(left: Size, op: str, right: Size) -> Size | None:
    """`combine` for what also runs as integer arithmetic, whose `/` rounds toward zero.

    A size's `/` rounds down, so a quotient that looks negative is not taken for one.
    """
    found = combine(left, op, right)
    if op != "/" or found is None or not (_looks_negative(left) or _looks_negative(right)):
        return found
    if (top := left.as_int) is not None and (bottom := right.as_int) is not None:
        return Dim.constant(abs(top) // abs(bottom) * (1 if top * bottom > 0 else -1))
    return None if found == Dim.of(Quotient(left, right)) else found


def _looks_negative(size: Size) -> bool:
    """Whether it is at most 0 when its symbols are positive, like `-K` and `1-K`."""
    falls = all(coefficient < 0 for factors, coefficient in size.terms if factors)
    return falls and sum(coefficient for _, coefficient in size.terms) <= 0


def known_value(size: Size) -> int | None:
    """A size's value, if it is made of constants and named sizes."""
    values = {symbol: symbol.value for symbol in size.symbols()}
    try:
        return None if None in values.values() else size.evaluate(values)
    except ZeroDivisionError:
        return None


def skeleton(type: Type) -> Type:
    """A type without its sizes."""
    return rebuild(type, lambda leaf: leaf, lambda _: Dim.constant(0))


def sizes_in(type: Type) -> list[Size]:
    return [part for part in parts(type) if isinstance(part, Dim)]


def differing_sizes(a: Type, b: Type) -> list[tuple[Size, Size]]:
    return [(x, y) for x, y in zip(sizes_in(a), sizes_in(b)) if x != y]
