"""Proves inequalities between integers, from loop ranges, branch conditions and passed checks.

A constraint is a polynomial that is at least zero, so `i < n` is `n - 1 - i`. A fact is filed under
the variable that is defined last, which it bounds by those that dominate it. A proof eliminates
variables in the same order, innermost first.
"""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from esque.base.dims import Dim, Quotient
from esque.base.scalars import Scalar
from esque.ir.values import Extent, Var
from esque.passes.analysis.affine import slope, stride, with_value

_STEPS = 80  # for one proof
_FACTS_TRIED = 8  # for one variable


def _form(dim: Extent) -> object:
    """What a dimension is apart from its constant term."""
    return tuple([term for term in dim.terms if term[0]]), dim.divisor


class Facts:
    def __init__(self) -> None:
        # For each variable, the strongest fact of each form.
        self._about: defaultdict[Var, dict[object, Extent]] = defaultdict(dict)
        self._replaced: list[tuple[Var, object, Extent | None]] = []
        # Most facts are never needed, so each is worked out and filed only when a proof begins.
        self._sources: list[Callable[[], Iterable[Extent]]] = []
        self._filed: list[int] = []  # for each source filed so far, where it begins in `_replaced`
        self._is_filing = False
        self._steps = 0
        self._positions: dict[Var, int] = {}
        self._clock = itertools.count()

    def define(self, variables: Iterable[Var]) -> None:
        """Is told of each definition, in the order of the program."""
        self._positions.update(zip(variables, self._clock))

    def dominates(self, var: Var, other: Var) -> bool:
        """Whether `var`, which is in scope, was already so where `other` was defined."""
        return self._positions[var] <= self._positions[other]

    def _innermost(self, dim: Extent) -> Var:
        # Variables that were never defined here are from outside, in any fixed order.
        position = self._positions.get
        return dim.as_symbol or max(dim.symbols(), key=lambda var: (position(var, -1), var.order))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """What is assumed inside is forgotten afterwards."""
        count = len(self._sources)
        yield
        del self._sources[count:]
        while len(self._filed) > count and len(self._replaced) > self._filed[count]:
            var, form, old = self._replaced.pop()
            if old is None:
                del self._about[var][form]
            else:
                self._about[var][form] = old
        del self._filed[count:]

    def assume(self, *facts: Extent) -> None:
        self._sources.append(lambda: facts)

    def assume_later(self, facts: Callable[[], Iterable[Extent]]) -> None:
        self._sources.append(facts)

    def _file_all(self) -> None:
        if self._is_filing:
            return
        self._is_filing = True
        for source in self._sources[len(self._filed) :]:
            self._filed.append(len(self._replaced))
            for fact in source():
                self._file(fact)
        self._is_filing = False

    def _file(self, fact: Extent) -> None:
        if not fact.symbols():
            return
        var, form = self._innermost(fact), _form(fact)
        old = self._about[var].get(form)
        if old is None or (old != fact and (old - fact).is_nonnegative(lambda _: False)):
            self._replaced.append((var, form, old))
            self._about[var][form] = fact

    def knows(self, var: Var) -> bool:
        self._file_all()
        return bool(self._about.get(var))

    def proves(self, *claims: Extent) -> bool:
        self._file_all()
        for claim in claims:
            self._steps = _STEPS
            if not self._holds(claim):
                return False
        return True

    def in_bounds(self, place: Iterable[Extent], shape: Iterable[Extent]) -> bool:
        return all(self.proves(i, length - 1 - i) for i, length in zip(place, shape))

    def least(self, claim: Extent, var: Var, low: Extent, high: Extent) -> list[Extent] | None:
        """Values, one of which is the least that `claim` takes as `var` goes from low to high."""
        step = slope(claim, var)
        if step is None:
            return None
        steps = [with_value(step, var, end) for end in (low, high)]
        if self.proves(*steps):
            ends = [low]
        elif self.proves(*(-step for step in steps)):
            ends = [high]
        elif var in step.symbols():
            return None
        else:
            ends = [low, high]
        return [with_value(claim, var, end) for end in ends]

    def _holds(self, claim: Extent) -> bool:
        if (value := claim.as_int) is not None:
            return value >= 0
        self._steps -= 1
        if self._steps < 0 or not claim.symbols():
            return False
        var = self._innermost(claim)
        if self._about[var].get(_form(claim)) == claim:
            return True
        step = slope(claim, var)
        sign = 0 if step is None else 1 if self._holds(step) else -1 if self._holds(-step) else 0
        for fact in self._facts(var):
            direction = stride(fact, var) if fact.divisor == 1 else None
            if step is not None and sign and direction == sign:
                bound = Dim.of(var) - fact * sign
                monotone = var not in step.symbols() or self._holds(
                    with_value(step, var, bound) * sign
                )
                if monotone and self._holds(with_value(claim, var, bound)):
                    return True
            elif direction not in (1, -1) or not sign:
                rest = claim - fact
                if var not in rest.symbols() and self._holds(rest):
                    return True
        return step is None and self._holds_with_quotients(claim)

    def _facts(self, var: Var) -> Iterator[Extent]:
        known = self._about.get(var, {})
        for _, fact in zip(range(_FACTS_TRIED), reversed(known.values())):
            yield fact
        assert isinstance(var.type, Scalar)
        yield Dim((((var,), 1), ((), -var.type.range[0]))) if var.type.range[0] else Dim.of(var)
        yield Dim((((var,), -1), ((), var.type.range[-1])))

    def _holds_with_quotients(self, claim: Extent) -> bool:
        """`n // c` lies between `(n - c + 1) / c` and `n / c`."""
        if claim.is_nonnegative(lambda var: self._holds(Dim.of(var))):
            return True
        for factors, coefficient in claim.terms:
            match factors:
                case (Quotient(numerator, by) as quotient,) if (by.as_int or 0) > 0:
                    rest = Dim(claim.terms) - Dim.of(quotient) * coefficient
                    scaled = numerator - by + 1 if coefficient > 0 else numerator
                    return self._holds(scaled * coefficient + rest * by + by - 1)
        return False
