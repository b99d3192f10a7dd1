"""Finding a file's tests, derivatives and rules, and running one."""

from __future__ import annotations

import time
from collections.abc import Iterator
from functools import partial
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

from esque import pipeline
from esque.api import sweeps
from esque.api.problems import describe_run_error, shown_path
from esque.api.program import CompileError, Program, entry_at, takes_function
from esque.ceir.control import Derivative, Jvp, Vjp
from esque.ceir.nodes import Function, Origin
from esque.ceir.walk import instrs_in, reachable
from esque.check import graphs
from esque.check.builtins import TRANSFORMS, Builtin
from esque.check.callgraph import callees
from esque.check.types import Ref
from esque.database import Database
from esque.errors import RunError
from esque.scalars import F64
from esque.testing.differences import Checker, NoValidInput
from esque.testing.widen import widen

Kind: TypeAlias = Literal["test", "derivative", "rule", "check"]
Verdict: TypeAlias = Literal["passed", "failed", "skipped"]

_INEXACT = "inexact_gradient"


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
            elif signature.derivation or (ref not in rules and _has_transform(db, ref)):
                yield case(db, "derivative", ref, ref)
            yield from (case(db, "rule", rule, ref) for rule in db.rules(ref) if rule)

    return program.ask(lambda db: sorted(cases(db), key=lambda c: (c.line, c.column)))


def _with_helpers(db: Database, ref: Ref) -> set[Ref]:
    """A function, and those that it hands functions to, which cannot be run on their own."""

    def helpers(caller: Ref) -> list[Ref]:
        return [callee for callee in callees(db, caller) if takes_function(db.signature(callee))]

    return {db.declaration(found).ref for found in graphs.reachable([ref], helpers)}


def _has_transform(db: Database, ref: Ref) -> bool:
    """Whether it uses `grad(...)` or the like."""
    used = (t for owner in _with_helpers(db, ref) for t in db.checked(owner).references.values())
    names = {target.name for target in used if isinstance(target, Builtin)}
    return bool(names & TRANSFORMS) and not takes_function(db.signature(ref))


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
    refs = {subject, Ref(subject.module, case.name)}
    if any(_INEXACT in program.ask(Database.signature, ref).allows for ref in refs):
        return "skipped", f"@allow({_INEXACT}) says that it differs from finite differences"
    found = program.ask(_derivatives, case, subject)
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


def _derivatives(db: Database, case: Case, subject: Ref) -> dict[Derivative, int]:
    """What to check, on a copy of the program in f64, each with its line."""
    (function,) = pipeline.lowered(db, entry_at(db.signature(subject), F64))
    function = widen(function, partial(_inexact_rules, db))
    found: dict[Derivative, int] = {}
    if case.kind == "derivative":
        owners = _with_helpers(db, subject)
        for instr in (i for f in reachable(function) for i in instrs_in(f.body.instrs)):
            if isinstance(instr.op, Derivative) and _declaration(db, instr.origin) in owners:
                found[instr.op] = instr.origin.line
    else:
        mode = Vjp if db.rules(subject).vjp == Ref(subject.module, case.name) else Jvp
        wrt = sweeps.differentiable([param.type for param in function.params])
        found[mode(function, wrt, sweeps.differentiable(function.result_types))] = case.line
    return {op: line for op, line in found.items() if op.wrt and op.of}


def _declaration(db: Database, origin: Origin) -> Ref | None:
    source = db.source(origin.file)
    found = source and db.declaration_at(origin.file, source.offset(origin.line - 1, origin.column))
    return found.ref if found else None


def _inexact_rules(db: Database, function: Function) -> tuple[bool, bool]:
    """Whether its reverse and its forward rule are allowed to differ from finite differences."""
    if not (found := _declaration(db, function.origin)):
        return False, False
    itself, *rules = (
        bool(ref and _INEXACT in db.signature(ref).allows) for ref in (found, *db.rules(found))
    )
    return itself or rules[0], itself or rules[1]
