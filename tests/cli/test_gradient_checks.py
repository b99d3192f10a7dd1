"""`esque test` where random inputs are not enough: special points, solvers and `check_grad`."""

import json
from xml.etree import ElementTree

import pytest

from support.command import esque, succeeds, write


def outcomes(source, *flags):
    ran = esque("test", write("t.esq", source), "--format=json", *flags)
    assert ran.out, ran.err
    return {case["name"]: (case["status"], case["message"]) for case in json.loads(ran.out)}


CG = """
kernel matvec[N, Z](starts: i32[N+1], columns: i32[Z], values: f32[Z], x: f32[N]) -> f32[N] {
    let mut y: f32[N] = zeros(N)
    for i in 0..N {
        for k in starts[i]..starts[i + 1] { y[i] += values[k] * x[columns[k]] }
    }
    y
}

fn cg[N, Z](starts: i32[N+1], columns: i32[Z], values: f32[Z], b: f32[N]) -> f32[N] {
    let step = |(x, r, p): (f32[N], f32[N], f32[N])| {
        let q = matvec(starts, columns, values, p)
        let alpha = (r @ r) / (p @ q)
        let next = r .- alpha .* q
        (x .+ alpha .* p, next, next .+ (next @ next) / (r @ r) .* p)
    }
    iterate_until((zeros_like(b), b, b), step, |(_, r, _)| r @ r <= 1e-8 * (b @ b), 200).0
}

@custom_vjp(cg)
kernel cg_back[N, Z](
    starts: i32[N+1],
    columns: i32[Z],
    values: f32[Z],
    b: f32[N],
    x: f32[N],
    dx: f32[N],
) -> (f32[Z], f32[N]) {
    let db = cg(starts, columns, values, dx)
    let mut d_values: f32[Z] = zeros(Z)
    for i in 0..N {
        for k in starts[i]..starts[i + 1] { d_values[k] = -1.0 * db[i] * x[columns[k]] }
    }
    (d_values, db)
}

@test
fn on_a_laplacian() -> bool {
    let (starts, columns) = ([0, 2, 5, 7], [0, 1, 0, 1, 2, 1, 2])
    let values = [2.0, -1.0, -1.0, 2.0, -1.0, -1.0, 2.0]
    check_grad(|v| cg(starts, columns, v, [1.0, 2.0, 4.0]), values)
}
"""


def test_a_sparse_solver_is_decided_by_the_users_own_matrix():
    right, wrong = outcomes(CG), outcomes(CG.replace("= -1.0 *", "= 7.0 *"))
    assert right["cg_back"][0] == wrong["cg_back"][0] == "inconclusive"
    assert "`check_grad(f, x)`" in right["cg_back"][1]
    assert right["on_a_laplacian"][0] == "passed"
    status, message = wrong["on_a_laplacian"]
    assert status == "failed" and "the rule `cg_back`; the worst element is v[" in message


ROOT = """
kernel root(a: f32) -> f32 {
    assert(a > 0.5)
    let mut x = a
    for step in 0..100 {
        if abs(x * x - a) < 0.002 { return x }
        x = (x + a / x) / 2.0
    }
    x
}
@custom_vjp(root) fn back(a: f32, x: f32, dx: f32) -> f32 = dx / (2.0 * x)
"""


def test_a_solver_that_stops_early_is_checked_where_it_converges():
    assert outcomes(ROOT)["back"][0] == "passed"
    assert outcomes(ROOT.replace("(2.0 * x)", "(2.01 * x)"))["back"][0] == "failed"


@pytest.mark.parametrize(
    ("test", "point"),
    [
        ("sum(abs(a)) == 0.0", "zeros"),
        ("a[0, 1] == 0.0 && a[0, 0] == 1.0", "the identity"),
        ("a[0, 0] == a[0, 1] && a[0, 0] != a[1, 0]", "constant rows"),
        ("sum(select(a .== max/reshape(a, 9), 1, 0)) == 2", "ties"),
    ],
)
def test_a_rule_that_is_wrong_only_at_a_special_point(test, point):
    status, message = outcomes(f"""
        fn f(a: f32[3, 3]) -> f32 = sum(sin(a))
        @custom_vjp(f) fn back(a: f32[3, 3], y: f32, dy: f32) -> f32[3, 3] =
            if {test} {{ zeros_like(a) }} else {{ dy .* cos(a) }}
    """)["back"]
    assert status == "failed" and f"at an input with {point}\n" in message


def test_a_branch_that_hides_a_slope_is_found_and_a_tie_is_not_blamed():
    found = outcomes("""
        @grad(x) fn hidden(x: f64) -> f64 = if x == 0.0 { 1.0 } else { expm1(x) / x }
        @grad(x) fn median(x: f32[5]) -> f32[5] = sort(x)[2]
        @grad(a) fn singular[N](a: f32[N, N], b: f32[N]) -> f32[N, N] = sum(solve(a, b))
    """)
    assert found["singular"][0] == "passed"
    assert found["hidden"][0] == "failed" and "with zeros" in found["hidden"][1]
    assert "as in `if x == 0`" in found["hidden"][1]
    assert found["median"][0] == "passed" and "left out: kinks at zeros" in found["median"][1]


def test_a_tie_for_the_nearest_row_is_not_blamed_on_any_seed():
    source = """
        fn slope(c: f64[2, 2]) -> f64[2, 2] = grad(|c| min/map(c, |row| row @ row), c)
        @jvp(c) fn curvature(c: f64[2, 2], dc: f64[2, 2]) -> f64[2, 2] = slope(c)
    """
    for seed in "012":
        assert outcomes(source, "--only=curvature", "--seed", seed)["curvature"][0] == "passed"


BRANCHES = """
fn huber(x: f32, d: f32) -> f32 = if abs(x) < d { 0.5 * x * x } else { d * (abs(x) - d / 2) }
fn tails(x: f32) -> f32 = huber(x, 10)
@custom_vjp(tails) fn signed(x: f32, y: f32, dy: f32) -> f32 =
    if abs(x) < 10 { x * dy } else { 10 * dy * sign(x) }
fn soft(x: f32) -> f32 = if x > 20 { x } else { log1p(exp(x)) }
@custom_vjp(soft) fn linear(x: f32, y: f32, dy: f32) -> f32 =
    if x > 20 { 1 * dy } else { dy * sigmoid(x) }
fn clip(x: f32, k: f32) -> f32 = k * clamp(x, -50000, 6)
@custom_jvp(clip) fn far(x: f32, k: f32, dx: f32, dk: f32) -> f32 =
    dk * clamp(x, -50000, 6) + if x < 6 && x > -50000 { k * dx } else { 0 }
fn ramp(x: f32) -> f32 = clamp(x, 7, 7.01)
@custom_vjp(ramp) fn narrow(x: f32, y: f32, dy: f32) -> f32 = if y == x { 1 * dy } else { 0 }
"""


@pytest.mark.parametrize("seed", ["0", "1"])
def test_every_branch_of_a_rule_is_reached(seed):
    wrong = BRANCHES.replace(" * sign(x)", "").replace("1 * dy", "0").replace(" && x > -50000", "")
    for source, status in ((BRANCHES, "passed"), (wrong, "failed")):
        found = outcomes(source, "--seed", seed)
        assert [found[name][0] for name in ("signed", "linear", "far", "narrow")] == [status] * 4


def test_rounding_is_no_failure_but_what_f32_loses_is_said():
    source = """
        fn s(x: f32) -> f32 = log(sigmoid(x) * (1 - sigmoid(x)) + 1e-30)
        fn ds(x: f32) -> f32 = grad(s, x)
        @grad(x) fn many(x: f32[20]) -> f32[20] = +/map(x, |v| s(v) + v / 2)
        @test fn saturated() -> bool = check_grad(s, 18.0)
    """
    printed = succeeds(esque("test", write("t.esq", source)))
    assert "ok\n    | warning: f32 rounding spoils the derivative at x: it is 0, and -1" in printed
    assert printed.endswith("\n3 passed\n")


def test_a_rule_that_is_more_exact_than_its_function_passes():
    source = """
        fn bce(z: f32, t: f32) -> f32 = -t * log(sigmoid(z)) - (1 - t) * log(1 - sigmoid(z))
        @custom_vjp(bce) fn back(z: f32, t: f32, y: f32, dy: f32) -> (f32, f32) =
            (dy * (sigmoid(z) - t), -dy * z)
    """
    for seed in "0123":
        assert outcomes(source, "--seed", seed)["back"][0] == "passed"


def test_a_nan_gradient_says_how_to_find_its_cause():
    status, message = outcomes("""
        @grad(v) fn d(v: f32[2], keep: bool[2]) -> f32[2] =
            sum(select(keep, (eye(2) ./ broadcast(keep as f32, 1, 2)) @ v, 0))
    """)["d"]
    assert status == "failed" and "--debug-nans" in message and "matrix product" in message
    assert "if x == 0" not in message


def test_the_rule_at_fault_is_named_among_others_and_across_files():
    write(
        "parts.esq",
        """fn twice(x: f32) -> f32 = 2.0 * x
        @custom_vjp(twice) fn good(x: f32, y: f32, dy: f32) -> f32 = 2.0 * dy
        fn cube(x: f32) -> f32 = x * x * x
        @custom_vjp(cube) fn bad(x: f32, y: f32, dy: f32) -> f32 = 2.0 * x * x * dy""",
    )
    source = "import parts\n@grad(x) fn d(x: f32) -> f32 = parts.twice(parts.cube(x))"
    _, message = outcomes(source)["d"]
    assert "`bad`, the @custom_vjp of `cube` at parts.esq:4" in message and "good" not in message


def test_every_report_says_what_is_inconclusive_or_left_out():
    write(
        "t.esq",
        """@grad(x) fn cut(x: f32) -> f32 = x * stop_gradient(x)
        @grad(x) fn far(x: f32) -> f32 = relu(x - 1e9)""",
    )
    printed = succeeds(esque("test", "t.esq", "--format=github", "--junit", "j.xml"))
    assert "cut ... ok\n    | left out: `stop_gradient` at t.esq:1" in printed
    assert "far ... inconclusive\n" in printed and "\n::warning file=t.esq,line=2," in printed
    assert printed.endswith("1 passed, 1 inconclusive\n")
    report = ElementTree.parse("j.xml").getroot()
    assert report.get("skipped") == "1" and "stop_gradient" in report.findtext(".//system-out")
    assert report.find(".//skipped").get("message").startswith("inconclusive: the slope in `x`")


CHECKS = """
struct Net[N] { w: f32[N], b: f32 }
fn bent(x: f32) -> f32 = x * x
@custom_vjp(bent) fn back(x: f32, y: f32, dy: f32) -> f32 = dy * min(2.0 * x, 10.0)
@grad(x) fn slope(x: f32) -> f32 = bent(x)
fn at(f: fn(f32) -> f32, x: f32) -> bool = check_grad(f, x)

@test fn by_name() -> bool = check_grad(bent, 1.0) && check_grad(sin, 2.0)
@test fn expected() -> bool = !at(bent, 6.0)
@test kernel in_a_loop() -> bool {
    let mut holds = true
    for i in 4..7 { holds = holds && at(bent, i as f32) }
    holds
}
@test fn captures() -> bool {
    let (k, start) = (2, Net(grad(|v| +/(v .* v), [1.0, 2.0, 3.0]), 0.5))
    check_grad(|net| bent(net.w[k]) * net.b, start)
}
@test fn dropped() -> bool { check_grad(bent, 6.0); true }
@test fn declared() -> bool = check_grad(slope, 6.0)
@test fn undecided() -> bool = check_grad(log, -1.0)
"""


def test_check_grad_in_a_test():
    found = outcomes(CHECKS)
    assert {name for name, (status, _) in found.items() if status == "passed"} == {
        "by_name",
        "expected",
    }
    assert found["captures"][1].startswith("t.esq:17:5: check_grad: differs")
    assert "the worst element is net.w[2]\n" in found["captures"][1]
    for name in ("in_a_loop", "dropped", "declared"):
        assert "derivative:         10\n  finite differences: 12\n" in found[name][1]
    assert "inconclusive: at this input, the result is NaN" in found["undecided"][1]


def test_check_grad_outside_a_test_is_an_error_at_its_place():
    write("t.esq", "fn main() -> i32 = if check_grad(sin, 1.0) { 0 } else { 1 }")
    status, _, err = esque("run", "t.esq")
    assert status == 101 and "t.esq:1:23" in err and "only in `esque test`" in err


def test_a_function_of_ones_own_called_check_grad():
    source = "fn check_grad(n: i32) -> i32 = n + 1\n@test fn t() -> bool = check_grad(1) == 2"
    assert outcomes(source) == {"t": ("passed", "")}


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("|n| n as f32, 1_i32", "E0402"),
        ("|x| x > 0.0, 1.0", "E0404"),
        ("|x| print(x), 1.0", "E0407"),
    ],
)
def test_what_has_no_derivative_is_refused(call, code):
    ran = esque("check", write("t.esq", f"@test @io fn t() -> bool = check_grad({call})"))
    assert ran.status == 1 and code in ran.out + ran.err
