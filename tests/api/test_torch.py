import pickle

import numpy as np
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
fn weigh[N](w: f64[N], x: f64[N], order: i32[N], keep: bool[N]) -> f64 =
    sum(tabulate(N, |i| if keep[i] { w[i] * x[order[i]] } else { 0.0 }))
enum Chain[N] { End, Link(f64[N], Chain[N][1]) }
fn along[N](w: f64[N], c: Chain[N]) -> f64 =
    match c { End => 0, Link(x, rest) => dot(w, x) + along(w, rest[0]) }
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


@pytest.mark.parametrize("share", [np.asarray, torch.from_numpy])
def test_buffers_may_be_reused_before_backward(m, share):
    weigh, w = esque.torch.wrap(m.weigh), torch.ones(2, dtype=torch.float64, requires_grad=True)
    x, order, keep = np.array([1.0, 2.0]), np.int32([0, 1]), np.array([True, True])
    first = weigh(w, share(x), share(order), share(keep))
    x[:], order[:], keep[:] = [10, 20], [1, 0], [True, False]
    (first + weigh(w, share(x), share(order), share(keep))).backward()
    assert w.grad.tolist() == [21, 2]


def test_so_may_buffers_inside_an_enum(m):
    w, x = torch.ones(2, dtype=torch.float64, requires_grad=True), np.array([1.0, 2.0])
    result = esque.torch.wrap(m.along)(w, m.Link(x, [m.Link(x, [m.End])]))
    x[:] = 0
    result.backward()
    assert w.grad.tolist() == [2, 4]


def test_a_view_keeps_its_sign(m):
    negated = torch.tensor([1 + 2j, 3 + 4j], dtype=torch.complex128).conj().imag
    assert negated.is_neg()
    for along in (m.along, esque.torch.wrap(m.along)):
        assert along(negated, m.Link([1, 1], [m.End])) == -6
        assert along([1, 1], m.Link(negated, [m.End])) == -6
        assert along(list(negated), m.Link([1, 1], [m.End])) == -6
    assert m.get(m.Just(negated[0])) == -2
    assert m.deep([m.Dense([0 * negated] * 2, negated)], [0, 0]) == pytest.approx(np.tanh([-2, -4]))


@pytest.mark.filterwarnings("ignore:The PyTorch API of MaskedTensors")
def test_a_masked_tensor_is_refused(m):
    masked = torch.masked.masked_tensor(torch.ones(2), torch.tensor([True, False]))
    with pytest.raises(ValueError, match="masked"):
        m.square(masked)
