"""Attention over a padded sequence, whose padding has rows of NaN, against the sequence alone."""

import numpy as np
import pytest

from support.engines import ENGINES, function

SOURCE = """
fn scores[T, D](x: f64[T, D], w: f64[D, D], n: i32) -> f64[T, T] =
    select(tabulate(T, T, |i, j| i < n && j < n), x @ w @ transpose(x) ./ sqrt(D as f64), -INF)

fn loss[T, D](x: f64[T, D], w: f64[3, D, D], n: i32) -> f64 {{
    let (s, v, valid) = (scores(x, w[0], n), x @ w[1], tabulate(T, D, |i, _| i < n))
    sum(sin({}))
}}

@grad(x, w)
fn f[T, D](x: f64[T, D], w: f64[3, D, D], n: i32) -> (f64[T, D], f64[3, D, D]) = loss(x, w, n)
"""
OUTPUTS = [
    "select(valid, softmax(s) @ v, 0) @ w[2]",
    "(softmax(s) @ v)[0..n]",
    "select(valid, layer_norm(x .+ gelu(softmax(s) @ v @ w[2])), 0)",
    "(tanh(softmax(s) @ v) @ w[2, 0])[0..n]",
    "select(valid, map(s, |row| softmax(row) @ v), 0)",
    "select(valid, tabulate(2, |head| softmax(s .* (1 + head as f64)) @ v), 0)",
    "select(valid, softmax([s, 2 .* s]) @ [v, -v], 0)",
]


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("output", OUTPUTS)
def test_padding_changes_no_gradient(output, engine):
    f, random = function(engine, SOURCE.format(output)), np.random.default_rng(0)
    x, w = random.normal(size=(7, 4)), random.normal(size=(3, 4, 4)) / 2
    (d_x, d_w), (alone_x, alone_w) = f(x, w, 5), f(x[:5], w, 5)
    assert np.isfinite(alone_w).all() and alone_w[:2].all()
    np.testing.assert_allclose(d_x, np.pad(alone_x, [(0, 2), (0, 0)]), 1e-10, 1e-13)
    np.testing.assert_allclose(d_w, alone_w, 1e-10, 1e-13)


def test_padding_that_is_used_still_shows():
    f = function("native", SOURCE.format("(softmax(s) @ v)[0..n + 1]").replace("sin(", "-("))
    assert np.isnan(f(np.ones((7, 4)), np.ones((3, 4, 4)), 5)[1][1]).all()
