"""What lowering promises about the CEIR itself. `tests/programs` checks what it computes."""

from esque import pipeline
from esque.base.scalars import Scalar
from esque.base.stack import with_big_stack
from esque.frontend.types import Derivation, Ref
from esque.ir.control import Call, If, Loop, Vjp
from esque.ir.interpret import run
from esque.ir.ops import Construct, Index, Pick, Range, Update
from esque.ir.walk import instrs_in, reachable
from support.programs import Program


def lowered(text, name="f"):
    return Program(text=text).lowered(name)


def instrs(function, kind):
    return [instr for instr in instrs_in(function.body.instrs) if isinstance(instr.op, kind)]


def test_leaves_and_lets_keep_their_source_names():
    f = lowered("""
        struct Dense[I] { w: f32[I], b: f32 }
        fn f[I](p: Dense[I], t: (f32, f32)) -> f32 { let q = -p; let s = +/q.w; s * t.1 }""")
    assert [param.name for param in f.params] == ["I", "p_w", "p_b", "t_0", "t_1"]
    assert [instr.results[0].name for instr in f.body.instrs] == ["q_w", "q_b", "s", ""]


def test_origins_count_comments_and_mark_the_library():
    f = lowered("# one\nfn f(x: f32) -> f32 { # two\n    1.0 + sigmoid(x)\n}")
    (call,) = instrs(f, Call)
    assert (call.origin.line, call.origin.column, call.origin.end_column) == (3, 11, 21)
    assert not call.origin.in_library
    assert all(instr.origin.in_library for instr in call.op.function.body.instrs)


def test_an_instance_serves_every_size_and_caller():
    f = lowered("""
        fn g[T: Numeric, N](v: T[N]) -> T = +/v
        fn f[M](a: f32[M], b: f32[3], c: i32[M]) -> f32 = g(a) + g(b) + g(c) as f32""")
    assert sorted(function.name for function in reachable(f)) == ["f", "g", "g"]


def test_a_size_is_passed_once_though_a_lambda_captures_it_too():
    f = lowered("""
        fn g[N](h: fn(f32[N]) -> f32[N], v: f32[N]) -> f32[N] = h(v)
        fn f[N](v: f32[N], k: f32) -> f32[N] = g(|x| k .* x, v)""")
    g = instrs(f, Call)[0].op.function
    assert [param.name for param in g.params] == ["N", "k", "v"]
    assert len(g.body.instrs) == 1


def test_only_assigned_leaves_are_loop_state_and_updates_take_one_step():
    f = lowered("""
        struct P[N] { w: f32[N, N], b: f32[N] }
        kernel f[N](start: P[N]) -> P[N] {
            let mut p = start
            let mut other = 1.0
            for i in 0..N { p.w[i][i] += other }
            p
        }""")
    (loop,) = instrs(f, Loop)
    assert [result.name for result in loop.results] == ["p_w"]
    assert [instr.op for instr in instrs(f, Update | Index)] == [Update((Pick.AT, Pick.AT), True)]


def test_a_range_in_a_loop_is_never_built():
    f = lowered("fn f(n: i32) -> i32 = fold(0, |s, i| s + i, 1..=n) + +/map(2..n, |i| i)")
    assert not instrs(f, Range | Index)


def test_an_early_return_is_a_plain_branch():
    f = lowered("fn f(v: f32[2]) -> f32[2] { if v[0] < 0.0 { return v }; -v }")
    assert len(instrs(f, If)) == 1
    assert not instrs(f, Construct)


def test_a_lifted_library_function_works_on_whole_tensors():
    f = lowered("fn f[M, N](x: f64[M, N]) -> f64[M, N] = sigmoid(x)")
    sigmoid = instrs(f, Call)[0].op.function
    assert sigmoid.library_name == "sigmoid"
    assert not any(instrs(function, Loop) for function in reachable(f, rules=True))


def test_attributes_become_flags():
    f = lowered("""
        @inline fn a(x: f32) -> f32 = x
        @noinline @checkpoint fn b(x: f32) -> f32 = x
        @reassociate fn f(x: f32) -> f32 = iterate(3, x, |s| a(b(s)))""")
    flags = {g.name: (g.inline, g.checkpoint) for g in reachable(f)}
    assert flags == {"a": (True, False), "b": (False, True), "f": (None, False)}
    assert instrs(f, Loop)[0].op.reassociate


def test_a_generic_gradient_is_lowered_without_type_arguments():
    program = Program(text="@grad(x) fn f[T: Float, N](x: T[N]) -> T[N] = +/(x .* x)")
    (f,) = with_big_stack(pipeline.lowered, program.db, pipeline.Entry(Ref(program.path, "f")))
    assert f.result_types[0].element == Scalar("T", "float", 0)
    assert instrs(f, Vjp)[0].op.function.inline


def test_an_entry_can_ask_for_a_gradient_that_the_file_lacks():
    program = Program(text="fn f[N](n: i32, w: f64[N], b: f64) -> f64 = +/(w .* w) * b")
    entry = program.entry("f")._replace(derivation=Derivation("value_and_grad", (2, 1)))
    (f,) = with_big_stack(pipeline.differentiated, program.db, entry)
    value, db, dw = run(f, [2, 0, [1.0, 2.0], 3.0])
    assert (value, db, list(dw)) == (15, 5, [6, 12])


def test_lowering_is_remembered_until_something_it_read_changes():
    program = Program(text="fn f(x: i32) -> i32 = g(x)\nfn g(x: i32) -> i32 = x + 1")
    before = program.lowered("f")
    assert program.lowered("f") is before
    program.db.set_text(program.path, program.text.replace("+ 1", "+ 2"))
    assert run(program.lowered("f"), [1]) == [3]


def test_a_gradient_shown_at_a_stand_in_type_says_so():
    program = Program(text="@grad(p) fn f[P: Differentiable](p: P) -> P = sum(p .* p)")
    entry = program.entry("f")
    shown = with_big_stack(pipeline.gradient_source, program.db, entry._replace(types=()))
    assert "# Shown with f32 for P." in shown.text
    assert len(shown.origins) == len(shown.text.split("\n"))
    assert "Shown" not in with_big_stack(pipeline.gradient_source, program.db, entry).text
