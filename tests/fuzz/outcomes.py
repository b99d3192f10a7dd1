"""Arguments for a function, what it makes of them, and whether two such outcomes agree."""

import io
import math
import os
import re
import signal
import tempfile
from contextlib import contextmanager

import numpy as np

from esque.errors import RunError
from esque.ir import interpret
from esque.ir.data import dtype_of
from esque.ir.values import shape_of
from fuzz.typed import LARGE

_TOLERANCES = {"f32": 1e-4, "f64": 1e-10}  # relative to the largest element
_MOST_ELEMENTS = 2_000_000
WITH_NANS = (9, 4)  # at these sizes, a few floats are NaN, infinite or zero
WITH_TIES = [(5, 5), (40, 33)]  # and at these, all floats have one of four values
_NUMBER = re.compile(r"-?(?:inf|\d+(?:\.\d+)?(?:e[-+]\d+)?)|nan")

patience = 0  # seconds of processor time for work of unknown cost, or 0 for no limit


class TooSlow(Exception):
    pass


@contextmanager
def perhaps_heavy():
    """For native code that no reference has outrun. Past `patience`, SIGVTALRM ends the process."""
    signal.setitimer(signal.ITIMER_VIRTUAL, patience)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)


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


def arguments(function, sizes, most=_MOST_ELEMENTS):
    """They depend on the parameters' names, so they stay the same while a program shrinks."""
    known = dict(zip(function.params[: function.size_count], sizes))
    for param in function.params[function.size_count :]:
        shape, dtype = [dim.evaluate(known) for dim in shape_of(param.type)], dtype_of(param.type)
        if math.prod(shape) > most:
            raise TooSlow
        rng = np.random.default_rng([*param.name.encode(), *sizes])
        if param.name in ("k", "t"):
            value = rng.integers(0, 4) * (param.name == "k")
        elif dtype.kind == "f":
            value = rng.uniform(-1, 1, shape).astype(np.float32)
            if sizes in WITH_TIES:
                value = rng.choice(np.float32([-0.7391, -0.2718, 0.3183, 0.8661]), shape)
            elif sizes == WITH_NANS:
                special = rng.choice([np.nan, np.inf, -np.inf, 0, 0], shape)
                value = np.where(rng.random(shape) < 0.04, special, value)
            if param.name.startswith(LARGE):
                value = value.astype(float) * 1.23456789e9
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
    """Equal floats move alike, so a tie between arguments stays one."""

    def moved(arg):
        noise = np.sin(np.nan_to_num(arg, posinf=0, neginf=0).astype(float) * (1e6 + 977 * seed))
        return (arg * (1 + by * noise)).astype(arg.dtype)

    return [moved(arg) if np.asarray(arg).dtype.kind == "f" else arg for arg in args]


def transcript(text):
    """Printed text as two results: its words, and its numbers on a scale that suits them all."""
    words = np.frombuffer(_NUMBER.sub("#", text).encode(), np.uint8)
    numbers = np.arcsinh([float(number) for number in _NUMBER.findall(text)])
    return [words, numbers] if text else []


def _outcome(run, *args, **options):
    try:
        return run(*args, **options)
    except RunError as error:
        return error


def interpreted(function, args, steps=200_000):
    """The results and the transcript, or the run-time error."""
    stream = io.StringIO()
    found = _outcome(interpret.run, function, args, stream=stream, work=_Budget(steps))
    return found if failed(found) else found + transcript(stream.getvalue())


def natively(code, args):
    with redirected() as file:
        found = _outcome(code.call, args)
        file.seek(0)
        return found if failed(found) else found + transcript(file.read().decode())


@contextmanager
def redirected():
    """A file in place of the process's standard output."""
    usual = os.dup(1)
    with tempfile.TemporaryFile(buffering=0) as file:
        os.dup2(file.fileno(), 1)
        try:
            yield file
        finally:
            os.dup2(usual, 1)
            os.close(usual)


def failed(outcome):
    return isinstance(outcome, RunError)


def distance(found, expected, precision):
    """How far apart two outcomes are. Rounding explains up to 1."""
    if failed(found) or failed(expected):
        return 0 if str(found) == str(expected) else np.inf
    if len(found) != len(expected):
        return np.inf
    pairs = zip(map(np.asarray, found), map(np.asarray, expected))
    return max((_distance(*pair, _TOLERANCES[precision]) for pair in pairs), default=0)


def _distance(found, expected, tolerance):
    if found.shape != expected.shape:
        return np.inf
    if expected.dtype.kind != "f":
        return 0 if np.array_equal(found, expected) else np.inf
    with np.errstate(all="ignore"):
        same = (found == expected) | (np.isnan(found) & np.isnan(expected))
        gaps = np.nan_to_num(np.abs(found.astype(float) - expected), nan=np.inf, posinf=np.inf)
        scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
        return np.where(same, 0, gaps).max(initial=0) / scale / tolerance
