"""Finding a file's tests, derivatives and rules, and running one."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from esque import pipeline
from esque.api import sweeps
from esque.api.problems import describe_run_error, shown_path
from esque.api.program import CompileError, Program
from esque.ceir.control import Derivative
from esque.check.types import Ref
from esque.database import Database
from esque.errors import RunError
from esque.testing.derivatives import INEXACT, derivative_by_rule, derivatives_in, has_transform
from esque.testing.differences import Checker, NoValidInput

Kind: TypeAlias = Literal["test", "derivative", "rule", "check"]
Verdict: TypeAlias = Literal["passed", "failed", "skipped"]


class Case(NamedTuple):
    program: Program
    kind: Kind  # "check" stands for a file that does not compile
    name: str
    declared_as: str  # `d` for the `d_w` of stacked attributes
    file: str
    line: int
    column: int
    subject: Ref | None = None  # what is run; for a rule, the function that it is for


class Outcome(NamedTuple):
    status: Verdict
    message: str
    seconds: float


def find(program: Program) -> list[Case]:
    """In the order of the source."""
    file = shown_path(program.path)
    try:
        program.check()
    except CompileError as error:
        first = next(
            (p for p in error.diagnostics if p.file == file and p.severity == "error"), None
        )
        line, column = (first.line, first.column) if first else (1, 1)
        return [Case(program, "check", "compiles", "", file, line, column)]
    signatures = list(program.functions().values())

    def case(db: Database, kind: Kind, ref: Ref, subject: Ref) -> Case:
        declaration, source = db.declaration(ref), db.source(ref.module)
        node = declaration.parsed.node
        assert source and node
        line, column = source.position(declaration.place(node.name.span).start)
        return Case(program, kind, ref.name, node.name.text, file, line + 1, column + 1, subject)

    def cases(db: Database) -> Iterator[Case]:
        rules = {rule for signature in signatures for rule in db.rules(signature.ref)}
        for signature in signatures:
            ref = signature.ref
            if "test" in signature.attributes:
                yield case(db, "test", ref, ref)
            elif signature.derivation or (ref not in rules and has_transform(db, ref)):
                yield case(db, "derivative", ref, ref)
            yield from (case(db, "rule", rule, ref) for rule in db.rules(ref) if rule)

    return program.ask(lambda db: sorted(cases(db), key=lambda c: (c.line, c.column)))


def run(case: Case, seed: int = 0) -> Outcome:
    start = time.perf_counter()
    status, message = _verdict(case, seed)
    return Outcome(status, message, round(time.perf_counter() - start, 3))


def _verdict(case: Case, seed: int) -> tuple[Verdict, str]:
    program = case.program
    try:
        if case.subject is None:
            program.check()
        elif case.kind == "test":
            (holds,) = program.compile(pipeline.Entry(case.subject)).call([])
            if not holds:
                return "failed", f"`{case.name}` returned false"
        else:
            return _check_derivative(case, case.subject, seed)
    except CompileError as error:
        return "failed", str(error)
    except RunError as error:
        return "failed", describe_run_error(error)
    return "passed", ""


def _check_derivative(case: Case, subject: Ref, seed: int) -> tuple[Verdict, str]:
    program = case.program
    own = Ref(subject.module, case.name)
    if any(INEXACT in program.ask(Database.signature, ref).allows for ref in (subject, own)):
        return "skipped", f"@allow({INEXACT}) says that it differs from finite differences"
    if case.kind == "rule":
        found = {program.ask(derivative_by_rule, subject, own): case.line}
    else:
        found = program.ask(derivatives_in, subject)
    found = {op: line for op, line in found.items() if op.wrt and op.of}
    verdicts: dict[Verdict, str] = {}
    for op, line in found.items():
        status, message = _compare(case, op, seed)
        is_ambiguous = len(found) > 1 and status != "passed"
        verdicts.setdefault(status, f"the derivative on line {line}: " * is_ambiguous + message)
    for status in ("failed", "skipped", "passed"):
        if status in verdicts:
            return status, verdicts[status]
    return "skipped", "it has no float to differentiate, or none to differentiate in"


def _compare(case: Case, op: Derivative, seed: int) -> tuple[Verdict, str]:
    native = case.program.native
    checker = Checker(op, native(op.function).call, native(sweeps.sweep(op)).call)
    try:
        # The name is in the seed, so adding or choosing cases does not change another's inputs.
        return checker.run(np.random.default_rng([seed % 2**64, *case.name.encode()]))
    except NoValidInput as problem:
        return "skipped", f"not checked: found no valid input; {problem}"
