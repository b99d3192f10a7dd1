"""Gradients of large inputs, in native code: their accuracy, and how often they allocate."""

import numpy as np
import pytest

import esque
from esque import pipeline
from esque.autodiff import differentiate
from esque.base.stack import with_big_stack
from esque.ir.walk import reachable
from esque.passes import Options
from esque.runtime import jit
from support.programs import Program

ROWS = 20_000_000


@pytest.mark.parametrize(
    "body",
    [
        "sum(x .+ b)",
        "sum(map(x, |row| row .+ b))",
        "sum(tabulate(N, 1, |i, j| x[i, j] + b[j]))",
        "+/tabulate(N, |i| biased(b, x[i, 0], i))",
        "fold(0.0, |s, row| s + row[0] + b[0], x)",
        "+/b[x[.., 0] as i32]",
    ],
)
def test_a_bias_added_to_twenty_million_rows_does_not_stall(body):
    m = esque.compile(f"""
        @noinline fn biased[K](b: f32[K], v: f32, i: i32) -> f32 = v + b[i % K]
        @grad(b) fn d[N](b: f32[1], x: f32[N, 1]) -> f32[1] = {body}
    """)
    assert m.d([0.5], np.zeros((ROWS, 1), np.float32)).tolist() == [ROWS]


@pytest.mark.parametrize("inline", ["", "@noinline"])
def test_a_million_reads_share_one_gradient(inline):
    program = Program(
        text=f"""
        {inline} fn read[N](p: f64[N], i: i32) -> f64 = p[i / 2]
        @grad(p) fn d[N](p: f64[N]) -> f64[N] = +/tabulate(N, |i| read(p, i) * p[i])
        """
    )
    (entry,) = with_big_stack(pipeline.optimized, program.db, Options(), program.entry("d"))
    native, size = with_big_stack(jit.load, entry), 10**6
    p = np.random.default_rng(0).normal(size=size)
    expected = p[np.arange(size) // 2] + np.bincount(np.arange(size) // 2, p, size)
    np.testing.assert_allclose(native.call([size, p])[0], expected, atol=1e-12)
    assert native.usage([size, p]).allocations < 5


def test_a_stack_of_like_layers_is_differentiated_once():
    """Every layer but the last has a mask after it."""
    layers = "".join(f"let x = layer(w[{k}], x)\n" for k in range(12))
    program = Program(
        text=f"""
        fn layer[N](w: f32[N, N], x: f32[N]) -> f32[N] = w @ select(x .> 0, exp(x), 0)
        @grad(w, x) fn d[N](w: f32[12, N, N], x: f32[N]) -> (f32[12, N, N], f32[N]) {{
            {layers} +/x
        }}"""
    )
    (entry,) = with_big_stack(differentiate, [program.lowered("d")])
    assert [function.name for function in reachable(entry)].count("layer_backward") == 1
