import pickle

import pytest

import esque

torch = pytest.importorskip("torch")

SOURCE = """
struct Dense[I, O] { w: f64[I, O], b: f64[O] }
fn layer[B, I, O](p: Dense[I, O], x: f64[B, I], gain: f64, k: i32) -> (f64[B, O], f64, i32) =
    (gain .* tanh(x @ p.w .+ p.b), x[k, 0] * gain, k + 1)
fn square[T: Float, N](x: T[N]) -> T[N] = x .* x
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
