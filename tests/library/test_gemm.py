"""The matrix product on its own, for each shape of register file."""

import ctypes
import itertools
from functools import cache

import numpy as np
import pytest

from esque.base.scalars import F32, F64
from esque.runtime import loader, machine
from esque.runtime.c import kernels_file
from esque.targets.cpu import gemm, runtime
from esque.targets.cpu.gemm.blocks import LONG_DEPTH, SCRATCH_BYTES
from esque.targets.target import Target
from support.llvm_text import CPUS, HOST, Compiled

SIZE, POINTER = ctypes.c_int64, ctypes.c_void_p
MATRIX = (POINTER, SIZE, SIZE)
SIGNATURE = ctypes.CFUNCTYPE(
    None, SIZE, SIZE, SIZE, *MATRIX, *MATRIX, POINTER, SIZE, ctypes.c_bool, POINTER, SIZE, SIZE
)
# The kernels that are shipped, and those with Arm's tiles, compiled for this CPU.
TARGETS = [*CPUS, "arm tiles"]
GUARD = 64


class Product:
    def __init__(self, target, scalar):
        name = runtime.kernel(scalar).name[1:]
        if target in CPUS:
            cpu = Target.of_cpu(machine.host().triple, *CPUS[target])
            self.addresses = loader.link(kernels_file(cpu), [name], [])
        else:
            self.code = Compiled(
                gemm.module(scalar, Target.of_cpu("aarch64", "", "")), HOST, [name]
            )
            self.addresses = self.code.addresses
        self.function = SIGNATURE(self.addresses[name])
        self.dtype = np.dtype(f"float{scalar.bits}")
        self.scratch = np.full(SCRATCH_BYTES + 1 + GUARD, 255, np.uint8)

    def arguments(self, a, b, c, accumulate=False):
        def matrix(x):
            return (x.ctypes.data, *(stride // x.itemsize for stride in x.strides))

        operands = *matrix(a), *matrix(b), *matrix(c)[:2]
        return *c.shape, len(b), *operands, accumulate, self.scratch.ctypes.data + 1

    def __call__(self, a, b, c, accumulate=False, parts=1):
        for part in range(parts):
            self.function(*self.arguments(a, b, c, accumulate), part, parts)
        assert (self.scratch[-GUARD:] == 255).all()
        return c


compiled = cache(Product)


@pytest.fixture(params=itertools.product(TARGETS, (F32, F64)), ids=lambda p: f"{p[0]}-{p[1]}")
def product(request):
    return compiled(*request.param)


def layouts(x):
    """By rows, by columns, and with gaps both ways."""
    return x, np.asfortranarray(x), x.repeat(2, axis=1)[:, ::2]


def test_every_edge_and_layout_is_exact_on_integers(product):
    random = np.random.default_rng(0)
    sizes = [0, 1, 2, 5, 6, 7, 16, 17, 33, 48, 64, 67]
    shapes = [*itertools.product(sizes, sizes, (0, 1, 19)), (70, 530, 300), (131, 9, 513)]
    for number, (m, n, k) in enumerate(
        [*shapes, (100, 3, LONG_DEPTH + 5), (2, 99, LONG_DEPTH + 1)]
    ):
        a, b = (random.integers(-4, 5, s).astype(product.dtype) for s in ((m, k), (k, n)))
        for left, right in zip(layouts(a), np.roll(np.arange(3), number // 3)):
            accumulate = bool(random.integers(2))
            frame = np.full((m + 2, n + 3), 7 if accumulate else np.nan, product.dtype)
            expected = frame.copy()
            expected[1:-1, 1:-2] = a @ b + 7 * accumulate
            product(left, layouts(b)[right], frame[1:-1, 1:-2], accumulate)
            assert np.array_equal(frame, expected, equal_nan=True), (m, n, k)


@pytest.mark.parametrize("shape", [(100, 37, 300), (13, 200, 70), (1, 1, 9), (7, 3, 40_000)])
def test_parts_give_the_same_bits(product, shape):
    m, n, k = shape
    random = np.random.default_rng(1)
    a, b, c = (random.normal(size=s).astype(product.dtype) for s in ((m, k), (k, n), (m, n)))
    alone = product(a, b, c.copy(), True)
    for parts in (2, 3, 64):
        assert np.array_equal(product(a, b, c.copy(), True, parts), alone)


def test_nan_and_infinity_reach_only_their_own_row_and_column(product):
    a, b = np.ones((7, 5), product.dtype), np.ones((5, 19), product.dtype)
    a[6, 4], b[4, 18] = np.inf, np.nan
    expected = (a[:, :, None] * b).sum(axis=1)
    for left, right in itertools.product(layouts(a), layouts(b)):
        np.testing.assert_array_equal(product(left, right, np.empty_like(expected)), expected)


def test_a_long_sum_does_not_drift():
    count = 20_000_000
    a, b = np.broadcast_to(np.float32(0.1), (1, count)), np.broadcast_to(np.float32(1), (count, 1))
    total = compiled("host", F32)(a, b, np.empty((1, 1), np.float32))
    assert total.item() == pytest.approx(count / 10, rel=1e-5)
