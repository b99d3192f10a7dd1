"""What the messages advise is valid esque, computes the right thing, and is said once."""

import re

import numpy as np
import pytest
from scipy import linalg, special

import esque
from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque.frontend.messages.numpy_names import ADVICE, RENAMED
from esque_syntax.diagnostics import apply_edits
from support.checking import codes, diagnostics

X = np.array([-0.5, 0.25, 0.75])
M = np.array([[2.0, 1, 0], [1, 3, 1], [0, 1, 4]])
EXPECTED = {
    **{name: getattr(np, name)(X) for name in ("sinh", "cosh", "exp2", "ones_like", "cumprod")},
    **{name: getattr(np, name)(X) for name in ("arcsin", "arccos", "arctan", "arctanh", "arcsinh")},
    **{name: getattr(np, name)(X) for name in ("diff", "std", "var")},
    **{name: getattr(np, name)(M) for name in ("diag", "trace", "tril", "triu")},
    "einsum": M @ X,
    "linspace": np.linspace(1, 2, 5),
    "inv": np.linalg.inv(M),
    "logdet": np.linalg.slogdet(M)[1],
    **{name: getattr(special, name)(X) for name in ("digamma", "erfc", "log_expit", "exp10")},
    **{name: getattr(np, name)(X) for name in ("sinc", "median")},
    "trigamma": special.polygamma(1, X),
    "softmin": special.softmax(-X),
    "elu": np.where(X > 0, X, np.expm1(X)),
    "silu": X * special.expit(X),
}


@pytest.mark.parametrize("name", EXPECTED)
def test_the_formula_for_a_missing_function_is_right(name):
    formula = next(
        text for text in re.findall("`(.*?)`", ADVICE[name]) if "(" in text or "[" in text
    )
    shape = (
        "N-1"
        if name == "diff"
        else ", ".join("n" if name == "linspace" else "N" for _ in np.shape(EXPECTED[name]))
    )
    parameters = "x: f32[N], v: f32[N], m: f32[N, N], a: f32, b: f32, n: i32"
    f = esque.compile(f"fn f[N]({parameters}) -> f32[{shape}] = {formula}").f
    np.testing.assert_allclose(f(X, X, M, 1, 2, 5), EXPECTED[name], rtol=1e-5)


def in_function(body):
    return f"fn f[N](v: f32[N], t: (i32, i32)) -> unit {{\n{body};\n}}"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (in_function("cosh(v)"), "exp(-x)"),
        (in_function("std(v)"), "sqrt(mean("),
        (in_function("let steps = 9; let dt = 1.0 / steps; 0..steps"), "an earlier use"),
        (in_function("ones(t.0) .+ ones(t.0)"), "bind it with `let`"),
        (in_function("let s = v[0]\n-v[1]\ns"), "to subtract"),
        (in_function("if N > 0 { v } else { 0 }"), "ones(n)"),
        (in_function("layers.dense(v)"), "`import layers`"),
        (in_function("let diffs = v; diff"), "did you mean `diffs`"),
        ("import gone\n@grad(x) fn d(x: f32) -> f32 = gone.f(x)", "beside this file"),
        ("import gone\nfn d(x: f32) -> f32 = grad(|y| gone.f(y), x)", "beside this file"),
        ("fn f[T](x: T) -> T = x + x", "may be any type"),
        ("enum E { A }\nfn f(e: E) -> bool = e == A", "`match`"),
        ("@grad(a) @grad(b) fn d(a: f32, b: f32) -> f32 = a * b\nfn f() -> f32 = d(1, 2)", "tuple"),
    ],
)
def test_a_mistake_gets_one_message_with_advice(text, advice):
    (found,) = diagnostics(text)
    assert advice in found.help


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("v[-1]", "v[N-1]"),
        ("v[N]", "v[N-1]"),
        ("v[1..-1]", "v[1..N-1]"),
        ("v[0] * (t.0 + 1)", "v[0] * (t.0 + 1) as f32"),
        ("sqrt((t.0) + (t.1))", "sqrt(((t.0) + (t.1)) as f32)"),
        ("v[-2..]", "v[N-2..]"),
        ("v |> sum as i32", "(v |> sum) as i32"),
    ],
)
def test_a_fix_gives_what_was_meant(wrong, right):
    (found,) = diagnostics(in_function(wrong))
    assert apply_edits(in_function(wrong), found.fixes[0].edits) == in_function(right)
    assert codes(in_function(right)) == []


def test_a_size_that_cannot_be_written_is_not_suggested():
    (found,) = diagnostics(in_function("ones(t.0)[-1]"))
    assert (found.code, found.fixes) == ("W0303", ())
    (found,) = diagnostics("fn g[K](v: f32[2*K]) -> f32 = +/v\nfn f(v: f32[5]) -> f32 = g(v)")
    assert (found.code, found.fixes) == ("E0302", ())


LIBRARY = with_big_stack(Database().library)
TORCH = "selu celu glu prelu conv3d max_pool1d avg_pool2d binary_cross_entropy logcumsumexp addmm"


def test_another_librarys_function_is_not_taken_for_a_misspelling():
    theirs = {
        *TORCH.split(),
        *(n for m in (np, np.linalg, np.random, special, linalg) for n in dir(m)),
    }
    theirs = sorted(n for n in theirs - {*LIBRARY, *RENAMED} if n[0].islower() and len(n) > 2)
    assert {"expm", "erfcx", "digamma", "gamma", "cov", "nanmax"} <= {*theirs}
    corrected = []
    for start in range(0, len(theirs), 150):
        calls = (f"{name}(1.0);" for name in theirs[start : start + 150])
        found = diagnostics(f"fn _f() {{ {' '.join(calls)} }}")
        corrected += [(each.message, each.help) for each in found if "did you mean" in each.help]
    assert corrected == []


def test_no_advice_is_about_a_function_that_exists():
    assert not LIBRARY.keys() & {*ADVICE, *RENAMED}


@pytest.mark.parametrize(
    ("wrong", "advice"),
    [
        ("std.digamma(v)", "`polygamma(0, x)`"),
        ("map(v, digamma)", "`polygamma(0, x)`"),
        ("v |> expm", "matrices"),
        ("v as f16", "`f32` and `f64`"),
        ("let n: i128 = 1", "64 bits"),
        ("v as f23", "did you mean `f32`"),
        ("sigmod(v)", "did you mean `sigmoid`"),
        ("softmaxx(v)", "did you mean `softmax`"),
        ("std.tahn(v)", "did you mean `tanh`"),
    ],
)
def test_only_a_slip_is_corrected(wrong, advice):
    (found,) = diagnostics(in_function(wrong))
    assert advice in found.help


@pytest.mark.parametrize(
    ("call", "takes"),
    [("layer_norm()", "1 to 3"), ("solve_triangular(v)", "2 or 3"), ("solve(v)", "2")],
)
def test_a_wrong_count_names_every_form(call, takes):
    (found,) = diagnostics(in_function(call))
    assert f"takes {takes} arguments" in found.message
    assert len(found.notes) > 1 and not any("fn _" in note.message for note in found.notes)


SCALAR_FUNCTIONS = """
fn square(x: f32) -> f32 = x * x
fn scaled[T: Float](x: T, by: T) -> T = x * by
fn first[N](v: f32[N]) -> f32 = v[0]
"""


@pytest.mark.parametrize(
    ("result", "call", "expected"),
    [
        ("f32[N]", "square(x)", X * X),
        ("f32[N]", "x .+ 1 |> square", (X + 1) ** 2),
        ("f32[N]", "scaled(x, x[0])", X * X[0]),
        ("f32[N]", "scaled(x, -x)", -X * X),
        ("f32[N]", "{ let twice = |a: f32| 2 * a; twice(x) }", 2 * X),
        ("f32[N]", "first(m)", M[:, 0]),
        ("f32[N, N]", "square(m)", M * M),
        ("f32[N, N]", "scaled(2, m)", 2 * M),
        ("f32", "square(x)", X @ X),
    ],
)
def test_a_tensor_passed_to_a_function_of_its_elements_is_mapped(result, call, expected):
    text = f"{SCALAR_FUNCTIONS}fn f[N](x: f32[N], m: f32[N, N]) -> {result} = {call}"
    (found,) = diagnostics(text)
    assert "`map`" in found.help
    f = esque.compile(apply_edits(text, found.fixes[0].edits)).f
    np.testing.assert_allclose(f(X, M), expected, rtol=1e-6)
