"""The workloads in JAX, under `jit`, with their inputs already on the device."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.nn import log_softmax, logsumexp, relu, sigmoid, softmax

from workloads import Tree

jax.config.update("jax_cpu_enable_async_dispatch", False)  # a hand-over to a thread, each call


def dot(w, x, y):
    return (w @ x - y) ** 2


def mlp(w1, b1, w2, b2, x, labels):
    scores = log_softmax(relu(x @ w1 + b1) @ w2 + b2)
    return -jnp.take_along_axis(scores, labels[:, None], axis=1).mean()


def lse(x):
    m = lax.stop_gradient(x.max())
    return m + jnp.log(jnp.exp(x - m).sum())


def llsq(x, n):
    t = -1 + 2 * jnp.arange(n, dtype=x.dtype) / (n - 1)
    return 0.5 * ((jnp.sign(t) - jnp.polyval(x[::-1], t)) ** 2).sum()


def gmm(alpha, mu, q, lower, x):
    (n, d), k = x.shape, len(alpha)
    factors = jax.vmap(jnp.diag)(jnp.exp(q)).at[:, *np.tril_indices(d, -1)].set(lower)
    z = (x @ factors.reshape(k * d, d).T).reshape(n, k, d) - jnp.einsum("kij,kj->ki", factors, mu)
    scores = alpha + q.sum(1) - 0.5 * (z * z).sum(2)
    return logsumexp(scores, axis=1).sum() - n * logsumexp(alpha)


def lstm_layer(w, b, hidden, cell, xs):
    def step(state, gates):
        (h, c), (forget, output) = state, gates
        c = c * forget + sigmoid(h * w[1] + b[1]) * jnp.tanh(h * w[3] + b[3])
        h = output * jnp.tanh(c)
        return (h, c), h

    gates = sigmoid(xs * w[0] + b[0]), sigmoid(xs * w[2] + b[2])
    return lax.scan(step, (hidden, cell), gates)[1]


def lstm(w, b, extra, hidden, cell, sequence):
    xs = sequence[:-1] * extra[0]
    for layer in zip(w, b, hidden, cell):
        xs = lstm_layer(*layer, xs)
    logits = xs * extra[1] + extra[2]
    return -(sequence[1:] * (logits - jnp.log(2 + jnp.exp(logits).sum(1, keepdims=True)))).mean()


def ode(x, steps):
    h = 2 / steps

    def slope(y):
        return x * jnp.concatenate([jnp.ones(1), y[:-1]])

    @partial(jax.checkpoint, prevent_cse=False)  # quicker than saving the stages
    def step(y, _):
        k1 = slope(y)
        k2 = slope(y + h / 2 * k1)
        k3 = slope(y + h / 2 * k2)
        k4 = slope(y + h * k3)
        return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4), None

    return lax.scan(step, jnp.zeros_like(x), length=steps)[0].sum()


def kmeans_direction(centres, points):
    def cost(c):
        nearest = ((c * c).sum(1) - 2 * points @ c.T).argmin(1)
        return ((c[nearest] - points) ** 2).sum()

    first, second = jax.jvp(jax.grad(cost), (centres,), (jnp.ones_like(centres),))
    return first / second


def det(a):
    """Maps over the minors, because a trace of one call for each would have millions of steps."""
    n = len(a)
    if n == 1:
        return a[0, 0]
    minors = jnp.stack([jnp.delete(a[1:], j, axis=1) for j in range(n)])
    return ((-1.0) ** np.arange(n) * a[0] * jax.vmap(det)(minors)).sum()


def tree(w, tree):
    h = tree.leaves
    for children in tree.levels:
        h = jnp.concatenate([h, jnp.tanh(h[children].reshape(len(children), -1) @ w.T)])
    return h[-1].sum()


def attention(q, k, v):
    return ((softmax(q @ k.T / q.shape[1] ** 0.5) @ v) ** 2).sum()


jax.tree_util.register_dataclass(Tree)
GRADIENTS = {
    "dot": jax.grad(dot),
    "mlp": jax.grad(mlp, (0, 1, 2, 3)),
    "lse": jax.grad(lse),
    "llsq": jax.grad(llsq),
    "gmm": jax.grad(gmm, (0, 1, 2, 3)),
    "lstm": jax.grad(lstm, (0, 1, 2)),
    "ode": jax.grad(ode),
    "kmeans": kmeans_direction,
    "det": jax.grad(det),
    "tree": jax.grad(tree),
    "attention": jax.grad(attention, (0, 1, 2)),
}


def prepare(case):
    jax.config.update("jax_enable_x64", True)
    inputs = case.inputs()
    counts = [i for i, x in enumerate(inputs) if isinstance(x, int)]
    gradient = jax.jit(GRADIENTS[case.name], static_argnums=counts)
    arguments = [x if i in counts else jax.device_put(x) for i, x in enumerate(inputs)]

    def call():
        result = gradient(*arguments)
        (result[0] if type(result) is tuple else result).block_until_ready()
        return result

    return call
