"""The prelude's functions against NumPy and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.signal
import scipy.special as special
import scipy.stats
from numpy.lib.stride_tricks import sliding_window_view

from esque.base.scalars import F32, F64
from support.engines import ENGINES, function

pytestmark = [
    pytest.mark.parametrize("engine", ENGINES),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]
both_types = pytest.mark.parametrize("scalar", [F32, F64], ids=str)
SPECIAL = [0.0, -0.0, 1, -1, 1e-20, 30, -30, 1000, -1000, np.inf, -np.inf, np.nan]


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape)


def assert_agree(found, expected, scalar=F64):
    tolerance = 30 * np.finfo(f"float{scalar.bits}").eps
    assert len(found) == len(expected)
    for i, (actual, wanted) in enumerate(zip(found, expected)):
        assert np.shape(actual) == np.shape(wanted), i
        np.testing.assert_allclose(actual, wanted, tolerance, tolerance, err_msg=f"result {i}")


@both_types
def test_elementwise(engine, scalar):
    source = """
fn f[T: Float, N](a: T[N], b: T[N]) -> (T[N], T[N], T[N], T[N], T[N], T[N], bool[N], bool[N]) =
    (relu(a), sigmoid(a), softplus(a), gelu(a), logaddexp(a, b), clamp(a, b, 2),
        is_nan(a), is_finite(a))
"""
    f = function(engine, source, scalar)
    for a, b in (np.transpose([*itertools.product(SPECIAL, SPECIAL)]), normal(2, 37), normal(2, 0)):
        gelu = np.where(a == -np.inf, 0, a * special.ndtr(a))
        smooth = special.expit(a), np.logaddexp(a, 0), gelu, np.logaddexp(a, b)
        rest = np.clip(a, b, 2), np.isnan(a), np.isfinite(a)
        assert_agree(f(a, b), [np.maximum(a, 0), *smooth, *rest], scalar)


def rows():
    yield from (normal(3, 37), normal(2, 1), normal(0, 4), normal(2, 0), normal(4, 100).round())
    yield np.array([*itertools.product([1, -200, np.inf, -np.inf, np.nan], repeat=3)])


def layer_norm(x):
    return (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)


@both_types
def test_along_the_last_axis(engine, scalar):
    source = """
fn f[T: Float, B, N](x: T[B, N]) -> (T[B], T[B], T[B], T[B, N], T[B, N], T[B, N], T[B, N]) =
    (dot(x, x), norm(x), logsumexp(x), cumsum(x), softmax(x), log_softmax(x), layer_norm(x))
"""
    for x in rows():
        shifted = x - x.max(-1, keepdims=True, initial=-np.inf)
        logs = shifted - np.logaddexp.reduce(shifted, -1, keepdims=True)
        reduced = np.vecdot(x, x), np.linalg.norm(x, axis=-1), np.logaddexp.reduce(x, -1)
        expected = [*reduced, x.cumsum(-1), np.exp(logs), logs, layer_norm(x)]
        assert_agree(function(engine, source, scalar)(x), expected, scalar)


def test_ordering(engine):
    sorts = "fn f[B, N](x: f64[B, N]) -> (f64[B, N], i32[B, N]) = (sort(x), argsort(x))"
    extremes = "fn f[B, N](x: f64[B, N]) -> (i32[B], i32[B]) = (argmax(x), argmin(x))"
    for x in [*rows(), *(normal(1, n).round() for n in range(20))]:
        assert_agree(function(engine, sorts)(x), [np.sort(x), np.argsort(x, stable=True)])
        if x.shape[1]:
            assert_agree(function(engine, extremes)(x), [x.argmax(-1), x.argmin(-1)])


def test_shared_and_batched_arguments(engine):
    source = """
fn f[A, B, N](x: f64[A, B, N], v: f64[N], y: i64[A, B])
    -> (f64[A, B], f64[A, B, N, N], f64[A, B, N], f64[A, B, N], f64[A, B, N], f64, f64, f64) =
    (dot(x, v), outer(v, x), layer_norm(x, v), layer_norm(x, v, -v), one_hot(y, N),
        cross_entropy(x, y), cross_entropy(x[0], y[0]), cross_entropy(v, 2))
"""
    x, v, y = normal(2, 3, 5), normal(5), np.array([[4, 0, 1], [1, 1, 3]])
    hot, scaled = np.eye(5)[y], layer_norm(x) * v
    losses = -np.vecdot(special.log_softmax(x, -1), hot)
    means = losses.mean(), losses[0].mean(), -special.log_softmax(v)[2]
    expected = [x @ v, v[:, None] * x[..., None, :], scaled, scaled - v, hot, *means]
    assert_agree(function(engine, source)(x, v, y), expected)


@pytest.mark.parametrize("n", [0, 1, 2, 19])
def test_linear_algebra(engine, n):
    source = """
fn f[N, K](a: f64[N, N], b: f64[N, K], v: f64[N]) -> (f64[N, N], f64[5, N, K], f64[3, N]) {
    let l = cholesky(a @ transpose(a) .+ eye(N))
    let full = a .+ 9 .* eye(N)
    let columns = [solve(a, b), solve_triangular(l, b), solve_triangular(transpose(l), b),
        solve_triangular(full, b), solve_triangular(full, b, true)]
    (l, columns, [solve(a, v), solve_triangular(l, v), solve_triangular(full, v, true)])
}
"""
    a, b, v = np.linalg.qr(normal(n, n))[0] + 0.05 * normal(n, n), normal(n, 3), normal(n)
    lower, full = np.linalg.cholesky(a @ a.T + np.eye(n)), a + 9 * np.eye(n)
    columns = [np.linalg.solve(m, b) for m in (a, lower, lower.T, np.tril(full), np.triu(full))]
    vectors = [np.linalg.solve(m, v) for m in (a, lower, np.triu(full))]
    assert_agree(function(engine, source)(a, b, v), [lower, columns, vectors])


def test_batches_of_systems(engine):
    source = """
fn f[B, N](a: f64[B, N, N], b: f64[B, N, N]) -> (f64[B, N, N], f64[B, N], f64[B, N, N]) =
    (solve(a, b), solve(a, b[.., 0]), solve(a[0], b))
"""
    a, b = normal(3, 3, 3) + 4 * np.eye(3)[::-1], normal(3, 3, 3) ** 2
    vectors = np.linalg.solve(a, b[:, 0, :, None])[..., 0]
    expected = [np.linalg.solve(a, b), vectors, np.linalg.solve(a[0], b)]
    assert_agree(function(engine, source)(a, b), expected)


def conv2d(x, weight, bias, stride, padding):
    padded = np.pad(x, [(0, 0)] * 2 + [(padding, padding)] * 2)
    windows = sliding_window_view(padded, weight.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("bcijpq,ocpq->boij", windows, weight) + bias[:, None, None]


@pytest.mark.parametrize("shape", [(2, 3, 7, 6), (0, 1, 3, 2), (1, 0, 4, 4), (1, 2, 3, 2)])
def test_conv2d(engine, shape):
    source = """
fn f[B, C, H, W](x: f64[B, C, H, W], w: f64[4, C, 3, 2], b: f64[4], s: i32, p: i32) -> (
    f64[B, 4, H-2, W-1], f64[B, 4, H-2, W-1], f64[B, 4, (H-3)/2 + 1, W/2],
    f64[B, 4, (H + 2*p - 3)/s + 1, (W + 2*p - 2)/s + 1],
) = (conv2d(x, w), conv2d(x, w, b), conv2d(x, w, b, 2) as f64[B, 4, (H-3)/2 + 1, W/2],
    conv2d(x, w, b, s, p))
"""
    x, w, b = normal(*shape), normal(4, shape[1], 3, 2), normal(4)
    options = (0 * b, 1, 0), (b, 1, 0), (b, 2, 0), (b, 3, 2)
    assert_agree(function(engine, source)(x, w, b, 3, 2), [conv2d(x, w, *o) for o in options])


def test_conv2d_of_one_plane(engine):
    source = "fn f(x: f64[5, 6], w: f64[2, 3]) -> f64[4, 4] = conv2d(x, w)"
    x, w = normal(5, 6), normal(2, 3)
    assert_agree(function(engine, source)(x, w), scipy.signal.correlate2d(x, w, "valid"))


def test_max_pool2d(engine):
    source = """
fn f(x: f64[2, 7, 8]) -> (f64[2, 3, 4], f64[2, 2, 2], f64[2, 3, 3]) =
    (max_pool2d(x), max_pool2d(x, 3), max_pool2d(x, 3, 2))
"""
    x = normal(2, 7, 8)
    x[0, 1, 1], x[1, :2, :2], x[1, 4, 4] = np.nan, -np.inf, np.inf
    expected = [
        sliding_window_view(x, (size, size), (1, 2))[:, ::stride, ::stride].max((3, 4))
        for size, stride in ((2, 2), (3, 3), (3, 2))
    ]
    assert_agree(function(engine, source)(x), expected)


def test_random_numbers(engine):
    source = """
fn f(seed: i32, n: i32) -> f64[6, n] = [
    uniform(seed, n), uniform(seed + 1, n), uniform(split_seed(seed, 0), n),
    uniform(split_seed(seed, 1), n), normal(seed, n), normal(-seed - 1, n)]
"""
    count = 400 if engine == "interpreted" else 200_000
    streams = function(engine, source)(0, count)
    for stream, law in zip(streams, ["uniform"] * 4 + ["norm"] * 2):
        assert scipy.stats.kstest(stream, law).pvalue > 1e-3
    # No stream, and no stream's next value, says anything about another.
    correlations = np.corrcoef(np.vstack([streams[:, 1:], streams[:, :-1]])) - np.eye(12)
    assert abs(correlations).max() < 4.5 / np.sqrt(count)
    np.testing.assert_array_equal(function(engine, source)(0, 10), streams[:, :10])


def test_a_uniform_single_never_rounds_up_to_one(engine):
    source = "fn f(seed: u64) -> (f64, f32) = (uniform(seed, 1)[0], uniform(seed, 1)[0])"
    double, single = function(engine, source)(144_855_495)
    assert np.float32(double) == 1
    assert 0 <= single < 1
