"""Checking a gradient at an input that the user gives."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from esque import pipeline
from esque.api.arrays import Array
from esque.api.function import Function
from esque.base.wording import counted
from esque.errors import RunError
from esque.ir.control import Vjp
from esque.ir.data import Value
from esque.testing import reports, subjects
from esque.testing.inputs import Unsuitable
from esque.testing.points import TOLERANCE, Point
from esque.testing.reports import Fault, Verdict
from esque.testing.subjects import MODE_NAMES, Subject

_GROUPS, _PATIENCE = 64, 16
# How far from 0 to move the elements that decide nothing where they are, in turn.
_NUDGES = (1e-3, -1e-3, 0.1)
_ODD = 1e-3  # a rule may solve for its result
_WELL_WITHIN_F32 = 1e30
_WARNING = "\nwarning: "

# For comparing f32 with f64.
_FAR = 0.01  # of the largest slope
_NEARBY = 1e-3
_ROUNDING = 16 * float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-30


def check_grad(
    function: Function,
    /,
    *args: Any,
    wrt: str | Iterable[str] | None = None,
    rtol: float = TOLERANCE,
    **kwargs: Any,
) -> str:
    """Compare derivatives with finite differences at the arguments, or raise AssertionError.

    For a derivative, what it computes is checked. Any other function is checked in both modes,
    in all of its floats or in the parameters that `wrt` names. Returns what was checked.
    """
    __tracebackhide__ = True
    if not isinstance(function, Function):
        raise TypeError(f"`check_grad` takes an esque function, not a {type(function).__name__}")
    name, signature = function.__name__, function._signature
    if "io" in signature.attributes:
        raise TypeError(f"`{name}` is @io, and only a pure function has a gradient")
    if not 0 < rtol < 1:
        raise ValueError(f"`rtol` must be between 0 and 1, not {rtol!r}")
    instance, flat = function._prepare(*function._bind(args, kwargs))
    program = instance.program
    (lowered,) = program.ask(pipeline.lowered, instance.entry)
    is_derivative = function._derivation or signature.derivation
    subject = (subjects.of_declared if is_derivative else subjects.of_function)(program, lowered)
    if wrt is not None:
        subject = _only_in(subject, [wrt] if isinstance(wrt, str) else list(wrt))
    if not subject.wrt or not subject.of:
        what = "result" if subject.wrt else "arguments"
        raise TypeError(f"`{name}` has no floats in its {what}, so it has no gradient to check")
    status, message = check_at(subject, flat, rtol)
    if status != "passed":
        ending = "failed" if status == "failed" else "is inconclusive"
        raise AssertionError(f"the gradient check of `{name}` {ending}: {message}")
    for note in subject.removed():
        warnings.warn(f"the gradient check of `{name}` left out {note}", stacklevel=2)
    if warning := message.partition(_WARNING)[2]:
        warnings.warn(f"in `{name}`, {warning}", stacklevel=2)
    return message


def _only_in(subject: Subject, names: list[str]) -> Subject:
    owners = {k: subject.params[k].path.replace("[", ".").partition(".")[0] for k in subject.wrt}
    for name in names:
        if name not in owners.values():
            choices = ", ".join(dict.fromkeys(owners.values()))
            raise ValueError(f"`wrt` names {name!r}, but what can vary is: {choices}")
    return replace(subject, wrt=tuple(k for k, owner in owners.items() if owner in names))


def check_at(subject: Subject, arguments: Sequence[Value], tolerance: float = TOLERANCE) -> Verdict:
    """A RunError is the function's own, at the arguments."""
    rng, notes = np.random.default_rng(0), dict.fromkeys(subject.left_out())
    losses: list[str] = []
    with np.errstate(all="ignore"):
        for mode in subject.modes:
            try:
                point = Point(subject, mode, arguments, rng, tolerance=tolerance)
            except Unsuitable as problem:
                return Verdict("inconclusive", f"at this input, {problem}")
            try:
                verdict = _check(point, notes) or _check_signs(point)
                verdict = verdict or _check_as_written(point, losses)
            except RunError as error:
                verdict = reports.derivative_fails(point, error)
            if verdict:
                return verdict.noting(subject.left_out())
    modes = " and ".join(MODE_NAMES[mode] for mode in subject.modes)
    what = f"{modes} mode, for {counted(point.movable.size, 'element')}"
    status, message = Verdict("passed", f"agrees with finite differences in {what}").noting(notes)
    return Verdict(status, _WARNING.join([message, *losses[:1]]))


def _check(point: Point, notes: dict[str, None]) -> Verdict | None:
    """None if all is well. Elements at a kink are checked beside it, and go into the notes."""
    if not point.movable.size:
        return Verdict("inconclusive", "no float of this input is finite")
    mismatch, undecided, _ = point.check(point.movable, _GROUPS, _PATIENCE)
    if mismatch and (fault := Fault(point, mismatch)).stands():
        if not (fault.is_in_solver and (converged := point.converged())):
            return Verdict("failed", fault.describe())
        notes["the tolerance of an iteration: checked with it run on until it converges"] = None
        return _check(converged, notes)
    if point.rounded_away:
        example = reports.input_name(point, point.rounded_away[0])
        notes[f"slopes that rounding within the function hides, as at {example}"] = None
    if undecided.size:
        example = reports.input_name(point, int(undecided[0]))
        notes[f"kinks at this input, as at {example}: checked just beside them"] = None
    for nudge in _NUDGES:
        if not undecided.size:
            return None
        if nearby := _nudged(point, undecided, nudge):
            mismatch, undecided, _ = nearby.check(undecided, _GROUPS, _PATIENCE)
            # Moving may have spoilt what a solver needs, such as a symmetric matrix.
            if mismatch and not (fault := Fault(nearby, mismatch)).is_in_solver:
                return Verdict("failed", fault.describe("an input just beside a kink"))
    if not undecided.size:
        return None
    example = reports.input_name(point, int(undecided[0]))
    why = "the function is not smooth or not exact enough near this input"
    return Verdict("inconclusive", f"finite differences find no slope in {example}: {why}")


def _nudged(point: Point, positions: Array, nudge: float) -> Point | None:
    x = point.x.copy()
    offsets = point.scales[positions] * point.random(positions.size)
    x[positions] += nudge * np.copysign(offsets, x[positions])
    try:
        return Point(point.subject, point.mode, point.at(x), point.rng, tolerance=point.tolerance)
    except (RunError, Unsuitable):
        return None


def _check_signs(point: Point) -> Verdict | None:
    """A scalar's seed had only one sign so far."""
    seed, is_read = _seed(point)
    call = point.subject.derivative(point.mode)
    plus, minus = (np.nan_to_num(point.derivatives(call, sign * seed)) for sign in (1, -1))
    gaps = abs(plus + minus) * is_read
    if gaps.max() <= _ODD * abs(plus).max():
        return None
    return _failure(point, int(gaps.argmax()), "does not change sign with its seed")


def _check_as_written(point: Point, losses: list[str]) -> Verdict | None:
    """What differences of the f64 copy cannot see: NaN at a kink, and overflow that only f32 meets.
    What f32 only rounds badly is no failure, and goes into the losses."""
    subject, mode = point.subject, point.mode
    seed, is_read = _seed(point)
    exact = point.derivatives(subject.derivative(mode), seed)
    written = point.derivatives(subject.derivative_as_written(mode), seed)
    is_lost = np.isnan(written) | (np.isinf(written) & (abs(exact) < _WELL_WITHIN_F32))
    if not (is_lost & is_read).any():
        if loss := _lost_in_f32(point, seed, written, is_read):
            losses.append(loss)
        return None
    k = int((is_lost & is_read).argmax())
    cause = ", as f32 overflows or rounds on the way" * math.isfinite(exact[k])
    return _failure(point, k, f"is {written[k]}{cause}", reports.NAN_HINT)


def _lost_in_f32(point: Point, seed: Array, written: Array, is_read: Array) -> str | None:
    """Says where `written`, the derivative for the seed, is off by more than ordinary rounding."""
    exact = point.derivatives(point.subject.derivative_in_f64(point.mode), seed)
    is_read = is_read & np.isfinite(exact) & np.isfinite(written)
    gaps = np.where(is_read, abs(written - exact), 0)
    k, largest = int(gaps.argmax()), abs(exact[is_read]).max(initial=0)
    if gaps[k] <= _FAR * largest + _UNDERFLOW:
        return None
    # Near a minimum, the slopes are all small differences of larger terms.
    largest = max(largest, _largest_nearby(point, seed, is_read))
    # A slope that is flat for the size of the result is rounded at that size. One that is 0
    # everywhere is nothing but rounding in both precisions, of terms that are taken to be near 1.
    is_zero = largest < _ROUNDING * gaps[k]
    size = 100 if is_zero else min(abs(point.y).max(), 1)
    if gaps[k] <= _FAR * largest + _ROUNDING * size * np.linalg.norm(seed):
        return None
    unit = seed[0] if seed.size == 1 else 1
    return (
        f"f32 rounding spoils the derivative at {reports.derivative_name(point, k)}: it is "
        f"{written[k] / unit + 0:.6g}, and {exact[k] / unit + 0:.6g} in f64 "
        f"({MODE_NAMES[point.mode]} mode{', for a random seed' * (seed.size > 1)})"
    )


def _largest_nearby(point: Point, seed: Array, is_read: Array) -> float:
    x = point.x + _NEARBY * point.scales * point.random(point.x.size)
    try:
        slopes = point.derivatives(point.subject.derivative_in_f64(point.mode), seed, x)
    except RunError:
        return 0
    return float(abs(slopes[is_read & np.isfinite(slopes)]).max(initial=0))


def _seed(point: Point) -> tuple[Array, Array]:
    """A random cotangent or tangent, and which elements of the derivative then count."""
    is_finite = np.isfinite(point.y), np.isfinite(point.x)
    is_seeded, is_read = is_finite if point.mode is Vjp else is_finite[::-1]
    return point.random(is_seeded.size) * is_seeded, is_read


def _failure(point: Point, position: int, what: str, *hints: str) -> Verdict:
    name = reports.derivative_name(point, position)
    lines = [
        f"the derivative {what}; the worst element is {name}",
        f"  mode: {MODE_NAMES[point.mode]}",
        *(f"  it goes through {rule}" for rule in point.subject.rules(point.mode)),
        reports.inputs_shown(point),
        *hints,
    ]
    return Verdict("failed", "\n".join(lines))
