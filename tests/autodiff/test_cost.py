"""A gradient's cost, counted in operations: it stays a small multiple of its function's."""

import numpy as np
import pytest

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.ir import interpret
from esque.ir.walk import instrs_in, reachable
from support.programs import Program

# Each defines `f[N](p: f64[N]) -> f64`, whose work is linear in `N`.
LINEAR = {
    "gather": "fn f[N](p: f64[N]) -> f64 = +/tabulate(N, |i| sin(p[i * 7 % N]) * p[i])",
    "gather in a branch": """
        fn f[N](p: f64[N]) -> f64 =
            fold(0.0, |s, i| if i % 3 == 0 { s * p[i / 2] } else { s + 1.0 }, 0..N)
    """,
    "gather through helpers": """
        fn read[N](p: f64[N], i: i32) -> f64 = p[i * 7 % N] * p[i]
        fn via[N](p: f64[N], i: i32) -> f64 = sin(read(p, i))
        fn f[N](p: f64[N]) -> f64 = +/tabulate(N, |i| via(p, i))
    """,
    "one tensor passed twice": """
        fn read[N](p: f64[N], q: f64[N], i: i32) -> f64 = p[i * 7 % N] * q[i]
        fn f[N](p: f64[N]) -> f64 = +/tabulate(N, |i| read(p, p, i))
    """,
    "a row passed to a helper": """
        fn read[N](row: f64[N], i: i32) -> f64 = row[i] * row[i]
        fn f[N](p: f64[N]) -> f64 { let m = [p, p]; +/tabulate(N, |i| read(m[i % 2], i)) }
    """,
    "a column": """
        fn f[N](p: f64[N]) -> f64 { let m = [p, p]; +/tabulate(N, |i| */m[.., i]) }
    """,
    "a tensor carried unchanged": """
        fn f[N](p: f64[N]) -> f64 = fold((p, 0.0), |(q, s), i| (q, s + q[i] * q[i]), 0..N).1
    """,
    "updates in place": """
        kernel f[N](p: f64[N]) -> f64 {
            let mut a = p
            for i in 1..N { if a[i] > 0.3 { a[i] = sin(a[i - 1]) * a[i] } }
            +/a
        }
    """,
    "updates through &mut": """
        kernel step[N](a: &mut f64[N], i: i32) -> f64 { a[i] = a[i - 1] * a[i]; a[i] * a[0] }
        kernel f[N](p: f64[N]) -> f64 {
            let mut a = p
            let mut s = 0.0
            for i in 1..N { s += step(&mut a, i) }
            s
        }
    """,
    "updates until done": """
        kernel step[N](a: f64[N], i: i32) -> f64[N] { let mut b = a; b[i] *= b[i - 1]; b }
        fn f[N](p: f64[N]) -> f64 =
            +/iterate_until((p, 1), |(a, i)| (step(a, i), i + 1), |(a, i)| i >= N, N).0
    """,
    "recursion over indices": """
        fn from[N](p: f64[N], i: i32) -> f64 = if i == N { 0.0 } else { sin(p[i] * from(p, i + 1)) }
        fn f[N](p: f64[N]) -> f64 = from(p, 0)
    """,
    "recursion inside a loop with an exit": """
        fn from[N](p: f64[N], i: i32) -> f64 =
            if i == N { 0.0 } else { iterate_until(p[i], |s| s * from(p, i + 1), |s| true, 5) }
        fn f[N](p: f64[N]) -> f64 = from(p, 0)
    """,
    "a chain-shaped tree": """
        enum Tree { Leaf(f64), Node(Tree, Tree) }
        fn value[N](p: f64[N], t: Tree) -> f64 = match t {
            Leaf(v) => v
            Node(l, r) => tanh(p[0] * value(p, l) + value(p, r))
        }
        fn f[N](p: f64[N]) -> f64 = value(p, fold(Leaf(0.5), |t, v| Node(t, Leaf(v)), p))
    """,
}
DERIVATIVES = """
@grad(p) fn gradient[N](p: f64[N]) -> f64[N] = f(p)
@grad(p) fn second[N](p: f64[N]) -> f64[N] = +/gradient(p)
"""


def differentiated(program, name):
    return with_big_stack(pipeline.differentiated, program.db, program.entry(name))[0]


def work(function, size):
    counted = interpret.Work()
    interpret.run(function, [size, np.linspace(0.1, 0.9, size)], work=counted)
    return counted.total


@pytest.mark.parametrize("kind", LINEAR)
@pytest.mark.parametrize("name", ["gradient", "second"])
def test_ten_times_the_input_is_ten_times_the_work(kind, name):
    function = differentiated(Program(text=LINEAR[kind] + DERIVATIVES), name)
    assert work(function, 400) < 11 * work(function, 40)


def test_a_tree_ten_thousand_deep_costs_a_small_multiple():
    program = Program(text=LINEAR["a chain-shaped tree"] + DERIVATIVES)
    plain, gradient = (work(differentiated(program, name), 10_000) for name in ("f", "gradient"))
    assert gradient < 5 * plain


def nested_branches(depth):
    body = "x"
    for level in range(depth):
        body = f"if x < {level}.5 {{ x }} else {{ sin({body}) * x }}"
    return f"fn f(x: f64) -> f64 = {body}"


def doubling_calls(depth):
    chain = [f"fn f{k}(x: f64) -> f64 = f{k + 1}(x) * f{k + 1}(sin(x))" for k in range(depth)]
    return "\n".join([*chain, f"fn f{depth}(x: f64) -> f64 = x", "fn f(x: f64) -> f64 = f0(x)"])


@pytest.mark.parametrize("source", [nested_branches, doubling_calls])
def test_a_derivative_grows_in_step_with_its_source(source):
    def size(depth):
        program = Program(text=source(depth) + "\n@grad(x) fn d(x: f64) -> f64 = f(x)")
        functions = reachable(differentiated(program, "d"))
        return sum(1 + len(i.results) for f in functions for i in instrs_in(f.body.instrs))

    assert size(30) < 2.5 * size(15)
