"""First and second derivatives of the prelude, in every mix of modes, against finite differences.

Each function is applied to `a + s*da + t*ea` and likewise `b`, and its results are mixed into one
number. That is differentiated in `s` and then in `t`. The values themselves are in test_values.py.
"""

import numpy as np
import pytest

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.passes import Options
from esque.runtime import jit
from support.engines import ENGINES, function
from support.programs import Program

SOURCE = """
fn mixed(a: f64[{a}], b: f64[{b}]) -> f64 = sum(sin({expression}))

fn f(a: f64[3, {a}], b: f64[3, {b}], s: f64, t: f64) -> f64[7] {{
    let at = |s, t| mixed(a[0] .+ s .* a[1] .+ t .* a[2], b[0] .+ s .* b[1] .+ t .* b[2])
    let back = |t| grad(|s| at(s, t), s)
    let forward = |t| jvp(|s| at(s, t), s, 1).1
    let (slope_back, back_back) = value_and_grad(back, t)
    let (slope_forward, forward_back) = value_and_grad(forward, t)
    let (back_forward, forward_forward) = (jvp(back, t, 1).1, jvp(forward, t, 1).1)
    [at(s, t), slope_back, slope_forward, back_back, forward_back, back_forward, forward_forward]
}}
"""

CASES = [
    ("relu(a) .+ clamp(a, b, 1) .+ gelu(a)", (2, 5), (5,)),
    ("sigmoid(a) .+ softplus(b) .+ logaddexp(a, b)", (2, 5), (5,)),
    ("norm(a) .+ dot(a, b) .+ logsumexp(a)", (2, 5), (5,)),
    ("softmax(a) .+ log_softmax(b)", (2, 5), (5,)),
    ("outer(cumsum(a), sort(b))", (4,), (5,)),
    ("layer_norm(a, b, -b)", (2, 5), (5,)),
    ("cross_entropy(a, [4, 0]) * cross_entropy(b, 1)", (2, 5), (5,)),
    ("max_pool2d(conv2d(a, b, b[.., 0, 0, 0], 2, 1))", (1, 4, 3), (2, 1, 2, 2)),
    ("cholesky(a .+ 9 .* eye(4)) @ b", (4, 4), (4,)),
    ("solve_triangular(a .+ 4 .* eye(4), b)", (4, 4), (4, 2)),
    ("solve_triangular(a .+ 4 .* eye(4), b, true)", (4, 4), (4,)),
    ("solve(a .+ 4 .* reverse(eye(4)), b)", (4, 4), (4, 2)),
]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(("expression", "a", "b"), CASES, ids=[case[0] for case in CASES])
def test_derivatives(expression, a, b, engine):
    random = np.random.default_rng(0)
    arrays = random.normal(size=(3, *a)), random.normal(size=(3, *b))
    a, b = (", ".join(map(str, shape)) for shape in (a, b))
    f = function(engine, SOURCE.format(expression=expression, a=a, b=b))

    step = 1e-6
    found = f(*arrays, 0, 0)
    along_s = (f(*arrays, step, 0) - f(*arrays, -step, 0)) / (2 * step)
    along_t = (f(*arrays, 0, step) - f(*arrays, 0, -step)) / (2 * step)
    assert abs(found).min() > 1e-3
    np.testing.assert_allclose(found[1:3], along_s[0], rtol=1e-6)
    np.testing.assert_allclose(found[3:], along_t[1], rtol=1e-6)


def test_gradients_of_linear_algebra_take_quadratic_memory():
    program = Program(
        text="""
@grad(a)
fn f[N](a: f64[N, N]) -> f64[N, N] = sum(solve(a, solve_triangular(cholesky(a), a)))
"""
    )
    (built,) = with_big_stack(pipeline.optimized, program.db, Options(), program.entry("f"))
    a = np.eye(200) + 0.5
    assert with_big_stack(jit.load, built).usage([len(a), a]).peak_bytes < 16 * a.nbytes
