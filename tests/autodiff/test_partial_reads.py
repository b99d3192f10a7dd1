"""Steps that touch only part of a tensor have gradients that do too, and that are right."""

import numpy as np
import pytest

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.errors import RunError
from esque.ir import interpret
from support.native import compiled
from support.programs import Program

HELPERS = """
struct Pair[N] { a: f64[N], b: f64[N] }
enum Maybe[N] { Some(f64[N]), None }
enum State[N] { Full(f64[N], f64), One(f64), Empty }
fn flip[N](x: f64[N]) -> f64[N] = reverse(x)
fn pick[N](c: bool, x: f64[N], y: f64[N]) -> f64[N] = if c { x } else { y }
fn both[N](x: f64[N], i: i32) -> f64 = x[i] * flip(x)[0]
fn share[N](x: f64[N], i: i32) -> f64 = x[i] / norm(x)
fn find[N](x: f64[N], i: i32) -> Maybe[N] = if i % 3 == 0 { None } else { Some(reverse(x)) }
fn field[N](o: Maybe[N], i: i32) -> f64 = match o { Some(x) => x[i] * x[0], None => 0.5 }
fn rescaled[N](a: f64[N], i: i32) -> f64[N] = if i == 3 { a ./ norm(a) } else { a }
@noinline kernel rescale[N](a: &mut f64[N], i: i32) -> unit { if i == 3 { a = a ./ norm(a) } }
fn seldom[N](a: f64[N], i: i32) -> f64 = fold(0.5, |s, k| s * norm(a), 0..i / (N - 1))
kernel advance[N](state: State[N], i: i32) -> State[N] {
    match state {
        Full(old, t) => { let mut a = old; a[i] *= sin(a[i - 1] + t); Full(rescaled(a, i), sin(t)) }
        One(v) => One(v * v)
        Empty => state
    }
}
@grad(p) fn gradient[N](p: f64[N]) -> f64[N] = f(p)
@grad(p) fn second[N](p: f64[N]) -> f64[N] = +/gradient(p)
fn tangent[N](p: f64[N]) -> f64 = jvp(|x| f(x), p, p).1
"""

# Terms of a sum over `i`, where `p` and `q` are vectors and `m` has them as its rows.
VIEWS = {
    "reverse": "reverse(p)[i * 7 % N]",
    "transpose": "transpose(m)[i, i % 2] + */transpose(m)[i]",
    "slices": "p[i..N][0] * p[0..i + 1][i / 2]",
    "reshape": "reshape(m, 2 * N)[i + 3] * reshape(m, N, 2)[i, 1]",
    "broadcast": "broadcast(p, 0, 5)[i % 5, i] * broadcast(q, 1, N)[i, i]",
    "joins": "concat([0.0], p, q)[2 * i] * [p, q][i % 2][i]",
    "if": "{ let src = if p[i] > 0.52 { reverse(p) } else { q }; src[i] * src[0] }",
    "match": "{ let src = match i % 3 { 0 => p, 1 => q, _ => reverse(q) }; src[i] }",
    "element-wise": "select(i % 2 == 0, p, q .* q[i])[N - 1 - i]",
    "the library's": "relu(p .* q[i] .- 0.2)[i / 2] * clamp(m, q .- 1.0, 0.7 + p[i] / 9.0)[0, i]",
    "tabulate": "map(reverse(p), |v| v * q[i])[i / 2] * outer(p, q)[i, i / 2]",
    "several elements": "*/reverse(p)[[i, 0]] + */reverse(concat(p, q))[i..i + 3]",
    "views of views": "reverse(transpose(reshape(concat(reverse(p), q), 2, N)))[i][1]",
    "an inner loop": "{ let r = reverse(p); fold(0.0, |s, j| s + r[j], 0..i % 3) }",
    "helpers": "both(flip(p), i) * both(pick(i % 2 == 0, p, q), i) * pick(i < 4, q, p)[i]",
    "a struct": "{ let s = if i % 2 == 0 { Pair(p, q) } else { Pair(q, p) }; s.a[i] * s.b[0] }",
    "an enum": "field(find(p, i), i) * field(find(q, i + 1), i) * field(Some(q), i)",
    "rarely made": "{ let src = if i == 3 { p ./ norm(p) } else { q }; src[i] }",
    "rarely read": "{ let r = reverse(p); if i == 3 { dot(r, q) } else { r[i] } }",
    "seldom read": "{ let r = m[i % 2]; fold(r[i], |s, k| s * norm(r), 0..i / (N - 1)) }",
    "invariants": "(p[i] - mean(p)) * softmax(q)[i] + share(p, i) * share(q, i)",
    "after a check": '{ assert(p[i] > 0.0, "positive"); p[i] / norm(q) }',
}

# Statements that follow an update of `a[i]`.
STEPS = {
    "a view of it": "let src = if i % 2 == 0 { reverse(a) } else { p }; a[i] += src[i] * src[0]",
    "a branch": "if i == N / 2 { a = a ./ norm(a) }",
    "nested branches": "if i % 2 == 0 { if i == 4 { s += dot(a, a) } else { s += a[i] * a[0] } }",
    "a match": "match i { 3 => { a = a .* a }, 5 => { s += norm(a) }, _ => {} }",
    "a loop that reads": "for k in 0..i / (N - 1) { for j in 0..N { s += a[j] * a[j] } }",
    "a loop that writes": "for k in 0..i / (N - 1) { a = a ./ norm(a) }",
    "helpers that write": "rescale(&mut a, i); rescale(&mut a, i + 1)",
    "helpers that read": "s += seldom(a, i) * seldom(a, i - 1)",
    "a later read": "let b = rescaled(a, i); s += a[i] * a[0]; a = b",
}


def summed(term):
    return f"""fn f[N](p: f64[N]) -> f64 {{
        let q = sin(p)
        let m = [p, q]
        +/tabulate(N, |i| sin({term}))
    }}"""


def stepped(statement):
    return f"""kernel f[N](p: f64[N]) -> f64 {{
        let mut a = p
        let mut s = 0.0
        for i in 1..N {{ a[i] = tanh(a[i] * a[i - 1] + 0.3); {statement} }}
        dot(a, p) + s
    }}"""


UPDATES = {name: stepped(statement) for name, statement in STEPS.items()}
UPDATES["an array in an enum"] = """
    fn f[N](p: f64[N]) -> f64 = match fold(Full(p, p[0]), |state, i| advance(state, i), 1..N) {
        Full(a, t) => t * +/a
        _ => 0.0
    }"""
SOURCES = {name: summed(term) for name, term in VIEWS.items()} | UPDATES


def differentiated(program, name):
    return with_big_stack(pipeline.differentiated, program.db, program.entry(name))[0]


def run(function, x, work=None):
    return interpret.run(function, [len(x), x], work=work)[0]


def work(function, size):
    run(function, np.linspace(0.1, 0.9, size), counted := interpret.Work())
    return counted.total


@pytest.mark.parametrize("kind", SOURCES)
def test_derivatives_are_right_and_take_linear_work(kind):
    program = Program(text=SOURCES[kind] + HELPERS)
    f, gradient, second, tangent = (
        differentiated(program, name) for name in ("f", "gradient", "second", "tangent")
    )
    x, step = np.linspace(0.1, 0.9, 7), 1e-6 * np.cos(np.arange(7))
    slopes = run(gradient, x)
    assert 2 * slopes @ step == pytest.approx(run(f, x + step) - run(f, x - step), rel=1e-6, abs=0)
    change = (run(gradient, x + step) - run(gradient, x - step)).sum()
    assert 2 * run(second, x) @ step == pytest.approx(change, rel=1e-6, abs=0)
    assert run(tangent, x) == pytest.approx(slopes @ x)
    text = with_big_stack(pipeline.gradient_source, program.db, program.entry("gradient")).text
    np.testing.assert_allclose(run(differentiated(Program(text=text), "gradient"), x), slopes)
    for derivative in (gradient, second, tangent):
        assert work(derivative, 80) < 10 * work(derivative, 10)


@pytest.mark.parametrize("kind", UPDATES)
def test_an_array_is_saved_only_by_the_steps_that_read_it_all(kind):
    gradient, x = compiled(UPDATES[kind] + HELPERS, "gradient"), np.linspace(0.1, 0.9, 2000)
    assert gradient.usage(x).peak_bytes < 50 * x.nbytes


@pytest.mark.parametrize(
    "term",
    [
        "reverse(p)[i + 1]",
        "p[0..2][i]",
        "p[2..N][i - 1]",
        "p[1..N + i][0]",
        "broadcast(p, 0, 3)[i, 0]",
        "reshape(m, 2, N)[0, 2 * i]",
        "reshape(m, i + 1, N)[0, 0]",
        "concat(p, q)[3 * i]",
        "[p, q][i][0]",
        "tabulate(i, |j| p[j])[2]",
        "(p[0..N - i] as f64[N])[0]",
    ],
)
def test_a_view_that_is_not_made_still_fails_as_the_function_does(term):
    program, messages = Program(text=summed(term) + HELPERS), []
    for name in ("f", "gradient"):
        with pytest.raises(RunError) as error:
            run(differentiated(program, name), np.ones(7))
        messages.append(str(error.value))
    assert messages[0] == messages[1]


def test_work_moved_out_of_a_loop_without_steps_leaves_no_trace():
    source = """@grad(p) fn f[N](p: f64[N], n: i32) -> f64[N] =
        fold(0.0, |s, i| s + p[i] * +/exp(p[0..5]), 0..n)"""
    for size in (2, 5):
        assert not compiled(source)(np.full(size, 1000.0), 0).any()
