"""The workloads in eager PyTorch, batched wherever the problem allows."""

from functools import partial

import numpy as np
import torch
from torch.nn import functional

from workloads import Tree


def dot(w, x, y):
    return (w @ x - y).square()


def mlp(w1, b1, w2, b2, x, labels):
    return functional.cross_entropy(b2.addmm(b1.addmm(x, w1).relu_(), w2), labels)


def lse(x):
    m = x.detach().max()
    return m + (x - m).exp_().sum().log()


def llsq(x, n):
    t = torch.linspace(-1, 1, n, dtype=x.dtype)
    powers = x.new_ones(len(x), n)
    for j in range(1, len(x)):
        torch.mul(powers[j - 1], t, out=powers[j])
    return 0.5 * (t.sign() - x @ powers).square().sum()


def gmm(alpha, mu, q, lower, x):
    (n, d), k = x.shape, len(alpha)
    factors = q.exp().diag_embed()
    factors[:, *torch.tril_indices(d, d, -1)] = lower
    z = functional.linear(x, factors.view(k * d, d), -(factors @ mu[..., None]).flatten())
    scores = alpha + q.sum(1) - 0.5 * z.view(n, k, d).square().sum(2)
    return scores.logsumexp(1).sum() - n * alpha.logsumexp(0)


def lstm_layer(w, b, h, c, xs):
    (w0, w1, w2, w3), (b0, b1, b2, b3), hs = w, b, []
    for forget, output in zip(b0.addcmul(xs, w0).sigmoid_(), b2.addcmul(xs, w2).sigmoid_()):
        c = (c * forget).addcmul(b1.addcmul(h, w1).sigmoid_(), b3.addcmul(h, w3).tanh_())
        h = output * c.tanh()
        hs.append(h)
    return torch.stack(hs)


def lstm(w, b, extra, hidden, cell, sequence):
    xs = sequence[:-1] * extra[0]
    for layer in zip(w, b, hidden, cell):
        xs = lstm_layer(*layer, xs)
    logits = xs * extra[1] + extra[2]
    return -(sequence[1:] * (logits - (2 + logits.exp().sum(1, keepdim=True)).log())).mean()


def ode(x, steps):
    h, y, one = 2 / steps, torch.zeros_like(x), x.new_ones(1)

    def slope(y):
        return x * torch.cat([one, y[:-1]])

    for _ in range(steps):
        k1 = slope(y)
        k2 = slope(y.add(k1, alpha=h / 2))
        k3 = slope(y.add(k2, alpha=h / 2))
        k4 = slope(y.add(k3, alpha=h))
        y = y.add((k1 + k4).add(k2 + k3, alpha=2), alpha=h / 6)
    return y.sum()


def kmeans_direction(centres, points):
    with torch.no_grad():
        nearest = centres.square().sum(1).addmm(points, centres.T, alpha=-2).min(1).indices
    cost = (centres.index_select(0, nearest) - points).square().sum()
    (first,) = torch.autograd.grad(cost, centres, create_graph=True)
    (second,) = torch.autograd.grad(first, centres, torch.ones_like(centres))
    return first.detach() / second


def det(a):
    """Recurs once for each size, with all the minors of that size along a last axis."""
    n = len(a)
    if n == 1:
        return a.flatten()
    a = a.reshape(n, n, -1)
    columns = torch.tensor([c + (c >= j) for c in range(n - 1) for j in range(n)])
    minors = a[1:].index_select(1, columns).view(n - 1, n - 1, -1)
    signs = (-1.0) ** torch.arange(n, dtype=a.dtype)
    return signs @ (a[0] * det(minors).view(n, -1))


def tree(w, tree):
    h = tree.leaves
    for children in tree.levels:
        pairs = h.index_select(0, children.flatten()).view(len(children), -1)
        h = torch.cat([h, functional.linear(pairs, w).tanh_()])
    return h[-1].sum()


def attention(q, k, v):
    heads = q[None, None], k[None, None], v[None, None]
    return functional.scaled_dot_product_attention(*heads).square().sum()


def gradient(objective, count=1):
    return count, lambda *arguments: torch.autograd.grad(objective(*arguments), arguments[:count])


# How many leading arguments are differentiated, and the derivative.
GRADIENTS = {
    "dot": gradient(dot),
    "mlp": gradient(mlp, 4),
    "lse": gradient(lse),
    "llsq": gradient(llsq),
    "gmm": gradient(gmm, 4),
    "lstm": gradient(lstm, 3),
    "ode": gradient(ode),
    "kmeans": (1, kmeans_direction),
    "det": gradient(det),
    "tree": gradient(tree),
    "attention": gradient(attention, 3),
}


def convert(x):
    if isinstance(x, Tree):
        return Tree(convert(x.leaves), [convert(level) for level in x.levels])
    if isinstance(x, np.ndarray):
        return torch.tensor(x, dtype=torch.int64 if x.dtype.kind == "i" else None)
    return x


def prepare(case):
    count, derivative = GRADIENTS[case.name]
    arguments = [convert(x) for x in case.inputs()]
    for argument in arguments[:count]:
        argument.requires_grad_()
    return partial(derivative, *arguments)
