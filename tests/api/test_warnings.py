"""Python shows the checker's warnings through `warnings`."""

import pickle
import warnings

import pytest

import esque
from esque.frontend import diagnose
from esque.frontend.database import Database

LAYERS = "# Layers\nfn surprise(a: f32) -> f32 = -log(sigmoid(a))"
MODEL = """import layers
fn loss(w: f32, b: f32) -> f32 = layers.surprise(w) + floor(b)
@allow(zero_gradient) fn steps(b: f32) -> f32 = floor(b)
fn cube(x: f32) -> f32 = x * x * x
@custom_jvp(cube) fn cube_tangent(x: f32, dx: f32) -> f32 = 3 * x * x * dx
fn cubed(x: f32) -> f32 = 2 * cube(x)
"""


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("ESQUE_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "layers.esq").write_text(LAYERS)
    (tmp_path / "model.esq").write_text(MODEL)
    return "model.esq"


def shown(action, filter="always"):
    with warnings.catch_warnings(record=True, action=filter) as caught:
        result = action()
    assert all(each.category is esque.CompileWarning for each in caught)
    return result, [(each.filename, each.lineno, str(each.message)[:5]) for each in caught]


def test_loading_and_deriving_warn_at_the_source_line_cached_or_not(model, monkeypatch):
    for _ in range(2):
        m, loading = shown(lambda: esque.load(model))
        derived, deriving = shown(lambda m=m: esque.value_and_grad(m.loss, "w", "b"))
        assert (loading, deriving) == ([("layers.esq", 2, "W0605")], [("model.esq", 2, "W0401")])
        assert [problem.code for problem in derived.__warnings__] == ["W0401"]
        assert [problem.code for problem in m.__warnings__] == ["W0605", "W0401"]
        monkeypatch.setattr(Database, "program_diagnostics", None)
        monkeypatch.setattr(diagnose, "unreached", None)


def test_a_derivative_warns_only_of_its_own_faults(model):
    m, _ = shown(lambda: esque.load(model))
    assert shown(lambda: esque.grad(m.loss, "w"))[1] == []
    assert shown(lambda: esque.grad(m.steps, "b"))[1] == []
    assert shown(lambda: esque.grad(m.cubed, "x"))[1] == [("model.esq", 6, "W0402")]


def test_a_derivative_made_in_a_loop_warns_once(model):
    m, _ = shown(lambda: esque.load(model))
    assert len(shown(lambda: [esque.grad(m.loss, "b") for _ in range(3)], "default")[1]) == 1


def test_a_warning_can_be_made_an_error_and_carries_its_details():
    with warnings.catch_warnings(action="error"), pytest.raises(esque.CompileWarning) as caught:
        esque.compile(LAYERS)
    problem = pickle.loads(pickle.dumps(caught.value)).problem
    assert (problem.file, problem.line, problem.column) == ("<string>", 2, 31)
    assert "softplus" in str(caught.value)
