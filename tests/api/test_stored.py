"""What a release has stored still opens, and means the same. `stored/write.py` wrote the files."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import esque
from support.command import esque as command
from support.command import succeeds

RELEASES = sorted(path.parent for path in Path(__file__).parent.glob("stored/*/model.esq"))
LAYER = {"w": [[1, 2, 3], [4, 5, 6]], "b": [1, 0, -1]}
X = [1, -1]  # so the layer gives [-2, -3, -4]


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def stored(request):
    return request.param


def opened(folder, name):
    return pickle.loads((folder / f"{name}.pickle").read_bytes())


def test_modules(stored):
    m, layers, careful = opened(stored, "modules")
    assert (m.GAIN, m.loss(LAYER, X)) == (0.5, 14.5)
    assert layers.dense(m.layers.Dense(**LAYER), X).tolist() == [-2, -3, -4]
    assert careful.root(4) == 2
    with pytest.raises(esque.RunError):
        careful.root(-1)


def test_functions(stored):
    loss, dloss, dense, cube = opened(stored, "functions")
    assert loss(LAYER, X) == 14.5
    assert dloss(LAYER, X).tolist() == [-20, -47]
    assert dense(LAYER, X).tolist() == [-2, -3, -4]
    assert cube([1, 2]) == 9


def test_derived_functions(stored):
    dcube, both = opened(stored, "derived")
    assert dcube([1, 2]).tolist() == [3, 12]
    value, d_layer, d_x = both(LAYER, X)
    assert (value, d_x.tolist(), d_layer.b.tolist()) == (14.5, [-20, -47], [-2, -3, -4])
    assert d_layer.w.tolist() == [[-2, -3, -4], [2, 3, 4]]


def test_structs_and_enums(stored):
    m = esque.load(stored / "model.esq")
    state, tree, empty, dense_class, tree_class = opened(stored, "values")
    assert state == m.State(m.layers.Dense(**LAYER), 3, "größe")
    assert m.resume(state, X) == (14.5, 3, "größe")
    assert tree == m.grow([1, 2]) and m.total(tree).tolist() == [3, 6]
    assert (empty, dense_class, tree_class) == (m.Empty, m.layers.Dense, m.Tree)


def test_a_pytorch_operation(stored):
    torch = pytest.importorskip("torch")
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    opened(stored, "wrapped")(x).backward()
    assert x.grad.tolist() == [3, 12]


def test_errors(stored):
    at_run_time, in_source = opened(stored, "errors")
    assert str(at_run_time).endswith("model.esq:24:38: index 5 is out of bounds for size 1")
    (problem,) = in_source.diagnostics
    assert (problem.severity, problem.line, problem.column) == ("error", 1, 10)
    assert problem.as_json()["message"] in str(in_source)


@pytest.mark.parametrize(
    ("entry", "value", "others", "printed"),
    [
        ("resume", "s=state.npz", [f"x={X}"], '[14.5, 3, "gr\\u00f6\\u00dfe"]'),
        ("resume", "s=state.json", [f"x={X}"], '[14.5, 3, "gr\\u00f6\\u00dfe"]'),
        ("total", "t=tree.json", [], "[3.0, 6.0]"),
        ("same", "both=odd.npz", [], "[[NaN, -Infinity, 0.1], [true, false]]"),
        ("same", "both=odd.json", [], "[[NaN, -Infinity, 0.1], [true, false]]"),
        ("at", "x=array.npz", ["i=1"], "-47.0"),
        ("at", "x=array.npy", ["i=1"], "-47.0"),
    ],
)
def test_the_results_of_a_run(stored, monkeypatch, entry, value, others, printed):
    monkeypatch.chdir(stored)
    assert succeeds(command("run", "model.esq", "--entry", entry, value, *others)) == printed + "\n"


def test_results_are_written_as_they_were(stored, tmp_path):
    for name in ("odd.json", "odd.npz"):
        succeeds(command("run", stored / "model.esq", "--entry", "odd", "-o", tmp_path / name))
    assert (tmp_path / "odd.json").read_text() == (stored / "odd.json").read_text()
    np.testing.assert_equal(*(dict(np.load(folder / "odd.npz")) for folder in (tmp_path, stored)))
