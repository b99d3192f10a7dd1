"""Checking a derivative at inputs that are drawn from its signature, and at special points."""

from __future__ import annotations

import itertools
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np
from numpy.random import Generator

from esque.api.arrays import Array
from esque.base.wording import counted, listed
from esque.errors import RunError
from esque.ir.data import Value
from esque.ir.values import shape_of
from esque.semantics.diagnostics import describe_run_error
from esque.testing import inputs, reports
from esque.testing.inputs import Unsuitable
from esque.testing.points import Finding, Point
from esque.testing.reports import Fault, Verdict
from esque.testing.subjects import Subject
from esque.testing.vectors import ravel

_MODERATE = 10.0  # past this, a right derivative may meet 0 * exp(x * x) and give NaN
_GROUPS, _SPECIAL_GROUPS = 24, 8
_ENOUGH_INPUTS = 22
_MOST_ATTEMPTS = 400
_ENOUGH_SECONDS = 5.0  # of processor time; a slow function is checked on fewer inputs
_MOST_SECONDS = 60.0
_CALL_SECONDS = 3.0

_ADVICE = "give it an input of your own, with `check_grad(f, x)` in a @test"


class _Decided(Exception):
    def __init__(self, verdict: Verdict) -> None:
        self.verdict = verdict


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


def check_at_random(subject: Subject, rng: Generator, may_be_flat: bool) -> Verdict:
    for rule in subject.rules(*subject.modes):
        if rule.is_for_solver and rule.takes_indices:
            why = f"`{rule.of}` iterates, and random indices hardly ever give it a valid problem"
            return Verdict("inconclusive", f"random inputs cannot decide: {why}\n{_ADVICE}")
    trials = _Trials(subject, rng)
    try:
        with np.errstate(all="ignore"):
            trials.try_random()
            trials.try_special()
            trials.try_branches()
    except _Decided as decided:
        return decided.verdict
    return trials.verdict(may_be_flat).noting(trials.left_out())


class _Trials:
    def __init__(self, subject: Subject, rng: Generator) -> None:
        self.subject, self.rng, (self.mode,) = subject, rng, subject.modes
        subject.value()  # compiling is no part of the time that inputs get
        subject.derivative(self.mode)
        self.valid: list[list[Value]] = []
        self.sloped: set[int] = set()  # the parameters that have agreed on a slope other than 0
        self.rejected = Counter[str]()
        self.doubts: list[tuple[Fault, str]] = []  # where a solver's rule differs
        self.special, self.kinked = 0, dict[str, None]()

    def try_random(self) -> None:
        start, function = time.process_time(), self.subject.function
        for number in range(_MOST_ATTEMPTS):
            try:
                self._try_random(inputs.Attempt(function, self.rng, number).arguments())
            except Unsuitable as problem:
                self.rejected[str(problem)] += 1
            decided = len(self.valid) + len(self.doubts)
            patience = _ENOUGH_SECONDS if decided else _MOST_SECONDS
            if decided == _ENOUGH_INPUTS or time.process_time() - start > patience:
                break

    def try_branches(self) -> None:
        """A rule may be wrong in a branch that few inputs reach. Far-off inputs suit no solver."""
        rules = self.subject.rules(self.mode)
        if not self.valid or all(rule.is_for_solver for rule in rules):
            return
        start, doubts = time.process_time(), self.doubts.copy()
        for arguments in inputs.around(self.subject.thresholds(), self.valid[0], self.rng):
            with suppress(Unsuitable):
                self._try_random(arguments)
            if time.process_time() - start > _ENOUGH_SECONDS:
                break
        self.doubts = doubts

    def _try_random(self, arguments: list[Value]) -> None:
        point, (mismatch, undecided, sloped) = self._check(arguments, is_special=False)
        if mismatch:
            is_large = abs(ravel(arguments)).max() > _MODERATE
            if is_large and not np.isfinite(mismatch.probe.claimed):
                raise Unsuitable("the derivative overflows at large inputs")
            fault = Fault(point, mismatch)
            # There a rule is often more exact than its function, as for `log(1 - sigmoid(x))`.
            if is_large and fault.mended_by and point.is_rough():
                raise Unsuitable("the function loses its digits at large inputs")
            self._blame(fault, "the input")
        elif 2 * (undecided.size + len(point.rounded_away)) > point.x.size:
            raise Unsuitable("the function is not smooth enough there for finite differences")
        else:
            self.valid.append(arguments)
            self.sloped.update(_owners(point)[sloped].tolist())

    def try_special(self) -> None:
        """From two valid inputs, one of which has square matrices if any has."""
        if not self.valid:
            return
        start, squarest = time.process_time(), max(self.valid[::-1], key=_square_count)
        pairs = itertools.zip_longest(*map(inputs.special, (self.valid[0], squarest)))
        for name, arguments in filter(None, itertools.chain.from_iterable(pairs)):
            try:
                point, (mismatch, undecided, _) = self._check(arguments, is_special=True)
            except Unsuitable:
                continue
            if mismatch and (fault := Fault(point, mismatch)).stands():
                self._blame(fault, f"an input with {name}")
            elif undecided.size:
                self.kinked[name] = None
            self.special += undecided.size < point.x.size
            if time.process_time() - start > _ENOUGH_SECONDS:
                break

    def _check(self, arguments: list[Value], is_special: bool) -> tuple[Point, Finding]:
        groups = _SPECIAL_GROUPS if is_special else _GROUPS
        try:
            point = Point(self.subject, self.mode, arguments, self.rng, guard=_time_limit)
        except RunError as error:
            raise Unsuitable(describe_run_error(error)) from None
        if not np.isfinite(point.y).all():
            raise Unsuitable("the result is NaN or infinite")
        try:
            finding = point.check(point.movable, groups)
            if finding.mismatch and (converged := point.converged()):
                return converged, converged.check(point.movable, groups)
        except RunError as error:
            # As at a singular matrix, which only rounding let the function itself get past.
            if is_special and not point.is_differentiable():
                raise Unsuitable(describe_run_error(error)) from None
            raise _Decided(reports.derivative_fails(point, error)) from None
        return point, finding

    def _blame(self, fault: Fault, where: str) -> None:
        if not fault.is_in_solver:
            raise _Decided(Verdict("failed", fault.describe(where)))
        self.doubts.append((fault, where))

    def verdict(self, may_be_flat: bool) -> Verdict:
        if self.doubts:
            return self._verdict_on_solver()
        if not self.valid:
            ((reason, _),) = self.rejected.most_common(1)
            cause = f"in {self.rejected.total()} attempts, the commonest cause was:\n{reason}"
            return Verdict("skipped", f"inconclusive: found no valid input; {cause}\n{_ADVICE}")
        rules = self.subject.rules(self.mode)
        # Random indices may bypass all that a rule is about, as an empty sparse matrix does.
        params = self.subject.params
        flat = [k for k in self.subject.wrt if k not in self.sloped]
        if self.sloped:
            is_indexed = any(rule.takes_indices for rule in rules)
            flat = [k for k in flat if is_indexed and shape_of(params[k].type)]
        if flat and not (may_be_flat or self.subject.inexact_rules):
            names = listed(params[k].path for k in flat)
            why = f"the slope in {names} was 0 on every random input, which proves little"
            return Verdict("inconclusive", f"{why}\n{_ADVICE}")
        tried = f"{counted(len(self.valid), 'input')} and {counted(self.special, 'special point')}"
        return Verdict("passed", f"agrees with finite differences on {tried}")

    def _verdict_on_solver(self) -> Verdict:
        """Its rule is wrong if there is a parameter that it never gets right."""
        for fault, where in self.doubts:
            owner = _owners(fault.point)[fault.probe.moved[0]]
            if owner not in self.sloped:
                return Verdict("failed", fault.describe(where))
        fault, where = self.doubts[0]
        counts = f"it agrees on {counted(len(self.valid), 'input')}, and on {len(self.doubts)} it"
        solvers = listed(dict.fromkeys(rule.of for rule in fault.rules if rule.is_for_solver))
        why = f"random inputs cannot decide: {solvers} iterates, and they may not be valid for it"
        return Verdict("inconclusive", f"{why}\n{_ADVICE}\n{counts} {fault.describe(where)}")

    def left_out(self) -> list[str]:
        kinks = f"kinks at {', '.join(self.kinked)}, where there is no slope to compare with"
        return [kinks] if self.kinked else []


def _owners(point: Point) -> Array:
    """The parameter that holds each float."""
    return np.repeat(point.subject.wrt, [ravel([value]).size for value in point.varied])


def _square_count(arguments: list[Value]) -> int:
    shapes = (np.shape(argument) for argument in arguments)
    return sum(len(shape) > 1 and shape[-1] == shape[-2] > 1 for shape in shapes)
