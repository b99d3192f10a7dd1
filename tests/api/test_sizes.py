import pytest

from esque.api.sizes import Slot, solve
from esque.base.dims import Dim
from esque.frontend.types import Symbol

n, k = Symbol("N", 0), Symbol("K", 1)
N, K = Dim.of(n), Dim.of(k)


def solved(*equations):
    return solve([(Slot("x", (dim,), "t"), (length,)) for dim, length in equations], {})


@pytest.mark.parametrize("value", [0, 3, 255, 256, 257, 10**6])
@pytest.mark.parametrize("dim", [N * 2 + 1, N * N, N * (N + 1) // 2, Dim.constant(10**7) - N])
def test_inverts_a_polynomial(dim, value):
    assert solved((dim, dim.evaluate({n: value}))) == {n: value}


def test_order_does_not_matter():
    assert solved((N - K + 1, 4), (N * K, 18), (K, 3)) == {n: 6, k: 3}


def test_what_is_ambiguous_is_left_open():
    assert solved((N // 2, 3)) == solved((N * K, 6)) == solved((N * (N - 1) // 2, 0)) == {}


def test_what_is_impossible_is_refused():
    with pytest.raises(ValueError, match=r"\(4,\).*2\*N\+1"):
        solved((N * 2 + 1, 4))
