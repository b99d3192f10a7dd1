"""No rearrangement hides a sum from the back end, which would then not block it for accuracy."""

import numpy as np
import pytest

from support.loop_form import Optimized

STEPS = 20_000_000  # adding one to an `f32` stalls at 2^24

LOSSES = {
    "a cell": "b[0]",
    "a gathered cell": "b[i / 1000000000]",
    "a branch": "if i >= k { b[0] } else { b[1] }",
    "both arms": "if i >= k { +/b } else { +/(b .* b) }",
    "a stencil": "+/tabulate(len - 1, |j| b[j] + 2.0 * b[j + 1])",
    "an invariant cell": "+/tabulate(len, |j| if j == 1 { b[0] } else { 0.0 * b[j] })",
}


@pytest.mark.parametrize("length", ["N", "2"])
@pytest.mark.parametrize("name", LOSSES)
def test_a_sum_of_adjoints_is_accurate(name, length):
    generics = "[N]" if length == "N" else ""
    f = Optimized(f"""
        @grad(b) fn f{generics}(b: f32[{length}], n: i32, k: i32) -> f32[{length}] =
            +/tabulate(n, |i| {LOSSES[name].replace("len", length)})""")
    (gradient,) = f.native.call(f.arguments([2], b=np.ones(2), n=STEPS, k=0))
    assert gradient[0] == STEPS


def test_a_sum_down_columns_is_accurate():
    f = Optimized("fn f[N](x: f32[N], n: i32) -> f32[N] = +/[axis=0] broadcast(x, 0, n)")
    assert list(f.native.call(f.arguments([3], x=np.ones(3), n=STEPS))[0]) == [STEPS] * 3


def test_a_kernel_adds_its_slices_in_order():
    f = Optimized("""
        kernel f[N](x: f32[N], y: f32[N]) -> f32[N + 1] {
            let mut t: f32[N + 1] = ones(N + 1)
            t[0..N] .+= x
            t[1..N + 1] .+= y
            t
        }""")
    (found,) = f.native.call(f.arguments([20], x=np.full(20, 1e9), y=np.full(20, -1e9)))
    assert not found[1:-1].any()  # the ones were absorbed, before the rest cancelled
