"""Outlining keeps results, errors, matrix products and updates in place."""

import pytest

from esque.ir.control import Call
from esque.ir.walk import reachable
from esque.passes.tensor import outline
from support.loop_form import Optimized

LAYER = "fn layer[T, D](x: f64[T, D], w: f64[D, D]) -> f64[T, D] = x .+ softmax(tanh(x @ w) .* x)\n"
DEEP = "layer(layer(layer(x, w), w), w)"
PROGRAMS = {
    "layers": f"""{LAYER}
        @grad(w) fn f[T, D](x: f64[T, D], w: f64[D, D]) -> f64[D, D] = sum({DEEP})""",
    "a batch": f"""{LAYER}
        @grad(w) fn f[B, T, D](xs: f64[B, T, D], w: f64[D, D]) -> f64[D, D] =
            sum(sin(map(xs, |x| {DEEP})))""",
    "a stack": f"""{LAYER}
        @grad(ws) fn f[L, T, D](x: f64[T, D], ws: f64[L, D, D]) -> f64[L, D, D] =
            sum(fold(x, |x, w| {DEEP}, ws))""",
    "a branch": f"""{LAYER}
        fn f[T, D](x: f64[T, D], w: f64[D, D]) -> f64[T, D] = if T > D {{ {DEEP} }} else {{ x }}""",
    "a view as the result": """
        kernel f[N](a: f64[N + 2]) -> f64[N] {
            let mut u = a
            for _ in 0..3 { u[1..N + 1] = sin(u[0..N] .+ u[2..N + 2]) ./ 5 }
            assert(sum(exp(a) .* a .+ 1) > -1e9, "too small")
            u[1..N + 1]
        }""",
    "an error": f"""{LAYER}
        fn f[T, D](x: f64[T, D], w: f64[D, D]) -> f64[T, D] {{
            let y = {DEEP}
            layer(exp(y .* y[2]) ./ sum(y .* y), w)
        }}""",
}


@pytest.fixture(autouse=True)
def small_programs_are_outlined(monkeypatch):
    for name, value in {"LARGE_PROGRAM": 0, "LARGE_BLOCK": 4, "SMALLEST_PART": 2}.items():
        monkeypatch.setattr(outline, name, value)


@pytest.mark.parametrize("name", PROGRAMS)
def test_results_and_products_stay(name):
    f, whole = Optimized(PROGRAMS[name]), Optimized(PROGRAMS[name], switches="skip=outline")
    assert f.count(Call) > whole.count(Call), f
    assert f.products == whole.products, f
    for sizes in ([2, 3, 4], [5, 4, 3], [0, 0, 0]):
        f.check(f.arguments(sizes[: f.plain.size_count]))


def test_the_update_of_equal_leaves_is_one_function():
    fields = ", ".join(f"w{k}: f32[N]" for k in range(20))
    f = Optimized(f"""
        struct P[N] {{ {fields} }}
        fn f[N](p: P[N], g: P[N]) -> P[N] = p .- 0.1 .* g ./ (sqrt(g .* g) .+ 1e-8)""")
    assert (len(reachable(f.function)), f.count(Call), len(f.loops)) == (2, 20, 1), f
    assert f.native.usage(f.arguments([1000])).allocations == 0


def test_a_map_of_products_with_vectors_stays_whole():
    f = Optimized("""
        fn f[B, D](xs: f64[B, D], w: f64[D, D]) -> f64[B, D] =
            map(xs, |x| tanh(w @ tanh(w @ tanh(w @ x) .* 2) .* 2))""")
    assert f.products == 3, f


def test_a_read_does_not_sink_past_an_update():
    f = Optimized("""
        kernel f[N](a: f64[N + 1]) -> f64[N + 1] {
            let mut u = a .* 2
            let before = sin(u) .+ cos(u)
            u[0] = 1
            u .* before .+ exp(before)
        }""")
    f.check(f.arguments([9]))
    assert f.native.usage(f.arguments([9999])).peak_bytes < 2.5 * 80_000
