"""What the main patterns compile to, and that they still mean the same at awkward sizes."""

from functools import cache

import pytest

from esque.ir.control import Call, If
from esque.ir.low import Load, Store
from esque.ir.ops import Broadcast, Elementwise
from esque.ir.values import shape_of
from esque.ir.walk import instrs_in
from support.loop_form import Optimized

LOSS = """
fn loss[N](w: f32[N], x: f32[N], y: f32) -> f32 { let err = +/(w .* x) - y; err * err }
@grad(w) fn f[N](w: f32[N], x: f32[N], y: f32) -> f32[N] = loss(w, x, y)
"""
MAPPED_LAYERS = """
fn loss[B, I, H](w: f64[H, I], v: f64[I, H], x: f64[B, I]) -> f64 =
    +/map(x, |row| { let e = v @ tanh(w @ row) .- row; +/(e .* e) })
@grad(w, v)
fn f[B, I, H](w: f64[H, I], v: f64[I, H], x: f64[B, I]) -> (f64[H, I], f64[I, H]) = loss(w, v, x)
"""
CONVOLUTION = """
@reassociate
kernel conv[C, O, H, W](x: f64[C, H + 1, W + 1], w: f64[O, C, 2, 2]) -> f64[O, H, W] {
    let mut y: f64[O, H, W] = zeros(O, H, W)
    for o in 0..O { for i in 0..H { for j in 0..W { for c in 0..C {
        y[o, i, j] += x[c, i, j] * w[o, c, 0, 0]
    } } } }
    y
}
@grad(x, w)
fn f[C, O, H, W](x: f64[C, H + 1, W + 1], w: f64[O, C, 2, 2])
    -> (f64[C, H + 1, W + 1], f64[O, C, 2, 2]) = sum(sin(conv(x, w)))
"""
STENCIL = """
fn energy[N](x: f64[N + 2]) -> f64 = +/tabulate(N, |i| sin(x[i] - 2.0 * x[i + 1] + x[i + 2]))
@grad(x) fn f[N](x: f64[N + 2]) -> f64[N + 2] = energy[N](x)
"""
HORNER = """
fn f[N, M](c: f64[M], t: f64[N]) -> f64[N] = map(t, |t| fold(0.0, |s, c| s * t + c, c))
"""
NEAREST = """
fn cost[K, N, D](c: f64[K, D], p: f64[N, D]) -> f64 =
    +/map(p, |p| min/map(c, |c| +/((c .- p) .* (c .- p))))
@grad(c) fn f[K, N, D](c: f64[K + 1, D], p: f64[N, D]) -> f64[K + 1, D] = cost(c, p)
"""
PAIRS = """
fn energy[N](p: f64[N, 3]) -> f64 =
    sum(tabulate(N, N, |i, j| if i == j { 0.0 } else { exp(-norm(p[i] .- p[j])) }))
@grad(p) fn f[N](p: f64[N, 3]) -> f64[N, 3] = energy(p)
"""

# name: (source, loops, temporary tensors, matrix products)
PATTERNS = {
    "first example": (LOSS, 2, 0, 0),
    "chain": ("fn f[N](x: f32[N]) -> f32 = +/(exp(x) .* sin(x .+ 1.0))", 1, 0, 0),
    "sibling sums": ("fn f[N](x: f64[N]) -> f64 = +/x * +/(x .* x) + max/x", 1, 0, 0),
    "across calls": (
        "fn g[N](x: f64[N]) -> f64[N] = tanh(x)\nfn f[N](x: f64[N]) -> f64[N] = g(g(x) .* g(x))",
        *(1, 0, 0),
    ),
    "views": (
        "fn f[N](x: f64[N + 1]) -> f64[N] = reverse(x[1..N + 1]) .* x[0..N] .+ (0..N) as f64",
        *(1, 0, 0),
    ),
    "concat": ("fn f[N, M](a: f64[N], b: f64[M]) -> f64 = +/exp(concat(a, b))", 1, 0, 0),
    "matrix sum": ("fn f[N, M](a: f64[N, M]) -> f64 = sum(a .* a)", 2, 0, 0),
    "short rows": ("fn f[N, M](a: f32[N, M]) -> f32[N, M] = exp(a) .+ a", 1, 0, 0),
    "column sums": ("fn f[N, M](a: f64[N, M]) -> f64[M] = +/[axis=0] exp(a)", 2, 0, 0),
    "matrix by vector": ("fn f[N, M](a: f64[N, M], x: f64[M]) -> f64[N] = a @ x", 2, 0, 0),
    "transposed by vector": (
        "fn f[N, M](a: f64[N, M], x: f64[N]) -> f64[M] = transpose(a) @ x",
        *(2, 0, 0),
    ),
    "product": ("fn f[N, M, K](a: f32[N, K], b: f32[K, M]) -> f32[N, M] = a @ b", 0, 0, 1),
    "transposed product": (
        "fn f[N, M, K](a: f64[K, N], b: f64[M, K]) -> f64[M, N] ="
        " transpose(transpose(a) @ transpose(b))",
        *(0, 0, 1),
    ),
    "batched product": (
        "fn f[B, N, K](a: f64[B, N, K], b: f64[B, K, N]) -> f64[B, N, N] = a @ b",
        *(1, 0, 1),
    ),
    "shared matrix": (
        "fn f[B, N, K](a: f64[B, N, K], b: f64[K, K]) -> f64[B, N, K] = a @ b",
        *(0, 0, 1),
    ),
    "spelled product": (
        "fn f[N, M, K](a: f64[N, K], b: f64[M, K]) -> f64[N, M] ="
        " tabulate(N, M, |i, j| +/tabulate(K, |k| a[i, k] * b[j, k]))",
        *(0, 0, 1),
    ),
    "filled by a kernel": (
        "kernel f[N, M](a: f64[N], b: f64[M]) -> f64[N, M] { let mut t: f64[N, M] = zeros(N, M)"
        "\nfor i in 0..N { for j in 0..M { t[i, j] = a[i] - b[j] } }\nt }",
        *(2, 0, 0),
    ),
    "running total": (
        "fn f[N, M](a: f64[N, M]) -> f64[M] = fold(zeros(M), |s, row| s .+ row .* row, a)",
        *(2, 0, 0),
    ),
    "update, then read": (
        "kernel f[N](a: f64[N], x: f64[N]) -> (f64[N], f64) { let mut t = a"
        "\nfor i in 0..N { t[i] *= x[i] }\n(t, +/exp(t)) }",
        *(1, 0, 0),
    ),
    "tiny state": (
        "fn f(p: f64[3], n: i32) -> f64[3] = iterate(n, p, |s| s .+ 0.1 .* reverse(s) .* s)",
        *(1, 0, 0),
    ),
    "sequential inner loop": (HORNER, 2, 0, 0),
}
OTHERS = {
    "mapped layers": MAPPED_LAYERS,
    "convolution": CONVOLUTION,
    "stencil": STENCIL,
    "nearest": NEAREST,
    "pairs": PAIRS,
}
SOURCES = {name: source for name, (source, *_) in PATTERNS.items()} | OTHERS

optimized = cache(Optimized)


@pytest.mark.parametrize("name", SOURCES)
def test_agrees_with_the_interpreter(name):
    f = optimized(SOURCES[name])
    for sizes in [(0, 2, 1), (2, 0, 3), (3, 1, 0), (1, 1, 1), (9, 2, 3), (2, 19, 3)]:
        assert isinstance(f.check(f.arguments(sizes)), list)


@pytest.mark.parametrize("name", PATTERNS)
def test_counts(name):
    source, *expected = PATTERNS[name]
    f = optimized(source)
    assert [len(f.loops), f.temporaries, f.products] == expected, f
    assert not f.checks_in_loops and not f.count(Call)


def test_the_first_example_is_two_vector_loops_and_one_allocation():
    f = optimized(LOSS)
    assert len(f.vector_loops) == 2
    assert f.native.usage(f.arguments([1000])).allocations <= 1


def test_a_mapped_network_takes_matrix_products_in_batches():
    f = optimized(MAPPED_LAYERS)
    assert f.products == 5  # two forward, and three back
    f.check(f.arguments([131, 2, 3]))


def test_a_convolution_takes_matrix_products_both_ways():
    assert optimized(CONVOLUTION).products == 3


@pytest.mark.parametrize(
    "term",
    [
        "t[i * k + N, j] += a[l, i] * a[l, j]",
        "t[N, i + j] += a[l, i] * a[l, j]",
        "t[j, i] += a[l, i * k + N] * a[l * k + N, j]",
    ],
)
def test_a_product_may_overlap_itself_or_run_backwards(term):
    f = Optimized(f"""
        @reassociate kernel f[N](a: f64[2 * N, 2 * N], k: i32) -> f64[2 * N, 2 * N] {{
            let mut t = a
            for i in 0..N {{ for j in 0..N {{ for l in 0..N {{ {term} }} }} }}
            t
        }}""")
    assert f.products == 1
    for k in (-1, 0, 1):
        assert isinstance(f.check(f.arguments([9], k=k)), list)


def test_a_kernel_keeps_the_order_of_its_sums():
    source = CONVOLUTION.replace("@reassociate", "")
    assert Optimized(source, "conv").products == 0


def test_what_is_overwritten_is_not_filled_first():
    assert not optimized(SOURCES["filled by a kernel"]).count(Broadcast)


def test_the_outer_loop_takes_the_lanes_when_the_inner_is_sequential():
    f = optimized(HORNER)
    assert f.vector_loops == f.loops[:1]


@pytest.mark.parametrize("name", ["column sums", "transposed by vector"])
def test_the_inner_loop_runs_along_rows(name):
    *_, inner = optimized(SOURCES[name]).vector_loops
    loads = [i for i in instrs_in([inner]) if isinstance(i.op, Load)]
    assert loads and all(load.indices[-1] is inner.index for load in loads)


def test_the_adjoint_of_a_stencil_is_a_stencil_without_branches():
    f = optimized(STENCIL)
    inside = list(instrs_in(f.vector_loops))
    assert not any(i.op == Store(add=True) or isinstance(i.op, If) for i in inside)
    assert not f.count(Broadcast)


def test_a_cell_that_an_inner_loop_adds_to_becomes_a_scalar():
    f = Optimized("""
        kernel f[N, K](x: f32[N + K], k: f32[K], start: f32[N]) -> f32[N] {
            let mut out = start
            for i in 0..N { for j in 0..K { out[i] += x[i + j] * k[j] } }
            out
        }""")
    assert not any(shape_of(state.type) for state in f.loops[-1].initial)
    assert f.vector_loops and not f.checks_in_loops
    f.check(f.arguments([19, 3]))


def test_invariant_work_leaves_the_loop():
    f = Optimized("""
        fn f[N, M](a: f64[N, M], w: f64[M]) -> f64[N] = map(a, |row| +/(row .* softmax(w)))""")
    over_rows = f.loops[-2]
    assert not any(i.op == Elementwise("exp") for i in instrs_in([over_rows]))
    for sizes in [(0, 3), (3, 0), (5, 9)]:
        f.check(f.arguments(sizes))


def test_dear_work_for_each_inner_step_is_tabulated_once():
    f = Optimized("""
        fn f[N, M](a: f64[N, M], w: f64[M]) -> f64[N] =
            tabulate(N, |i| +/tabulate(M, |j| a[i, j] * exp(w[j])))""")
    assert not any(i.op == Elementwise("exp") for i in instrs_in([f.loops[-2]]))
    for sizes in [(0, 3), (3, 0), (5, 9)]:
        f.check(f.arguments(sizes))


def test_the_terms_of_an_ordered_sum_run_in_vectors():
    f = Optimized("""
        kernel f(n: i32) -> f64 {
            let mut total = 0.0
            for i in reverse(3..n) { total = 0.5 * total + sin(i as f64) }
            total
        }""")
    assert any(i.op == Elementwise("sin") for i in instrs_in(f.vector_loops))
    for n in [-200, 0, 4, 131, 300]:
        f.check(f.arguments([1], n=n))


def test_the_terms_of_a_scatter_run_in_vectors():
    f = Optimized("""
        @grad(x) fn f[N, M](x: f64[N], ids: i32[M]) -> f64[N] = +/map(ids, |i| exp(sin(x[i])))""")
    assert any(i.op == Elementwise("exp") for i in instrs_in(f.vector_loops))
    for sizes in [(3, 0), (4, 131)]:
        f.check(f.arguments(sizes))


def test_a_size_that_never_varies_is_a_constant_in_the_callee():
    f = Optimized("""
        fn g[N](x: f64[N], n: i32) -> f64[N] = if n == 0 { x } else { g(sin(x), n - 1) }
        fn f(x: f64[9], n: i32) -> f64[9] = g(x, n)""")
    assert [loop.stop.value for loop in f.loops] == [9]
    f.check(f.arguments([1], n=3))


def test_a_replayed_loop_is_shared_with_the_first():
    f = Optimized("""
        @value_and_grad(x) fn f[N, M](x: f64[N, M]) -> (f64, f64[N, M]) =
            +/map(x, |row| log(+/exp(row)))""")
    assert sum(i.op == Elementwise("exp") for i in f.instrs) == 1


def test_only_the_nearest_centre_is_added_to():
    f = optimized(NEAREST)
    guarded = [i for branch in f.instrs if isinstance(branch.op, If) for i in instrs_in([branch])]
    assert all(i in guarded for i in f.instrs if i.op == Store(add=True))
    f.check(f.arguments([8, 9, 2]))  # large enough to take the transposed centres


def test_pairs_of_points_are_read_along_memory():
    *_, inner = [loop for loop in optimized(PAIRS).vector_loops if loop.initial]
    index = inner.index
    accesses = [i for i in instrs_in([inner]) if isinstance(i.op, Load | Store)]
    assert not any(index in access.args[:-1] for access in accesses)


@pytest.mark.parametrize(
    "step",
    [
        "let row = t[i]; t[i] = t[N - 1 - i]; t[N - 1 - i] = row",
        "let row = t[i] .* 2.0; t[0, 0] = 1.0; t[i] = row",
        "let old = t[i, 0]; t[i, 0] = 0.0; for j in 0..N { t[i, j] += old }",
        "t[i, 0..i] .+= t[0..i, i]",
    ],
)
def test_updates_stay_in_place(step):
    f = Optimized(f"""
        kernel f[N](a: f64[N, N]) -> f64[N, N] {{
            let mut t = a
            for i in 0..N {{ {step} }}
            t
        }}""")
    f.check(f.arguments([5]))
    # One copy of the argument, and room for a few rows.
    assert f.native.usage(f.arguments([300])).peak_bytes < 1.5 * 8 * 300**2


@pytest.mark.parametrize(("count", "replayed"), [("L", False), ("n", True)])
def test_a_dear_inner_recurrence_is_saved_if_the_sizes_bound_it(count, replayed):
    f = Optimized(f"""
        @grad(w) fn f[L, D](w: f64[L, D], x: f64[D], n: i32) -> f64[L, D] =
            +/iterate(n, x, |x| fold(x, |h, k| tanh(h .* w[k]), 0..{count}))""")
    way_back = instrs_in([loop for loop in f.loops if loop.op.reverse][:1])
    assert any(i.op == Elementwise("tanh") for i in way_back) == replayed
    for sizes in [(2, 0), (2, 9)]:
        assert isinstance(f.check(f.arguments(sizes, n=2)), list)


def test_a_column_that_every_row_meets_is_copied_once():
    f = Optimized("fn f[N, M](a: f64[N, M], b: f64[M, N + 1]) -> f64[N] = a @ b[.., N]")
    inner = f.vector_loops[-1]
    loads = [i for i in instrs_in([inner]) if isinstance(i.op, Load)]
    assert len(loads) == 2 and all(load.indices[-1] is inner.index for load in loads)
    for sizes in [(0, 3), (3, 0), (5, 19)]:
        assert isinstance(f.check(f.arguments(sizes)), list)


BATCHES = {
    "simulations": """@grad(u) fn f[B, T](u: f64[B, T], s: f64[B, 2]) -> f64[B, T] = +/map(u, s,
        |u, s| norm(fold(s, |s, u| [s[0] + 0.1 * s[1], s[1] + 0.1 * (u - sin(s[0]))], u)))""",
    "points": """@grad(p) fn f[N](p: f32[N, 3]) -> f32[N, 3] =
        +/map(p, |p| sin(p[0]) * exp(-norm(p)) * cos(p[1] * p[2]))""",
}


@pytest.mark.parametrize("name", BATCHES)
def test_a_batch_that_makes_rows_runs_in_vectors(name):
    f = Optimized(BATCHES[name])
    assert f.vector_loops == f.loops[:1], f
    for sizes in [(0, 3), (3, 0), (1, 1), (19, 5)]:
        assert isinstance(f.check(f.arguments(sizes)), list)


def test_dear_work_that_two_results_need_is_done_once():
    f = Optimized("""
        @grad(x, g) fn f[N, D](x: f32[N, D], g: f32[D]) -> (f32[N, D], f32[D]) =
            sum(gelu(x ./ sqrt(+/[axis=0] (x .* x)) .* g))""")
    assert sum(i.op == Elementwise("ndtr") for i in f.instrs) == 1
    assert isinstance(f.check(f.arguments([5, 19])), list)
