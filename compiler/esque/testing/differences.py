"""Comparing a derivative with central differences.

Each probe moves some of the input's floats and compares the slope with what the derivative claims.
The derivative is blamed only where the differences can be trusted: two step sizes agree with each
other, and so do the slopes to the left and to the right. That leaves out kinks, jumps and noise.
"""

from __future__ import annotations

import itertools
import signal
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np
from numpy.random import Generator

from esque.api.arrays import Array
from esque.api.problems import describe_run_error
from esque.ceir.control import Derivative, Vjp
from esque.ceir.data import Value
from esque.errors import RunError
from esque.testing import inputs
from esque.testing.inputs import Unsuitable
from esque.testing.vectors import element_name, parts, ravel, unravel

Call: TypeAlias = Callable[[list[Value]], list[Value]]

_RELATIVE = 1e-5  # f32 constants are only this exact, with some room
_ABSOLUTE = 1e-10
_ROUNDING = 16 * float(np.finfo(np.float64).eps)
_MODERATE = 10.0  # past this, a right derivative may meet 0 * exp(x * x) and give NaN
_STEPS = (1e-4, 1e-5, 1e-6, 1e-7)

_PROBES = 24  # at each input: one for each float if there are few, and otherwise for each group
_ENOUGH_INPUTS = 22
_MOST_ATTEMPTS = 400
_ENOUGH_SECONDS = 5.0  # a slow function is checked on fewer inputs
_MOST_SECONDS = 60.0
_CALL_SECONDS = 3.0


class NoValidInput(Exception):
    """Says what was most often wrong with those that were tried."""


class Mismatch(NamedTuple):
    error: float  # relative
    moved: Array  # positions among the input's floats
    output: int
    claimed: float
    measured: float


@contextmanager
def _time_limit() -> Iterator[None]:
    """A random input may be one on which the function never ends. Native code heeds signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def give_up(*_: object) -> None:
        raise Unsuitable(f"the function runs for more than {_CALL_SECONDS:g} seconds")

    usual = signal.signal(signal.SIGALRM, give_up)
    signal.setitimer(signal.ITIMER_REAL, _CALL_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, usual)


class Checker:
    def __init__(self, op: Derivative, function: Call, derivative: Call) -> None:
        """`derivative` is `sweeps.sweep(op)`, and `function` is `op.function`, both compiled."""
        self.op, self.function, self.derivative = op, function, derivative

    def run(self, rng: Generator) -> tuple[Literal["passed", "failed"], str]:
        valid, rejected, start = 0, Counter[str](), time.monotonic()
        for arguments in itertools.islice(inputs.attempts(self.op.function, rng), _MOST_ATTEMPTS):
            try:
                if isinstance(arguments, Unsuitable):
                    raise arguments
                with np.errstate(all="ignore"):
                    if complaint := _Point(self, arguments, rng).check():
                        return "failed", complaint
                valid += 1
            except Unsuitable as problem:
                rejected[str(problem)] += 1
            patience = _ENOUGH_SECONDS if valid else _MOST_SECONDS
            if valid == _ENOUGH_INPUTS or time.monotonic() - start > patience:
                break
        if not valid:
            ((reason, _),) = rejected.most_common(1)
            raise NoValidInput(
                f"in {rejected.total()} attempts, the commonest cause was:\n{reason}"
            )
        return "passed", f"agrees with finite differences on {valid} input{'s' * (valid > 1)}"


class _Point:
    """One input. In reverse mode the outputs are summed with random weights, the cotangent."""

    def __init__(self, checker: Checker, arguments: list[Value], rng: Generator) -> None:
        self.checker, self.op, self.arguments, self.rng = checker, checker.op, arguments, rng
        self.varied = [arguments[k] for k in self.op.wrt]
        self.x = ravel(self.varied)
        self.results = self._call(self.x)
        y = ravel(self.results)
        if not np.isfinite(y).all():
            raise Unsuitable("the result is NaN or infinite")
        if not self.x.size or not y.size:
            raise Unsuitable("the input or the result holds no floats")
        self.weights: Array | None = None
        if isinstance(self.op, Vjp):
            self.weights = self._random(y.size)
        self.y, self.magnitude = self._observe(y), self._observe(abs(y), abs)
        self.gradient: Array | None = None
        self.agreed = 0

    def check(self) -> str | None:
        """What is wrong, if anything is."""
        groups = np.array_split(self.rng.permutation(self.x.size), min(self.x.size, _PROBES))
        try:
            found = [mismatch for group in groups if (mismatch := self._probe(group))]
            if found:
                return self._describe(max(map(self._narrow, found), key=lambda m: m.error))
        except RunError as error:
            cause = describe_run_error(error)
            return f"the function runs, but its derivative fails: {cause}\n{self._inputs()}"
        if 2 * self.agreed < len(groups):
            raise Unsuitable("the function is not smooth enough there for finite differences")
        return None

    def _random(self, count: int) -> Array:
        return np.copysign(self.rng.uniform(0.5, 1.5, count), self.rng.normal(size=count))

    def _call(self, x: Array) -> list[Value]:
        moved = dict(zip(self.op.wrt, unravel(x, self.varied)))
        arguments = [moved.get(k, argument) for k, argument in enumerate(self.arguments)]
        try:
            with _time_limit():
                results = self.checker.function(arguments)
        except RunError as error:
            raise Unsuitable(describe_run_error(error)) from None
        return [results[k] for k in self.op.of]

    def _observe(self, y: Array, change: Callable[[Any], Any] = lambda w: w) -> Array:
        return y if self.weights is None else np.array([change(self.weights) @ y])

    def _value_at(self, x: Array) -> Array:
        """NaN where the function fails, or its result has another form."""
        try:
            y = ravel(self._call(x))
        except Unsuitable:
            return self.y * np.nan
        expected = self.y if self.weights is None else self.weights
        return self._observe(y) if y.size == expected.size else self.y * np.nan

    def _claimed(self, moved: Array, direction: Array) -> Array:
        derivative = self.checker.derivative
        if self.weights is None:
            return ravel(derivative(self.arguments + unravel(direction, self.varied)))
        if self.gradient is None:
            self.gradient = ravel(derivative(self.arguments + unravel(self.weights, self.results)))
        if self.gradient.size != self.x.size:
            raise RunError("the gradient does not have the form of its argument")
        return np.array([self.gradient[moved] @ direction[moved]])

    def _probe(self, moved: Array) -> Mismatch | None:
        direction = np.zeros_like(self.x)
        direction[moved] = self._random(moved.size) if moved.size > 1 else 1.0
        claimed = self._claimed(moved, direction)
        if claimed.size != self.y.size:
            raise RunError("the tangent does not have the form of the result")
        if not np.isfinite(claimed).all() and abs(ravel(self.arguments)).max() > _MODERATE:
            raise Unsuitable("the derivative overflows at large inputs")
        scale = float(np.clip(abs(self.x[moved]).mean(), 0.1, None))
        agrees = np.zeros(self.y.size, bool)
        trusted = previous = self.y * np.nan
        for step in np.multiply(_STEPS, scale):
            right = (self._value_at(self.x + step * direction) - self.y) / step
            left = (self.y - self._value_at(self.x - step * direction)) / step
            slope = (left + right) / 2
            noise = _ABSOLUTE + _ROUNDING * self.magnitude / step
            gap = np.nan_to_num(abs(claimed - slope), nan=np.inf, posinf=np.inf)
            agrees |= np.isfinite(slope) & (gap <= _RELATIVE * abs(slope) + noise)
            if agrees.all():
                self.agreed += 1
                return None
            doubt = np.minimum(gap, np.maximum(abs(slope), 1.0)) / 10
            steady = (abs(slope - previous) <= doubt) & (abs(right - left) <= doubt)
            trusted, previous = np.where(steady, slope, trusted), slope
        wrong = ~agrees & np.isfinite(trusted)
        if not wrong.any():
            return None
        errors = abs(claimed - trusted) / np.maximum(abs(claimed), abs(trusted))
        errors = np.where(wrong, np.nan_to_num(errors, nan=np.inf), 0)
        k = int(errors.argmax())
        return Mismatch(float(errors[k]), moved, k, float(claimed[k]), float(trusted[k]))

    def _narrow(self, mismatch: Mismatch) -> Mismatch:
        """Halve a group until one element is to blame."""
        while mismatch.moved.size > 1:
            found = [m for half in np.array_split(mismatch.moved, 2) if (m := self._probe(half))]
            if not found:
                break
            mismatch = max(found, key=lambda m: m.error)
        return mismatch

    def _named(self, positions: Sequence[int]) -> list[tuple[str, Any]]:
        params = self.op.function.params
        return [
            p for k in positions for p in parts(params[k].name, params[k].type, self.arguments[k])
        ]

    def _describe(self, mismatch: Mismatch) -> str:
        where = element_name(self._named(self.op.wrt), int(mismatch.moved[0]))
        where += f" and {mismatch.moved.size - 1} more" if mismatch.moved.size > 1 else ""
        if self.weights is None and self.y.size > 1:
            types = self.op.function.result_types
            names = [f"result.{k}" if len(types) > 1 else "result" for k in self.op.of]
            named = [
                p for n, k, v in zip(names, self.op.of, self.results) for p in parts(n, types[k], v)
            ]
            where += f", in {element_name(named, mismatch.output)}"
        # With one output, the slopes themselves say more than a random multiple of them.
        unit = self.weights[0] if self.weights is not None and self.weights.size == 1 else 1
        lines = [
            f"differs from finite differences; the worst element is {where}",
            f"  derivative:         {mismatch.claimed / unit:.9g}",
            f"  finite differences: {mismatch.measured / unit:.9g}",
            self._inputs(),
        ]
        if self.weights is not None:
            lines.append(f"  cotangent = {_shown(self.weights)}")
        return "\n".join(lines)

    def _inputs(self) -> str:
        named = self._named(range(len(self.arguments)))
        lines = [f"  {name} = {_shown(value)}" for name, value in named[:20]]
        return "\n".join(["at the input", *lines, *["  ..."] * (len(named) > 20)])


def _shown(value: Any) -> str:
    text = np.array2string(np.asarray(value), separator=", ", threshold=24, edgeitems=2)
    return " ".join(text.split())
