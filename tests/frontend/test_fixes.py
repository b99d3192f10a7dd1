"""A quick fix gives the program that was meant, whatever is around it."""

import random

import numpy as np
import pytest

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque.frontend.types import Ref
from esque.ir import interpret
from esque_syntax.diagnostics import apply_edits
from support.checking import PATH, diagnostics
from support.programs import flat_arguments

DB = Database()
HEAD = "fn f[N, M, K](m: f32[N, M], w: f32[M, K], v: f32[M], k: f32, i: i32) -> unit {\n"
DENSE = "fn g[I, O](w: f32[I, O], x: f32[I]) -> f32[O] = x @ w\n"


def fixed(text):
    """After the first fix that is offered, until none is."""
    for _ in range(50):
        if not (fixes := [fix for found in errors(text) for fix in found.fixes]):
            break
        text = apply_edits(text, fixes[0].edits)
    return text


def errors(text):
    return [found for found in diagnostics(text, DB) if found.is_error]


def in_function(body):
    return f"{DENSE}{HEAD}{body};\n}}"


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("m.sum(0)[1]", "(+/[axis=0] m)[1]"),
        ("m.size(1)", "M"),
        ("k/v.prod()", "k/(*/v)"),
        ("k / m.size", "k / (N*M)"),
        ("m.maximum(0)", "max(m, 0)"),
        ("m.max(0.5)", "max(m, 0.5)"),
        ("np.dot(m, w)", "m @ w"),
        ("let a = 1 m.sum(0)[1]", "let a = 1 ; (+/[axis=0] m)[1]"),
        ("if(v).max() > 0 { }", "if max/(v) > 0 { }"),
        ("(v # twice\n + v).sum()", "sum((v # twice\n .+ v))"),
        ("let max = v; max.max()", "let max = v; std.max/max"),
        ("let exp = |x| x; np.exp(v)", "let exp = |x| x; std.exp(v)"),
        ("m .* m .* w", "(m .* m) @ w"),
        ("k ./ m @ k", "k ./ (m .* k)"),
        ("m @ k @ w", "(m .* k) @ w"),
        ("sqrt(let a = i in a)", "sqrt((let a = i in a) as f32)"),
        ("m @ transpose(w)", "m @ w"),
        ("m @ (w |> transpose)", "m @ w"),
        ("transpose(m) .+ m", "m .+ m"),
        ("let z: f32[N, M] = transpose(m .+ m)", "let z: f32[N, M] = m .+ m"),
        ("g(transpose(w), v)", "g(w, v)"),
        ("i << 1 >> 2", "shift_right(shift_left(i, 1), 2)"),
        ("k ** k ** 2", "pow(k, pow(k, 2))"),
        ("if(k) ** 2 > 0 { }", "if pow(k, 2) > 0 { }"),
        ("clamp(k, low: 0, high: 1)", "clamp(k, 0, 1)"),
        ("let PI = 3; np.pi", "let PI = 3; std.PI"),
        ("v[M // 2]", "v[M / 2]"),
    ],
)
def test_a_fix_keeps_what_is_around_it_and_inside_it(wrong, right):
    assert fixed(in_function(wrong)) == in_function(right)
    assert errors(in_function(right)) == []


@pytest.mark.parametrize(
    "wrong",
    [
        "let z: f32[N] = v",
        "let N = 2; len(m)",
        "m.argmax(0)",
        "m.sum(N)",
        "m.flip(1)",
        "m.transpose(0, 1)",
        "m.flatten(1)",
        "v.norm(1)",
        "v.clamp(max: 1, min: 0)",
        "np.random.normal(0, 1, 3)",
        "clamp(k, high: 1, low: 0)",
        "flip(m)",
        "m[..., 0]",
        "k // 2",
        "i // BATCH\n",
        "i & 1 == 0",
        "not i as f32 > 0",
    ],
)
def test_no_fix_is_offered_that_could_mean_something_else(wrong):
    assert not errors(in_function(wrong))[0].fixes


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("fn pow(x: f32) -> f32 = x ** 2", "fn pow(x: f32) -> f32 = std.pow(x, 2)"),
        ("fn max(x: f32) -> f32 = maximum(x, 0)", "fn max(x: f32) -> f32 = std.max(x, 0)"),
        (
            "kernel f() { let (outlet, a) = (1, 2); a = 3 }",
            "kernel f() { let mut (outlet, a) = (1, 2); a = 3 }",
        ),
    ],
)
def test_a_fix_is_not_misled_by_the_program_s_names(wrong, right):
    assert fixed(wrong) == right


def test_every_parameter_is_offered_for_an_unknown_one():
    text = "@grad(w) fn d(weights: f32, bias: f32, x: f32, y: f32, n: i32) -> f32 = weights * x"
    (found,) = errors(text)
    offered = [fix.edits[0].text for fix in found.fixes]
    assert offered[0] == "weights" and sorted(offered) == ["bias", "weights", "x", "y"]


def test_a_split_gradient_takes_a_free_name_and_passes_its_generics_on():
    text = "@grad(x) fn l[K](x: f32[2]) -> f32 = K * +/x\nfn dl_dx() -> f32 = 1"
    assert "fn dl_dx_2[K](x: f32[2]) -> f32[2] = l[K](x)" in fixed(text)
    assert errors(fixed(text)) == []


ARRAYS = {
    name: np.random.default_rng(0).uniform(0.5, 1.5, shape)
    for name, shape in {"k": (), "v": (3,), "s": (3, 3), "m": (2, 3), "t": (3, 2, 3)}.items()
}
PARAMETERS = "k: f64, v: f64[N], s: f64[N, N], m: f64[M, N], t: f64[N, M, N]"
# `A` and `B` are expressions, and `X` is an axis.
IDIOMS = [
    *(f"A.{name}({x})" for name in ("sum", "prod", "max", "min", "mean") for x in ("", "X")),
    *(f"np.{name}(A{x})" for name in ("sum", "prod", "max", "mean") for x in ("", ", X")),
    *(f"np.{name}(A, B)" for name in ("dot", "matmul", "maximum", "outer")),
    *(f"np.{name}(A)" for name in ("transpose", "flip", "sort", "linalg.norm", "tanh", "ravel")),
    *(f"A.{name}()" for name in ("transpose", "flatten", "copy", "cumsum")),
    *("A.T", "A.T", "A.dot(B)", "A.cumsum(X)", "A.swapaxes(0, X)", "A.reshape(-1)", "A[1]", "A[0]"),
    *("A.sum((0, X))", "A.astype(np.float64)", "A.clip(0.75, 1.25)", "np.flip(A, X)", "(A @ B)"),
    *("(A/B.size)", "(A*len(B))", "(A/B.shape[X])", "(A-B.ndim)", "(A*np.size(B, X))"),
]
ARITHMETIC = ["(A/B)", "(A*B)", "(A-B)", "(-A)", "(A + B*A)", "(A/B/k)", "(A**2)", "(k-A**2)"]


def numpy_expression(rng, depth):
    """One that NumPy can evaluate."""
    if not depth:
        return rng.choice([*ARRAYS])
    operands = {"A": numpy_expression(rng, depth - 1), "B": numpy_expression(rng, depth // 2)}
    are_tensors = all(np.ndim(evaluate(operand)) for operand in operands.values())
    while True:
        operands["X"] = rng.choice(["0", "1", "-1"])
        text = rng.choice(ARITHMETIC + IDIOMS * are_tensors).translate(str.maketrans(operands))
        try:
            if np.abs(evaluate(text)).max() < 1e6:
                return text
        except (ValueError, IndexError, TypeError, FloatingPointError):
            continue


def evaluate(text):
    with np.errstate(all="raise"):
        return eval(text, {"np": np, **ARRAYS})


@pytest.mark.parametrize("seed", range(3))
def test_nested_numpy_idioms_are_fixed_to_what_numpy_computes(seed):
    rng, mended = random.Random(seed), 0
    for _ in range(30):
        written = numpy_expression(rng, 3)
        text = fixed(f"fn f[N, M]({PARAMETERS}) -> unit {{ let value = {written} }}")
        if errors(text):
            continue
        expected = evaluate(written)
        sizes = ", ".join(map(str, np.shape(expected)))
        type = f"f64[{sizes}]" if sizes else "f64"
        text = text.replace("-> unit", f"-> {type}").removesuffix("}") + f"; value as {type} }}"
        assert errors(text) == [], f"{written}\n{text}"
        (function,) = with_big_stack(pipeline.differentiated, DB, pipeline.Entry(Ref(PATH, "f")))
        (found,) = interpret.run(function, flat_arguments(function, ARRAYS.values()))
        np.testing.assert_allclose(found, expected, 1e-9, 1e-12, err_msg=f"{written}\n{text}")
        mended += 1
    assert mended >= 20
