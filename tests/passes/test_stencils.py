"""Stencils with every kind of edge run in vectors, and so do their adjoints."""

import pytest

from esque.ir.control import If
from esque.ir.low import Allocate, Store
from esque.ir.ops import Elementwise
from esque.ir.values import dim_of
from esque.ir.walk import instrs_in
from esque.passes.loops import tiling
from support.loop_form import Optimized

NEIGHBOURS = {
    "periodic": "x[(i + 1) % N] * x[(i + N - 1) % N]",
    "clamped": "x[min(i + 1, N - 1)] * x[max(i - 1, 0)]",
    "guarded": "if i == 0 || i == N - 1 { 0.0 } else { x[i + 1] * x[i - 1] }",
}


@pytest.mark.parametrize("edge", NEIGHBOURS)
def test_the_middle_has_no_branch_division_or_scatter(edge):
    f = Optimized(f"""
        @grad(x) fn f[N](x: f64[N]) -> f64[N] = +/tabulate(N, |i| sin({NEIGHBOURS[edge]}))""")
    inside = list(instrs_in(f.vector_loops))
    assert any(i.op == Elementwise("cos") for i in inside) and not f.checks_in_loops
    assert not any(i.op in (Store(add=True), Elementwise("rem")) for i in inside), f
    assert not any(isinstance(i.op, If) for i in inside), f
    for n in (0, 1, 2, 3, 19):
        assert isinstance(f.check(f.arguments([n])), list)


def test_an_index_that_wraps_the_wrong_way_is_still_an_error():
    f = Optimized("fn f[N](x: f64[N]) -> f64[N] = tabulate(N, |i| x[(i - 1) % N])")
    assert "-1" in str(f.check(f.arguments([5])))


@pytest.mark.parametrize("row", ["(i + 1) % N", "min(i + 1, N - 1)"])
def test_rows_have_edges_too(row):
    f = Optimized(f"""
        @grad(u) fn f[N, M](u: f64[N, M]) -> f64[N, M] = sum(tabulate(N, M, |i, j|
            if i == 0 || j == 0 {{ 0.0 }} else {{ sin(u[{row}, j] * u[i - 1, j - 1]) }}))""")
    assert f.vector_loops
    for sizes in [(0, 3), (3, 0), (1, 1), (2, 2), (5, 19)]:
        assert isinstance(f.check(f.arguments(sizes)), list)


def test_a_matrix_that_every_step_reads_by_columns():
    f = Optimized("""
        @grad(k) fn f[N, M](k: f64[N, M], u: f64[N], n: i32) -> f64[N, M] = +/iterate(n, u,
            |u| sin(k @ map(transpose(k), |column| logsumexp(column .+ u))))""")
    for sizes in [(1, 0), (1, 1), (5, 19), (9, 2)]:
        assert isinstance(f.check(f.arguments(sizes, n=2)), list)


def test_a_clamped_index_beside_an_output_of_rows():
    f = Optimized("""
        struct P[M] { v: f64[M], by: f64 }
        fn f[N, M](a: f64[N, M], x: f64[N]) -> P[M][N] =
            tabulate(N, |i| P(a[i], x[min(i + 1, N - 1)]))""")
    assert isinstance(f.check(f.arguments([5, 3])), list)


def test_checkpoints_do_not_cost_a_step_further_temporaries():
    source = """@grad(x) fn f[N](x: f64[N], n: i32) -> f64[N] = +/iterate({}, x, |y| {{
        let slope = |y| tabulate(N, |i| if i == 0 {{ 0.0 }} else {{ x[i] * y[i - 1] }})
        y .+ slope(y .+ slope(y)) }})"""
    f = Optimized(source.format("n"))
    way_back = [loop for loop in f.loops if loop.op.reverse][-1]
    assert sum(isinstance(i.op, Allocate) for i in instrs_in([way_back])) <= 3, f
    assert isinstance(f.check(f.arguments([19], n=3)), list)


@pytest.mark.parametrize(
    "term", ["sin(dot(x[i..i + K], w))", "pow(+/tabulate(K, |k| x[i + K - k] * w[k]) - 1, 2)"]
)
def test_the_adjoint_of_a_sliding_window_runs_along_the_signal(term, monkeypatch):
    monkeypatch.setattr(tiling, "_TILE", 16)
    f = Optimized(f"""
        @grad(x, w) fn f[N, K](x: f64[N + K], w: f64[K]) -> (f64[N + K], f64[K]) =
            +/tabulate(N, |i| {term})""")
    batch = next(i.results[0] for i in f.instrs if i.op == Elementwise("min"))
    along = [loop for loop in f.vector_loops if dim_of(loop.args[1]) == dim_of(batch)]
    assert any(i.op == Store(add=True) for i in instrs_in(along)), f
    for sizes in [(0, 0), (3, 0), (0, 3), (2, 5), (16, 1), (37, 3)]:
        assert isinstance(f.check(f.arguments(sizes)), list)
