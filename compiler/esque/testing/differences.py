"""Measuring a slope by central differences, and judging a claim about it.

No one step suits every function, so there is a ladder of them. Each pair of neighbours gives an
estimate by Richardson extrapolation, with an error that covers truncation, rounding, and any
difference between the slopes to the left and to the right. Kinks and jumps thus decide nothing.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from typing import Literal, NamedTuple, TypeAlias

Judgement: TypeAlias = Literal["agrees", "differs", "unknown"]
# From a step: how far the function moves, and a bound on the rounding in that.
Change: TypeAlias = Callable[[float], tuple[float, float]]

ROUNDING = 16 * math.ulp(1.0)

_FIRST_STEP = 3e-6
_RATIO = 7.3  # not a whole number, so that rounding does not repeat from one step to the next
_SMALLEST_STEP, _LARGEST_STEP = 1e-12, 0.5
_SHARP, _RESOLVED = 1e-5, 1e-3  # errors, relative to the slope
_error = attrgetter("error")


class _Difference(NamedTuple):
    central: float
    bend: float  # the slope to the right less that to the left
    noise: float


class Estimate(NamedTuple):
    slope: float
    error: float  # infinite where the function is not finite
    noise: float  # the part of the error that is rounding


class Line:
    """A function of one number, near 0."""

    def __init__(self, change: Change, finest: float, coarsest: float, unit: float) -> None:
        """Its features are expected at scales from `finest` to `coarsest`, and first of all at 1.
        A small value may be a difference of larger ones, which are taken to be about `unit`."""
        self._unit = unit
        self._change, self._difference = change, cache(self._measure)
        self._down = range(0, _rung(_SMALLEST_STEP * finest) - 1, -1)
        self._up = range(1, _rung(_LARGEST_STEP * coarsest))

    def _measure(self, rung: int) -> _Difference:
        step = _FIRST_STEP * _RATIO**rung
        (right, one), (left, other) = self._change(step), self._change(-step)
        noise = max(one, other) / step
        return _Difference((right - left) / (2 * step), (right + left) / step, noise)

    def estimate(self, rung: int = 0) -> Estimate:
        fine, coarse = self._difference(rung), self._difference(rung + 1)
        drift, kink = fine.central - coarse.central, fine.bend - coarse.bend / _RATIO
        error = abs(drift) + abs(kink) + fine.noise
        slope = fine.central + drift / (_RATIO**2 - 1)
        return Estimate(slope, error if math.isfinite(error) else math.inf, fine.noise)

    def best(self) -> Estimate | None:
        """None if no step resolves a slope."""
        resolved = filter(self._is_resolved, map(self.estimate, self._down))
        return min(resolved, key=_error, default=None)

    def judge(
        self, claimed: float, tolerance: float, slack: Callable[[], float]
    ) -> tuple[Judgement, Estimate]:
        """`slack` is a further tolerance, expensive to compute."""
        seen: dict[int, Estimate] = {}

        def confirms(rung: int) -> bool:
            found = seen[rung] = self.estimate(rung)
            return distance(claimed, found.slope) + found.error <= tolerance

        for rung in self._down:
            if confirms(rung):
                return "agrees", seen[rung]
            if seen[rung].noise * _RATIO > min(map(_error, seen.values())):
                break
        is_sharp = any(e.error <= _SHARP * abs(e.slope) for e in seen.values())
        for rung in self._up:
            if is_sharp and seen[rung - 1].error > min(map(_error, seen.values())):
                break
            if confirms(rung):
                return "agrees", seen[rung]
        resolved = [rung for rung, found in seen.items() if self._is_resolved(found)]
        if not resolved:
            return "unknown", seen[0]
        rung = min(resolved, key=lambda k: seen[k].error)
        best, gap = seen[rung], distance(claimed, seen[rung].slope)
        if gap <= tolerance + 3 * best.error or gap <= tolerance + 3 * best.error + slack():
            return "agrees", best
        # Differences can be steady at two values, as when small steps are rounded away within the
        # function. The claim may be either.
        near = min(gap / 10, abs(claimed) / 100)
        for other in map(self.estimate, [*self._down, *self._up]):
            if distance(claimed, other.slope) + other.error < near:
                return "agrees", other
        neighbours = (self.estimate(k) for k in (rung - 1, rung + 1) if k < self._up.stop)
        is_steady = any(abs(other.slope - best.slope) <= gap / 10 for other in neighbours)
        return "differs" if is_steady and gap > 10 * best.error else "unknown", best

    def is_staircase(self, measured: float, claimed: float) -> bool:
        """Whether the function stands still, or has the measured slope only until it jumps towards
        the claimed one. Where it is smooth, differences drift with the square of the step."""
        rungs = range(self._down[-1], self._up.stop + 1)
        drifts = [(self._difference(k).central - measured) / (claimed - measured) for k in rungs]
        return measured == 0 or any(
            coarse > max(1 / 4, 2 * _RATIO**2 * abs(fine))
            for fine, coarse in itertools.pairwise(drifts)
        )

    def _is_resolved(self, found: Estimate) -> bool:
        """A slope of 0 has no relative error, so it is compared with how the function moves."""
        first = self._difference(0)
        floor = 10 * first.noise + _SHARP * (abs(first.central) + abs(first.bend))
        floor = max(ROUNDING * self._unit / _FIRST_STEP, floor if math.isfinite(floor) else 0)
        return math.isfinite(found.error) and found.error <= _RESOLVED * abs(found.slope) + floor


def distance(a: float, b: float) -> float:
    """Infinite if either is NaN."""
    return math.inf if math.isnan(a - b) else abs(a - b)


def _rung(step: float) -> int:
    return math.floor(math.log(step / _FIRST_STEP, _RATIO))
