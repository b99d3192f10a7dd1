"""Finding a file's tests, derivatives and rules, and running one."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from esque import pipeline
from esque.api.program import CompileError, Program
from esque.errors import RunError
from esque.frontend.types import Ref
from esque.semantics import Semantics
from esque.semantics.diagnostics import describe_run_error, of_program, shown_path
from esque.semantics.runnables import Kind, test_cases
from esque.testing import subjects
from esque.testing.checking import has_checks, run_with_checks
from esque.testing.random_checks import check_at_random
from esque.testing.reports import Status, Verdict
from esque.testing.rules import INEXACT

_WORST_FIRST = ("failed", "inconclusive", "skipped", "passed")


class Case(NamedTuple):
    program: Program
    kind: Kind | Literal["check"]  # "check" stands for a file that does not compile
    name: str
    declared_as: str  # `d` for the `d_w` of stacked attributes
    file: str
    line: int
    column: int
    subject: Ref | None = None  # what is run; for a rule, the function that it is for


class Outcome(NamedTuple):
    status: Status
    message: str  # if it passed, the lines after the first say what was left out
    seconds: float


def find(program: Program) -> list[Case]:
    """In the order of the source."""
    file = shown_path(program.path)
    if errors := [p for p in program.ask(of_program, [program.path]) if p.severity == "error"]:
        line, column = next(((p.line, p.column) for p in errors if p.file == file), (1, 1))
        return [Case(program, "check", "compiles", "", file, line, column)]

    def cases(db: Semantics) -> Iterator[Case]:
        for each, ref, subject in test_cases(db, program.path):
            line, column = db.position(program.path, each.span.start)
            yield Case(program, each.kind, ref.name, each.name, file, line, column, subject)

    return program.ask(lambda db: list(cases(db)))


def run(case: Case, seed: int = 0) -> Outcome:
    start = time.perf_counter()
    status, message = _verdict(case, seed)
    return Outcome(status, message, round(time.perf_counter() - start, 3))


def _verdict(case: Case, seed: int) -> Verdict:
    try:
        if case.subject is None:
            case.program.check()
            return Verdict("passed", "")
        if case.kind == "test":
            return _run_test(case.program, pipeline.Entry(case.subject))
        return _check_derivative(case, case.subject, seed)
    except CompileError as error:
        return Verdict("failed", str(error))
    except RunError as error:
        return Verdict("failed", describe_run_error(error))


def _run_test(program: Program, entry: pipeline.Entry) -> Verdict:
    (test,) = program.ask(pipeline.lowered, entry)
    if has_checks(test):
        return run_with_checks(program, test)
    (holds,) = program.compile(entry).call([])
    return Verdict("passed", "") if holds else Verdict("failed", f"`{test.name}` returned false")


def _check_derivative(case: Case, ref: Ref, seed: int) -> Verdict:
    program, own = case.program, Ref(ref.module, case.name)
    allows = {name for r in (ref, own) for name in program.ask(Semantics.signature, r).allows}
    if INEXACT in allows:
        return Verdict("skipped", f"@allow({INEXACT}) says that it differs from finite differences")
    if case.kind == "rule":
        found = [(subjects.of_rule(program, ref, own), case.line)]
    else:
        found = subjects.derivatives_in(program, ref)
    found = [(subject, line) for subject, line in found if subject.wrt and subject.of]
    verdicts = []
    for subject, line in found:
        # The name is in the seed, so adding or choosing cases does not change another's inputs.
        rng = np.random.default_rng([seed % 2**64, *case.name.encode()])
        status, message = check_at_random(subject, rng, may_be_flat="zero_gradient" in allows)
        where = f"the derivative on line {line}: " if len(found) > 1 and status != "passed" else ""
        verdicts.append(Verdict(status, where + message))
    if not verdicts:
        return Verdict("skipped", "it has no float to differentiate, or none to differentiate in")
    worst = min(verdicts, key=lambda verdict: _WORST_FIRST.index(verdict.status))
    return worst.noting(note for subject, _ in found for note in subject.left_out())
