"""Holds random programs to what the compiler promises, and shrinks those that break it.

python tests/fuzz/campaign.py FIRST_SEED COUNT
"""

import os
import random
import sys
import traceback
from collections import Counter
from contextlib import contextmanager
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parent.parent))

from esque import pipeline
from esque.ceir import interpret
from esque.errors import RunError
from esque.optimize import Options
from esque.runtime import jit
from esque.stack import with_big_stack
from esque_syntax.formatter import format_source
from fuzz.generator import Choices, Generator
from support.programs import Program

_ARGUMENTS = "[N, M](x: f64[N], w: f64[M, N], s: f64, k: i32)"
# `f0` is `f` along a line, and each further letter is a derivative in reverse or forward mode.
_DERIVATIVES = f"""
@grad(x, w, s) fn gradient{_ARGUMENTS} -> (f64[N], f64[M, N], f64) = f(x, w, s, k)
fn f0{_ARGUMENTS[:-1]}, t: f64) -> f64 = f(x .+ t .* cos(7.0 .* stop_gradient(x)), w .- t .* w, s + t, k)
""" + "".join(
    f"fn {name}{_ARGUMENTS[:-1]}, t: f64) -> f64 = {form.format(f'|u| {name[:-1]}(x, w, s, k, u)')}\n"
    for name in ("f0r", "f0f", "f0rf", "f0rr")
    for form in ["grad({}, t)" if name[-1] == "r" else "jvp({}, t, 1.0).1"]
)
# Zero, one, and sizes on either side of a vector's width.
_SIZES = [(3, 2), (1, 1), (0, 2), (2, 0), (19, 3), (2, 9)]


class Broken(Exception):
    def __init__(self, promise, details):
        super().__init__(f"{promise}: {details}")
        self.promise = promise


@contextmanager
def promise(name):
    try:
        yield
    except Exception as fault:
        raise Broken(name, "".join(traceback.format_exception(fault, limit=-3))) from fault


def _inputs(n, m):
    rng = np.random.default_rng(n + 31 * m)
    return [n, m, rng.uniform(-1, 1, n), rng.uniform(-1, 1, (m, n)), 0.713, 2]


def _agree(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-9)


def _functions(program, *names):
    return with_big_stack(pipeline.differentiated, program.db, *map(program.entry, names))


def _slope(f, args):
    """By finite differences; None where two step sizes disagree, as they do across a kink."""
    at = {t: interpret.run(f, [*args, t])[0] for t in (-1e-5, 1e-5, -3e-6, 3e-6)}
    wide, narrow = ((at[h] - at[-h]) / (2 * h) for h in (1e-5, 3e-6))
    return narrow if np.isclose(wide, narrow, rtol=1e-6, atol=1e-8) else None


def _check_modes(program):
    line, reverse, forward, *seconds = _functions(program, "f0", "f0r", "f0f", "f0rf", "f0rr")
    args = _inputs(*_SIZES[0])
    for lower, pair in ((line, (reverse, forward)), (reverse, seconds)):
        first, second = (interpret.run(f, [*args, 0.0]) for f in pair)
        _agree(first, second)
        if np.isfinite(first[0]) and (slope := _slope(lower, args)) is not None:
            np.testing.assert_allclose(first[0], slope, rtol=1e-4, atol=1e-6)


def _expected(function, most_work=100_000):
    """Inputs with the interpreter's results, except where it fails, as indexing nothing does."""
    cases, work = [], interpret.Work()
    for args in (_inputs(*sizes) for sizes in _SIZES):
        if work.total * (1 + args[0] * args[1]) < most_work or not cases:
            try:
                cases.append((args, interpret.run(function, args, work=(work := interpret.Work()))))
            except RunError:
                assert 0 in args[:2]
    return cases


def check(text):
    with promise("it checks"):
        program = Program(text=text + _DERIVATIVES)
    with promise("it runs in the interpreter"):
        expected = dict(
            zip(("f", "gradient"), map(_expected, _functions(program, "f", "gradient")))
        )
    with promise("both modes agree with finite differences"):
        _check_modes(program)
    with promise("formatting is idempotent and keeps the meaning"):
        formatted = format_source(text)
        assert format_source(formatted) == formatted
        args, results = expected["f"][0]
        _agree(interpret.run(*_functions(Program(text=formatted), "f"), args), results)
    with promise("the printed gradient agrees"):
        printed = with_big_stack(pipeline.gradient_source, program.db, program.entry("gradient"))
        args, results = expected["gradient"][0]
        _agree(interpret.run(*_functions(Program(text=printed.text), "gradient"), args), results)
    for name, cases in expected.items():
        with promise(f"native `{name}` agrees"):
            # Under the small budget, even these short loops use checkpoints.
            options = Options(checkpoint_budget=64) if len(text) % 2 else Options()
            (optimized,) = with_big_stack(
                pipeline.optimized, program.db, options, program.entry(name)
            )
            native = with_big_stack(jit.load, optimized)
            for args, results in cases:
                _agree(native.call(args), results)


def broken_by(text):
    try:
        check(text)
    except Broken as broken:
        return broken
    return None


def shrink(made, promise, most_tries=150):
    """A shorter program that breaks the same promise, by zeroing and cutting runs of choices."""
    best, tries = Generator(Choices(recorded=made)), 0
    for length in (64, 16, 4, 1):
        start = 0
        while start < len(made) and tries < most_tries:
            head, tail = made[:start], made[start + length :]
            for edit in (head + [0] * length + tail, head + tail):
                candidate = Generator(Choices(recorded=edit))
                if len(candidate.text) < len(best.text):
                    tries += 1
                    if (broken := broken_by(candidate.text)) and broken.promise == promise:
                        best, made = candidate, candidate.choices.made
                        break
            else:
                start += length
    return best.text


def generate(seed):
    return Generator(Choices(random.Random(seed)))


def main(first, count):
    os.environ["ESQUE_VERIFY"] = "1"
    covered, failures = Counter(), 0
    for seed in range(first, first + count):
        generated = generate(seed)
        covered += generated.covered
        if broken := broken_by(generated.text):
            failures += 1
            text = shrink(generated.choices.made, broken.promise)
            print(f"# seed {seed}\n{text}\n{broken_by(text)}", flush=True)
    print(f"{count} programs, {failures} failed. Constructs: {dict(covered.most_common())}")
    return failures


if __name__ == "__main__":
    sys.exit(bool(main(*map(int, sys.argv[1:]))))
