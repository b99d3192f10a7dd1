import re
from pathlib import Path

import numpy as np
import pytest

import esque
from esque import check_grad
from esque.testing import points

EXAMPLES = Path(__file__).parents[2] / "examples"


def failure(function, *args, **options):
    with pytest.raises(AssertionError) as caught:
        check_grad(function, *args, **options)
    return str(caught.value)


def worst(function, *args, **options):
    return re.search("the worst element is (.*)", failure(function, *args, **options))[1]


@pytest.fixture(scope="module")
def scaled():
    """Its rule multiplies each slope by an element of `error`."""
    return esque.compile("""
        fn f[T: Float, N](x: T[N], scale: T[N], error: T[N]) -> T = +/(scale .* sin(x))
        @custom_vjp(f)
        fn back[T: Float, N](x: T[N], scale: T[N], error: T[N], y: T, dy: T) -> (T[N], T[N], T[N]) =
            (dy .* scale .* cos(x) .* error, dy .* sin(x), zeros_like(x))
        @grad(x) fn d[N](x: f64[N], scale: f64[N], error: f64[N]) -> f64[N] = f(x, scale, error)
    """)


@pytest.mark.parametrize("count", [3, 20_000])
@pytest.mark.parametrize("size", [1e-12, 1, 1e12])
def test_one_small_element_that_is_slightly_wrong(scaled, count, size):
    x, scale, error = np.linspace(-1, 1, count), np.full(count, size, float), np.ones(count)
    scale[count // 3] *= 1e-5
    assert "agrees" in check_grad(scaled.d, x, scale, error)
    error[count // 3] = 1.01
    assert worst(scaled.d, x, scale, error) == f"x[{count // 3}]"


@pytest.mark.parametrize("count", [3000, 30_000])
def test_a_group_holds_each_element_to_the_tolerance(scaled, count):
    x, ones = np.random.default_rng(0).normal(size=count), np.ones(count)
    for k in (7, 777, 2777):
        x[k], error = k / 2000, ones.copy()
        error[k] += 5e-5
        assert worst(scaled.d, x, ones, error) == f"x[{k}]"


def test_errors_within_the_tolerance_do_not_add_up_to_a_failure(scaled):
    x, ones = np.random.default_rng(0).normal(size=3000), np.ones(3000)
    assert "left out" not in check_grad(scaled.d, x, ones, ones + 5e-6)


def test_the_report_has_the_worst_element_its_slopes_and_the_rule(scaled):
    args = np.zeros(3, np.float32), np.ones(3, np.float32), np.array([1.5, 7, 1], np.float32)
    for function in (scaled.f, esque.grad(scaled.f, "x"), esque.value_and_grad(scaled.f, "x")):
        report = failure(function, *args)
        assert "because of the rule `back`; the worst element is x[1]\n" in report
        assert re.search(r"derivative: +7\n +finite differences: 1\n", report)
        assert "`back`, the @custom_vjp of `f` at <string>:4" in report
    check_grad(esque.grad(scaled.f, "scale"), *args)
    check_grad(scaled.f, *args, wrt="scale")
    check_grad(scaled.f, args[0], error=[1, 1.001, 1], scale=args[1], rtol=0.01)


INPUTS = [
    np.random.default_rng(0).normal(size=100),
    np.zeros(5),
    np.ones(5),
    np.array([1e-9, -2e-9, 3e-9]),
    np.array([1e-8, 1e-3, 1, -30, 30, -1e4, 0]),
    1e4 + np.arange(4) / 7,
    np.linspace(-45, 45, 31),
]


@pytest.mark.parametrize(
    "body",
    [
        "max/abs(x) + +/(relu(x) .- floor(x))",
        "sort(x)[N / 2]",
        "+/tanh(x) + +/((x .+ 1e8) .- 1e8)",
        "layer_norm(gelu(x))[0] + +/sqrt(abs(x))",
    ],
)
def test_a_right_gradient_passes_at_kinks_and_at_any_scale(body):
    f = esque.compile(f"fn f[N](x: f32[N]) -> f32 = {body}").f
    for x in INPUTS:
        assert check_grad(f, x).startswith("agrees with finite differences in reverse and forward")


def test_a_kink_does_not_hide_a_wrong_rule():
    module = esque.compile("""
        fn f(x: f32, slope: i32) -> f32 = max(x, 0.0)
        @custom_vjp(f) fn back(x: f32, slope: i32, y: f32, dy: f32) -> f32 =
            if x >= 0.0 { slope as f32 * dy } else { 0.0 }
        fn length(x: f32[2]) -> f32 = norm(x)
        @custom_vjp(length) fn unit(x: f32[2], y: f32, dy: f32) -> f32[2] = x ./ y .* dy
    """)
    assert "left out: kinks at this input, as at x" in check_grad(module.f, 0, 1)
    assert "beside a kink" in failure(module.f, 0, 2)
    assert "the derivative is nan" in failure(module.length, [0, 0])


def test_forward_mode_and_a_small_output():
    module = esque.compile("""
        struct Out { big: f64, small: f64[2], count: i32 }
        fn f(a: f64, k: i32) -> Out = Out(1e6 * sin(a), [a, 1e-2 * a * a], k)
        @custom_vjp(f) fn back(a: f64, k: i32, y: Out, dy: Out) -> f64 =
            1e6 * cos(a) * dy.big + dy.small[0] + 2e-2 * a * dy.small[1]
        @custom_jvp(f) fn tangent(a: f64, k: i32, da: f64) -> Out =
            Out(1e6 * cos(a) * da, [da, k as f64 * 1e-2 * a * da], 0)
    """)
    check_grad(module.f, 0.5, 2)
    report = failure(module.f, 0.5, 3)
    assert "rule `tangent`; the worst element is a, in result.small[1]\n" in report


@pytest.mark.parametrize("seed", ["1.0", "abs(dx)", "-abs(dx)"])
def test_a_rule_that_misuses_its_seed(seed):
    module = esque.compile(f"""
        fn f(x: f32) -> f32 = sin(x)
        @custom_jvp(f) fn tangent(x: f32, dx: f32) -> f32 = cos(x) * {seed}
    """)
    assert "`tangent`" in failure(module.f, 1)


def test_paths_lead_through_structs_and_trees():
    module = esque.compile("""
        struct Layer { w: f32[2, 2], k: i32 }
        enum Tree { Tip(Layer[2]), Fork(Tree, Tree) }
        fn square(x: f32) -> f32 = x * x
        @custom_vjp(square) fn back(x: f32, y: f32, dy: f32) -> f32 =
            if x == 5.0 { 0.0 } else { 2.0 * x * dy }
        fn total(t: Tree) -> f32 = match t {
            Tip(layers) => +/map(layers, |l| square(l.w[l.k, 0]))
            Fork(a, b) => total(a) * total(b)
        }
    """)

    def tip(value):
        return module.Tip([module.Layer(np.eye(2), 0), module.Layer([[1, 2], [value, 4]], 1)])

    check_grad(module.total, module.Fork(tip(3), tip(4)))
    assert worst(module.total, module.Fork(tip(3), tip(5))) == "t.Fork.1.Tip.0[1].w[1, 0]"


def test_what_only_f32_meets_and_what_is_left_out():
    module = esque.compile("""
        fn soft(x: f32) -> f32 = softplus(x)
        @custom_vjp(soft) fn back(x: f32, y: f32, dy: f32) -> f32 = dy * exp(x) / (1.0 + exp(x))
        fn masked(x: f32[3]) -> f32[3] = log_softmax(x .* stop_gradient(exp(x[0])))
    """)
    assert "left out: forward mode" in check_grad(module.soft, 50)
    assert "f32 overflows" in failure(module.soft, 100)
    with pytest.warns(UserWarning, match="left out `stop_gradient` at <string>:4"):
        check_grad(module.masked, [1, 2, 3])
    assert "inconclusive" in failure(module.masked, [1, np.nan, 3])


SATURATING = "fn s(x: f32) -> f32 = log(sigmoid(x) * (1 - sigmoid(x)) + 1e-30)"


@pytest.mark.parametrize(
    ("body", "slopes"),
    [
        ("x[0] + s(x[1])", "0, and -1"),
        ("1e-9 * s(x[1])", "0, and -1e-09"),
        ("(x[1] + 1e10) * (x[1] + 1e10) - 2e10 * x[1]", ".*, and 36"),
    ],
)
def test_a_derivative_that_f32_spoils_gets_a_warning(body, slopes):
    f = esque.compile(f"{SATURATING}\nfn f(x: f32[2]) -> f32 = {body}").f
    with pytest.warns(
        UserWarning, match=rf"spoils the derivative at x\[1\]: it is {slopes} in f64"
    ):
        check_grad(esque.grad(f, "x"), [1, 18])


@pytest.mark.parametrize(
    "body",
    [
        "+/layer_norm(x)",  # flat everywhere
        "pow(x @ [0.7, 0.1, -0.3] - 6.3, 2.0)",  # at its minimum
        "+/((1.0 .- exp(-2.0 .* x)) ./ (1.0 .+ exp(-2.0 .* x)))",  # saturated
        "x[0] * stop_gradient(x[0])",
    ],
)
def test_ordinary_rounding_gets_no_warning(body, recwarn):
    f = esque.compile(f"fn f(x: f32[3]) -> f32 = {body}").f
    check_grad(esque.grad(f, "x"), [12, 12, 11])
    assert not [w for w in recwarn if "spoils" in str(w.message)]


def test_a_staircase_of_rounding_is_not_held_against_the_derivative():
    module = esque.compile(f"{SATURATING}\nfn tilted(x: f32) -> f32 = s(x) + 3 * x")
    with pytest.warns(UserWarning, match="spoils"):
        for function in (module.s, module.tilted):
            assert "left out: slopes that rounding" in check_grad(function, 31.82)


def test_a_model_of_real_size_takes_few_calls(monkeypatch):
    mlp, rng = esque.load(EXAMPLES / "mlp.esq"), np.random.default_rng(0)
    net = mlp.Net(mlp.random_dense(1, 400, 128), mlp.random_dense(2, 128, 10))
    calls, call = [], points.Point._call
    monkeypatch.setattr(points.Point, "_call", lambda *args: calls.append(1) or call(*args))
    said = check_grad(mlp.gradient, net, rng.normal(size=(8, 400)), rng.integers(10, size=8))
    assert "52618 elements" in said and "warning" not in said and len(calls) < 1500


def test_what_cannot_be_checked_is_refused(scaled):
    module = esque.compile("""
        fn whole(x: f32) -> i32 = x as i32
        fn at(x: f32[2], i: i32) -> f32 = x[i]
        @io fn loud(x: f32) -> f32 = print(x)
    """)
    for function, words in [
        (np.sin, "esque function"),
        (module.whole, "no floats"),
        (module.loud, "@io"),
    ]:
        with pytest.raises(TypeError, match=words):
            check_grad(function, 1.0)
    with pytest.raises(ValueError, match=r"what can vary is: x$"):
        check_grad(module.at, [1, 2], 0, wrt="i")
    with pytest.raises(esque.RunError, match="out of bounds"):
        check_grad(module.at, [1, 2], 2)
