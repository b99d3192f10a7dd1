import pickle

import pytest

import esque

torch = pytest.importorskip("torch")

SOURCE = """
struct Dense[I, O] { w: f64[I, O], b: f64[O] }
fn layer[B, I, O](p: Dense[I, O], x: f64[B, I], gain: f64, k: i32) -> (f64[B, O], f64, i32) =
    (gain .* tanh(x @ p.w .+ p.b), x[k, 0] * gain, k + 1)
fn square[T: Float, N](x: T[N]) -> T[N] = x .* x
fn deep[L, D](layers: Dense[D, D][L], x: f64[D]) -> f64[D] =
    fold(x, |h, p| tanh(h @ p.w .+ p.b), layers)
enum Maybe { Nothing, Just(f64) }
fn get(m: Maybe) -> f64 = match m { Nothing => 0, Just(v) => v }
"""


@pytest.fixture(scope="module")
def m():
    return esque.compile(SOURCE)


def test_gradcheck(m):
    layer = esque.torch.wrap(m.layer)
    torch.manual_seed(0)
    shapes = [(3, 2), (2,), (3, 4), ()]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def call(w, b, x, gain):
        return layer(m.Dense(w, b), x.T, gain, k=1)

    w, b, x, gain = inputs
    assert torch.allclose(call(*inputs)[0], gain * torch.tanh(x.T @ w + b))
    assert call(*inputs)[2] == 2
    assert torch.autograd.gradcheck(call, inputs)
    assert torch.autograd.gradgradcheck(call, inputs)


def test_the_element_type_is_the_tensors(m):
    x = torch.tensor([1.0, 2.0], requires_grad=True)
    y = pickle.loads(pickle.dumps(esque.torch.wrap(m.square)))(x)
    y.sum().backward()
    assert y.dtype == torch.float32 and x.grad.tolist() == [2, 4]


def test_a_plain_function_takes_tensors_but_never_drops_their_history(m):
    assert m.square(torch.tensor([3.0])).tolist() == [9]
    with pytest.raises(TypeError, match="`x`"):
        m.square(torch.tensor([3.0], requires_grad=True))
    with pytest.raises(TypeError, match="`x`"):
        m.square([torch.tensor(3.0, requires_grad=True)])


def test_gradients_reach_tensors_in_lists(m):
    deep = esque.torch.wrap(m.deep)
    torch.manual_seed(0)
    shapes = [(2, 2), (2,), (2, 2), ()]
    inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]

    def call(w1, b1, w2, x):
        return deep([m.Dense(w1, b1), {"w": w2, "b": [0.1, 2]}], [x, 1])

    assert torch.autograd.gradcheck(call, inputs)


def test_a_gradient_is_never_lost_in_an_enum(m):
    get, v = esque.torch.wrap(m.get), torch.tensor(3.0, requires_grad=True)
    assert get(m.Just(v.detach())) == 3
    for value in (m.Just(v), {"Just": v}):
        with pytest.raises(TypeError, match="inside an enum"):
            get(value)


def test_bfloat16_is_computed_as_f32(m):
    x = torch.tensor([1.0, 2.0], dtype=torch.bfloat16, requires_grad=True)
    esque.torch.wrap(m.square)(x).sum().backward()
    assert x.grad.tolist() == [2, 4]
