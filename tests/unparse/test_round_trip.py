"""Every test program prints as source that checks cleanly and computes the same, as cheaply."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from esque import pipeline
from esque.base.scalars import F64
from esque.base.stack import with_big_stack
from esque.frontend.types import Ref
from support.programs import Program, flat_arguments
from support.round_trip import assert_agree, differentiated, reprinted

TESTS = Path(__file__).parents[1]
PATHS = [*sorted(TESTS.glob("programs/**/*.esq")), TESTS / "unparse" / "spellings.esq"]


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.relative_to(TESTS).as_posix())
def test_program(path):
    program, pairs = Program(path), {}
    for case in program.cases:
        if "stack overflow" in (case.fails or ""):
            continue  # the interpreter takes seconds to get there
        key = case.name, case.generics
        if key not in pairs:
            function = differentiated(program, *key)
            pairs[key] = function, reprinted(function)
        function, copy = pairs[key]
        shapes = [generic for generic in case.generics if isinstance(generic, int)]
        assert_agree(function, copy, flat_arguments(function, case.args, shapes))


def test_a_generic_derivative_stays_generic():
    program = Program(
        text="""
        struct Line[T: Float, N] { w: T[N] }
        fn third[T: Float](n: i32) -> T = n as T / 3.0
        fn power[T: Float](x: T, n: i32) -> T = if n == 0 { 0.1 } else { sin(x * power(x, n - 1)) }
        @grad(p) fn d[T: Float, I: Integer, N](p: Line[T, N], k: I) -> Line[T, N] =
            power(p.w[k], 3) * third[T](N) + (sin(0.1 as T) * p.w[0]) + max/p.w
        """
    )
    entry = pipeline.Entry(Ref(program.path, "d"))
    (generic,) = with_big_stack(pipeline.differentiated, program.db, entry)
    args = [2, np.array([0.3, 0.8]), 1]
    assert_agree(differentiated(program, "d", [F64]), reprinted(generic, [F64]), args)


LARGE = {
    "a long sum": "fn f(x: f64) -> f64 = " + " + ".join(f"sin({k}.5 * x)" for k in range(200)),
    "many branches": "fn f(x: f64) -> f64 = "
    + "".join(f"if x > {k}.0 {{ x * x * {k}.0 }} else " for k in range(60, 0, -1))
    + "{ x }",
    "a large literal": f"fn f(x: f64) -> f64 = +/(x .* {[k / 7 for k in range(2_000)]})",
    "deep nesting": "fn f(x: f64) -> f64 = " + "sin(" * 200 + "x" + ")" * 200,
}


@pytest.mark.parametrize("kind", LARGE)
def test_large_functions_keep_short_lines(kind):
    program = Program(text=LARGE[kind] + "\n@value_and_grad(x) fn d(x: f64) -> (f64, f64) = f(x)")
    function = differentiated(program, "d")
    assert_agree(function, reprinted(function), [2.5])
    text = with_big_stack(pipeline.gradient_source, program.db, program.entry("d")).text
    assert max(len(line.split("  #")[0].rstrip()) for line in text.split("\n")) <= 100


def test_printing_does_not_load_numpy():
    check = "import sys, esque.unparse; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
