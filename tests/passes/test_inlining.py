"""The size of the optimised program stays in proportion to the source."""

from esque.ir.control import Call
from support.loop_form import Optimized


def doubling(levels):
    calls = (f"fn f{k + 1}[N](x: f64[N]) -> f64[N] = f{k}(f{k}(x))" for k in range(levels))
    first = "fn f0[N](x: f64[N]) -> f64[N] = sin(x)"
    return Optimized("\n".join([first, *calls]), f"f{levels}")


def test_calling_the_next_twice_is_not_exponential():
    assert len(doubling(40).instrs) < 3000
    f = doubling(9)
    f.check(f.arguments([3]))


def test_a_long_chain_of_single_calls_becomes_few_loops():
    calls = (f"fn f{k + 1}[N](x: f64[N]) -> f64[N] = sin(f{k}(x))" for k in range(300))
    f = Optimized("\n".join(["fn f0[N](x: f64[N]) -> f64[N] = x", *calls]), "f300")
    assert not f.count(Call) and len(f.loops) == 1 and len(f.instrs) < 400


def test_hints_are_followed():
    long = " + ".join(f"sin(x * {k}.5)" for k in range(50))
    source = "{} fn g(x: f64) -> f64 = {}\nfn f(x: f64) -> f64 = g(g(x))"
    assert Optimized(source.format("", long)).count(Call) == 2
    assert Optimized(source.format("@inline", long)).count(Call) == 0
    assert Optimized(source.format("@noinline", "x * x")).count(Call) == 2


HALVES = """
fn halves[N](x: f64[N]) -> f64[N] {
    if N < 2 { return x }
    let (low, high) = (halves(x[0..N / 2]), halves(x[N / 2..N]))
    concat(sin(high), low .* +/high)
}
@grad(x) fn f[N](x: f64[N]) -> f64[N] = +/(halves(x) .* x)
"""


def test_a_recursion_stays_a_call():
    f = Optimized(HALVES)
    assert f.count(Call)
    for size in (0, 1, 4, 5, 8, 17):
        f.check(f.arguments([size]))
