"""Each trap gets a warning, whose fix checks and computes what was meant."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special

import esque
from esque import explain, pipeline
from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque.frontend.infer.signatures.attributes import LINTS
from esque.frontend.types import Ref
from esque.ir import interpret
from esque_syntax.diagnostics import apply_edits
from support.checking import codes, diagnostics, rendered
from support.programs import flat_arguments

ROOT = Path(__file__).parents[2]
DB = Database()


def fixed(text, code):
    """After the first fix of each warning in turn."""
    assert codes(text) and set(codes(text)) == {code}, rendered(text)
    for _ in range(3):  # one fix may uncover another trap
        for found in diagnostics(text)[:1]:
            assert "@allow" not in found.fixes[0].title, rendered(text)
            text = apply_edits(text, found.fixes[0].edits)
    assert codes(text) == [], text + rendered(text)
    return text


def run(text, *args, name="f"):
    DB.set_text("<fixed>", text)
    (function,) = with_big_stack(
        pipeline.differentiated, DB, pipeline.Entry(Ref("<fixed>", name), ())
    )
    with np.errstate(all="ignore"):
        return interpret.run(function, flat_arguments(function, args))[0]


def assert_only_allowed(text, code):
    (found,) = diagnostics(text)
    assert found.code == code
    (fix,) = found.fixes
    assert codes(apply_edits(text, fix.edits)) == []


C = math.log(2 * math.pi)
UNTYPED = "const C = log(2.0 * PI)\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (UNTYPED + "fn f() -> f64 = C as f64", C),
        (UNTYPED + "fn f() -> f64 = (-0.5 * C) as f64", -C / 2),
        (UNTYPED + "fn f() -> f64 { let c = C; c as f64 }", C),
        (UNTYPED + "const D = C / 3.0\nfn f() -> f64 = D as f64", C / 3),
        (UNTYPED + "const D: f64 = C as f64\nfn f() -> f64 = D", C),
        (UNTYPED + "fn g(x: f32) -> f32 = -C * x\nfn f() -> f64 = C as f64", C),
        (UNTYPED + "fn g[T: Float](x: T) -> T = x * C as T\nfn f() -> f64 = g(1.0)", C),
        ("const W = [0.1, 0.2]\nfn f() -> f64 = (W as f64)[1]", 0.2),
        ("const W = [0.1, 0.2]\nfn f() -> f64 = W[0] as f64", 0.1),
        ("const W = map([1.0, 2.0], |x| exp(x))\nfn f() -> f64 = W[0] as f64", math.e),
        ("const S = 3.0 |> sigmoid\nfn f() -> f64 = S as f64", special.expit(3)),
        ("fn f() -> f64 { let h = 0.1; h as f64 }", 0.1),
        ("fn f() -> f64 { let c = log(2.0 * PI); let d = 2 * c; d as f64 }", 2 * C),
        ("kernel f() -> f64 { let mut s = 0.0; for i in 0..3 { s += 0.1 }; s as f64 }", 0.3),
    ],
)
def test_a_widened_default_gets_all_its_digits(text, expected):
    assert run(fixed(text, "W0601")) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("body", "expected"),
    [("x * C", 2 * C), ("C", C), ("0.5 * C * x", C), ("g(C)", C), ("max(C, x - 2)", C)],
)
def test_a_mismatch_with_an_untyped_constant_advises_its_type(body, expected):
    text = f"{UNTYPED}fn g(x: f64) -> f64 = x\nfn h() -> f32 = C\nfn f(x: f64) -> f64 = {body}"
    (found,) = diagnostics(text)
    assert "`const C: f64 = ...`" in found.help
    assert run(fixed(text, "E0301"), 2) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("abs(1.000000001 - 1.0) < 1e-12", False),
        ("{ let a = 1.000000001; let b = 1.0; a > b }", True),
        ("0.1234567891 == 0.1234567892", False),
        ("1.0 + 1e-10 > 1.0", True),
        ("1e-50 > 0.0", True),
        ("is_finite(-1e39)", True),
        ("16777217.0 as i32 == 16777217", True),
        ("abs(sqrt(2.0) * sqrt(2.0) - 2.0) < 1e-12", True),
        ("1e-12 > abs(1.0 / 3.0 - 0.33333333)", False),
        ("NEAR > 1.0", True),
    ],
)
def test_a_rounded_literal_is_widened(body, expected):
    text = f"const NEAR = 1.000000001\nfn f() -> bool = {body}"
    assert run(text) != expected
    assert run(fixed(text, "W0602")) == expected


@pytest.mark.parametrize(
    "body", ["x * 1.000000001", "clamp(x, 1e-12, 1.0 - 1e-12)", "log(x + 1e-300)", "min(x, 1e300)"]
)
def test_a_rounded_literal_that_must_be_an_f32_is_reported(body):
    assert_only_allowed(f"fn f(x: f32) -> f32 = {body}", "W0602")


X, LABELS = np.array([[1.0, 2, 4], [8, 16, 32]]), [2, 0]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("mean(x[0..B, labels])", 6),
        ("x[0..B, labels] |> sum", 12),
        ("{ let picked = x[0..B, labels]; -mean(2 .* picked) }", -12),
        ("sum(transpose(x)[labels, 0..B])", 12),
        ("sum([x][0, 0..=B-1, labels])", 12),
        ("+/+/x[0..B, labels]", 12),
        ("{ let row = 1.0; let k = 2.0; sum((x .* k .+ row)[0..B, labels]) }", 26),
        ("-mean(log_softmax(x)[0..B, labels])", -special.log_softmax(X, 1)[[0, 1], LABELS].mean()),
    ],
)
def test_rows_are_paired_with_their_labels(body, expected):
    text = f"fn f[B, C](x: f64[B, C], labels: i32[B]) -> f64 = {body}"
    assert run(fixed(text, "W0603"), X, LABELS) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("result", "body", "expected"),
    [
        ("f32", "sum(reshape(x, T, 2, D))", 10),
        ("f32", "x |> reshape(2 * T, D) |> sum", 10),
        ("f32[T, 2, D]", "reshape(x, T, 2, D)", [[[1, 2], [1, 2]], [[3, 4], [3, 4]]]),
    ],
)
def test_an_impossible_reshape_is_mended(result, body, expected):
    text = fixed(f"fn f[T, D](x: f32[T, D]) -> {result} = {body}", "W0604")
    assert np.array_equal(run(text, [[1, 2], [3, 4]]), expected)


@pytest.mark.parametrize(
    "value",
    ["reshape(x, T * D + 1)", "reshape(x, T + 1, D)", "reshape(y, 4, 2)", "x as f32[T, D + 1]"],
)
def test_an_impossible_shape_is_reported(value):
    assert_only_allowed(f"fn f[T, D](x: f32[T, D], y: f32[T, 3]) -> f32 = sum({value})", "W0604")


V = np.array([-800.0, 0.5, 800])
LOG_SIGMOID, LOG_SOFTMAX = special.log_expit(V), special.log_softmax(V)
SOFTPLUS = np.logaddexp(0, V)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("log(sigmoid(v))", LOG_SIGMOID),
        ("v |> std.sigmoid |> std.log", LOG_SIGMOID),
        ("-log(sigmoid(-v))", SOFTPLUS),
        ("v.-log(sigmoid(v .+ v))", V - special.log_expit(2 * V)),
        ("map(v, |a| 1-log(sigmoid(a)))", 1 - LOG_SIGMOID),
        ("{ let p = sigmoid(v)\n log(p) .+ 2 .* log(1 .- p) }", LOG_SIGMOID - 2 * SOFTPLUS),
        ("log1p(-sigmoid(v))", -SOFTPLUS),
        ("log(1 ./ (1 .+ exp(-v)))", LOG_SIGMOID),
        ("log(softmax(v))", LOG_SOFTMAX),
        ("tabulate(N, |i| log(softmax(v)[i]))", LOG_SOFTMAX),
        ("log(exp(v) ./ +/exp(v))", LOG_SOFTMAX),
        ("tabulate(N, |i| { let p = softmax(v); let q = p[i]; log(q) })", LOG_SOFTMAX),
        ("log(1 .+ exp(v))", SOFTPLUS),
        ("exp(v) ./ (1 .+ exp(v))", special.expit(V)),
        ("{ let softplus = |a| a; softplus(log(exp(v) .+ 1.0)) }", SOFTPLUS),
        ("{ let e = exp(v); log1p(e) }", SOFTPLUS),
        ("log(add(1, exp(v)))", SOFTPLUS),
        ("log(exp(v) .+ exp(-v))", np.logaddexp(V, -V)),
        ("v .- log(+/exp(v))", LOG_SOFTMAX),
        ("v .- (v |> exp |> sum |> log)", LOG_SOFTMAX),
        ("exp(v) ./ (exp(1 .- v) .+ exp(v))", special.expit(2 * V - 1)),
        ("map(v, |a| exp(a) / (exp(a) + exp(1 - a)))", special.expit(2 * V - 1)),
        ("v .- min/v .- log(+/exp(v .- min/v))", LOG_SOFTMAX),
        ("log(sigmoid(clamp(v, -900, 900)))", LOG_SIGMOID),
        ("log(1 .- sigmoid(clamp(v, -40, 40)))", -np.logaddexp(0, V.clip(-40, 40))),
        ("log(sigmoid(min(v, 900)))", LOG_SIGMOID),
        ("log(1 ./ (1 .+ -sigmoid(v)))", SOFTPLUS),
        ("{ let e = exp(v); 2 .* e ./ sum(e) }", 2 * special.softmax(V)),
    ],
)
def test_an_unstable_formula_is_respelt(body, expected):
    text = f"fn f[N](v: f64[N]) -> f64[N] = {body}"
    assert not np.allclose(run(text, V), expected)
    np.testing.assert_allclose(run(fixed(text, "W0605"), V), expected)


@pytest.mark.parametrize(
    ("formula", "shape", "result"),
    [
        ("log(1 / (1 + exp(-a)))", (), ()),
        ("log(sigmoid(-a))", (), ()),
        ("log(1 - sigmoid(a))", (), ()),
        ("log(mean(exp(v)))", (3,), ()),
        ("log(mean(exp(v)))", (2, 3), ()),
        ("log(sum(exp(v)))", (2, 3), ()),
        ("log(+/[axis=0] exp(v))", (3, 3), (3,)),
        ("log(+/[axis=0] exp(v))", (2, 3, 4), (3, 4)),
        ("exp(v) ./ +/[keep] exp(v)", (3, 3), (3, 3)),
        ("exp(v) ./ +/[axis=0] exp(v)", (3, 3), (3, 3)),
        ("exp(v) ./ +/[axis=1, keep] exp(v)", (2, 3, 4), (2, 3, 4)),
        ("pow(norm(v), 2)", (2, 3), (2,)),
    ],
)
def test_the_help_is_true_of_what_was_written_and_agrees_with_the_fix(formula, shape, result):
    takes, gives = (f"f64{[*dims] or ''}" for dims in (shape, result))
    head = f"fn f({'v' if shape else 'a'}: {takes}) -> {gives} = "
    (found,) = diagnostics(head + formula)
    written, stable = re.fullmatch("`(.*)` is `(.*)`", found.help).groups()
    assert written == formula and codes(head + stable) == []
    x = np.random.default_rng(0).normal(size=shape)
    np.testing.assert_allclose(run(head + stable, x), run(head + formula, x))
    if "mean" not in formula:
        assert fixed(head + formula, "W0605") == head + stable


@pytest.mark.parametrize(
    "formula",
    [
        "log(sigmoid(clamp(v, -10, 10)))",
        "{ let z = clamp(v, -limit, limit); log(1 .- sigmoid(z)) }",
        "log(1 .- sigmoid(min(max(v, -10), 10)))",
        "log(sigmoid(abs(v) .- 1))",
        "log(1 .- sigmoid(clamp(v as f64, -30, 30))) as f32",
        "log(map(v, predict))",
        "log(softmax(30 .* tanh(v)))",
        "log(1 .+ exp(5 .* tanh(v)))",
        "v .- log(+/exp(min/v .- v))",
        "{ let m = max(v, -v); exp(v .- m) ./ (exp(v .- m) .+ exp(-v .- m)) }",
    ],
)
def test_a_bounded_argument_is_no_trap(formula):
    predict = "fn predict(a: f32) -> f32 = sigmoid(clamp(a, -10, 10))"
    assert codes(f"{predict}\nfn f[N](v: f32[N], limit: f32) -> f32[N] = {formula}") == []


@pytest.mark.parametrize(
    "square",
    [
        "pow(norm(v), 2)",
        "v |> norm |> pow(2.0)",
        "{ let n = norm(v); n * n }",
        "0.5 * norm(v) * norm(v) * 2",
        "pow(norm(v .- 0), 2)",
        "pow(sqrt(+/(v .* v)), 2)",
    ],
)
def test_a_squared_length_gets_its_hessian(square):
    text = f"fn f(x: f64[2]) -> f64[2, 2] = hessian(|v| {square}, x)"
    assert np.array_equal(run(fixed(text, "W0605"), [0, 0]), 2 * np.eye(2))


@pytest.mark.parametrize(
    "text",
    [
        "fn f(a: f32) -> f32 { let p = sigmoid(a); let a = 2 * a; log(p) + a }",
        "kernel f(x: f32) -> f32 { let mut a = x; let p = sigmoid(a); a += 1; log(p) + a }",
        "@io fn f(a: f32) -> f32 { let p = sigmoid(print(a)); log(p) }",
        "fn f(a: f32) -> f32 = log(sigmoid(a) /* kept */)",
        "fn f(m: f32[2, 2]) -> f32[2, 2] = exp(m) ./ sum(exp(m))",
        "fn g(a: f32) -> f32 = sigmoid(a)\nfn h(a: f32) -> f32 = g(a)\n"
        "fn f(a: f32) -> f32 = log(h(a))",
        "fn f(m: f32[2, 2]) -> f32[2, 2] = log(map(m, softmax))",
        "fn f(m: f32[2, 2]) -> f32[2] = log(map(softmax(m), [1, 0], |row, k| row[k]))",
        "fn f(v: f32[2]) -> f32 = log(mean(exp(v)))",
        "fn f(v: f32[2]) -> f32[2] = log(+/[keep] exp(v))",
        "fn g(v: f32[2]) -> f32 = norm(v .- 1)\nfn f(v: f32[2]) -> f32 = pow(g(v), 2)",
    ],
)
def test_a_formula_is_not_respelt_where_that_would_change_it(text):
    assert_only_allowed(text, "W0605")


def stream(wide):
    """The sum of three draws, with the seed carried as an `i64` or not."""
    body = "let a = split_seed(s, 0); let b = split_seed(a, 0); let c = split_seed(b, 0)"
    type = "i64" if wide else "i32"
    return run(f"fn f(s: {type}) -> f64 {{ {body}; normal(a) + normal(b) + normal(c) }}", 7)


def looping(steps):
    loop = f"for i in 0..3 {{ {steps} }}"
    return f"kernel f(s: i32) -> f64 {{ let mut seed = s; let mut x = 0.0\n{loop}\nx }}"


STEP = "{ let next = split_seed(seed, 0); (next, x + normal(next)) }"


@pytest.mark.parametrize(
    "text",
    [
        looping("seed = split_seed(seed, 0); x += normal(seed)"),
        looping("let next = seed |> std.split_seed(0); x += normal(next); seed = next"),
        looping("seed = split_seed(seed, 0); x += normal(seed) + 0 * g(seed)")
        + "\nfn g(n: i32) -> f64 = 1",
        f"fn f(s: i32) -> f64 = iterate_until((s, 0.0), |(seed, x)| {STEP}, |t| t.0 == 0, 3).1",
        f"fn f(s: i32) -> f64 = iterate(3, (s, 0.0), |(seed, x)| {STEP}).1",
        f"fn f(s: i32) -> f64 {{ let (_, x) = fold((s, 0.0), |(seed, x), i| {STEP}, 0..3); x }}",
        "fn f(s: i32) -> f64 = "
        "+/scan_with(s, |seed, _| { let k = split_seed(seed, 0); (k, normal(k)) }, 0..3).1",
    ],
)
def test_a_carried_seed_is_widened(text):
    assert run(text, 7) == stream(wide=False)
    assert run(fixed(text, "W0606"), 7) == stream(wide=True)


ADVANCE = "\nfn advance(s: i32) -> i32 = split_seed(s, 0)"


@pytest.mark.parametrize(
    "text",
    [
        "fn f(s: i32, n: i32) -> i32 = iterate(n, s, |seed| split_seed(seed, 0))",
        looping("seed = split_seed(seed as i32, 0); x += normal(seed)"),
        looping("seed = split_seed(seed, 0); x += normal(if i > 0 { seed } else { s })"),
        looping("seed = advance(seed); x += normal(seed)") + ADVANCE,
        looping("seed = split_seed(seed, 1); x += normal(seed)").replace(
            "seed = s;", "seed: i32 = s;"
        ),
        looping("x += draw(&mut seed)")
        + "\nkernel draw(s: &mut i32) -> f64 { s = split_seed(s, 0); normal(s) }",
    ],
)
def test_a_carried_seed_has_a_fix_that_checks(text):
    (found,) = diagnostics(text)
    assert found.code == "W0606"
    assert codes(apply_edits(text, found.fixes[0].edits)) == []


@pytest.mark.parametrize(
    "text",
    [
        "fn f(s: i32) -> i32 = iterate(9, s, advance)" + ADVANCE,
        "fn f(s: u32, n: i32) -> f32 = "
        "if n == 0 { 0 } else { normal(s) + f(split_seed(s, 0), n - 1) }",
        "struct S { x: f32, seed: i32 }\n"
        "fn step(s: S) -> S = S(normal(s.seed), split_seed(s.seed, 1))\n"
        "fn f(s: S) -> S = iterate_until(s, step, |t| t.x > 3, 1000000)",
    ],
)
def test_a_carried_seed_is_found_through_calls(text):
    assert_only_allowed(text, "W0606")


NOISE = "\nfn noise[N](r: f32[N], seed: i32) -> f32[N] = r .* uniform(split_seed(seed, 1), N)"


@pytest.mark.parametrize(
    "body",
    [
        "map(rows, |r| r .* uniform(seed, N))",
        "rows |> map(|r: f32[N]| r .+ std.normal(seed + 1, N))",
        "map(rows, |r| { let s = split_seed(seed, 3); r .* normal(s, N) })",
        "map(0..B, rows, |i, r| r .* uniform(42, N))",
        "map(rows, |r| noise(r, seed))",
        "tabulate(B, |_| uniform(seed, N))",
        "tabulate(B, N, |i, j| uniform(seed))",
        "tabulate(B, N, |i, j| uniform(split_seed(seed, j)))",
        "tabulate(B, |i| tabulate(N, |j| normal(split_seed(seed, j))))",
        "scan(rows[0], |_, r| r .* uniform(seed, N), rows)",
        "scan_with(seed, |s, r| (s, r .* uniform(s, N)), rows).1",
        "{ let mut a = rows; for i in 0..B { a[i] = uniform(seed, N) }; a }",
        "iterate(B, rows, |a| concat(a[1..B], [uniform(seed, N)]))",
    ],
)
def test_each_step_gets_draws_of_its_own(body):
    text = f"kernel f[B, N](rows: f32[B, N], seed: i32) -> f32[B, N] = {body}{NOISE}"
    rows = np.ones((3, 4))
    assert len(np.unique(run(text, rows, 5), axis=0)) == 1
    assert len(np.unique(run(fixed(text, "W0607"), rows, 5))) == rows.size


def test_draws_are_followed_into_a_named_lambda():
    text = "fn f(m: f32[2, 3]) -> f32[2, 3] { let g = |r| r .* uniform(1, 3); map(m, g) }"
    assert_only_allowed(text, "W0607")


def test_traps_are_followed_into_other_files(tmp_path):
    (tmp_path / "layers.esq").write_text(f"{UNTYPED}fn act(a: f32) -> f32 = sigmoid(a){NOISE}")
    text = """import layers
        fn a() -> f64 = layers.C as f64
        fn b(x: f32) -> f32 = log(1 - layers.act(x))
        fn c(m: f32[2, 3], seed: i32) -> f32[2, 3] = map(m, |r| layers.noise(r, seed))"""
    found = diagnostics(text, DB, str(tmp_path / "model.esq"))
    assert [each.code for each in found] == ["W0601", "W0605", "W0607"]
    assert found[0].notes[0].file == str(tmp_path / "layers.esq")


def test_allow_silences_only_the_warning_that_it_names():
    text = "fn f(a: f32) -> f32 = log(sigmoid(a)) * 1.000000001"
    assert codes(f"@allow(unstable_formula) {text}") == ["W0602"]
    assert codes(f"@allow(rounded_literal, unstable_formula) {text}") == []
    assert codes(f"{UNTYPED}@allow(widened_float) const D = C as f64") == []


def test_the_repository_gains_no_warning():
    folders = ("examples", "benchmarks", "tests/unparse/snapshots")
    texts = {str(p): p.read_text("utf-8") for f in folders for p in (ROOT / f).rglob("*.esq")}
    for page in (ROOT / "README.md", *(ROOT / "docs").rglob("*.md")):
        blocks = re.findall(r"^```esque\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
        texts |= {f"<{page.name} {k}>": block for k, block in enumerate(blocks)}
    found = [each for path, text in texts.items() for each in diagnostics(text, DB, path)]
    assert len(texts) > 40
    assert [(each.file, each.message) for each in found if each.code in LINTS] == []


def test_the_manual_lists_every_warning():
    listed = re.findall(r"^\| (W\d+) ", (ROOT / "docs/language.md").read_text("utf-8"), re.M)
    assert listed == [code for code in explain.titles() if code.startswith("W")]


def test_a_printed_gradient_keeps_what_its_source_allows():
    m = esque.compile("@allow(unstable_formula) fn f(a: f32) -> f32 = a * log(1 + exp(a))")
    text = esque.grad(m.f, "a").source
    assert codes(text) == []
    assert codes(text.replace("@allow(unstable_formula)", "")) == ["W0605"]
