"""Optimised code reports the errors of the original, with the same words and places."""

from functools import cache

import numpy as np
import pytest

from esque.errors import RunError
from support.loop_form import Optimized

HEAD = "[N](x: f64[N], ids: i32[N], k: i32)"
BODIES = {
    "shifted": "+/tabulate(N, |i| x[i + k])",
    "strided": "+/tabulate(N, |i| x[i * k])",
    "two reads": "+/tabulate(N, |i| x[i + k] * x[2 * i - 1 + k])",
    "nested": "sum(tabulate(N, k, |i, j| x[i + j]))",
    "triangular": "+/tabulate(k, |i| +/tabulate(i, |j| x[i * (i - 1) / 2 + j]))",
    "under a branch": "+/tabulate(N, |i| if i % 2 == 0 { x[i + k] } else { 0.0 })",
    "under a test of data": "+/tabulate(N, |i| if x[i] > 0.0 { x[i + k] } else { 0.0 })",
    "invariant": "+/tabulate(N - 1, |i| x[k] * x[i])",
    "chosen": "+/tabulate(N, |i| x[if i < k { i + 1 } else { i - 1 }])",
    "one element used": "tabulate(N, |i| x[i + k])[0]",
    "two loops": "+/(tabulate(N, |i| x[ids[i] + k]) .* tabulate(N, |i| x[ids[N - 1 - i] - k]))",
    "gather": "+/x[ids .+ k]",
    "scatter": "+/scatter_add(x, ids .- k, x)",
    "slice": "+/x[k..N - 1]",
    "moving slice": "+/tabulate(N, |i| +/x[i..i + k])",
    "negative size": "sum(zeros(N, k) .+ 1.0)",
    "range": "+/((k..2) as f64)",
    "reshape": "sum(reshape(x, k, 2))",
    "division first": "+/tabulate(N, |i| (7 / (i - k)) as f64 + x[i + 1])",
    "narrow index": "+/tabulate(N, |i| x[(i + k) as u8])",
    "wide index": "x[k as u64]",
    "wrapping": "+/tabulate(N, |i| (i * 1000000000 + k) as f64 + x[i])",
    "cell of a kernel": "{ let mut t = x; for i in 0..N - 1 { t[k] += x[i] }; +/t }",
    "stencil": "{ let mut t = x; for i in 0..N { t[i + k] += x[i]; t[i] += 1.0 }; +/(t .* x) }",
}


@cache
def optimized(name):
    return Optimized(f"@reassociate kernel f{HEAD} -> f64 {{ {BODIES[name]} }}")


@pytest.mark.parametrize("name", BODIES)
def test_same_outcome(name):
    f = optimized(name)
    outcomes = [f.check(f.arguments([n], k=k)) for n in (0, 1, 4, 9) for k in (-1, 0, 1, 2, 5)]
    assert name == "wrapping" or any(isinstance(outcome, RunError) for outcome in outcomes)
    assert any(isinstance(outcome, list) for outcome in outcomes)


@pytest.mark.parametrize("name", ["shifted", "strided", "nested", "triangular", "moving slice"])
def test_checks_leave_the_loops(name):
    assert not optimized(name).checks_in_loops and optimized(name).vector_loops


def test_a_guarded_vast_offset_is_no_error():
    f = Optimized("""
        fn f[N](x: f64[N], k: i64) -> f64 =
            +/tabulate(N, |i| if x[i] > 2.0 { x[i as i64 + k] } else { x[i] })""")
    assert isinstance(f.check(f.arguments([5], k=2**63 - 1)), list)


def test_a_halved_product_still_wraps():
    f = Optimized("fn f() -> i32 = tabulate(50000, |i| i * (i - 1) / 2)[49999]")
    wrapped = np.int64(49999 * 49998).astype(np.int32)
    assert f.native.call([]) == [wrapped // 2]


def test_an_error_in_the_library_names_the_call():
    f = Optimized("fn f[N](x: f32[N], k: i32) -> f32 =\n    cross_entropy(x, k)")
    assert f.check(f.arguments([3], k=3)).line == 2


def test_a_size_argument_is_checked_after_inlining():
    f = Optimized("fn g[N]() -> i32 = N\nfn f(k: i32) -> i32 = g[k]()")
    assert "negative" in f.check([np.int32(-1)]).message
