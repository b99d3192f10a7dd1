"""Convolutions that go tile by tile, their memory, and filters that do not fit."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

from esque.errors import RunError
from support.engines import ENGINES, function
from support.native import compiled

SOURCE = """
fn loss[C, H, W, O, P, Q](x: f64[C, H, W], w: f64[O, C, P, Q], s: i32) -> f64 {
    let y = conv2d(x, w, zeros(O), s)
    sum(y .* y) / 2.0
}
@value_and_grad(x, w)
fn first[C, H, W, O, P, Q](x: f64[C, H, W], w: f64[O, C, P, Q], s: i32)
    -> (f64, f64[C, H, W], f64[O, C, P, Q]) = loss(x, w, s)
@grad(x)
fn second[C, H, W, O, P, Q](x: f64[C, H, W], w: f64[O, C, P, Q], s: i32) -> f64[C, H, W] =
    sum(first(x, w, s).2)
"""


def windows(x, w, stride):
    return sliding_window_view(x, w.shape[2:], (1, 2))[:, ::stride, ::stride]


def convolved(x, w, stride):
    return np.einsum("cijpq,ocpq->oij", windows(x, w, stride), w)


def image_adjoint(x, w, stride, dy):
    dx, (_, m, n) = np.zeros_like(x), dy.shape
    for p, q in np.ndindex(w.shape[2:]):
        dx[:, p::stride, q::stride][:, :m, :n] += np.einsum("oij,oc->cij", dy, w[..., p, q])
    return dx


@pytest.mark.parametrize(
    ("image", "filters", "stride"),
    [
        ((2, 9, 8), (3, 2, 3, 2), 2),
        ((3, 210, 190), (2, 3, 7, 7), 1),
        ((3, 301, 204), (2, 3, 7, 6), 2),
        ((1, 4, 30_000), (2, 1, 2, 100), 1),
    ],
    ids=["one tile", "bands", "strided bands", "parts of rows"],
)
def test_values_and_memory_to_the_second_order(image, filters, stride):
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=image), rng.normal(size=filters)
    y, ones = convolved(x, w, stride), np.ones(filters)
    dw = np.einsum("cijpq,oij->ocpq", windows(x, w, stride), y)
    ddx = image_adjoint(x, ones, stride, y) + image_adjoint(
        x, w, stride, convolved(x, ones, stride)
    )
    first, second = compiled(SOURCE, "first"), compiled(SOURCE, "second")
    expected = (y * y).sum() / 2, image_adjoint(x, w, stride, y), dw, ddx
    for found, wanted in zip([*first(x, w, stride), second(x, w, stride)], expected, strict=True):
        np.testing.assert_allclose(found, wanted, 1e-9, 1e-9)
    tile = 8 << 18
    for derivative in (first, second):
        assert derivative.usage(x, w, stride).peak_bytes < 4 * (x.nbytes + y.nbytes) + tile


CALLS = [
    "conv2d(x[0, 0], w[0, 0])",
    "conv2d(x[0], w)",
    "conv2d(x, w)",
    "conv2d(x, w, b)",
    "conv2d(x[0], w, b, 3)",
    "conv2d(x, w, b, 2)",
    "conv2d(x, w, b, 2, 0)",
    "conv2d(x[.., .., 2..H, 2..W], w, b, 5, 1)",
    "map(x, |image| conv2d(image, w))",
    "grad(|v| sum(conv2d(x, v)), w)",
    "max_pool2d(x, max(P, Q), 2)",
    "max_pool2d(x[0, 0], max(P, Q), 7)",
]


@pytest.mark.parametrize("engine", ENGINES)
def test_a_filter_that_does_not_fit_is_an_error_at_the_call(engine):
    source = (
        "fn f[B, H, W, P, Q](x: f64[B, 1, H, W], w: f64[2, 1, P, Q], b: f64[2], k: i32) -> f64 =\n"
        + "match k {\n"
        + "".join(f"{k} => sum({call})\n" for k, call in enumerate(CALLS))
        + "_ => 0.0 }"
    )
    f, x, b = function(engine, source), np.ones((2, 1, 4, 4)), np.zeros(2)
    for k, call in enumerate(CALLS):
        assert f(x, np.ones((2, 1, 4, 4)), b, k) > 0
        for size in [(5, 1), (1, 5), (9, 9), (2, 40)]:
            with pytest.raises(RunError, match=r"(conv2d|max_pool2d) needs a .* than the") as error:
                f(x, np.ones((2, 1, *size)), b, k)
            assert error.value.line == 3 + k, call
