"""The reference interpreter, on hand-built CEIR."""

import io
import math
import pickle

import numpy as np
import pytest
import scipy.special

from esque.base.dims import Dim
from esque.base.primitives import COMPARISONS, PRIMITIVES
from esque.base.scalars import BOOL, F32, F64, I8, I32, I64, SCALARS, STRING, U8, U64
from esque.errors import RunError
from esque.ir import control, ops
from esque.ir.builder import Builder
from esque.ir.data import EnumValue, dtype_of, flatten
from esque.ir.interpret import Work, run
from esque.ir.layout import EnumDef
from esque.ir.nodes import Function, Origin
from esque.ir.ops import Pick
from esque.ir.values import Enum, Size, Var, const, tensor
from esque.ir.verify import verify

AT = (Pick.AT,)


def line(number):
    return Origin("m.esq", number, 1)


def define(types, build):
    b = Builder(line(1))
    params = tuple(Var("", type) for type in types)
    body = b.block(params, lambda *args: build(b, *args))
    function = Function("f", params, tuple(result.type for result in body.results))
    function.body = body
    verify(function)
    return function


def type_of(value):
    value = np.asarray(value)
    element = next(s for s in SCALARS.values() if dtype_of(s) == value.dtype)
    return tensor(element, map(Dim.constant, value.shape))


def compute(build, *args, **options):
    return run(define(map(type_of, args), build), args, **options)


def apply(op, *args):
    op = ops.Elementwise(op) if isinstance(op, str) else op
    return compute(lambda b, *operands: b.emit(op, operands), *args)[0]


def test_every_primitive_has_a_rule_that_keeps_its_type():
    for name, primitive in PRIMITIVES.items():
        for scalar in (s for s in SCALARS.values() if s.kind in primitive.takes and s != STRING):
            for shape in [(), (0,), (2, 3)]:
                args = [np.ones(shape, dtype_of(scalar)) for _ in range(primitive.arity)]
                if primitive.first:
                    args[0] = args[0].astype(dtype_of(primitive.first))
                result = apply(name, *args)
                assert type_of(result) == tensor(
                    BOOL if name in COMPARISONS else scalar, map(Dim.constant, shape)
                ), (name, scalar)


@pytest.mark.parametrize(
    ("op", "args", "expected"),
    [
        ("add", (np.int8(127), np.int8(1)), -128),
        ("div", (np.int32([7, -7, 7, -(2**31)]), np.int32([2, 2, -2, -1])), [3, -3, -3, -(2**31)]),
        ("rem", (np.int32([7, -7, -(2**31)]), np.int32([-2, 2, -1])), [1, -1, 0]),
        ("rem", (-7.5, 2.0), -1.5),
        ("shift_left", (np.uint8(1), np.uint8(9)), 2),
        ("shift_right", (np.int8(-128), np.int8(-1)), -1),
        ("max", (math.nan, 1.0), math.nan),
        ("round", ([0.5, 1.5, -2.5],), [0, 2, -2]),
        ("pow", ([-math.inf, 4], 0.5), [math.inf, 2]),
        ("mul_zero", ([0.0, math.inf, 2], [math.nan, 0, 3]), [0, 0, 6]),
        (ops.Convert(I8), ([math.nan, 1e9, -1e9, -1.9],), [0, 127, -128, -1]),
        (ops.Convert(U64), ([2.0**64, -1.0],), np.uint64([2**64 - 1, 0])),
        (ops.Convert(I64), (np.float32(2**63),), 2**63 - 1),
        (ops.Convert(U8), (300,), 44),
        (ops.Reduce("max", 0), (np.zeros(0),), -math.inf),
        (ops.Reduce("min", 0), (np.zeros(0, np.int8),), 127),
        (ops.Reduce("add", 0), (np.int8([100, 100]),), -56),
        (ops.Broadcast(1), ([1, 2], 2), [[1, 1], [2, 2]]),
        (ops.Range(), (np.int8(-100), np.int8(100)), range(-100, 100)),
        (ops.Index((Pick.ALL, Pick.SLICE)), ([[1, 2, 3]], 1, 2), [[2, 3]]),
        (ops.Update(AT, add=True), ([0, 0], [1, 2, 3], [0, 1, 0]), [4, 2]),
    ],
)
def test_arithmetic(op, args, expected):
    np.testing.assert_array_equal(apply(op, *args), expected)


def test_sums_are_accurate_along_any_axis():
    def build(b):
        ones = b.fill(1, tensor(F32, [Dim.constant(17_000_000), Dim.constant(2)]))
        return [b.sum_axes(ones, 1)]

    assert compute(build)[0].tolist() == [17_000_000] * 2


@pytest.mark.parametrize("order", range(6))
def test_polygamma_agrees_with_scipy(order):
    x = np.array([1e-3, 0.3, 1, 2.5, 14.9, 80, 1e6, -0.3, -7.25, -100.9])
    expected = scipy.special.polygamma(order, x)
    np.testing.assert_allclose(apply("polygamma", np.int32(order), x), expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("op", "args", "message"),
    [
        ("div", ([6, 7], [1, 0]), "integer division of 7 by zero"),
        (ops.Index(AT), ([1, 2], -1), "index -1 is out of bounds for size 2"),
        (ops.Index(AT), ([1, 2], [0, 2]), "index 2 is out of bounds for size 2"),
        (ops.Index((Pick.SLICE,)), ([1, 2], 1, 2), "slice 1..3 is out of bounds for size 2"),
        (ops.Range(), (3, 1), "size -2 is negative"),
        (ops.Reshape(), ([1, 2], 3), "cannot reshape 2 elements into 3"),
        (ops.Conform(), ([1, 2], 3), "expected size 3, found 2"),
        (ops.Broadcast(), (1.0, 2**50), "out of memory: a tensor is too large to allocate"),
        (control.Assert(("got ", "")), (False, 2.5), "got 2.5"),
    ],
)
def test_errors_name_their_place_and_values(op, args, message):
    with pytest.raises(RunError) as caught:
        apply(op, *args)
    assert str(pickle.loads(pickle.dumps(caught.value))) == f"m.esq:1:1: {message}"


def test_sizes_are_checked():
    with pytest.raises(RunError, match="a size does not fit in i32"):
        compute(lambda b, n: [b.apply("neg", Size(Dim.of(n) * Dim.of(n), I32))], 100_000)


def test_an_error_in_the_library_names_the_call():
    def divide(b, n):
        b.origin = Origin("prelude.esq", 9, 9, in_library=True)
        return [b.apply("div", n, n)]

    def caller(b, n):
        b.origin = line(5)
        return b.call(define([I64], divide), [n])

    with pytest.raises(RunError, match=r"^m\.esq:5:1"):
        compute(caller, 0)


def test_recursion_goes_deep_but_not_forever():
    b, n = Builder(line(2)), Var("n", I32)
    depth = Function("depth", (n,), (I32,))

    def deeper():
        return [b.apply("add", b.call(depth, [b.apply("sub", n, 1)])[0], 1)]

    depth.body = b.block([n], lambda n: b.branch(b.apply("eq", n, 0), lambda: [n], deeper))
    assert run(depth, [20_000]) == [20_000]
    with pytest.raises(RunError, match="stack overflow"):
        run(depth, [-1])


def test_updates_leave_older_values_alone():
    def build(b, a):
        first = b.one(ops.Update(AT), a, const(1, F64), const(0, I32))
        second = b.one(ops.Update(AT), first, const(2, F64), const(1, I32))
        third = b.one(ops.Update(AT, add=True), second, const(3, F64), const(0, I32))
        sibling = b.one(ops.Update(AT), first, const(9, F64), const(0, I32))
        return a, first, second, third, sibling

    results = compute(build, np.zeros(2))
    assert np.array(results).tolist() == [[0, 0], [1, 0], [1, 2], [4, 2], [9, 0]]


def test_a_loop_of_updates_is_linear_work():
    def build(b, a):
        step = lambda i, a: [b.one(ops.Update(AT, add=True), a, const(1, F64), i)]  # noqa: E731
        return b.loop(a.type.shape[0], [a], step)

    work = Work()
    assert compute(build, np.zeros(5_000), work=work)[0].sum() == 5_000
    assert 5_000 <= work.total <= 15_000


def test_reversed_loops_store_outputs_by_index_and_until_steps_first():
    def build(b, s):
        loop = control.Loop(reverse=True)
        _, seen = b.loop(Dim.constant(3), [s], lambda i, s: [b.apply("add", s, 1), s], loop)
        step = b.block([Var("", I64)], lambda s: [b.apply("add", s, 1)])
        done = b.block([Var("", I64)], lambda s: [b.apply("ge", s, 7)])
        return [seen, *b.emit(control.Until(), [const(10, I32), s], [step, done])]

    seen, steps, last = compute(build, 7)
    assert (seen.tolist(), steps, last) == ([9, 8, 7], 1, 8)


def test_printing():
    def build(b):
        for value, type in [(1.5, F32), (" ", STRING), (True, BOOL), (-math.nan, F64), (3, U8)]:
            b.emit(control.Print(), [const(value, type)])
        return []

    stream = io.StringIO()
    compute(build, stream=stream)
    assert stream.getvalue() == "1.500000 truenan3"


def test_enum_arguments_may_hold_python_numbers():
    box = EnumDef("Box")
    full = box.add("Full", [F32])
    box.add("Empty", [])
    halve = define([Enum(box)], lambda b, e: [b.apply("div", b.one(ops.Unpack(full), e), 2)])
    assert run(halve, [EnumValue(0, [3])]) == [1.5]
    with pytest.raises(RunError, match="expected variant Full, found Empty"):
        run(halve, [EnumValue(1)])


def test_long_lists_are_shown_pickled_and_freed_without_recursion():
    chain = EnumValue(0)
    for k in range(50_000):
        chain = EnumValue(1, [k, chain])
    assert repr(chain) == "EnumValue(1, [49999, ...])"
    assert flatten([pickle.loads(pickle.dumps(chain))]) == flatten([chain])


def masked_logarithm(b, x, y):
    """`log(x)` is NaN only where it is masked; `sqrt(y)` reaches the result through a loop."""
    b.origin = line(2)
    safe = b.apply("select", b.apply("gt", x, 0), b.apply("log", x), const(0, F64))
    b.origin, b.derivative = line(3), "adjoint"
    root = b.apply("sqrt", y)
    b.origin, b.derivative = line(4), None

    def step(i, total):
        return [b.one(ops.Update(AT, add=True), total, b.at(root, i), i), b.at(total, i)]

    total, _ = b.loop(Dim.constant(2), [safe], step)
    return [b.one(ops.MatMul(), total, x)]


def test_debug_nans_blames_only_what_reaches_the_result():
    assert compute(masked_logarithm, [-1.0, 1.0], [4.0, 9.0], debug_nans=True) == [1]
    with pytest.raises(RunError, match=r"^m\.esq:3:1: .*NaN.*`sqrt`, in the derivative"):
        compute(masked_logarithm, [-1.0, 1.0], [4.0, -9.0], debug_nans=True)
    with pytest.raises(RunError, match="an argument"):
        compute(masked_logarithm, [-1.0, 1.0], [4.0, math.inf], debug_nans=True)


def test_debug_nans_blames_what_is_printed():
    def build(b, x, y):
        return b.emit(control.Print(), masked_logarithm(b, x, y))

    with pytest.raises(RunError, match=r"^m\.esq:3:1: a printed value holds NaN"):
        compute(build, [-1.0, 1.0], [4.0, -9.0], debug_nans=True)
