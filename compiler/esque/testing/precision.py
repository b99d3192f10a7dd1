"""Comparing the derivative that a program gives with that of its copy in f64.

Finite differences judge only the copy, so they cannot see what f32 loses on the way.
"""

from __future__ import annotations

import numpy as np

from esque.api.arrays import Array
from esque.errors import RunError
from esque.testing import reports
from esque.testing.points import Point
from esque.testing.subjects import MODE_NAMES

_FAR = 0.01  # of the largest slope
_NEARBY = 1e-3
_ROUNDING = 16 * float(np.finfo(np.float32).eps)
_UNDERFLOW = 1e-30


def lost_in_f32(point: Point, seed: Array, written: Array, is_read: Array) -> str | None:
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
