"""Each pass of the schedule phase holds for several spellings, and follows the target."""

from dataclasses import replace

import numpy as np
import pytest

from esque.ir.control import If
from esque.ir.low import For, Load, Store, Vectorization
from esque.ir.ops import Elementwise
from esque.ir.walk import instrs_in
from esque.passes.analysis.costs import CostModel
from esque.passes.analysis.properties import inner_loops
from esque.passes.analysis.summaries import Summaries
from esque.passes.analysis.uniformity import Uniformity, address_of, strided_loads
from esque.targets.target import Target
from support.loop_form import Optimized

NEON = Target.of_cpu("aarch64-unknown-linux-gnu", "generic", "")
AVX2 = Target.of_cpu("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2,+fma")
AVX512 = Target.of_cpu("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx2,+fma,+avx512f")


def scheduled(source, target=AVX2, switches=""):
    return Optimized(source, switches=switches, target=target)


def in_vectors(f):
    return list(instrs_in(f.vector_loops))


def tanh_is_in_vectors(f):
    return any(i.op == Elementwise("tanh") for i in in_vectors(f))


def runs_down_columns(f):
    """Whether the loop with the `abs` has its lanes along memory, and not along a row of D."""

    def is_contiguous(loop):
        accesses = (i for i in instrs_in([loop]) if isinstance(i.op, Load | Store))
        strides = [Uniformity(loop).stride(address_of(access)) for access in accesses]
        return all(stride is not None and stride.as_int in (0, 1) for stride in strides)

    return any(
        is_contiguous(loop) and getattr(loop.stop, "name", "") != "D"
        for loop in f.vector_loops
        if any(i.op == Elementwise("abs") for i in instrs_in([loop]))
    )


def is_flat(f):
    return len(f.loops) == 1 and bool(f.vector_loops)


def has_plain_interior(f):
    choices = (If(), Elementwise("select"), Elementwise("max"), Elementwise("rem"))
    return bool(f.vector_loops) and not any(i.op in choices for i in in_vectors(f))


# For each pass: what it brings about, and programs that need it for that.
SPELLINGS = {
    "store-rows": (
        tanh_is_in_vectors,
        "fn f[N](t: f32[N]) -> f32[N, 2] = map(t, |t| [tanh(t), sin(t)])",
        "fn f[N](p: f32[N, 3]) -> f32[N, 3] = tabulate(N, |i| tanh(p[i] .* exp(sum(p[i]))))",
        "fn f[N, T](u: f32[N, T]) -> f32[N, T] = map(u, |u| scan(0.0, |h, x| tanh(h + x), u))",
        "fn f[N, T](u: f32[N, T]) -> f32[N, T] ="
        " map(u, |u| { let h = scan(0.0, |h, x| tanh(h + x), u); h .- mean(h) })",
    ),
    "distribute": (
        tanh_is_in_vectors,
        "fn f[N](x: f32[N]) -> f32[N] = scan(0.0, |s, v| 0.5 * s + tanh(v), x)",
        "fn f[N](x: f32[N]) -> f32 = fold(1.0, |s, v| s * s * 0.1 + tanh(v), x)",
        "kernel f[N](x: f32[N]) -> f32 { let mut t = 0.0\nfor i in 0..N { t += tanh(x[i]) }\nt }",
        "@grad(x) fn f[N, M](x: f32[N], ids: i32[M]) -> f32[N] = +/map(ids, |i| exp(tanh(x[i])))",
    ),
    "transpose": (
        runs_down_columns,
        "fn f[N, K, D](p: f32[N, D], c: f32[K, D]) -> f32 ="
        " +/map(p, |p| min/map(c, |c| +/abs(c .- p)))",
        "fn f[N, K, D](p: f32[N, D], c: f32[K, D]) -> f32[N, K] ="
        " tabulate(N, K, |i, j| +/tabulate(D, |d| abs(p[i, d] - c[j, d])))",
        "@grad(p) fn f[N](p: f32[N, 3]) -> f32[N, 3] ="
        " sum(tabulate(N, N, |i, j| exp(-sum(abs(p[i] .- p[j])))))",
        "fn f[N](p: f32[N, 2], n: i32) -> f32 ="
        " iterate(n, 1.0, |s| sin(+/map(p, |q| abs(q[0] - s * q[1]))))",
        "kernel f(p: f32[40, 2], n: i32) -> f32[40, 2] { let mut t = p"
        "\nfor s in 0..n { for i in 0..40 { t[i, 0] += abs(t[i, 1]); t[i, 1] -= t[i, 0] } }\nt }",
    ),
    "collapse": (
        is_flat,
        "fn f[N, M](a: f32[N, M]) -> f32[N, M] = exp(a) .+ a",
        "fn f[N, M](a: f32[N, M]) -> f32[N, M] = map(a, |row| map(row, |v| v * v))",
        "fn f[N, M, K](a: f32[N, M, K]) -> f32[N, M, K] = tabulate(N, M, |i, j| a[i, j] .* 2.0)",
        "kernel f[N, M](a: f32[N, M]) -> f32[N, M] { let mut t = a"
        "\nfor i in 0..N { for j in 0..M { t[i, j] *= 2.0 } }\nt }",
    ),
    "peel": (
        has_plain_interior,
        "fn f[N](x: f32[N]) -> f32[N] = tabulate(N, |i| if i > 0 { x[i] - x[i - 1] } else { 0.0 })",
        "fn f[N](x: f32[N]) -> f32 = +/tabulate(N, |i| x[i] * x[max(i - 2, 0)])",
        "fn f[N](x: f32[N]) -> f32[N] = tabulate(N, |i| x[(i + 1) % N] - x[i])",
        "kernel f[N](x: f32[N]) -> f32[N] { let mut t = x"
        "\nfor i in 0..N { if i + 1 < N { t[i] += x[i + 1] } }\nt }",
    ),
}


@pytest.mark.parametrize(
    ("name", "k"), [(name, k) for name, cases in SPELLINGS.items() for k in range(1, len(cases))]
)
def test_a_pass_holds_for_each_spelling(name, k):
    holds, source = SPELLINGS[name][0], SPELLINGS[name][k]
    f, without = scheduled(source), scheduled(source, switches=f"skip={name}")
    assert holds(f), f
    assert not holds(without), without
    for sizes in [(1, 1, 0), (2, 1, 3), (19, 9, 2)]:
        assert isinstance(f.check(f.arguments(sizes, n=2)), list)


def test_columns_that_every_step_copies_lie_along_memory():
    source = """
        @grad(k) fn f[N, M](k: f64[N, M], u: f64[N], n: i32) -> f64[N, M] = +/iterate(n, u,
            |u| sin(k @ map(transpose(k), |column| logsumexp(column .+ u))))"""

    def strided_in_way_back(f):
        way_back = [loop for loop in f.loops if loop.op.reverse]
        flat = (i for i in instrs_in(way_back) if isinstance(i.op, For) and not inner_loops(i))
        return sum(strided_loads([loop], loop.index) for loop in set(flat))

    without = scheduled(source, switches="skip=transpose")
    assert strided_in_way_back(scheduled(source)) < strided_in_way_back(without)


def test_a_loop_keeps_its_vectors_if_the_one_inside_may_be_short():
    f = scheduled("""
        @grad(q) fn f[N, M](p: f32[N, 3], q: f32[M, 3]) -> f32[M, 3] =
            +/map(p, |a| +/map(q, |b| exp(-dot(a .- b, a .- b))))""")
    assert [loop.stop.name for loop in f.vector_loops] == ["N"], f


def test_uniformity_follows_branches_and_inner_states():
    f = scheduled("""
        fn f[N, M](x: f32[N], w: f32[M + 1]) -> f32[N] = map(x, |v| {
            let (a, b, c) = fold((0.0, 0.0, 1.0), |s, t| (s.0 * s.1, s.1 * t + v, s.2 * t + t), w)
            if v > 0 { exp(a) + c } else { b }
        })""")
    outer, inner = f.loops
    lanes = Uniformity(outer)
    # The first state varies only through the second, a step later.
    assert [lanes.varies(state) for state in inner.carried] == [True, True, False], f
    loads = [i for i in f.instrs if isinstance(i.op, Load)]
    assert [lanes.stride(address_of(load)).as_int for load in loads] == [1, 0]
    assert f.vector_loops == [outer]
    f.check(f.arguments([19, 3]))


def test_the_costs_of_a_dot_product_are_those_in_the_manual():
    (loop,) = scheduled("fn f[N](x: f32[N], y: f32[N]) -> f32 = +/(x .* y)").loops
    cost = CostModel(AVX2, Summaries())[loop]
    assert (cost.scalar, cost.vector) == (288, 32)


@pytest.mark.parametrize(
    ("body", "shapes"),
    [
        ("f32 = +/x", [(4, 4, "masked"), (8, 4, "masked"), (16, 4, "masked")]),
        ("f64[N] = x as f64", [(2, 1, "overlapped"), (4, 1, "overlapped"), (8, 1, "masked")]),
        ("f32 = +/sin(exp(tanh(x)))", [(4, 1, "masked"), (8, 1, "masked"), (16, 1, "folded")]),
    ],
)
def test_the_shape_of_vectors_follows_the_target(body, shapes):
    for target, shape in zip([NEON, AVX2, AVX512], shapes):
        (loop,) = scheduled(f"fn f[N](x: f32[N]) -> {body}", target).loops
        assert loop.op.vector == Vectorization(*shape)


def test_a_machine_with_cheap_gathers_uses_them():
    source = "fn f[N, M](a: f32[N, M + 1]) -> f32[N] = a[.., 0]"
    warp = replace(AVX2, vector_bits=1024, gather_cost=0.5)
    assert not scheduled(source).vector_loops
    assert [loop.op.vector.lanes for loop in scheduled(source, warp).loops] == [32]


@pytest.mark.parametrize(("length", "is_shared"), [(1000, False), (1_000_000, True)])
def test_threads_need_enough_work(length, is_shared):
    f = scheduled(f"fn f(x: f32[{length}]) -> f32 = +/exp(x)")
    assert [i.op.threads for i in f.instrs if isinstance(i.op, For)] == [is_shared]


@pytest.mark.parametrize(("term", "is_shared"), [("v", True), ("v[k]", False)])
def test_threads_may_call_a_function_that_cannot_fail(term, is_shared):
    f = scheduled(f"""
        @noinline fn g[M](v: f32[M], w: f32[M], k: i32) -> f32[M] = exp({term} .* w)
        fn f[N, M](a: f32[N, M], w: f32[M], k: i32) -> f32[N, M] = map(a, |v| g(v, w, k))""")
    (caller,) = [i for i in f.function.body.instrs if isinstance(i.op, For)]
    assert caller.op.threads == is_shared, f
    args = f.arguments([300, 1000], k=1)
    *_, a, w, k = args
    expected = np.exp((a if is_shared else a[:, k, None]) * w)
    np.testing.assert_allclose(f.native.call(args)[0], expected, rtol=1e-5)
    assert f.native.usage(args).leaked == 0
