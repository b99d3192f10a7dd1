"""The library's values and first two derivatives, against mpmath and the manual's bounds."""

import re
from pathlib import Path
from typing import NamedTuple

import mpmath as mp
import numpy as np
import pytest

from esque.base.scalars import F32, F64
from support.engines import ENGINES, function

both_types = pytest.mark.parametrize("scalar", [F32, F64], ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
PAGE = Path(__file__).parents[2] / "docs/library.md"


def stated_bounds(name, scalar):
    (row,) = re.findall(rf"^\|[^|]*`{name}`[^|]*\|(.*)", PAGE.read_text(), re.MULTILINE)
    return [float(cell.split(";")[-(scalar is F64)]) for cell in row.split("|")[:3]]


def ulps(found, exact, least, info):
    """The error in units in the last place of `exact`, or of `least` if that is larger."""
    if np.isinf(found):  # it stands for every number past the largest
        return 0 if exact * np.sign(found) > float(info.max) * (1 - 8 * float(info.eps)) else mp.inf
    size = max(abs(exact), abs(least), float(info.tiny))
    error = abs(float(found) - exact) / mp.ldexp(float(info.eps), mp.frexp(size)[1] - 1)
    return mp.inf if mp.isnan(error) else error


def is_normal(x, info):
    return x == 0 or float(info.tiny) <= abs(x) <= float(info.max)


def assert_within_bounds(name, scalar, errors):
    """Each error comes with the order of its derivative and its argument."""
    worst = [max((e for e in errors if e[1] == order), key=lambda e: e[0]) for order in range(3)]
    for (error, order, at), bound in zip(worst, stated_bounds(name, scalar)):
        assert error <= bound, f"derivative {order} is {mp.nstr(error, 3)} ULP off at {at}"


def points(info, count):
    """Floats of every exponent, more in each range where functions bend or saturate, and 0."""
    random, top = np.random.default_rng(0), np.log(float(info.max))
    sizes = [
        2 ** random.uniform(info.minexp - info.nmant, info.maxexp, 2 * count),
        *(random.uniform(0, end, count) for end in (2, 10, np.sqrt(2.2 * top), 1.2 * top)),
        1 + random.normal(size=count // 4) * 1e-4,
        2 ** random.uniform(-60, 0, count // 2),
    ]
    x = np.concatenate(sizes)
    ends = [0, 1, -1, info.max, -info.max, info.tiny, info.smallest_subnormal, -5.5, -9.0109]
    return np.concatenate([x * random.choice([-1, 1], len(x)), ends]).astype(info.dtype)


# Element-wise functions, with their derivatives in closed form.


class Case(NamedTuple):
    call: str
    orders: object  # the value and the first two derivatives in `x`
    domain: object = lambda *_: True
    least: object = lambda *_: (0, 0, 0)  # what each error is relative to, if that is larger
    steps: object = lambda *_: ((), ())  # what must be a normal float, for each derivative


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def logistic(x):
    return sigmoid(x), sigmoid(x) * sigmoid(-x), -sigmoid(x) * sigmoid(-x) * mp.tanh(x / 2)


def normal(x):
    x = max(min(x, 100), -100)  # mpmath gives up on a huge argument, whose tail no float holds
    return mp.ncdf(x), mp.npdf(x), -x * mp.npdf(x)


def erf(x):
    slope = 2 * mp.exp(-x * x) / mp.sqrt(mp.pi)
    return mp.erf(x), slope, -2 * x * slope


def gelu(x):
    cdf, pdf, bend = normal(x)
    return x * cdf, cdf + x * pdf, 2 * pdf + x * bend


def psi(n, x):
    if x > 0:
        return mp.psi(n, x)
    cot = mp.cospi(x) / mp.sinpi(x)
    slopes = cot, -(1 + cot**2), 2 * cot * (1 + cot**2), -2 * (1 + cot**2) * (1 + 3 * cot**2)
    return (-1) ** n * mp.psi(n, 1 - x) - mp.pi ** (n + 1) * slopes[n]


def no_pole(x):
    return x > 0 or x != mp.floor(x)


def power(x, y):
    return x**y, y * x ** (y - 1), y * (y - 1) * x ** (y - 2)


def angle(y, x):
    return mp.atan2(y, x), x / (x * x + y * y), -2 * x * y / (x * x + y * y) ** 2


def log_of_sum(x, y):
    return max(x, y) + mp.log1p(mp.exp(-abs(x - y))), *logistic(x - y)[:2]


def positive(x):
    return x > 0


def off_origin(x, y):
    return x or y


def radii(x, y):
    radius = mp.hypot(x, y)
    return [radius, x / radius, y / radius], [radius**-2, x / radius, y / radius]


UNARY = {
    "exp": Case("exp(x)", lambda x: [mp.exp(x)] * 3),
    "expm1": Case("expm1(x)", lambda x: (mp.expm1(x), mp.exp(x), mp.exp(x))),
    "log": Case("log(x)", lambda x: (mp.log(x), 1 / x, -1 / x**2), positive),
    "log1p": Case(
        "log1p(x)", lambda x: (mp.log1p(x), 1 / (1 + x), -1 / (1 + x) ** 2), lambda x: x > -1
    ),
    "sqrt": Case("sqrt(x)", lambda x: power(x, mp.mpf(0.5)), positive),
    "sin": Case("sin(x)", lambda x: (mp.sin(x), mp.cos(x), -mp.sin(x))),
    "cos": Case("cos(x)", lambda x: (mp.cos(x), -mp.sin(x), -mp.cos(x))),
    "tan": Case("tan(x)", lambda x: (mp.tan(x), mp.sec(x) ** 2, 2 * mp.tan(x) * mp.sec(x) ** 2)),
    "tanh": Case(
        "tanh(x)",
        lambda x: (mp.tanh(x), mp.sech(x) ** 2, -2 * mp.tanh(x) * mp.sech(x) ** 2),
        least=lambda x: (0, 1, 2 * mp.tanh(x)),
    ),
    "sigmoid": Case("sigmoid(x)", logistic, least=lambda x: (0, sigmoid(x), sigmoid(x))),
    "softplus": Case("softplus(x)", lambda x: log_of_sum(x, 0)),
    "erf": Case("erf(x)", erf),
    "ndtr": Case("ndtr(x)", normal),
    "gelu": Case("gelu(x)", gelu, least=lambda x: (0, *[abs(x) < 2] * 2)),
    "lgamma": Case(
        "lgamma(x)",
        lambda x: (mp.loggamma(x).real, psi(0, x), psi(1, x)),
        no_pole,
        lambda x: (0, x < 2, 0),
    ),
    "polygamma": Case(
        "polygamma(1, x)",
        lambda x: [psi(n, x) for n in (1, 2, 3)],
        no_pole,
        lambda x: (0, x < 0, 0),
    ),
}
BINARY = {
    "x / y": Case(
        "y ./ x",
        lambda x, y: (y / x, -y / x**2, 2 * y / x**3),
        lambda x, y: x,
        steps=lambda x, y: ([y / x], [y / x, 1 / x, y / x**2]),
    ),
    "pow": Case(
        "pow(x, y)",
        power,
        lambda x, y: x > 0,
        steps=lambda x, y: ([x ** (y - 1)], [x ** (y - 2)]),
    ),
    "pow, in its exponent": Case(
        "pow(y, x)",
        lambda x, y: [y**x * mp.log(y) ** n for n in range(3)],
        lambda x, y: y > 0,
        steps=lambda x, y: [[y**x]] * 2,
    ),
    "atan2": Case("atan2(x, y)", angle, off_origin, steps=radii),
    "atan2, in its second": Case(
        "atan2(y, x)",
        lambda x, y: (mp.atan2(y, x), *(-d for d in angle(x, y)[1:])),
        off_origin,
        steps=radii,
    ),
    "hypot": Case(
        "hypot(x, y)",
        lambda x, y: (h := mp.hypot(x, y), x / h, y * y / h**3),
        off_origin,
        lambda x, y: (0, 0, 1 / mp.hypot(x, y)),
        lambda x, y: [[mp.hypot(x, y)]] * 2,
    ),
    "logaddexp": Case("logaddexp(x, y)", log_of_sum, least=lambda x, y: (max(x, y), 0, 0)),
}

ELEMENTWISE = """
fn f[T: Float, N](at: T[N], y: T[N]) -> T[7, N] {{
    let g = |x| {call}
    let back = |x| vjp(g, x, ones(N)).1
    let forward = |x| jvp(g, x, ones(N)).1
    [g(at), back(at), forward(at), vjp(back, at, ones(N)).1, vjp(forward, at, ones(N)).1,
        jvp(back, at, ones(N)).1, jvp(forward, at, ones(N)).1]
}}
"""
ORDERS = 0, 1, 1, 2, 2, 2, 2


@both_types
@pytest.mark.parametrize("name", UNARY | BINARY)
def test_elementwise(name, scalar):
    case, info = (UNARY | BINARY)[name], np.finfo(f"float{scalar.bits}")
    x = points(info, 60)
    y = np.random.default_rng(1).permutation(x)
    if name in BINARY:
        x, y = np.concatenate([x, x[::8]]), np.concatenate([y, x[::8]])  # ties
    found = function("native", ELEMENTWISE.format(call=case.call), scalar)(x, y)
    errors = []
    with mp.workprec(160):
        for *at, results in zip(*[x.tolist(), y.tolist()][: 1 + (name in BINARY)], found.T):
            if case.domain(*(args := [*map(mp.mpf, at)])):
                exact, least = case.orders(*args), case.least(*args)
                steps = (), *case.steps(*args)
                errors += [
                    (ulps(result, exact[k], least[k], info), k, at)
                    for k, result in zip(ORDERS, results)
                    if all(abs(lower) <= float(info.max) for lower in exact[:k])
                    and all(is_normal(step, info) for step in steps[k])
                ]
    assert_within_bounds(name.split(",")[0], scalar, errors)


@pytest.mark.parametrize("engine", ENGINES)
def test_high_orders_of_polygamma(engine):
    f = function(engine, "fn f(n: i32, x: f64) -> f64 = polygamma(n, x)")
    for n, x in (8, 0.3), (20, 1e16), (50, 1e7), (171, 100), (171, 8.5), (400, 150):
        assert f(n, x) == pytest.approx(float(mp.psi(n, x)), rel=1e-12, abs=0)


# Functions of whole tensors.

TENSOR = """
fn f[T: Float, N](at: T[N]) -> (T[{m}], T[2, {m}, N], T[4, {m}, N, N]) {{
    let g = |x| {call}
    let back = |x| jacobian(g, x)
    let forward = |x| transpose(map(eye(N), |d| jvp(g, x, d).1))
    let back_forward = map(eye(N), |d| jvp(back, at, d).1)
    let forward_forward = map(eye(N), |d| jvp(forward, at, d).1)
    (g(at), [back(at), forward(at)], [jacobian(back, at), jacobian(forward, at),
        transpose(back_forward, 1, 2, 0), transpose(forward_forward, 1, 2, 0)])
}}
"""


def differenced(g):
    """The value, the Jacobian and the Hessians of `g`, in steps below the smallest float."""

    def orders(at):
        step = mp.ldexp(1, -mp.mp.prec // 4)

        def slopes(f):
            moves = np.eye(len(at)) * step
            return lambda x: np.stack([(f(x + d) - f(x - d)) / (2 * step) for d in moves], -1)

        return g(at), slopes(g)(at), slopes(slopes(g))(at)

    return orders


def exactly(at):
    return np.array([*map(mp.mpf, at.tolist())])


def tensor_errors(call, orders, size, scalar, inputs, least):
    info, errors = np.finfo(f"float{scalar.bits}"), []
    f = function("native", TENSOR.format(call=call, m=size), scalar)
    for at in inputs:
        at = np.array(at, info.dtype)
        with mp.workprec(5 * info.maxexp):
            exact = orders(exactly(at))
            floors = [*least(exactly(at), *exact)]
        for k, found in enumerate(f(at)):
            with mp.workprec(160):
                cells = np.broadcast(found, exact[k], floors[k])
                errors += [(ulps(*cell, info), k, at.tolist()) for cell in cells]
    return errors


def log_softmax(x):
    shifted = x - max(x)
    with mp.workprec(160):
        weights = np.array([mp.exp(max(s, -2000)) for s in shifted])
    rest = sum(weights) - 1
    with mp.workprec(160):
        logarithm = mp.log1p(rest)
    p = weights / (1 + rest)
    bend = np.outer(p, p) - np.diag(p)
    return shifted - logarithm, np.eye(len(x)) - p, np.array([bend] * len(x))


def softmax(x):
    _, slopes, bends = log_softmax(x)
    p = (1 - slopes.diagonal())[:, None]
    return p[:, 0], p * slopes, p[..., None] * (slopes[:, None] * slopes[..., None] + bends)


def cross_entropy(x):
    return [-order[:1] for order in log_softmax(x)]


def logsumexp(x):
    logs, _, bends = log_softmax(x)
    return np.array([max(x) - max(logs)]), softmax(x)[0][None], -bends[:1]


def layer_norm(x):
    centred = x - sum(x) / len(x)
    return centred / mp.sqrt(centred @ centred / len(x) + mp.mpf("1e-5"))


def largest(array, axes=None):
    return abs(array).max(axes, keepdims=True)


def of_softmax(x, value, slopes, curvatures):
    return 0, 0, largest(curvatures, (1, 2))


ROWS = {
    "softmax": ("softmax(x)", softmax, "N", lambda x, v, s, c: (0, 0, largest(s, 1)[..., None])),
    "log_softmax": ("log_softmax(x)", log_softmax, "N", of_softmax),
    "cross_entropy": ("[cross_entropy(x, 0)]", cross_entropy, 1, of_softmax),
    "logsumexp": (
        "[logsumexp(x)]",
        logsumexp,
        1,
        lambda x, v, s, c: (max(x), 0, largest(c)),
    ),
    "norm": (
        "[norm(x)]",
        differenced(lambda x: np.array([mp.sqrt(x @ x)])),
        1,
        lambda x, v, s, c: (0, 0, largest(c)),
    ),
    "layer_norm": (
        "layer_norm(x)",
        differenced(layer_norm),
        "N",
        lambda x, v, s, c: (largest(v), largest(s), largest(s) ** 2 * min(largest(v), 1)),
    ),
}


def rows(info):
    random, big, small = np.random.default_rng(0), float(info.max), float(info.tiny)
    top = np.log(big)
    yield from ([c] * 3 for c in (0, 1, 0.1, 9894.824, 1e10 / 3, big / 3, -big, small))
    yield from ([2, 2, 1], [0, 0, 3], [1e20, 1, 1], [big, -big, -big], [big, big, 0])
    for scale in (1e-3, 1, 10, top / 3, 1e9, big**0.45, big**0.7, small**0.45, small**0.7, small):
        yield from random.normal(size=(2, 3)) * scale
    for gap in (5, 12, 20, 50, 0.9 * top):
        yield from ([0, -gap, -gap - 1], [-gap, 0, -gap / 2], [gap / 7, gap / 7, -gap])
    yield from (c * (1 + 100 * info.eps * random.normal(size=3)) for c in (1e4, 1e12, big / 2))


@both_types
@pytest.mark.parametrize("name", ROWS)
def test_along_the_last_axis(name, scalar):
    call, g, size, least = ROWS[name]
    inputs = [x for x in rows(np.finfo(f"float{scalar.bits}")) if any(x) or name != "norm"]
    assert_within_bounds(name, scalar, tensor_errors(call, g, size, scalar, inputs, least))


def solved(a, b):
    adjugate = np.array([[a[1, 1], -a[0, 1]], [-a[1, 0], a[0, 0]]])
    return adjugate @ b / (adjugate[0] @ a[:, 0])


def cholesky(x):
    a = x.reshape(2, 2)
    first = mp.sqrt(a[0, 0])
    below = (a[0, 1] + a[1, 0]) / 2 / first
    return np.array([first, 0, below, mp.sqrt(a[1, 1] - below**2)])


def triangular(x, upper):
    return solved((np.triu if upper else np.tril)(x[:4].reshape(2, 2)), x[4:])


SYSTEM = "reshape(x[0..4], 2, 2), x[4..6]"
# Each starts at the identity, with a constant right side.
MATRICES = {
    "solve": (f"solve({SYSTEM})", lambda x: solved(x[:4].reshape(2, 2), x[4:]), 2),
    "solve_triangular": (f"solve_triangular({SYSTEM}, true)", lambda x: triangular(x, True), 2),
    "solve_triangular, upper": (
        "solve_triangular([[x[0], x[1]], [0, x[3]]], x[4..6])",
        lambda x: triangular(x, True),
        2,
    ),
    "solve_triangular, lower": (
        "solve_triangular([[x[0], 0], [x[2], x[3]]], x[4..6])",
        lambda x: triangular(x, False),
        2,
    ),
    "cholesky": ("reshape(cholesky(reshape(x[0..4], 2, 2)), 4)", lambda x: cholesky(x[:4]), 4),
}


@both_types
@pytest.mark.parametrize("name", MATRICES)
def test_linear_algebra(name, scalar):
    starts = np.array([[1, 0, 0, 1, 1, 1], [1, 0, 0, 1, 0, 0], [2, 1, 1, 2, 3, 3]])
    nearby = starts[0] + 0.2 * np.random.default_rng(0).normal(size=(2, 6))
    reach = float(np.finfo(f"float{scalar.bits}").max) ** 0.4
    inputs = [x * scale for x in [*starts, *nearby] for scale in (1, reach, 1 / reach)]
    call, g, size = MATRICES[name]
    errors = tensor_errors(
        call, differenced(g), size, scalar, inputs, lambda x, *exact: map(largest, exact)
    )
    assert_within_bounds(name.split(",")[0], scalar, errors)


SUMS = {
    "mean": ("[mean(x)]", lambda x: np.array([sum(x) / 3]), 1),
    "dot": ("[dot(x, reverse(x))]", lambda x: np.array([x @ x[::-1]]), 1),
    "cumsum": ("cumsum(x)", np.cumsum, "N"),
    "conv2d": ("conv2d([x[0..3]], [x[0..2]])[0]", lambda x: x[:2] * x[0] + x[1:] * x[1], 2),
    "outer": ("outer(x, x)[1]", lambda x: x[1] * x, "N"),
}


@both_types
@pytest.mark.parametrize("name", SUMS)
def test_sums(name, scalar):
    call, g, size = SUMS[name]
    info = np.finfo(f"float{scalar.bits}")
    inputs = [x for x in rows(info) if max(map(abs, x)) < float(info.max) ** 0.49]

    def magnitudes(x, *_):
        return differenced(g)(abs(x))

    errors = tensor_errors(call, differenced(g), size, scalar, inputs, magnitudes)
    assert_within_bounds(name, scalar, errors)
