"""Nests whose rows run four at a time, at sizes that leave rows and columns over."""

import numpy as np
import pytest

from support.loop_form import Optimized

BODIES = {
    "sums": "f32[N] = a @ x",
    "two sums": "f32[N] = map(a, |row| +/(row .* x) / (1 + +/(row .* row)))",
    "extremes": "f32[N] = map(a, |row| max/(row .+ x))",
    "common cells": "f32[M] = transpose(a) @ (a @ x)",
    "some rows": "f32[N] = map(a, |row| if row[0] > 0 { +/(row .* x) } else { 0.0 })",
}


def nest(body):
    return Optimized(f"fn f[N, M](a: f32[N, M], x: f32[M]) -> {body}")


@pytest.mark.parametrize("name", BODIES)
def test_any_shape(name):
    f = nest(BODIES[name])
    for sizes in [(0, 3), (3, 0), (1, 1), (4, 8), (7, 19), (21, 5)]:
        f.check(f.arguments(sizes))


def test_a_row_has_the_same_sum_alone_as_among_others():
    f = nest(BODIES["sums"])
    assert len(f.vector_loops) == 2
    n, m, a, x = f.arguments([23, 77])
    alone = [f.native.call([1, m, a[k : k + 1], x])[0][0] for k in range(n)]
    np.testing.assert_array_equal(f.native.call([n, m, a, x])[0], alone)
