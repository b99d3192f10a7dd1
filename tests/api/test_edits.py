"""An edit compiles only the code that it changes, and errors name the lines as they now are."""

import numpy as np
import pytest

import esque
from esque.runtime import cache, machine, separate

LAYERS = """\
fn squash[T, D](x: f64[T, D]) -> f64[T, D] = map(x, |row| softmax(tanh(row) .* 1.5) .+ row)
fn mix[T, D](x: f64[T, D]) -> f64[T, D] = map(x, |row| row ./ sqrt(1 + +/(row .* row)))
fn layer[T, D](w: f64[D, D], x: f64[T, D]) -> f64[T, D] = mix(squash(x @ w) @ transpose(w))
"""
COUNT = 12
MODEL = f"""\
import layers
struct Net[D] {{ {", ".join(f"w{k}: f64[D, D]" for k in range(COUNT))} }}
fn loss[T, D](net: Net[D], x: f64[T, D], k: i32) -> f64 {{
    {"; ".join(f"let x = layers.layer(net.w{k}, x)" for k in range(COUNT))}
    +/(x[k] .* 3.0)
}}
fn train[T, D](net: Net[D], x: f64[T, D], k: i32) -> Net[D] {{
    let g = grad(|p| loss(p, x, k), net)
    net .- 0.1 .* g ./ (sqrt(g .* g) .+ 1.0)
}}
"""
CHANCE = np.random.default_rng(0)
WEIGHTS, X = CHANCE.normal(size=(COUNT, 3, 3)), CHANCE.normal(size=(2, 3))


class Project:
    """Counts the functions that are optimised, and the modules that LLVM compiles."""

    def __init__(self, folder, patch):
        self.folder, self.optimised, self.modules = folder, 0, 0
        optimize, job = separate.optimize_group, machine.Job

        def optimize_group(*args):
            self.optimised += 1
            optimize(*args)

        def start_job(*args):
            self.modules += 1
            return job(*args)

        patch.setenv("ESQUE_CACHE_DIR", str(folder / "cache"))
        patch.setattr(separate, "optimize_group", optimize_group)
        patch.setattr(machine, "Job", start_job)

    def load(self, model=MODEL, layers=LAYERS):
        self.optimised = self.modules = 0
        (self.folder / "model.esq").write_text(model)
        (self.folder / "layers.esq").write_text(layers)
        return esque.load(self.folder / "model.esq")

    def train(self, k=0, **texts):
        m = self.load(**texts)
        net = m.train((m.Old if "Old" in dir(m) else m.Net)(*WEIGHTS), X, k)
        return np.stack([getattr(net, f"w{k}") for k in range(COUNT)])


@pytest.fixture
def project(tmp_path, monkeypatch):
    return Project(tmp_path, monkeypatch)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        made = Project(tmp_path_factory.mktemp("network"), patch)
        made.first, made.cold = made.train(), made.optimised
        yield made


def expected(scale=1.5, weight=3.0, rate=0.1):
    import torch

    weights, x = torch.tensor(WEIGHTS, requires_grad=True), torch.tensor(X)
    for w in weights:
        h = x @ w
        h = (torch.softmax(torch.tanh(h) * scale, 1) + h) @ w.T
        x = h / torch.sqrt(1 + (h * h).sum(1, keepdim=True))
    (g,) = torch.autograd.grad((x[0] * weight).sum(), weights)
    return (weights - rate * g / (g.abs() + 1)).detach().numpy()


def test_twelve_uses_of_a_layer_are_compiled_once(network):
    np.testing.assert_allclose(network.first, expected(), rtol=1e-9)
    assert 1 < network.cold < COUNT + 1


@pytest.mark.parametrize(
    "texts",
    [
        {"model": "# A comment.\n\n" + MODEL.replace("    +/(", "    # Another.\n        +/(")},
        {"layers": "fn other(x: f32) -> f32 = 2 * x\n" + LAYERS},
        {"layers": LAYERS.replace("row", "token").replace("squash", "activate")},
        {"model": MODEL.replace("net", "p0").replace("Net[", "Old[")},
    ],
    ids=["comments", "another function", "new names", "a struct and a parameter"],
)
def test_nothing_is_compiled_after(network, texts):
    assert (network.train(**texts) == network.first).all()
    assert network.optimised == network.modules == 0


@pytest.mark.parametrize(
    ("texts", "change"),
    [
        ({"layers": LAYERS.replace("1.5", "2.5")}, {"scale": 2.5}),
        ({"model": MODEL.replace("3.0", "4.0")}, {"weight": 4.0}),
        ({"model": MODEL.replace("0.1", "0.2")}, {"rate": 0.2}),
    ],
)
def test_an_edit_compiles_part(network, texts, change):
    np.testing.assert_allclose(network.train(**texts), expected(**change), rtol=1e-9)
    assert 0 < network.optimised <= network.cold / 2


def test_an_error_names_its_new_line(network):
    for lines in (0, 3, 1):
        with pytest.raises(esque.RunError, match="index 7") as caught:
            network.train(7, model="\n" * lines + MODEL)
        assert (caught.value.line, network.optimised) == (5 + lines, 0)


TWINS = """\
@noinline fn first[N](x: f32[N], k: i32) -> f32 = x[k]
@noinline fn second[N](x: f32[N], k: i32) -> f32 = x[k]
fn f[N](x: f32[N], i: i32, j: i32) -> f32 = first(x, i) + second(x, j)
"""


def place_of_error(f, *args):
    with pytest.raises(esque.RunError) as caught:
        f(*args)
    return caught.value.file.rpartition("/")[2], caught.value.line


def test_equal_functions_share_code_and_keep_their_lines(project):
    f = project.load(TWINS).f
    assert place_of_error(f, [1], 5, 0) == ("model.esq", 1)
    assert place_of_error(f, [1], 0, 5) == ("model.esq", 2)
    assert project.optimised == 2


def test_two_versions_in_one_process_keep_their_lines(project):
    old = project.load(TWINS).f
    assert old([1], 0, 0) == 2
    head, _, tail = TWINS.partition("fn f[")
    tail = tail.replace("first", "layers.first").replace("second", "layers.second")
    new = project.load("import layers\nfn f[" + tail, "\n\n" + head).f
    assert place_of_error(new, [1], 0, 5) == ("layers.esq", 4)
    assert place_of_error(old, [1], 0, 5) == ("model.esq", 2)
    assert project.optimised == 0


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("fn f(x: f64) -> f64 = 1 / (x * 0.0)", "fn f(x: f64) -> f64 = 1 / (x * -0.0)"),
        (
            "fn f(x: f64) -> f64 = { let y = x + 1; x - y }",
            "fn f(x: f64) -> f64 = { let y = x + 1; y - x }",
        ),
        ('fn f(x: f64) -> string = "a"', 'fn f(x: f64) -> string = "b"'),
        (
            "fn g(x: f64) -> f64 = x\n@custom_vjp(g) fn b(x: f64, y: f64, d: f64) -> f64 = 2 * d\n"
            "fn f(x: f64) -> f64 = grad(g, x)",
            "fn g(x: f64) -> f64 = x\n@custom_vjp(g) fn b(x: f64, y: f64, d: f64) -> f64 = 3 * d\n"
            "fn f(x: f64) -> f64 = grad(g, x)",
        ),
        (
            "enum E { A(f64), B(f64) }\nfn f(x: f64) -> E = A(x)",
            "enum E { C(f64), B(f64) }\nfn f(x: f64) -> E = C(x)",
        ),
    ],
    ids=["the sign of zero", "operands", "a string", "a rule", "a variant's name"],
)
def test_a_small_change_is_seen(project, before, after):
    assert repr(project.load(before).f(1.0)) != repr(project.load(after).f(1.0))


def test_a_caller_is_compiled_again_if_its_callee_takes_its_argument(project):
    text = """\
@noinline kernel g[N](x: f32[N]) -> f32[N] { let mut y = x .* 1.0; y[0] = 9; y }
fn f[N](x: f32[N]) -> f32 { let a = x .+ 1; +/g(a) + a[0] }
"""
    assert project.load(text).f([1, 2]) == 14
    assert project.load(text.replace("x .* 1.0", "x")).f([1, 2]) == 14


def test_any_one_file_of_the_cache_can_be_lost(project):
    project.load(TWINS).f([1], 0, 0)
    files = list(cache.directory().glob("*/*"))
    assert len(files) > 3
    for file in files:
        file.unlink()
        assert project.load(TWINS).f([1, 2], 0, 1) == 3
