"""Each loop pass does its work however the program is spelled, and no other does it instead."""

import pytest

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.ir.control import If, Loop
from esque.ir.low import Store
from esque.ir.ops import Elementwise, Stack
from esque.ir.values import shape_of
from esque.ir.walk import instrs_in
from esque.passes import Options, manager
from esque.passes.context import Pass
from esque.passes.loops.unroll import Unroll
from support.loop_form import Optimized
from support.programs import Program


def depths(instrs, wanted, depth=0):
    """How many loops are around each instruction with this operation."""
    for instr in instrs:
        if instr.op == wanted:
            yield depth
        for block in instr.blocks:
            yield from depths(block.instrs, wanted, depth + isinstance(instr.op, Loop))


def exps(f):
    return sorted(depths(f.function.body.instrs, Elementwise("exp")))


def inner_loops(f):
    return [loop for loop in f.loops if not set(instrs_in(loop.body.instrs)) & set(f.loops)]


def inner_additions(f):
    return [(loop, i) for loop in inner_loops(f) for i in instrs_in([loop]) if i.op == Store(True)]


def only_scalars_in_loops(f):
    values = [var for loop in f.loops for var in (*loop.carried, *loop.rows)]
    has_stacks = any(isinstance(i.op, Stack) for i in instrs_in(f.loops))
    return not has_stacks and not any(shape_of(value.type) for value in values)


def steps_add_to_different_cells(f):
    return all(
        role == "disjoint" or not shape_of(state.type)
        for loop in inner_loops(f)
        for role, state in zip(loop.op.roles, loop.carried)
    )


def adds_along_a_tile(f):
    tiles = [i.result for i in f.instrs if i.op == Elementwise("min")]
    return any(loop.stop in tiles for loop, _ in inner_additions(f))


def reads_along_rows(f):
    loads = [
        (loop, i) for loop in inner_loops(f) for i in loop.body.instrs if "indices" in i.op.operands
    ]
    return not any(loop.index in i.indices[:-1] for loop, i in loads)


def adds_only_in_branches(f):
    inside = set(instrs_in([i for i in instrs_in(f.loops) if isinstance(i.op, If)]))
    return all(loop in inside for loop, _ in inner_additions(f))


VECTOR = "fn f[N](x: f64[N + 1], y: f64[N + 1]) -> f64 = "
MATRIX = "fn f[N, M](a: f64[N + 1, M], w: f64[M]) -> "
BY_W = f"@grad(w) {MATRIX} f64[M] = "
BOTH = f"@value_and_grad(w) {MATRIX} (f64, f64[M]) = "
SIGNAL = "@grad(x) fn f[N, K](x: f64[N + K + 2], w: f64[K]) -> f64[N + K + 2] = "
KERNEL = "kernel f[N, M](a: f64[N, M], w: f64[M]) -> "
SUMS = "f64[N] { let mut t: f64[N] = zeros(N)\n"

# pass: (what holds only with it, programs)
CASES = {
    "recompute": (
        lambda f: not f.temporaries,
        [
            VECTOR + "+/(reverse(x) .* x[0..N + 1]) / +/(reverse(y .+ 1.0) .* y)",
            VECTOR + "+/(x[1..N + 1] .* exp(y)[0..N])",
            MATRIX + "f64[M, N + 1] = transpose(exp(a) .* w)",
        ],
    ),
    "unroll": (
        lambda f: len(f.loops) <= 2,
        [
            "fn f[N](r: f64[3, 3], p: f64[N, 3]) -> f64 = +/map(p, |p| +/exp(r @ p))",
            "fn f[N](p: f64[N, 3]) -> f64[N, 3] = map(p, |a| +/[axis=0] map(p, |b| exp(b .- a)))",
            """kernel f[N](x: f64[N + 2]) -> f64 { let mut s = 0.0
               for i in 0..N { for j in 0..2 { for k in 0..2 { s += x[i + j + k] } } }\ns }""",
        ],
    ),
    "replace-scalars": (
        only_scalars_in_loops,
        [
            "fn f(p: f64[2, 2], n: i32) -> f64[2, 2] = iterate(n, p, |s| s @ p)",
            """kernel f[N](x: f64[N]) -> f64[2] { let mut t = [0.0, 1.0]
               for i in 0..N { if x[i] > t[0] { t[0] = x[i] } else { t[1] *= x[i] } }\nt }""",
            """fn f[N](u: f64[N]) -> f64 =
               +/map(reverse(scan([0.0, 1.0], |s, u| [s[1], u - sin(s[0])], u)), |s| s[0])""",
        ],
    ),
    "hoist-checks": (
        lambda f: not f.checks_in_loops,
        [
            "fn f[N, M](x: f64[N], y: f64[M]) -> f64 = +/tabulate(N, |i| x[i] * y[M - 1 - i])",
            "fn f[N](x: f64[N], ids: i32[N]) -> f64 = +/map(ids, |i| exp(x[i]))",
            KERNEL + SUMS + "for i in 0..N { for j in 0..i { t[i] += w[i - j] } }\nt }",
        ],
    ),
    "licm": (
        lambda f: exps(f) == [1],
        [
            MATRIX + "f64[N + 1] = map(a, |row| +/(row .* exp(w)))",
            MATRIX + "f64 = sum(tabulate(N + 1, M, |i, j| sin(a[i, j] * exp(w[j]))))",
            KERNEL + SUMS + "for i in 0..N { for j in 0..M { t[i] += a[i, j] / exp(w[j]) } }\nt }",
        ],
    ),
    "fuse-repeats": (
        lambda f: len(exps(f)) == 1,
        [
            BOTH + "+/map(a, |row| log(+/exp(row .* w)))",
            BOTH + "mean(tabulate(N + 1, |i| sin(+/tabulate(M, |j| exp(a[i, j] - w[j])))))",
            MATRIX
            + """(f64[N + 1], f64[N + 1]) =
                (map(a, |row| max/exp(a @ row)), map(a, |row| +/exp(a @ row)))""",
        ],
    ),
    "cse": (
        lambda f: len(exps(f)) == 1,
        [
            VECTOR + "{ let m = max/exp(x)\n+/(y .- m) * max/tabulate(N + 1, |i| exp(x[i])) }",
            VECTOR + "+/(y ./ +/exp(x)) * +/map(x, |v| exp(v))",
            MATRIX
            + """f64[N + 1] = { let s = map(a, |row| +/exp(row)); let m = max/s
                map(a, |row| m - +/exp(row)) }""",
        ],
    ),
    "lift-additions": (
        steps_add_to_different_cells,
        [
            SIGNAL
            + "+/sin(x[1..N + K + 2] .* x[0..N + K + 1]) + +/tabulate(N + K, |i| x[i] * x[i + 2])",
            SIGNAL + "+/tabulate(N + K + 2, |i| if i == 0 { x[0] } else { sin(x[i] - x[i - 1]) })",
            SIGNAL + "sum(tabulate(N, N, |i, j| sin(x[i] - x[j])))",
            SIGNAL + "sum(tabulate(N, N, |i, j| if x[i] > x[j] { x[i] * x[j] } else { 0.0 }))",
        ],
    ),
    "tile-sliding-sums": (
        adds_along_a_tile,
        [
            SIGNAL + "+/tabulate(N, |i| sin(dot(x[i..i + K], w)))",
            SIGNAL + "sum(sin(tabulate(N, K, |i, k| x[i + K - k] * w[k])))",
            """@reassociate kernel f[N, K](x: f64[N], w: f64[K]) -> f64[N + K] {
               let mut y: f64[N + K] = zeros(N + K)
               for i in 0..N { for k in 0..K { y[i + k] += x[i] * w[k] } }\ny }""",
        ],
    ),
    "narrow-states": (
        lambda f: not any(shape_of(s.type) for loop in inner_loops(f) for s in loop.carried),
        [
            KERNEL + SUMS + "for i in 0..N { for j in 0..M { t[i] = max(t[i], a[i, j]) } }\nt }",
            KERNEL
            + "f64[M] { let mut t = w\nfor j in 0..M { for i in 0..j { t[j] *= w[i] } }\nt }",
            KERNEL
            + """f64[N, M] { let mut t: f64[N, M] = zeros(N, M)
                for i in 0..N { for j in 0..M { t[i, j] = a[i, j] - w[j] } }\nt }""",
        ],
    ),
    "interchange": (
        reads_along_rows,
        [
            MATRIX + "f64[M] = max/[axis=0] a",
            MATRIX + "f64[M] = map(transpose(a), w, |c, w| fold(w, |s, v| 0.5 * s + v, c))",
            MATRIX + "f64 = +/tabulate(M, |j| sin(+/tabulate(N, |i| a[i + 1, j] - a[i, j])))",
        ],
    ),
    "elide-copies": (
        lambda f: all(loop.carried or len(loop.body.instrs) > 1 for loop in inner_loops(f)),
        [
            MATRIX + "f64[M] = +/[axis=0] a",
            MATRIX + "f64[N + 1, N + 1] = map(a, |row| a @ row)",
            MATRIX + "f64[N + 1, M] = tabulate(N + 1, M, |i, j| a[i, j])",
        ],
    ),
    "fuse": (
        lambda f: len(f.loops) == 1,
        [
            VECTOR + "+/exp(x) / max/y",
            VECTOR + "fold(0.0, |s, v| s * v + 1.0, cumsum(x))",
            """kernel f[N](x: f64[N]) -> f64[N] { let mut t = x
               for i in 0..N { t[i] *= 2.0 }\nfor i in 0..N { t[i] += sin(t[i]) }\nt }""",
        ],
    ),
    "skip-zeros": (
        adds_only_in_branches,
        [
            BY_W + "max/map(a, |row| +/(row .* w))",
            BY_W + "-min/map(a, |row| 0.5 * +/pow(w .- row, 2))",
            BY_W + "+/map(a, |row| select(+/row > 0.0, +/sin(row .* w), 0.0))",
        ],
    ),
}


@pytest.mark.parametrize(
    ("name", "number"), [(name, k) for name, case in CASES.items() for k in range(len(case[1]))]
)
def test_a_pass_holds_for_each_spelling(name, number):
    holds, sources = CASES[name]
    f = Optimized(sources[number], switches="skip=schedule")
    without = Optimized(sources[number], switches=f"skip=schedule,skip={name}")
    assert holds(f), f
    assert not holds(without), without
    for sizes in [(0, 2), (2, 0), (1, 1), (3, 5), (5, 3)]:
        f.check(f.arguments(sizes), native=False)


def test_every_loop_pass_has_spellings():
    assert {step.name for step in manager.PHASES["loops"]} - CASES.keys() == {"find-products"}


def test_loops_that_repeat_work_but_fail_differently_stay_apart():
    f = Optimized("""
        fn f[N, M](a: f64[N, M], p: i32[N], q: i32[N]) -> (f64[N], f64[N]) = (
            tabulate(N, |i| { let s = +/a[i]; a[i, p[i] + (0.0 * s) as i32] }),
            tabulate(N, |i| { let s = +/a[i]; a[i, q[i] + (0.0 * s) as i32] }),
        )""")
    assert "7" in f.check(f.arguments([2, 3], p=[0, 7], q=[8, 0])).message


def test_a_pass_keeps_the_nests_that_do_not_concern_it(monkeypatch):
    bodies = []
    note = Pass("note", lambda function, _: bodies.append(function.body))
    monkeypatch.setitem(manager.PHASES, "loops", (note, Pass("unroll", Unroll.run), note))
    program = Program(
        text="fn f[N, M](a: f64[N, M], p: f64[N, 2]) -> f64[N] = map(a, p, |a, p| +/a * +/p)"
    )
    with_big_stack(pipeline.optimized, program.db, Options(), program.entry("f"))
    before, after = ([i for i in instrs_in(b.instrs) if isinstance(i.op, Loop)] for b in bodies)
    assert (len(before), len(after)) == (5, 3)
    assert after[0].index is before[0].index and set(after[1:]) < set(before)


def test_loop_form_depends_on_neither_layout_nor_earlier_compilations():
    source = CASES["fuse-repeats"][1][0]
    first = repr(Optimized(source))
    Optimized(CASES["licm"][1][0])
    assert repr(Optimized("\n\n" + source.replace(" = ", " =\n    "))) == first
