"""A fixed slice of the random programs, and proof that their checks can fail."""

from itertools import islice

import llvmlite.binding as llvm
import pytest

from esque.autodiff.partials import PARTIALS
from esque.passes.loops.merge import Member
from esque.targets.cpu.vectors import lanes
from fuzz import builds, promises
from fuzz.campaign import smallest
from fuzz.generator import PRODUCTIONS
from fuzz.marks import marked, plain, shrunk
from fuzz.samples import sample
from fuzz.typed import REAL
from fuzz.worker import fault_in


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("ESQUE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "random-code"))
    yield
    builds.forget()  # it may remember what a broken rule made


def short_programs(most_characters):
    programs = map(sample, range(5000))
    return (program for program in programs if len(plain(program.marked)) < most_characters)


@pytest.mark.parametrize("program", [*islice(short_programs(700), 12)], ids=lambda p: p.seed)
def test_a_random_program_keeps_every_promise(program):
    for promise in promises.applicable(program):
        fault = fault_in(program, promise)
        assert not fault, f"{promise}\n{program.text()}\n{fault.details}"


def test_every_production_writes_programs_that_check():
    unseen = {write.__name__ for write in PRODUCTIONS}
    for program in map(sample, range(1000)):
        if unseen & set(program.covered):
            assert not fault_in(program, "checks"), program.text()
            unseen -= set(program.covered)
    assert not unseen


def test_shrinking_keeps_only_what_the_fault_needs():
    needle = marked("f64", "s", f"cos({marked('f64', 's', 'needle')})")
    text = marked("statement", "", "noise; ") + marked("f64", "s", f"{needle} + noise")
    assert plain(shrunk(text, lambda candidate: "needle" in plain(candidate))) == "needle"


def first_wrong_result(promise, construct, most_characters=400):
    """Among the first short programs that have the construct."""
    for program in islice(
        (p for p in short_programs(most_characters) if construct in p.covered), 60
    ):
        fault = promise in promises.applicable(program) and fault_in(program, promise)
        if fault and fault.kind == "AssertionError in _agree":
            return program, fault
    pytest.fail("no program noticed")


def test_a_broken_derivative_rule_is_found_and_shrunk(monkeypatch):
    # Both modes share this rule, so only finite differences can tell that its sign is wrong.
    monkeypatch.setitem(PARTIALS, "sin", (lambda s: s("neg", s.times(s("cos", s.a))),))
    program, fault = first_wrong_result("modes", "iterate")
    assert "finite differences" in fault.details
    small = plain(smallest(program, "modes", fault).marked)
    assert "sin(" in small and len(small) < len(plain(program.marked))


def test_a_broken_fusion_rule_is_found(monkeypatch):
    # A loop may now join the loop that makes its input, whichever rows it reads.
    monkeypatch.setattr(Member, "read_by_rows", property(lambda member: member.tensors))
    first_wrong_result("native", "stages")


@pytest.mark.skipif(llvm.llvm_version_info[:2] != (22, 1), reason="the fault is in LLVM 22.1")
@pytest.mark.parametrize("promise", ["native", "unoptimised"])
def test_a_masked_read_that_llvm_moves_past_a_store_is_found(promise, monkeypatch):
    with monkeypatch.context() as broken:
        broken.setattr(lanes, "pinned", lambda code, read: read)
        program, _ = first_wrong_result(promise, "exchange", 600)
    builds.forget()
    assert not fault_in(program, promise)


# `square` costs N³ operations and N² memory. So does its rule, unless it is given more to do.
_WASTEFUL_RULE = """
fn square[D](m: f64[D, D]) -> f64[D, D] = m @ m
@noinline fn cube[D](m: f64[D, D]) -> f64[D, D, D] = tabulate(D, |i| m .+ m[i])
@custom_vjp(square)
fn square_back[D](m: f64[D, D], y: f64[D, D], dy: f64[D, D]) -> f64[D, D] =
    dy @ transpose(m) .+ transpose(m) @ dy .+ {}
square(s .* a)"""


@pytest.mark.parametrize(
    ("extra", "outgrown"),
    [("0.0", None), ("iterate(D, dy, |p| p @ m)", "operations"), ("cube(dy)[0]", "memory")],
)
def test_a_gradient_that_outgrows_its_function_is_found(extra, outgrown):
    matrix = REAL.of("N", "N")
    program = sample(0)._replace(
        marked=_WASTEFUL_RULE.format(extra),
        inputs={"s": REAL, "a": matrix},
        result=matrix,
        attribute="",
        constants="",
        has_module=False,
    )
    fault = fault_in(program, "cost")
    assert f"the function's {outgrown}" in fault.details if outgrown else not fault
