"""The workloads' sizes and inputs. Each is `programs/NAME.esq`, and has its peers in `peers/`."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

import esque

PROGRAMS = Path(__file__).parent / "programs"


@dataclass
class Case:
    name: str
    sizes: dict[str, int]
    note: str = ""

    def __str__(self):
        return f"{self.name}, {self.note}" if self.note else self.name

    def resized(self, **sizes):
        return Case(self.name, self.sizes | sizes)

    def load(self):
        return esque.load(PROGRAMS / f"{self.name}.esq")

    def inputs(self):
        return INPUTS[self.name](Random(), **self.sizes)

    def arguments(self, module, inputs):
        return [x.as_enum(module) if isinstance(x, Tree) else x for x in inputs]

    def esque_call(self, function="gradient"):
        module = self.load()
        return partial(getattr(module, function), *self.arguments(module, self.inputs()))


class Random(np.random.Generator):
    def __init__(self):
        super().__init__(np.random.PCG64(0))

    def f64(self, *shape, scale=1.0):
        return scale * self.standard_normal(shape)

    def f32(self, *shape, scale=1.0):
        return self.f64(*shape, scale=scale).astype(np.float32)


@dataclass
class Tree:
    """Nodes are numbered leaves first, then by height. A level lists its nodes' two children."""

    leaves: np.ndarray
    levels: list[np.ndarray]

    def as_enum(self, module):
        nodes = [module.Leaf(leaf) for leaf in self.leaves]
        for left, right in np.concatenate(self.levels):
            nodes.append(module.Node(nodes[left], nodes[right]))
        return nodes[-1]


def random_tree(r, leaves):
    levels = [[None] * len(leaves)]

    def grow(start, stop):
        """The height of the subtree over these leaves, and its place in that level."""
        if stop - start == 1:
            return 0, start
        middle = r.integers(start + 1, stop)
        children = grow(start, middle), grow(middle, stop)
        height = max(children)[0] + 1
        if height == len(levels):
            levels.append([])
        levels[height].append(children)
        return height, len(levels[height]) - 1

    grow(0, len(leaves))
    first = np.cumsum([0, *map(len, levels)])
    numbered = [[[first[h] + i for h, i in pair] for pair in level] for level in levels[1:]]
    return Tree(leaves, [np.array(level, np.int64) for level in numbered])


def mlp(r, B, IN, H, OUT):
    weights = r.f32(IN, H, scale=IN**-0.5), r.f32(H), r.f32(H, OUT, scale=H**-0.5), r.f32(OUT)
    return *weights, r.f32(B, IN), r.integers(OUT, size=B, dtype=np.int32)


def gmm(r, N, K, D):
    factors = r.f64(K, D, scale=0.1), r.f64(K, D * (D - 1) // 2, scale=0.1)
    return r.f64(K), r.f64(K, D), *factors, r.f64(N, D)


def lstm(r, L, D, T):
    weights = r.f64(L, 4, D), r.f64(L, 4, D), r.f64(3, D)
    return *weights, r.f64(L, D), r.f64(L, D), r.integers(2, size=(T + 1, D)).astype(np.float64)


def kmeans(r, K, N, D):
    points = r.f64(N, D)
    return points[:K] + r.f64(K, D, scale=0.01), points  # so that no cluster is empty


INPUTS = {
    "dot": lambda r, N: (r.f32(N), r.f32(N), 0.5),
    "mlp": mlp,
    "lse": lambda r, N: (r.f64(N),),
    "llsq": lambda r, N, M: (r.f64(M), N),
    "gmm": gmm,
    "lstm": lstm,
    "ode": lambda r, N, STEPS: (r.uniform(0.5, 1.5, N), STEPS),
    "kmeans": kmeans,
    "det": lambda r, N: (r.f64(N, N),),
    "tree": lambda r, N, D: (r.f32(D, 2 * D, scale=(2 * D) ** -0.5), random_tree(r, r.f32(N, D))),
    "attention": lambda r, T, D: (r.f32(T, D), r.f32(T, D), r.f32(T, D)),
}
CASES = [
    Case("dot", {"N": 8}, "8"),
    Case("dot", {"N": 1000}, "1,000"),
    Case("dot", {"N": 10**6}, "10⁶"),
    Case("mlp", {"B": 64, "IN": 784, "H": 128, "OUT": 10}),
    Case("lse", {"N": 640_000}),
    Case("llsq", {"N": 16_392, "M": 128}),
    Case("gmm", {"N": 1000, "K": 25, "D": 10}, "d 10"),
    Case("gmm", {"N": 1000, "K": 50, "D": 32}, "d 32"),
    Case("lstm", {"L": 4, "D": 14, "T": 4096}),
    Case("ode", {"N": 10_000, "STEPS": 100}),
    Case("kmeans", {"K": 100, "N": 10_000, "D": 16}),
    Case("det", {"N": 10}),
    Case("tree", {"N": 1000, "D": 32}),
    Case("attention", {"T": 256, "D": 64}),
]
LARGEST = {case.name: case for case in CASES}


def as_tuple(result):
    return result if isinstance(result, tuple) else (result,)


def check_agreement(what, ours, theirs):
    """Raises unless each pair of arrays agrees, relative to its largest element, and is not 0."""
    for a, b in zip(as_tuple(ours), as_tuple(theirs), strict=True):
        a, b = np.asarray(a), np.asarray(b)
        if (a.shape, a.dtype) != (b.shape, b.dtype):
            raise ValueError(f"{what}: {a.dtype}{a.shape} against {b.dtype}{b.shape}")
        if not (a.any() and b.any()):
            raise ValueError(f"{what}: a result is all zero")
        error = np.abs(a - b).max() / np.abs(b).max()
        if not error <= (2e-4 if a.dtype == np.float32 else 1e-9):
            raise ValueError(f"{what}: the results differ by {error:.2g} of their size")
