"""The model examples: their results, and their gradients as compiled and as printed."""

import runpy
import subprocess
import sys
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import esque

EXAMPLES = Path(__file__).parent.parent / "examples"


def script(name):
    return runpy.run_path(str(EXAMPLES / f"{name}.py"))


@pytest.fixture(params=["compiled", "printed"])
def derivative(request):
    """Gives an example's module and the module that holds one of its derivatives."""

    def load(example, name="gradient"):
        module = esque.load(EXAMPLES / f"{example}.esq")
        printed = request.param == "printed"
        return module, esque.compile(getattr(module, name).source) if printed else module

    return load


def normal(*shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return [(0.5 * rng.normal(size=shape)).astype(dtype) for shape in shapes]


def assert_slope(f, at, gradient, rel=1e-6):
    """The gradient of `f(*at)` along a random direction, against central differences."""
    rng = np.random.default_rng(1)
    along = [rng.normal(size=np.shape(a)) for a in at]
    ahead, behind = (f(*(a + h * d for a, d in zip(at, along))) for h in (1e-6, -1e-6))
    slope = sum(np.vdot(g, d) for g, d in zip(gradient, along, strict=True))
    assert slope != 0
    assert slope == pytest.approx((ahead - behind) / 2e-6, rel=rel)


def cross_entropy(logits, labels):
    return -jax.nn.log_softmax(logits)[jnp.arange(len(labels)), labels].mean()


def test_regression_agrees_with_scikit_learn():
    np.testing.assert_allclose(*script("diabetes")["fit_both"](), rtol=1e-6)


@pytest.mark.parametrize("name", ["mlp", "convnet"])
def test_networks_learn_the_digits(name):
    assert script("digits")["held_out_accuracy"](name) >= 0.95


@pytest.mark.parametrize("name", ["lstm", "ode", "newton", "tuning"])
def test_examples_pass_their_own_tests(name):
    command = [sys.executable, "-m", "esque", "test", EXAMPLES / f"{name}.esq"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_mlp(derivative):
    _, m = derivative("mlp")
    *p, x = normal((5, 7), 7, (7, 3), 3, (4, 5), dtype=np.float32)
    labels = np.array([0, 2, 1, 2])
    g = m.gradient(m.Net(m.Dense(*p[:2]), m.Dense(*p[2:])), x, labels)
    loss = lambda p: cross_entropy(jax.nn.relu(x @ p[0] + p[1]) @ p[2] + p[3], labels)  # noqa: E731
    for ours, theirs in zip([g.hidden.w, g.hidden.b, g.output.w, g.output.b], jax.grad(loss)(p)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_convnet(derivative):
    _, m = derivative("convnet")
    *p, x = normal((2, 1, 3, 3), (18, 10), 10, (4, 64), dtype=np.float32)
    labels = np.array([0, 9, 1, 2])

    def loss(p):
        features = jax.nn.relu(jax.lax.conv(x.reshape(4, 1, 8, 8), p[0], (1, 1), "VALID"))
        pooled = features.reshape(4, 2, 3, 2, 3, 2).max(axis=(3, 5))
        return cross_entropy(pooled.reshape(4, 18) @ p[1] + p[2], labels)

    g = m.gradient(m.Net(*p), x, labels)
    for ours, theirs in zip([g.filters, g.w, g.b], jax.grad(loss)(p)):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-6)


def test_lstm(derivative):
    model, m = derivative("lstm")
    p, text = normal((8, 5), 8, (3, 2)), [0, 2, 1, 1, 0, 2]
    g = m.gradient(m.Lstm(*p), text)
    assert_slope(lambda *p: model.loss(model.Lstm(*p), text), p, [g.gates, g.bias, g.readout])


def test_attention(derivative):
    model, m = derivative("attention")
    *p, x, target = normal((4, 4), (4, 4), (4, 4), (4, 6), (6, 4), (5, 4), (5, 4))
    g = m.gradient(m.Block(*p), x, target)
    gradient = [g.query, g.key, g.value, g.up, g.down]
    assert_slope(lambda *p: model.loss(model.Block(*p), x, target), p, gradient)


def test_tree(derivative):
    def tree(m, a, b, c):
        return m.Node(m.Node(m.Leaf(a), m.Leaf(b)), m.Leaf(c))

    w, target, *words = normal((3, 6), 3, 3, 3, 3)
    model, m = derivative("tree")
    g = m.gradient(w, tree(m, *words), target)
    assert_slope(lambda w: model.loss(w, tree(model, *words), target), [w], [g])

    _, m = derivative("tree", "saliency")
    match m.saliency(w, tree(m, *words), target):
        case m.Node(m.Node(m.Leaf(a), m.Leaf(b)), m.Leaf(c)):
            assert_slope(
                lambda *words: model.loss(w, tree(model, *words), target), words, [a, b, c]
            )
        case other:
            pytest.fail(f"{other} has another shape than the tree")


def test_ode(derivative):
    model, m = derivative("ode")
    rates, seen = np.array([1.2, 0.8, 1.6, 0.8]), np.ones((4, 2))
    assert_slope(lambda rates: model.loss(rates, seen), [rates], [m.gradient(rates, seen)])


def test_newton(derivative):
    model, m = derivative("newton")
    (x,) = normal(4)
    assert_slope(model.rosenbrock, [x], [m.gradient(x)])
    for k, row in enumerate(model.curvature(x)):
        assert_slope(lambda x, k=k: m.gradient(x)[k], [x], [row])


def test_tuning(derivative):
    model, m = derivative("tuning")
    (x, y), settings = normal((9, 3), 9), np.array([-2.0, 0.3])
    assert_slope(lambda s: model.outcome(s, x, y), [settings], [m.gradient(settings, x, y)])
