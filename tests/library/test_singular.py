"""`solve` refuses what is singular, and nothing that it can solve."""

import itertools

import numpy as np
import pytest
import scipy.linalg

from esque.base.scalars import F32, F64
from esque.errors import RunError
from support.engines import function

pytestmark = pytest.mark.parametrize("scalar", [F32, F64], ids=str)


def is_refused(a, scalar):
    solve = function("native", "fn f[T: Float, N](a: T[N, N]) -> T[N] = solve(a, ones(N))", scalar)
    try:
        solve(np.array(a, float))
    except RunError as error:
        assert "singular" in str(error)
        return True
    return False


def test_matrices_of_low_rank_are_refused(scalar):
    for a, b, c, d in itertools.product(range(1, 10), repeat=4):
        assert is_refused([[a, b], [c, d]], scalar) == (a * d == b * c)
    random = np.random.default_rng(0)
    for n in [3] * 3000 + [4, 5, 8] * 500 + [30] * 50 + [150] * 5:
        a = random.integers(-4, 5, (n, n - 1)) @ random.integers(-4, 5, (n - 1, n))
        assert is_refused(a, scalar), a
        assert is_refused(a * 0.1 * 2.0 ** random.integers(-20, 20, n), scalar), a


def test_scale_alone_is_not_singularity(scalar):
    random = np.random.default_rng(0)
    for n in [2, 3, 5, 8] * 100 + [100] * 5:
        a = np.linalg.qr(random.normal(size=(n, n)))[0]
        assert not is_refused(a * 10 ** random.uniform(-15, 15, n), scalar)
        assert not is_refused(
            np.triu(a + 3 * np.eye(n)) * 10 ** random.uniform(-15, 15, (n, 1)), scalar
        )
        assert not is_refused(a * 10 ** random.uniform(-15, 15, (n, 1)), scalar)


def test_a_few_digits_are_enough(scalar):
    assert not is_refused(scipy.linalg.hilbert(5 if scalar is F32 else 11), scalar)
    assert not is_refused([[1, 1], [1, 1 + 16 * np.finfo(f"float{scalar.bits}").eps]], scalar)
