"""Differentiation says which variables carry a derivative, and which lines compute it."""

from functools import cache

import pytest

from esque import pipeline
from esque.base.stack import with_big_stack
from support.programs import Program

LOSS = """
fn loss[N](w: f32[N], x: f32[N], y: f32) -> f32 {
    let pred = +/(w .* x)
    let err = pred - y
    err * err
}
@grad(w) fn d[N](w: f32[N], x: f32[N], y: f32) -> f32[N] = loss(w, x, y)
"""
CUTS = """
fn f(x: f32, c: f32, n: i32) -> f32 {
    let scale = c * 2
    let steps = floor(x)
    let gate = x * 3
    let spare = x * x
    let total = iterate(n, x, |s| s * scale + steps)
    if gate > 0 { total } else { 0.0 }
}
@grad(x) fn d(x: f32, c: f32, n: i32) -> f32 = f(x, c, n)
"""
FIELDS = """
struct P { gain: f32, shift: f32, spare: f32 }
@grad(p) fn d(p: P, x: f32) -> P = sin(p.gain * x) * exp(p.shift)
"""
LOOP = """
@grad(x) kernel d[N](x: f32[N]) -> f32[N] {
    let mut total = 0.0
    for i in 0..N {
        let term = sin(x[i])
        total = total * 0.5 + term
    }
    total
}
"""
CARRIED = """
@grad(a) fn d[N](a: f32[2], x: f32[N, 2]) -> f32[2] = sum(scan(a, |h, row| tanh(h .* row), x))
"""
NAMESAKES = """
fn first(v: f32) -> f32 { let t = sin(v)\n t * t }
fn second(v: f32) -> f32 { let t = exp(v)\n log(t + 1) }
@grad(a, b) fn d(a: f32, b: f32) -> (f32, f32) = first(a) * second(b)
"""
TANGENTS = "@jvp(x) fn d(x: f32, dx: f32) -> f32 { let u = sin(x)\n let v = exp(u)\n v * v * u }"
MUTATED = """
kernel add_to(out: &mut f32[2], v: f32, k: f32) { out[0] += v * k }
@grad(p) kernel d(p: f32, q: f32[2]) -> f32 {
    let mut acc: f32[2] = zeros(2)
    add_to(&mut acc, p, 2)
    +/map(acc, q, |l, r| l * r)
}
"""
NESTED = "fn d(a: f32, b: f32) -> f32 = grad(|t| { let u = t * b\n u * u }, a)"


@cache
def printed(source):
    program = Program(text=source)
    return with_big_stack(pipeline.gradient_source, program.db, program.entry("d"))


def path(variable):
    return f"{variable.binding[0].name}.{variable.name}"


def derivation(source, name):
    return next(found for v, found in printed(source).derivations.items() if path(v) == name)


@pytest.mark.parametrize(
    ("source", "name", "kind", "expected"),
    [
        (LOSS, "loss.err", "adjoint", ["let d_err = 2.0 * err"]),
        (LOSS, "loss.w", "adjoint", ["d_err .* x"]),
        (FIELDS, "d.p_gain", "adjoint", ["d_p_gain ="]),
        (LOOP, "d.x", "adjoint", ["d_total * cos(x[i])"]),
        (CARRIED, "d.h", "adjoint", ["let mut d_h", "d_h = "]),
        (NAMESAKES, "first.t", "adjoint", ["2.0 *"]),
        (NAMESAKES, "second.t", "adjoint", ["1.0 /"]),
        (TANGENTS, "d.u", "tangent", ["cos(x)"]),
    ],
)
def test_the_lines_of_a_derivative(source, name, kind, expected):
    text = printed(source).text.split("\n")
    lines = [text[number] for number in derivation(source, name).lines[kind]]
    assert len(lines) == len(expected), "\n".join([*lines, "", *text])
    assert all(part in line for part, line in zip(expected, lines)), lines


@pytest.mark.parametrize(
    ("source", "name", "giver"), [(LOSS, "loss.pred", "loss.err"), (LOOP, "d.term", "d.total")]
)
def test_an_adjoint_that_is_handed_on_has_no_line(source, name, giver):
    found = derivation(source, name)
    assert (found.lines, list(map(path, found.passed_from))) == ({}, [giver])


@pytest.mark.parametrize(
    ("source", "name", "status"),
    [
        (CUTS, "f.scale", "constant"),
        (CUTS, "f.steps", "constant"),
        (CUTS, "f.gate", "unused"),
        (CUTS, "f.spare", "unused"),
        (CUTS, "f.n", "not differentiable"),
        (FIELDS, "d.p_spare", "unused"),
    ],
)
def test_why_a_variable_has_no_derivative(source, name, status):
    assert derivation(source, name).status == status


@pytest.mark.parametrize(
    ("source", "names"),
    [
        (LOSS, {"w", "pred", "err"}),
        (CUTS, {"x", "total", "s"}),
        (MUTATED, {"out", "v", "p", "acc", "l"}),
        (NESTED, {"t", "u"}),
    ],
)
def test_active_variables(source, names):
    found = printed(source).derivations.items()
    assert {variable.name for variable, each in found if each.status == "active"} == names
