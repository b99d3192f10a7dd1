"""Long sums keep their accuracy, in scalars and in tensors."""

import numpy as np
import pytest

from fuzz.counting import Counted
from support.native import compiled, loop_form

N = 20_000_000
TENTHS = np.full(N, 0.1, np.float32)
TOTAL = N * float(TENTHS[0])


@pytest.mark.parametrize(
    ("source", "shape", "share"),
    [
        ("fn f[N](x: f32[N]) -> f32 = +/x", (N,), 1),
        ("fn f[N, M](x: f32[N, M]) -> f32 = sum(x)", (N // 5, 5), 1),
        ("fn f[N, M](x: f32[N, M]) -> f32[M] = +/[axis=0] x", (N, 1), 1),
        ("fn f[N, M](x: f32[N, M]) -> f32[M] = +/[axis=0] x", (N // 20, 20), 20),
        ("fn f[N](x: f32[N, 2]) -> f32[2] = +/[axis=0] x", (N // 2, 2), 2),
        ("fn f[N, M](x: f32[N, M]) -> f32[N] = +/x", (2, N // 2), 2),
    ],
)
def test_sums_along_any_axis(source, shape, share):
    np.testing.assert_allclose(compiled(source)(TENTHS.reshape(shape)), TOTAL / share, rtol=5e-5)


@pytest.mark.parametrize("shape", [(N, 1), (4000, 5000), (1, N)])
@pytest.mark.parametrize("hint", ["", "@noinline"])
def test_adjoints_that_meet_in_one_cell(shape, hint):
    source = f"""
    {hint} fn weigh[K](w: f32[K], x: f32) -> f32 = if x > 0.0 {{ w[x as i32] * x }} else {{ 0.0 }}
    @grad(w)
    fn f[K, N, M](w: f32[K], x: f32[N, M]) -> f32[K] =
        +/map(x, |row| +/map(row, |v| weigh(w, v)))"""
    gradient = compiled(source)(np.ones(3), TENTHS.reshape(shape))
    np.testing.assert_allclose(gradient, [TOTAL, 0, 0], rtol=5e-5)


def test_other_sums_keep_their_order():
    f = compiled("fn f[N](x: f32[N]) -> f32 = fold(0.0, |s, v| s + v, x)")
    assert f(TENTHS[:100_000]) == np.cumsum(TENTHS[:100_000])[-1]


# Its loop sums both a scalar and a tensor.
LOOKUPS = """
@grad(table, by)
fn f[K, N](table: f32[K], by: f32, at: i32[N]) -> (f32[K], f32) =
    +/map(at, |i| table[i] * by)"""


def test_a_scalar_and_a_tensor_are_summed_in_one_loop():
    table, by = compiled(LOOKUPS)(np.full(3000, 0.1), 0.1, np.zeros(N, np.int32))
    np.testing.assert_allclose([table[0], by], TOTAL, rtol=5e-4)


def test_a_large_tensor_is_not_emptied_for_each_block_of_a_scalar():
    gradient = Counted(loop_form(LOOKUPS, "f"))

    def operations(n):
        return gradient.run([n, n, np.ones(n), 1.0, np.arange(n)], 1 << 40)[1]

    assert operations(100_000) < 11 * operations(10_000)
