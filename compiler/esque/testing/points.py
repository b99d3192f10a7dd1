"""Checking one mode of a derivative at one input.

The outputs are summed with weights, so that both modes claim one number for each direction in which
the input can move. Every float of the input is moved: alone if there are few, and otherwise with
others whose slopes are as large as its own, so that it cannot hide behind them. A group that does
not agree is halved until one element is to blame. So is one that agrees as a whole, but is off by
more than its smallest slope may be.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from esque.api.arrays import Array
from esque.errors import RunError
from esque.ir.control import Vjp
from esque.ir.data import Value
from esque.testing.differences import ROUNDING, Estimate, Judgement, Line, distance
from esque.testing.inputs import Unsuitable
from esque.testing.rules import Rule
from esque.testing.subjects import Call, Mode, Subject
from esque.testing.vectors import ravel, unravel
from esque_syntax.caching import cached_property

TOLERANCE = 1e-5  # relative; f32 constants are only this exact, with some room

_BAND = 8.0  # the most that the slopes in a group differ by
_WIDEST_WEIGHTS = 1e4  # an output that is smaller still may be nothing but rounding
_MOST_HALVINGS = 200
_MOST_CLOSER_LOOKS = 48  # many errors that are each within the tolerance add up too

_gap = attrgetter("gap")


class Probe(NamedTuple):
    moved: Array  # positions among the input's floats
    direction: Array  # of those
    weights: Array
    line: Line
    claimed: float

    @property
    def gap(self) -> float:
        """At first sight, and in the units of the slopes themselves."""
        first = self.line.estimate()
        gap = distance(self.claimed, first.slope)
        return float(gap / abs(self.direction).mean()) if gap > first.error else 0


class Mismatch(NamedTuple):
    probe: Probe  # of one element
    measured: float


class Finding(NamedTuple):
    mismatch: Mismatch | None
    open: Array  # the positions that were not found to agree
    sloped: Array  # those that agree on a slope other than 0


class Point:
    """Use it with NumPy's warnings off. A RunError from `check` is one of the derivative."""

    def __init__(
        self,
        subject: Subject,
        mode: Mode,
        arguments: Sequence[Value],
        rng: Generator,
        tolerance: float = TOLERANCE,
        guard: Callable[[], AbstractContextManager[None]] = nullcontext,
    ) -> None:
        """Each call of the function is made within a `guard`."""
        self.subject, self.mode, self.rng, self.tolerance = subject, mode, rng, tolerance
        self.arguments = unravel(ravel(arguments), arguments)
        self.varied = [self.arguments[k] for k in subject.wrt]
        self.x = ravel(self.varied)
        self._function, self._guard = subject.value(), guard
        self.results = self._call(self.x)
        self.y = ravel(self.results)
        if not self.x.size or not self.y.size:
            raise Unsuitable("the input or the result holds no floats")
        if not (self.y < np.inf).all() or np.isinf(self.y).all():
            raise Unsuitable("the result is NaN or infinite")
        # An infinity is a mask or a bound. It stays where it is, and has no slope.
        self.movable = np.flatnonzero(np.isfinite(self.x))
        self.scales = np.concatenate([_scales(ravel([value])) for value in self.varied])
        self.weights = self._balanced_weights()
        self.rounded_away: list[int] = []  # the positions where `check` met a staircase
        self._gradients: dict[int | None, Array] = {}

    def at(self, x: Array) -> list[Value]:
        """The arguments, with other floats in those that vary."""
        moved = dict(zip(self.subject.wrt, unravel(x, self.varied)))
        return [moved.get(k, argument) for k, argument in enumerate(self.arguments)]

    def converged(self) -> Point | None:
        """The same point of a copy whose solvers run on longer."""
        subject = self.subject.converged_at(self.arguments)
        if subject is None:
            return None
        return Point(subject, self.mode, self.arguments, self.rng, self.tolerance, self._guard)

    def check(self, positions: Array, groups: int, patience: int = 0) -> Finding:
        """`patience` is how often to halve a group that decides nothing, as one with a kink."""
        is_open, is_sloped = np.zeros((2, self.x.size), bool)
        is_open[positions] = True
        pending = sorted(map(self._probe, self._groups(positions, groups)), key=_gap)
        halvings, looks = _MOST_HALVINGS, _MOST_CLOSER_LOOKS
        while pending:
            probe = pending.pop()
            judgement, found = self._judge(probe)
            if judgement == "agrees":
                doubt = found.error + distance(probe.claimed, found.slope)
                is_open[probe.moved], is_sloped[probe.moved] = False, abs(found.slope) > 100 * doubt
                if looks and probe.moved.size > 1 and self._may_hide_a_fault(probe):
                    looks -= 1
                    pending += self._halves(probe)
            elif probe.moved.size == 1:
                if self._is_rounded_away(probe, found.slope):
                    is_open[probe.moved] = False
                    self.rounded_away.append(int(probe.moved[0]))
                elif judgement == "differs" and self._differs_again(probe):
                    mismatch = self._narrowed(Mismatch(probe, found.slope))
                    return Finding(mismatch, np.flatnonzero(is_open), np.flatnonzero(is_sloped))
            elif halvings and (patience or judgement == "differs"):
                halvings, patience = halvings - 1, patience - (judgement == "unknown")
                pending += self._halves(probe)
        return Finding(None, np.flatnonzero(is_open), np.flatnonzero(is_sloped))

    def is_differentiable(self) -> bool:
        """Whether slopes add up. A median of ties has one along each axis, and they do not.
        Random directions may all break a tie the same way, so each half also moves alone."""
        first, second = (self._direction(self.movable) for _ in range(2))
        is_early = np.arange(first.size) < first.size // 2
        pairs = (first, second), (first * is_early, first * ~is_early)
        return all(self._slopes_add_up(*pair) for pair in pairs if pair[0].any())

    def _slopes_add_up(self, first: Array, second: Array) -> bool:
        directions = first, second, -first - second
        lines = (self._line(self.movable, direction, self.weights) for direction in directions)
        found = [estimate for line in lines if (estimate := line.best())]
        allowed = sum(3 * e.error + self.tolerance * abs(e.slope) for e in found)
        return len(found) == 3 and abs(sum(e.slope for e in found)) <= allowed

    def is_rough(self) -> bool:
        """Whether small steps miss the slope that the function's own body has, without rules."""
        probe = self._probe(self.movable)
        own = self.claim_without(self.subject.rules(self.mode), probe)
        found = probe.line.estimate()
        return abs(own - found.slope) > 100 * self.tolerance * abs(own) + found.noise

    def derivatives(self, call: Call, seed: Array, x: Array | None = None) -> Array:
        """The gradient for a cotangent, or the tangent of the result for one of the input."""
        return self._sweep(call, self.mode, seed, self.x if x is None else x)

    def claim(self, call: Call, probe: Probe, x: Array | None = None) -> float:
        """What a derivative says of a probe's slope."""
        if self.mode is Vjp:
            return float(self.derivatives(call, probe.weights, x)[probe.moved] @ probe.direction)
        tangent = np.zeros_like(self.x)
        tangent[probe.moved] = probe.direction
        used = probe.weights != 0  # an output with no weight may be NaN
        return float(self.derivatives(call, tangent, x)[used] @ probe.weights[used])

    def claim_without(self, rules: Collection[Rule], probe: Probe) -> float:
        try:
            return self.claim(self.subject.derivative(self.mode, rules), probe)
        except RunError:
            return math.nan

    def is_isolated(self, probe: Probe, measured: float) -> bool:
        """Whether the derivative says something else just beside the input, as at `x == 0`."""
        beside = (self._claimed(probe, k) for k in range(len(self._neighbours)))
        return any(distance(c, probe.claimed) > abs(measured - probe.claimed) / 10 for c in beside)

    def random(self, count: int) -> Array:
        return np.copysign(self.rng.uniform(0.5, 1.5, count), self.rng.normal(size=count))

    # The function

    def _call(self, x: Array) -> list[Value]:
        with self._guard():
            results = self._function(self.at(x))
        return [results[k] for k in self.subject.of]

    def _moved_by(self, moved: Array, offsets: Array) -> Array:
        """The outputs; NaN where the function fails, or its result has another form."""
        x = self.x.copy()
        x[moved] += offsets
        try:
            y = ravel(self._call(x))
        except (RunError, Unsuitable):
            return self.y * np.nan
        return y if y.size == self.y.size else self.y * np.nan

    def _balanced_weights(self) -> Array:
        """Random, and larger for the smaller outputs."""
        step, is_finite = 1e-6, np.isfinite(self.y)
        nearby = self._moved_by(self.movable, step * self._direction(self.movable))
        sizes = np.nan_to_num(abs(self.y) + np.nan_to_num(abs(nearby - self.y) / step), posinf=0)
        factors = np.where(sizes > 0, np.minimum(sizes.max() / sizes, _WIDEST_WEIGHTS), 1)
        return np.where(is_finite, self.random(self.y.size) * factors, 0)

    def _direction(self, moved: Array) -> Array:
        return np.asarray(self.scales[moved] * self.random(moved.size))

    def _line(self, moved: Array, direction: Array, weights: Array) -> Line:
        sizes = abs(self.x[moved]) / self.scales[moved]
        used = np.flatnonzero(weights)
        y, weights = self.y[used], weights[used]

        def change(step: float) -> tuple[float, float]:
            other = self._moved_by(moved, step * direction)[used]
            moves = float((other - y) @ weights)
            # Outputs that do not move at all may have been rounded at a size that they do not show.
            rounded = np.maximum(np.maximum(abs(y), abs(other)), not moves) * weights
            return moves, ROUNDING * (_length(rounded) + abs(moves / step) * sizes.max())

        finest = max(sizes[sizes > 0].min(initial=1), 1e-30)
        coarsest = min(max(1, 1 / self.scales[moved].max()), 1e30)
        return Line(change, finest, coarsest, _length(weights))

    # The derivative

    def _sweep(self, call: Call, mode: Mode, seed: Array, x: Array) -> Array:
        seeds, form = (self.results, self.x) if mode is Vjp else (self.varied, self.y)
        found = ravel(call(self.at(x) + unravel(seed, seeds)))
        if found.size != form.size:
            what = "gradient" if mode is Vjp else "tangent"
            raise RunError(f"the {what} does not have the form of its value")
        return found

    def _gradient(self, neighbour: int | None = None) -> Array:
        if neighbour not in self._gradients:
            x = self.x if neighbour is None else self._neighbours[neighbour]
            call = self.subject.derivative(Vjp)
            self._gradients[neighbour] = self._sweep(call, Vjp, self.weights, x)
        return self._gradients[neighbour]

    def _claimed(self, probe: Probe, neighbour: int | None = None) -> float:
        if self.mode is Vjp and probe.weights is self.weights:
            return float(self._gradient(neighbour)[probe.moved] @ probe.direction)
        x = None if neighbour is None else self._neighbours[neighbour]
        return self.claim(self.subject.derivative(self.mode), probe, x)

    @cached_property
    def _neighbours(self) -> list[Array]:
        """In pairs along a ray, so that both are on one side of any kink at the input."""
        rays = (1e-9 * np.minimum(self.scales, 1) * self.random(self.x.size) for _ in range(3))
        return [self.x + k * ray for ray in rays for k in (1, 2)]

    def _slack(self, probe: Probe) -> float:
        """A slope that is small because large terms cancel is only as exact as those are. This is
        how far it moves when the input does by a tenth of the tolerance."""
        claims = np.array([self._claimed(probe, k) for k in range(len(self._neighbours))])
        moves = np.nan_to_num(abs(claims[::2] - claims[1::2]), posinf=0)
        # Near a singularity every slope moves that much, and none is small.
        slopes = np.nan_to_num(self._gradient() * self.scales, posinf=0, neginf=0)
        largest = max(abs(slopes).max(), _length(self.weights))
        return self.tolerance * float(min(moves.max() / 1e-8, largest))

    # The search

    def _groups(self, positions: Array, count: int) -> list[Array]:
        if positions.size <= count:
            return list(positions[:, None])
        sizes = np.nan_to_num(abs(self._gradient() * self.scales)[positions], nan=np.inf)
        least = ROUNDING * sizes[sizes < np.inf].max(initial=0)
        bands = np.floor(np.log(np.where(sizes > 0, np.maximum(sizes, least), 0)) / math.log(_BAND))
        members = (positions[bands == band] for band in np.unique(bands))
        return [
            group
            for band in members
            for group in np.array_split(band, math.ceil(band.size * count / positions.size))
        ]

    def _probe(self, moved: Array, weights: Array | None = None) -> Probe:
        direction, weights = self._direction(moved), self.weights if weights is None else weights
        probe = Probe(moved, direction, weights, self._line(moved, direction, weights), 0)
        return probe._replace(claimed=self._claimed(probe))

    def _halves(self, probe: Probe) -> list[Probe]:
        return sorted(map(self._probe, np.array_split(probe.moved, 2)), key=_gap)

    def _judge(self, probe: Probe) -> tuple[Judgement, Estimate]:
        tolerance = self.tolerance * abs(probe.claimed) if math.isfinite(probe.claimed) else 0
        return probe.line.judge(probe.claimed, tolerance, partial(self._slack, probe))

    def _may_hide_a_fault(self, group: Probe) -> bool:
        """Judges it by the tolerance of one element. A sum of random signs grows as a root."""
        tolerance = self.tolerance * abs(self._gradient()[group.moved] * group.direction).min()
        judgement, _ = group.line.judge(
            group.claimed, tolerance, lambda: self._slack(group) / math.sqrt(group.moved.size)
        )
        return judgement != "agrees"

    def _differs_again(self, probe: Probe) -> bool:
        """With other steps, as the rounding in two differences can be alike by chance."""
        return self._judge(self._probe(probe.moved))[0] == "differs"

    def _is_rounded_away(self, probe: Probe, measured: float) -> bool:
        """Whether rounding within the function hides a slope that the chain rule finds in it.
        The staircase of `round` has no slope without a rule, so that rule is still held to it."""
        gap = distance(probe.claimed, measured)
        if not 0 < gap < math.inf or not probe.line.is_staircase(measured, probe.claimed):
            return False
        own = self.claim_without(self.subject.rules(self.mode), probe)
        return distance(own, probe.claimed) < gap / 2 and not self.is_isolated(probe, measured)

    def _narrowed(self, mismatch: Mismatch) -> Mismatch:
        """Halves the outputs too, for as long as one half shows the fault."""
        while (outputs := np.flatnonzero(mismatch.probe.weights)).size > 1:
            halves = np.zeros((2, self.y.size))
            for weights, half in zip(halves, np.array_split(outputs, 2)):
                weights[half] = self.weights[half]
            probes = (self._probe(mismatch.probe.moved, weights) for weights in halves)
            for probe in sorted(probes, key=_gap, reverse=True):
                judgement, found = self._judge(probe)
                if judgement == "differs":
                    mismatch = Mismatch(probe, found.slope)
                    break
            else:
                break
        return mismatch


def _scales(values: Array) -> Array:
    """How far to move each float. One that is near 0 by chance moves as far as the others."""
    sizes = np.nan_to_num(abs(values), posinf=0)
    return np.asarray(sizes.clip(min(_length(sizes) / math.sqrt(sizes.size or 1), 1) or 1))


def _length(vector: Array) -> float:
    """Without overflow in the squares."""
    largest = float(abs(vector).max(initial=0))
    return largest and largest * float(np.linalg.norm(vector / largest))
