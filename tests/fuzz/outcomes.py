"""Arguments for a function, what it makes of them, and whether two such outcomes agree."""

import math

import numpy as np

from esque.ceir import interpret
from esque.ceir.data import dtype_of
from esque.ceir.values import shape_of
from esque.errors import RunError

_TOLERANCES = {4: 1e-4, 8: 1e-10}  # by a float's bytes, relative to the largest element
_MOST_ELEMENTS = 2_000_000
WITH_NANS = (9, 4)  # at these sizes, a few floats are NaN, infinite or zero


class TooSlow(Exception):
    pass


class _Budget:
    """Stands in for `interpret.Work`, and counts instructions whatever their size."""

    def __init__(self, steps):
        self.steps = steps

    @property
    def total(self):
        return 0

    @total.setter
    def total(self, _):
        self.steps -= 1
        if self.steps < 0:
            raise TooSlow


def arguments(function, sizes):
    """They depend on the parameters' names, so they stay the same while a program shrinks."""
    known = dict(zip(function.params[: function.size_count], sizes))
    for param in function.params[function.size_count :]:
        shape, dtype = [dim.evaluate(known) for dim in shape_of(param.type)], dtype_of(param.type)
        if math.prod(shape) > _MOST_ELEMENTS:
            raise TooSlow
        rng = np.random.default_rng([*param.name.encode(), *sizes])
        if param.name in ("k", "t"):
            value = rng.integers(0, 4) * (param.name == "k")
        elif dtype.kind == "f":
            value = rng.uniform(-1, 1, shape).astype(np.float32)
            if sizes == WITH_NANS:
                special = rng.choice([np.nan, np.inf, -np.inf, 0, 0], shape)
                value = np.where(rng.random(shape) < 0.04, special, value)
        else:
            least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
            kinds = [
                rng.integers(max(least, -5), 9, shape, dtype),
                rng.integers(least, most, shape, dtype),
                rng.choice(np.array([least, most, 0], dtype), shape),
            ]
            value = np.choose(rng.choice([0, 0, 0, 1, 2], shape), kinds)
        known[param] = np.array(value, dtype)[()]
    return list(known.values())


def nudged(args, by, seed):
    rng = np.random.default_rng(seed)
    return [
        (arg * (1 + by * rng.uniform(-1, 1, np.shape(arg)))).astype(arg.dtype)
        if np.asarray(arg).dtype.kind == "f"
        else arg
        for arg in args
    ]


def outcome(run, *args, **options):
    """The results, or the run-time error."""
    try:
        return run(*args, **options)
    except RunError as error:
        return error


def interpreted(function, args, steps=200_000):
    return outcome(interpret.run, function, args, work=_Budget(steps))


def failed(outcome):
    return isinstance(outcome, RunError)


def distance(found, expected):
    """How far apart two outcomes are. Rounding explains up to 1."""
    if failed(found) or failed(expected):
        return 0 if str(found) == str(expected) else np.inf
    return max(
        _distance(np.asarray(a), np.asarray(b)) for a, b in zip(found, expected, strict=True)
    )


def _distance(found, expected):
    if found.shape != expected.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return 0 if np.array_equal(found, expected) else np.inf
    tolerance = _TOLERANCES[min(found.itemsize, expected.itemsize)]
    with np.errstate(all="ignore"):
        same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        gaps = np.nan_to_num(np.abs(found.astype(float) - expected), nan=np.inf, posinf=np.inf)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        return np.where(same, 0, gaps).max(initial=0) / scale / tolerance
