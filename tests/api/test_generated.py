"""Long generated programs of every shape compile, and their derivatives are right."""

import pytest

import esque
from support.generated import SHAPES, program


@pytest.mark.parametrize("shape", SHAPES)
def test_the_derivative_agrees_with_finite_differences(shape):
    m, x, h = esque.compile(program(shape, 24)), 1.3, 1e-6
    assert m.d(x) == pytest.approx((m.f(x + h) - m.f(x - h)) / (2 * h), rel=1e-5, abs=1e-7)
