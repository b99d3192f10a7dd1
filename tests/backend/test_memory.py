"""How much native code allocates. Counts stand in for times: a lost in-place update shows here."""

import numpy as np
import pytest

from esque.errors import RunError
from esque.runtime import aot
from support.command import EXAMPLE
from support.native import compiled, loop_form

LIST = """
enum List { Nil, Cons(f32, List) }
fn count(n: i32) -> List = iterate(n, Nil, |rest| Cons(1.0, rest))
@noinline fn head(list: List) -> f32 = match list { Nil => 0.0, Cons(x, _) => x }
"""

IN_PLACE = {
    "through branches": """
kernel f[N](x: f32[N]) -> f32 {
    let mut a = x
    for i in 1..N { if a[i - 1] > 0.0 { a[i] += a[i - 1] } else { a[i] = 1.0 } }
    +/a
}""",
    "through calls": """
@noinline kernel bump[N](a: &mut f32[N], i: i32) -> unit { a[i] += a[i - 1] }
kernel f[N](x: f32[N]) -> f32 {
    let mut a = x
    for i in 1..N { bump(&mut a, i) }
    +/a
}""",
    "inside an enum": """
enum Box[N] { Full(f32[N]), Empty }
@noinline kernel bump[N](box: Box[N], i: i32) -> Box[N] {
    match box { Full(old) => { let mut a = old; a[i] += a[i - 1]; Full(a) }, Empty => Empty }
}
fn f[N](x: f32[N]) -> f32 =
    match fold(Full(x), |box, i| bump(box, i), 1..N) { Full(a) => +/a, Empty => 0.0 }
""",
}


@pytest.mark.parametrize("name", IN_PLACE)
def test_updates_run_in_place(name):
    f, x = compiled(IN_PLACE[name]), np.ones(2000, np.float32)
    assert f(x) == np.cumsum(x).sum()
    assert (x == 1).all()
    # One copy of the argument; a second at any moment would be a copy for each step.
    assert f.usage(x).peak_bytes < 1.5 * x.nbytes
    assert f.usage(x).leaked == 0


def test_a_row_that_outlives_an_update_is_copied_and_not_its_matrix():
    source = """
    @noinline fn row[N](a: f32[N, N], i: i32) -> f32[N] = a[i]
    kernel f[N](x: f32[N, N]) -> f32 {
        let mut a = x
        for i in 0..N / 2 {
            let upper = row(a, i)
            a[i] = a[N - 1 - i]
            a[N - 1 - i] = upper
        }
        a[0, 0]
    }"""
    x = np.arange(200 * 200, dtype=np.float32).reshape(200, 200)
    assert compiled(source)(x) == x[-1, 0]
    assert compiled(source).usage(x).peak_bytes < 1.1 * x.nbytes


def test_the_first_example_is_two_vector_loops_and_no_temporary():
    x = np.ones(1000, np.float32)
    assert compiled(EXAMPLE, "dloss_dw").usage(x, x, 1.0).allocations == 0
    build = aot.Build({"d": loop_form(EXAMPLE, "dloss_dw")}, "obj", "m", target="x86_64-linux")
    assembly = build.assembly()
    assert "vfmadd231ps" in assembly
    assert "vmulps" in assembly


def test_nested_outputs_are_built_in_the_callers_buffer():
    source = "fn f(n: i32) -> i32[n, n, n] = tabulate(n, |i| tabulate(n, n, |j, k| i * j - k))"
    i, j, k = np.indices((20, 20, 20))
    np.testing.assert_array_equal(compiled(source)(20), i * j - k)
    assert compiled(source).usage(20).allocations == 0


def test_small_tensors_need_no_heap():
    source = """
    @noinline fn turn(v: f32[3]) -> f32[3] = [v[1], v[2], v[0]]
    fn f(n: i32) -> f32[3] = iterate(n, [1.0, 2.0, 3.0], turn)"""
    assert list(compiled(source)(1000)) == [2, 3, 1]
    assert compiled(source).usage(1000).allocations == 0


def test_a_million_links_are_dropped_without_recursion():
    f = compiled(LIST + "fn f(n: i32) -> f32 = head(count(n))")
    usage = f.usage(1_000_000)
    assert (usage.allocations, usage.leaked) == (1_000_000, 0)


def test_building_and_dropping_stays_flat():
    f = compiled(LIST + "fn f(n: i32) -> f32 = fold(0.0, |s, i| s + head(count(i % 9)), 0..n)")
    assert f.usage(10_000).peak_bytes == f.usage(100).peak_bytes


@pytest.mark.parametrize("size", [1 << 45, 1 << 62])
def test_a_refused_allocation_is_an_error(size):
    f = compiled("""kernel f(n: i64, i: i32) -> f32 {
        let mut a: f32[n] = zeros(n)
        a[i] = 1.0
        a[i + 1]
    }""")
    with pytest.raises(RunError, match=r":2:\d+: out of memory"):
        f(size, 0)
    assert f(2, 0) == 0


@pytest.mark.parametrize(("read", "allocations"), [("e[i]", 0), ("e[i] + e[N - 1 - i]", 1)])
def test_an_output_overwrites_a_vector_that_is_read_in_step(read, allocations):
    f = compiled(f"""fn f[N](x: f32[N]) -> f32[N] {{
        let e = exp(x)
        let total = +/e
        tabulate(N, |i| ({read}) / total)
    }}""")
    x = np.linspace(0, 1, 100)
    shares = np.exp(x) / np.exp(x).sum()
    np.testing.assert_allclose(f(x), shares + allocations * shares[::-1], rtol=1e-5)
    assert f.usage(x).allocations == allocations


def test_a_callee_builds_a_fresh_result_where_it_is_wanted():
    f = compiled("""
    @noinline kernel marked[N](v: f32[N]) -> f32[N] { let mut a = v .* v; a[0] = 1.0; a }
    fn f[M, N](x: f32[M, N]) -> f32[M, N] = map(x, marked)""")
    x = np.arange(600.0).reshape(3, 200)
    np.testing.assert_array_equal(f(x), np.where(np.arange(200), x * x, 1))
    assert f.usage(x).allocations == 0
