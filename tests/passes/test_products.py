"""Which matrix products go straight to `Gemm`, and that they mean the same at awkward sizes."""

import pytest

from esque.ir.low import Gemm
from esque.ir.ops import Elementwise
from esque.ir.walk import instrs_in
from support.loop_form import Optimized

SIZES = [(0, 2, 1), (2, 0, 3), (3, 1, 0), (1, 1, 1), (9, 2, 5)]


def function(result, body):
    return f"""fn f[B, N, K](a: f64[N, K], b: f64[K, N], t: f64[B + 1, N + 1, K], i: i32)
        -> f64[{result}] = {body}"""


# name: (the result's shape, the body, loops, temporary tensors, whether each `Gemm` adds)
DIRECT = {
    "transposed operands": ("K, K", "transpose(a) @ transpose(b)", 0, 0, [False]),
    "transposed result": ("N, N", "transpose(a @ b)", 0, 0, [False]),
    "slices of slices": ("K, N", "transpose(t[i][1..N + 1]) @ (a @ b)", 0, 1, [False, False]),
    "a plane": ("B + 1, N", "t[.., i] @ b", 0, 0, [False]),
    "reshaped": ("(B + 1) * (N + 1), N", "reshape(t, (B + 1) * (N + 1), K) @ b", 0, 0, [False]),
    "with a new axis": ("1, N, N", "reshape(a, 1, N, K) @ b", 0, 0, [False]),
    "all rows at once": ("B, N + 1, N", "t[1..B + 1] @ b", 0, 0, [False]),
    "rows with gaps": ("B + 1, N, N", "t[.., 0..N] @ b", 1, 0, [False]),
    "shared left": ("B + 1, N, N + 1", "a @ transpose(t, 0, 2, 1)", 1, 0, [False]),
    "reversed": ("N, N", "reverse(a) @ b", 1, 1, [False]),
    "a sum": ("N, N", "a @ b .+ a @ transpose(a) .+ transpose(b) @ b", 0, 0, [False, True, True]),
    "a running total": (
        "K, K",
        "fold(b @ a, |s, j| s .+ transpose(t[j]) @ t[j], 0..B)",
        *(1, 0, [False, True]),
    ),
}


@pytest.mark.parametrize("name", DIRECT)
def test_a_product_needs_no_recognising(name):
    shape, body, *expected = DIRECT[name]
    f = Optimized(function(shape, body), switches="skip=find-products")
    adds = [instr.op.add for instr in f.instrs if isinstance(instr.op, Gemm)]
    assert [len(f.loops), f.temporaries, adds] == expected, f
    for sizes in SIZES:
        assert isinstance(f.check(f.arguments(sizes, i=0)), list)


@pytest.mark.parametrize("view", ["t[i, 1..N + 1]", "t[0, i..i + N]"])
def test_an_operand_that_is_never_copied_is_still_checked(view):
    f = Optimized(function("N, N", f"{view} @ b"))
    assert not f.loops
    for i in (-1, 3):
        assert "out of bounds" in str(f.check(f.arguments([2, 5, 3], i=i)))


def test_a_product_that_is_read_twice_is_not_added_to():
    f = Optimized(function("N, N", "{ let p = a @ b; (p .+ a @ transpose(a)) .* transpose(p) }"))
    assert [instr.op for instr in f.instrs if isinstance(instr.op, Gemm)] == [Gemm(), Gemm()]
    f.check(f.arguments([1, 5, 3]))


def test_a_slice_is_not_read_in_a_tensor_that_has_been_updated_since():
    f = Optimized("""
        kernel f[N](a: f64[N + 8, 8]) -> f64[N + 8, 8] {
            let mut t = a
            for i in 0..N {
                let old = t[i..i + 8]
                t[i, 0] = 1.0
                t[0..N + 8 - i] = t[i..N + 8] @ old .* 0.1
            }
            t
        }""")
    assert f.products == 1
    f.check(f.arguments([3]))
    # The argument's copy and the product, but no second copy.
    assert f.native.usage(f.arguments([1000])).peak_bytes < 2.5 * 8 * 8 * 1000


def test_a_tiny_product_is_scalar_arithmetic():
    f = Optimized("fn f(a: f32[3, 3], b: f32[3, 3]) -> f32[3, 3] = a @ transpose(b)")
    assert not f.loops and sum(instr.op == Elementwise("mul") for instr in f.instrs) == 27


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ("B + 1, N + 1, N", "map(t, |m| m @ b)"),
        ("N, N", "map(a, |row| row @ b)"),
        ("N, N", "a @ tabulate(K, N, |k, j| a[j, k])"),
    ],
)
def test_the_loop_passes_make_one_product_with_no_copies(shape, body):
    f = Optimized(function(shape, body))
    assert (f.products, f.loops, f.temporaries) == (1, [], 0), f


def test_the_gradient_of_a_summed_product_multiplies_no_matrices():
    f = Optimized("@grad(a) fn f[N, K](a: f64[N, K], b: f64[K, N]) -> f64[N, K] = sum(a @ b)")
    assert not f.products
    f.check(f.arguments([5, 3]))


@pytest.mark.parametrize(
    ("shape", "body"),
    [
        ("B + 1, K", "map(t, |m| { let h = tanh(m) @ b; (h[0] @ a) .* sum(h) })"),
        ("N, B + 1", "map(a, |row| map(t, |m| +/((transpose(m) @ m) @ row)))"),
    ],
)
def test_a_gemm_does_not_keep_the_loop_around_it_from_being_a_product(shape, body):
    f = Optimized(function(shape, body))
    assert f.products == 2, f
    for sizes in SIZES:
        assert isinstance(f.check(f.arguments(sizes)), list)


def test_a_product_that_never_varies_is_not_added_anew_in_each_step():
    f = Optimized(function("N, N", "fold(a @ transpose(a), |s, _| s .+ a @ b, 0..B)"))
    assert f.products == 2 and not any(isinstance(i.op, Gemm) for i in instrs_in(f.loops))
