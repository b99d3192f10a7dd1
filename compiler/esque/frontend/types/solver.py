"""Unification of types, and the equations between sizes that it leads to."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from esque.base.dims import Dim, Quotient
from esque.base.scalars import BOOL, F32, F64, I32, I64, U64, Scalar
from esque.frontend import types
from esque.frontend.types import ERROR, Size, Symbol, Tensor, Tuple, Type, Unknown, parts, tensor
from esque.frontend.types.limits import MAX_SIZE_WEIGHT, LimitExceeded, weight

# The sorts of type that an `Unknown` may turn out to be. None of them is a function.
INTEGER, FLOAT, LOGICAL = frozenset({"integer"}), frozenset({"float"}), frozenset({"bool"})
COMPOUND = frozenset({"compound"})
NUMERIC = INTEGER | FLOAT
SCALAR = NUMERIC | LOGICAL | {"string"}
ANY = SCALAR | COMPOUND
BOUNDS = {
    "Numeric": NUMERIC,
    "Integer": INTEGER,
    "Float": FLOAT,
    "Differentiable": FLOAT | COMPOUND,
    "Any": ANY,
}
_SORTS = {"signed": INTEGER, "unsigned": INTEGER, "float": FLOAT, "bool": LOGICAL}
_DEFAULTS = (F64, F32, U64, I64, I32, None)  # when two meet, the earlier wins

Blame = Callable[[], None]


def sorts(type: Type) -> frozenset[str]:
    """All that a type might be."""
    if isinstance(type, Scalar):
        return _SORTS.get(type.kind) or frozenset({type.kind})
    if isinstance(type, Unknown):
        return type.allowed
    if isinstance(type, types.TypeParam):
        return BOUNDS[type.bound]
    return frozenset({"function"}) if isinstance(type, types.Fn) else COMPOUND


def follow(type: Type) -> Type:
    """Past any solved `Unknown`s at the top of a type."""
    found = type
    while isinstance(found, Unknown) and found.solution is not None:
        found = found.solution
    while isinstance(type, Unknown) and type.solution is not None:
        type.solution, type = found, type.solution
    return found


def narrow(type: Type, allowed: frozenset[str]) -> bool:
    """Make a type one of the `allowed` sorts, if it can be."""
    type = follow(type)
    if not isinstance(type, Unknown):
        return type is ERROR or sorts(type) <= allowed
    if not type.allowed & allowed:
        return False
    type.allowed &= allowed
    return True


def prefer(type: Type, default: Scalar | None) -> None:
    """Say what a type should be if nothing else decides."""
    if isinstance(type := follow(type), Unknown) and type.default is not default:
        type.default = min(type.default, default, key=_DEFAULTS.index)


def default_of(unknown: Unknown) -> Type:
    if unknown.default is not None and sorts(unknown.default) <= unknown.allowed:
        return unknown.default
    if "float" in unknown.allowed:
        return F32
    return I32 if "integer" in unknown.allowed else BOOL


class _Equation(NamedTuple):
    left: Size
    right: Size
    blame: Blame


class Solver:
    def __init__(self) -> None:
        self.open: set[Symbol] = set()  # the sizes being inferred that have no solution yet
        self.pending: list[_Equation] = []  # those that cannot be solved yet
        self.deferred: list[Callable[[], None]] = []  # checks that wait until inference is over
        self.is_speculative = False  # while checking code that will be thrown away
        self._solved: dict[Symbol, Size] = {}
        self._blame: Blame = lambda: None

    def require(self, found: Type | Size, wanted: Type | Size, blame: Blame) -> bool:
        """Make two types or sizes equal. `blame` is called, now or later, if they cannot be."""
        self._blame = blame
        if self._unify(found, wanted):
            return True
        blame()
        return False

    def may_unify(self, a: Type | Size, b: Type | Size) -> bool:
        """Whether two types differ only in what is still to be inferred. Nothing is decided."""
        if isinstance(a, Dim) or isinstance(b, Dim):
            sizes = [self.resolve_size(side) for side in (a, b) if isinstance(side, Dim)]
            is_open = any(self.open.intersection(size.symbols()) for size in sizes)
            return is_open or sizes[0] == sizes[-1]
        a, b = self.resolve(a), self.resolve(b)
        if a is ERROR or b is ERROR:
            return True
        if isinstance(a, Unknown) or isinstance(b, Unknown):
            return bool(sorts(a) & sorts(b))
        return _pairwise(self.may_unify, a, b)

    def resolve(self, type: Type) -> Type:
        """A type with all that is known so far filled in."""
        type = follow(type)
        if isinstance(type, Scalar | Unknown):
            return type
        return types.rebuild(type, self._resolve_leaf, self.resolve_size)

    def resolve_argument(self, value: Type | Size) -> Type | Size:
        return self.resolve_size(value) if isinstance(value, Dim) else self.resolve(value)

    def _resolve_leaf(self, type: Type) -> Type:
        return self.resolve(type) if isinstance(type, Unknown) else type

    def final(self, type: Type) -> Type:
        """A type with defaults for whatever nothing has decided."""
        type = follow(type)
        if isinstance(type, Unknown):
            return default_of(type)
        if isinstance(type, Scalar | types.TypeParam) or type is ERROR:
            return type
        return types.rebuild(type, self.final, self.resolve_size)

    def resolve_size(self, size: Size) -> Size:
        if not self._solved:
            return size
        if (symbol := size.as_symbol) is not None:
            if symbol not in self._solved:
                return size
            self._solved[symbol] = found = self.resolve_size(self._solved[symbol])
            return found
        known = {s: self.resolve_size(Dim.of(s)) for s in size.symbols() if s in self._solved}
        if not known:
            return size
        if _terms_after(size, known) > 10 * MAX_SIZE_WEIGHT:
            raise LimitExceeded("a size here is too large")
        size = types.substitute_size(size, dict(known.items()))
        if weight(size) > MAX_SIZE_WEIGHT:
            raise LimitExceeded("a size here is too large")
        return size

    def settle(self, start: int = 0, *, guess: bool = False) -> bool:
        """Try the pending equations from `start` again, and say whether any had to be guessed.

        A guess is a solution that needs a division to be exact, so it is checked at run time.
        """
        guessed = False
        while waiting := self.pending[start:]:
            del self.pending[start:]
            before = len(self._solved)
            for left, right, blame in waiting:
                self.require(left, right, blame)
            if len(self._solved) > before:
                continue
            if not guess or not self._guess(start):
                break
            guessed = True
        return guessed

    def _guess(self, start: int) -> bool:
        for position, (left, right, _) in enumerate(self.pending[start:], start):
            if (found := self._isolate(self.resolve_size(left - right))) is not None:
                unknown, numerator, slope = found
                self._solve(unknown, numerator // slope)
                del self.pending[position]
                return True
        return False

    def _unify(self, a: Type | Size, b: Type | Size) -> bool:
        if isinstance(a, Dim) or isinstance(b, Dim):
            return isinstance(a, Dim) and isinstance(b, Dim) and self._equate(a, b)
        a, b = follow(a), follow(b)
        if a is b:
            return True
        if a is ERROR or b is ERROR:
            if not self.is_speculative:
                self._poison(b if a is ERROR else a)
            return True
        if isinstance(a, Unknown):
            return self._bind(a, b)
        if isinstance(b, Unknown):
            return self._bind(b, a)
        if isinstance(a, Tensor) or isinstance(b, Tensor):
            return self._unify_tensors(self.resolve(a), self.resolve(b))
        return _pairwise(self._unify, a, b)

    def _unify_tensors(self, a: Type, b: Type) -> bool:
        """An unknown element takes up the axes that its side lacks: `T[N]` fits `f32[N, 3]`."""
        if not isinstance(a, Tensor):
            a, b = b, a
        if not isinstance(a, Tensor) or b is ERROR:
            return self._unify(a, b)
        if isinstance(b, Tuple) and isinstance(a.element, Unknown):
            stacked = Tuple(tuple(Unknown(ANY) for _ in b.items))
            return self._bind(a.element, stacked) and self._unify(tensor(stacked, a.dims), b)
        if not isinstance(b, Tensor):
            return False
        rank = min(len(a.dims), len(b.dims))
        rest_a, rest_b = tensor(a.element, a.dims[rank:]), tensor(b.element, b.dims[rank:])
        return self._unify(rest_a, rest_b) and all(map(self._equate, a.dims, b.dims))

    def _bind(self, unknown: Unknown, type: Type) -> bool:
        if not narrow(type, unknown.allowed):
            return False
        if sorts(type) == COMPOUND and any(part is unknown for part in parts(self.resolve(type))):
            return False
        prefer(type, unknown.default)
        unknown.solution = type
        return True

    def _poison(self, type: Type) -> None:
        """Whatever an invalid type should have decided is invalid too."""
        for part in parts(self.resolve(type)):
            if isinstance(part, Unknown):
                part.solution = ERROR

    def _equate(self, a: Size, b: Size) -> bool:
        if a is b or (a := self.resolve_size(a)) == (b := self.resolve_size(b)):
            return True
        for side, other in ((b, a), (a, b)):
            if (symbol := side.as_symbol) in self.open and symbol not in other.symbols():
                assert symbol is not None
                self._solve(symbol, other)
                return True
        difference = a - b
        if self.open.isdisjoint(difference.symbols()):
            return False
        if (found := self._isolate(difference)) is not None:
            unknown, numerator, slope = found
            if (value := numerator // slope) * slope == numerator:
                self._solve(unknown, value)
                return True
            if numerator.as_int is not None and slope.as_int is not None:
                return False
        self.pending.append(_Equation(a, b, self._blame))
        return True

    def _isolate(self, zero: Size) -> tuple[Symbol, Size, Size] | None:
        """`(u, n, d)` such that `u = n / d`, if `zero` is linear in its only unknown."""
        unknowns = [symbol for symbol in zero.symbols() if symbol in self.open]
        if len(unknowns) != 1:
            return None
        (unknown,) = unknowns
        rest = types.substitute_size(zero, {unknown: Dim.constant(0)})
        slope = types.substitute_size(zero, {unknown: Dim.constant(1)}) - rest
        if not slope.terms or slope * Dim.of(unknown) + rest != zero:
            return None
        return (unknown, rest, -slope) if slope.terms[0][1] < 0 else (unknown, -rest, slope)

    def _solve(self, unknown: Symbol, value: Size) -> None:
        self.open.remove(unknown)
        self._solved[unknown] = value


def _pairwise(agree: Callable[[Type | Size, Type | Size], bool], a: Type, b: Type) -> bool:
    """Whether two types have one constructor, and arguments that `agree`."""
    left, right = types.arguments_of(a), types.arguments_of(b)
    if not left or type(a) is not type(b) or getattr(a, "ref", None) != getattr(b, "ref", None):
        return a == b
    return len(left) == len(right) and all(map(agree, left, right))


def _terms_after(size: Size, known: dict[Symbol, Size]) -> int:
    """At most how many terms a substitution gives, found without doing it."""

    def count(factor: Symbol | Quotient[Symbol]) -> int:
        if isinstance(factor, Quotient):
            return _terms_after(factor.numerator, known) + _terms_after(factor.denominator, known)
        return len(known[factor].terms) if factor in known else 1

    return sum(math.prod(map(count, factors)) for factors, _ in size.terms)
