"""A fixed slice of the random programs, and proof that their checks can fail."""

from itertools import islice

import pytest

from esque.autodiff.partials import PARTIALS
from esque.optimize.loops.merge import Member
from fuzz import promises
from fuzz.campaign import smallest
from fuzz.generator import PRODUCTIONS
from fuzz.marks import marked, plain, shrunk
from fuzz.samples import sample
from fuzz.worker import fault_in


@pytest.fixture(autouse=True)
def private_cache(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("ESQUE_CACHE_DIR", str(tmp_path_factory.getbasetemp() / "random-code"))
    yield
    promises.forget()  # it may remember what a broken rule made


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


def first_wrong_result(promise, construct):
    """Among the first short programs that have the construct."""
    for program in islice((p for p in short_programs(400) if construct in p.covered), 40):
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
