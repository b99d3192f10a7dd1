import json
from xml.etree import ElementTree

import pytest

from support.command import ESQUE, esque, spawn, succeeds, write


def outcomes(source, *flags):
    ran = esque("test", write("t.esq", source), "--format=json", *flags)
    assert ran.out, ran.err
    found = {case["name"]: case for case in json.loads(ran.out)}
    assert ran.status == any(case["status"] == "failed" for case in found.values())
    return found


def statuses(source):
    return {name: case["status"] for name, case in outcomes(source).items()}


CUBE = """
fn cube[N](x: f32[N]) -> f32[N] = x .* x .* x
@custom_vjp(cube) fn back[N](x: f32[N], y: f32[N], dy: f32[N]) -> f32[N] = 3.0 .* x .* x .* dy
@grad(x) fn d[N](x: f32[N]) -> f32[N] = +/cube(x)
"""


def test_a_right_rule_passes():
    assert statuses(CUBE) == {"back": "passed", "d": "passed"}


def test_a_slightly_wrong_rule_fails_with_the_derivative_that_uses_it():
    found = outcomes(CUBE.replace("3.0", "3.001"))
    assert [case["status"] for case in found.values()] == ["failed", "failed"]
    assert "the worst element is x[" in found["back"]["message"]


@pytest.mark.parametrize(
    ("source", "worst"),
    [
        (  # one element among thousands
            """fn f(x: f32[3000]) -> f32 = +/x
            @custom_vjp(f) fn rule(x: f32[3000], y: f32, dy: f32) -> f32[3000] =
                tabulate(3000, |i| if i == 1234 { 0.0 } else { dy })""",
            "x[1234]",
        ),
        (  # right only when the cotangent is 1
            """fn f(x: f32) -> f32 = x * x
            @custom_vjp(f) fn rule(x: f32, y: f32, dy: f32) -> f32 = 2.0 * x""",
            "x",
        ),
        (  # wrong in a branch that few inputs reach
            """fn f(x: f32) -> f32 = if x > 10.0 { 2.0 * x } else { x }
            @custom_vjp(f) fn rule(x: f32, y: f32, dy: f32) -> f32 = dy""",
            "x",
        ),
        (  # NaN where the slope is plain
            """fn f(x: f32) -> f32 = x * x
            @custom_vjp(f) fn rule(x: f32, y: f32, dy: f32) -> f32 = 2.0 * dy * exp(log(x))""",
            "x",
        ),
        (
            """fn f[T: Float](a: T, b: T) -> T[2] = [a, a * b]
            @custom_jvp(f) fn rule[T: Float](a: T, b: T, da: T, db: T) -> T[2] = [da, da * b]""",
            "b, in result[1]",
        ),
    ],
)
def test_a_wrong_rule_is_caught(source, worst):
    case = outcomes(source)["rule"]
    assert case["status"] == "failed" and f"the worst element is {worst}\n" in case["message"]


def test_valid_inputs_are_found_and_kinks_are_not_blamed():
    found = statuses("""
        struct Dense[I, O] { w: f32[I, O], b: f32[O], k: i32 }
        enum Rose[D] { Tip(f32[D]), Branch[K](Rose[D][K]) }
        fn energy[D](r: Rose[D]) -> f32 = match r {
            Tip(v) => +/(v .* v)
            Branch(kids) => sin(+/map(kids, energy))
        }
        @grad(r) fn tree[D](r: Rose[D]) -> Rose[D] = energy(r)
        @grad(p) fn record[I, O](p: Dense[I, O], x: f32[I]) -> Dense[I, O] =
            relu(x @ p.w .+ p.b)[p.k]
        @grad(x) fn positive[N](x: f32[N]) -> f32[N] = +/log(x .- 1.0)
        @grad(y) fn sizes[N, K](x: f32[N], k: f32[K], y: f32[N-K-9]) -> f32[N-K-9] = y[0] * x[0]
        @grad(x) fn gather[N, M](x: f32[N], at: i32[M]) -> f32[N] = +/(x[at] .* x[at])
        @grad(x) fn kinks[N](x: f32[N]) -> f32[N] = max/abs(x) + +/(x .- floor(x .* 1000.0))
        @grad(a) fn definite[N](a: f64[N, N]) -> f64[N, N] = sum(cholesky(a))
        @grad(x) fn overflows(x: f64) -> f64 = tanh(exp(x * x * 0.1) * x)
        @grad(x) fn cut(x: f32) -> f32 = x * stop_gradient(x)
        @jvp(x) fn forward(x: f32, dx: f32, n: i32) -> f32[n] = tabulate(n, |i| sin(x * i as f32))
        @grad(x) fn second(x: f32) -> f32 = cut(x) * sin(x)
    """)
    assert len(found) == 11 and set(found.values()) == {"passed"}, found


def test_an_inexact_rule_is_allowed_and_not_held_against_its_callers():
    source = """
        fn snap(x: f32) -> f32 = round(x)
        @custom_vjp(snap) @allow(inexact_gradient)
        fn through(x: f32, y: f32, dy: f32) -> f32 = dy
        @grad(x) fn d(x: f32) -> f32 = x * snap(x)
    """
    assert statuses(source) == {"through": "skipped", "d": "passed"}
    unmarked = source.replace("@allow(inexact_gradient)", "")
    assert statuses(unmarked) == {"through": "failed", "d": "failed"}


BARE = """
fn step[N](f: fn(f32[N]) -> f32, x: f32[N]) -> f32[N] = x .- grad(f, x)
fn captures[N](x: f32[N], k: i32) -> f32[N] = iterate(3, x, |w| grad(|v| cube(v .* x)[k], w))
fn hands_over[N](x: f32[N]) -> f32[N] = step(|v| +/cube(v), x)
fn second_of_two(x: f32[2]) -> f32[2] = grad(|v| +/sin(v), x) .+
    vjp(cube, x, x).1
fn curved(x: f32[2]) -> f32[2, 2] = hessian(|v| +/cube(v), x)
fn apart(x: f32[2]) -> f32[2] = grad(|v| +/v, hands_over(x))
fn only_calls(x: f32[2]) -> f32[2] = hands_over(x)
"""


def test_a_derivative_in_an_expression_is_checked():
    wrong = {"back", "d", "captures", "hands_over", "second_of_two", "curved"}
    assert statuses(CUBE + BARE) == dict.fromkeys({*wrong, "apart"}, "passed")
    found = outcomes(CUBE.replace("3.0", "3.001") + BARE)
    assert {name for name, case in found.items() if case["status"] == "failed"} == wrong
    assert found["second_of_two"]["message"].startswith("the derivative on line 10: differs")


def test_no_valid_input_is_said():
    write("t.esq", '@grad(x) fn d(x: f32) -> f32 { assert(x == 42.0, "only 42"); x * x }')
    printed = succeeds(esque("test", "t.esq"))
    assert "no valid input" in printed and "only 42" in printed and printed.endswith("1 skipped\n")


def test_an_input_on_which_the_function_never_ends_is_dropped(monkeypatch):
    monkeypatch.setattr("esque.testing.random_checks._CALL_SECONDS", 0.1)
    source = """@grad(x) fn d(x: f64) -> f64 =
        iterate_until(1.0, |r| (r + x / r) / 2.0, |r| abs(r * r - x) < 1e-9, 1_000_000_000_000_i64)
    """
    assert statuses(source) == {"d": "passed"}


TESTS = """\
@test fn holds() -> bool = 1 + 1 == 2
@test fn wrong() -> bool = 1 + 1 == 3
@test fn stops() -> bool { assert(false, "<a> & \\x01"); true }
@grad(a) @grad(b) fn d(a: f32, b: f32) -> f32 = a * b
"""


def test_tests_and_their_junit_report():
    write("broken.esq", "fn f() -> i32 = nope")
    status, out, _ = esque("test", write("t.esq", TESTS), "broken.esq", "--junit", "out/j.xml")
    assert status == 1 and out.endswith("3 passed, 3 failed\n")
    report = ElementTree.parse("out/j.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("6", "3")
    failures = {c.get("name"): c[0].text for c in report.iter("testcase") if len(c)}
    assert list(failures) == ["wrong", "stops", "compiles"] and "<a> &" in failures["stops"]


def test_choosing_and_listing():
    assert list(outcomes(TESTS, "--only", "d", "--only=holds")) == ["holds", "d_a", "d_b"]
    listed = json.loads(succeeds(esque("test", "t.esq", "--list", "--format=json")))
    assert listed[1] == {"file": "t.esq", "name": "wrong", "kind": "test", "line": 2, "column": 10}
    assert esque("test", "t.esq", "--only", "hold").status == 2
    annotated = esque("test", "t.esq", "--only=wrong", "--format=github").out
    assert "\n::error file=t.esq,line=2," in annotated


def test_what_a_test_prints_stays_out_of_the_json():
    write("t.esq", "@test @io fn talks() -> bool = print_i32(5) == 5")
    status, out, err = spawn(*ESQUE, "test", "t.esq", "--format=json")
    assert (status, json.loads(out)[0]["status"], err) == (0, "passed", "5\n")
