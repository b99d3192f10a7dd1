"""Writes the files that a release stores, into the working folder, for `test_stored.py` to open.

Run it with that release installed, in an empty folder such as /tmp/project, whose path the pickles
record. Then copy the files to a folder beside this script that is named after the release.
"""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np

import esque
import esque.torch

SOURCES = {
    "nn/layers.esq": """\
struct Dense[I, O] { w: f32[I, O], b: f32[O] }
fn dense[I, O](p: Dense[I, O], x: f32[I]) -> f32[O] = x @ p.w .+ p.b
""",
    "model.esq": """\
import nn.layers
const GAIN = 0.5
enum Tree[D] { Empty, Leaf(f32[D]), Node[K](Tree[D][K]) }
struct State[I, O] { layer: layers.Dense[I, O], steps: i32, name: string }

fn loss[I, O](p: layers.Dense[I, O], x: f32[I]) -> f32 = {
    let y = layers.dense(p, x)
    GAIN * dot(y, y)
}
@grad(x)
fn dloss[I, O](p: layers.Dense[I, O], x: f32[I]) -> f32[I] = loss(p, x)
fn cube[T: Float, N](x: T[N]) -> T = +/(x .* x .* x)
fn total[D](t: Tree[D]) -> f32[D] = match t {
    Empty => zeros(D)
    Leaf(v) => v
    Node(kids) => fold(zeros(D), |s, kid| s .+ total(kid), kids)
}
fn grow[D](v: f32[D]) -> Tree[D] = Node([Leaf(v), Empty, Node([Leaf(2.0 .* v)])])
fn start[I, O](p: layers.Dense[I, O]) -> State[I, O] = State(layer: p, steps: 3, name: "größe")
fn resume[I, O](s: State[I, O], x: f32[I]) -> (f32, i32, string) =
    (loss(s.layer, x), s.steps, s.name)
fn odd() -> (f64[3], bool[2]) = ([NAN, -INF, 0.1], [true, false])
fn same(both: (f64[3], bool[2])) -> (f64[3], bool[2]) = both
fn at[N](x: f32[N], i: i32) -> f32 = x[i]
""",
}
LAYER = 'p={"w": [[1, 2, 3], [4, 5, 6]], "b": [1, 0, -1]}'
RUNS = {
    "state.npz": ["start", LAYER],
    "state.json": ["start", LAYER],
    "tree.json": ["grow", "v=[1, 2]"],
    "odd.npz": ["odd"],
    "odd.json": ["odd"],
    "array.npz": ["dloss", LAYER, "x=[1, -1]"],
    "array.npy": ["dloss", LAYER, "x=[1, -1]"],
}


def raised(call):
    try:
        call()
    except (esque.CompileError, esque.RunError) as error:
        return error


def main():
    for name, text in SOURCES.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, "utf-8")
    m = esque.load("model.esq")
    layer = m.layers.Dense(np.float32([[1, 2, 3], [4, 5, 6]]), np.float32([1, 0, -1]))
    text = "fn root(x: f64) -> f64 = sqrt(x)"
    pickles = {
        "modules": (m, m.layers, esque.compile(text, debug_nans=True, checkpoint_budget="1MB")),
        "functions": (m.loss, m.dloss, m.layers.dense, m.cube),
        "derived": (esque.grad(m.cube, "x"), esque.value_and_grad(m.loss, "p", "x")),
        "values": (m.start(layer), m.grow([1, 2]), m.Empty, m.layers.Dense, m.Tree),
        "wrapped": esque.torch.wrap(m.cube),
        "errors": (raised(lambda: m.at([1], 5)), raised(lambda: esque.compile("fn f() = g()"))),
    }
    for name, value in pickles.items():
        Path(f"{name}.pickle").write_bytes(pickle.dumps(value))
    for name, words in RUNS.items():
        command = [sys.executable, "-m", "esque", "run", "model.esq", "-o", name, "--entry"]
        subprocess.run([*command, *words], check=True)


if __name__ == "__main__":
    main()
