"""The pass manager: its switches, its verification, and optimising functions apart."""

import re

import numpy as np
import pytest

import esque
from esque import pipeline
from esque.base.stack import with_big_stack
from esque.cli import main
from esque.ir.nodes import Block, MalformedIR
from esque.ir.text import format_program
from esque.ir.walk import call_groups
from esque.passes import Options, manager
from esque.passes.context import Pass
from passes.examples import TARGET
from support.loop_form import Optimized
from support.programs import Program

TWO_SUMS = "fn f[N](x: f32[N]) -> f32 = +/x + +/(x .* x)"
CALLS = """
@noinline fn noisy(x: f32) -> f32 { assert(x > 0.0, "positive"); x }
@noinline fn quiet[N](x: f32[N]) -> f32 = +/x
fn count[N](x: f32[N], n: i32) -> f32 = if n == 0 { quiet(x) } else { count(x, n - 1) }
fn f[N](x: f32[N]) -> f32 { let _ = noisy(x[0]); count(x, 2) + quiet(x) + quiet(x) }
"""


@pytest.fixture
def build(tmp_path, monkeypatch, capsys):
    def run(switches, *flags):
        (tmp_path / "f.esq").write_text(TWO_SUMS)
        monkeypatch.setenv("ESQUE_PASSES", switches)
        status = main(["build", str(tmp_path / "f.esq"), "--emit=ceir-opt", *flags])
        return status, *capsys.readouterr()

    return run


def differentiated(source):
    program = Program(text=source)
    return with_big_stack(pipeline.differentiated, program.db, program.entry("f"))


def test_a_skipped_pass_does_not_run(build):
    loops = [build(switches)[1].count("for<") for switches in ("", "skip=fuse", "skip=loops")]
    assert loops[0] == 1 and min(loops[1:]) > 1


def test_each_run_of_a_pass_is_timed(build):
    timed = re.findall(r"^ *\d+\.\d ms  (\S+) of f$", build("time")[2], re.M)
    listed = [step.name for phase in manager.PHASES.values() for step in phase]
    assert timed == ["inline", "checkpoint", "outline", *listed]
    assert build("time=expand")[2].count("\n") == 1


@pytest.mark.parametrize(
    ("switches", "message"),
    [
        ("skip=fuze", "`fuze` is no pass; try tensors, loops"),
        ("print=fuse", "`print` is not a switch; try time, before, after, skip"),
        ("skip=expand", "`expand` cannot be skipped"),
        ("skip=inline", "`inline` cannot be skipped"),
    ],
)
def test_a_bad_switch_is_refused(build, switches, message):
    status, printed, error = build(switches)
    assert (status, printed) == (2, "") and f"ESQUE_PASSES: {message}" in error
    with pytest.raises(ValueError, match=re.escape(message)):
        esque.compile(TWO_SUMS)


def test_the_cache_does_not_hide_a_switch(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("ESQUE_CACHE_DIR", str(tmp_path))
    ran = []
    monkeypatch.setitem(manager.PHASES, "extra", [Pass("spy", lambda *_: ran.append(1))])

    def compiles(switches):
        monkeypatch.setenv("ESQUE_PASSES", switches)
        ran.clear()
        assert esque.compile(TWO_SUMS).f(np.float32([1, 2])) == 8
        return bool(ran)

    assert [*map(compiles, ["", "", "skip=fuse", "skip=fuse"])] == [True, False, True, False]
    assert compiles("after=expand") and compiles("after=expand")
    assert capsys.readouterr().err.count("# after expand\nfn f") == 2


def test_passes_get_the_target_that_is_built_for(build, monkeypatch):
    seen = []
    spy = Pass("spy", lambda _, context: seen.append(context.target.triple))
    monkeypatch.setitem(manager.PHASES, "extra", [spy])
    assert build("", "--target", "aarch64-linux-musl")[0] == 0
    assert seen == ["aarch64-unknown-linux-musl"]


def test_the_verifier_names_the_pass_at_fault(monkeypatch):
    def drop_everything(function, context):
        function.body = Block(function.params, (), function.body.results)

    monkeypatch.setenv("ESQUE_VERIFY", "1")
    monkeypatch.setitem(manager.PHASES, "loops", [Pass("careless", drop_everything)])
    with pytest.raises(MalformedIR, match=r"after the pass `careless`: .* is not in scope"):
        manager.optimize(differentiated(TWO_SUMS), Options(), TARGET)


def test_a_group_is_optimised_without_the_bodies_of_its_callees():
    program = differentiated(CALLS)
    apart, bodies = manager.prepare_program(program, Options()), {}
    groups = call_groups(apart)
    waiting = {function: vars(function).pop("body") for group in groups for function in group}
    for group in groups:
        for function in group:
            function.body = waiting[function]
        manager.optimize_group(group, Options(), TARGET)
        bodies |= {function: vars(function).pop("body") for function in group}
    for function, body in bodies.items():
        function.body = body
    text = format_program(*apart)
    assert text == format_program(*manager.optimize(program, Options(), TARGET))
    assert len(groups) == 4 and "call<noisy>" in text


LAYER = """
@grad(w) fn f[N, K](x: f64[N, K], w: f64[K, K]) -> f64[K, K] =
    sum(pow(fold(x, |h, _| tanh(h @ transpose(w) .+ x), 0..2), 2.0))
"""


@pytest.mark.parametrize("skipped", ["", *manager.PHASES, "algebra", "accumulate", "products"])
def test_skipping_keeps_the_meaning(skipped):
    f = Optimized(LAYER, switches=f"skip={skipped}")
    assert isinstance(f.check(f.arguments([5, 3])), list)
