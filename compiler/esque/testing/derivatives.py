"""Which derivatives a function holds, each ready for finite differences to judge."""

from __future__ import annotations

from functools import partial

from esque import pipeline
from esque.api import sweeps
from esque.api.program import entry_at, takes_function
from esque.ceir.control import Derivative, Jvp, Vjp
from esque.ceir.nodes import Function, Origin
from esque.ceir.walk import instrs_in, reachable
from esque.check import graphs
from esque.check.builtins import TRANSFORMS, Builtin
from esque.check.callgraph import callees
from esque.check.types import Ref
from esque.database import Database
from esque.scalars import F64
from esque.testing.widen import widen

INEXACT = "inexact_gradient"


def _with_helpers(db: Database, ref: Ref) -> set[Ref]:
    """A function, and those that it hands functions to, which cannot be run on their own."""

    def helpers(caller: Ref) -> list[Ref]:
        return [callee for callee in callees(db, caller) if takes_function(db.signature(callee))]

    return {db.declaration(found).ref for found in graphs.reachable([ref], helpers)}


def has_transform(db: Database, ref: Ref) -> bool:
    """Whether it uses `grad(...)` or the like."""
    used = (t for owner in _with_helpers(db, ref) for t in db.checked(owner).references.values())
    names = {target.name for target in used if isinstance(target, Builtin)}
    return bool(names & TRANSFORMS) and not takes_function(db.signature(ref))


def derivatives_in(db: Database, ref: Ref) -> dict[Derivative, int]:
    """The one that it declares and those in its expressions, each with its line."""
    owners = _with_helpers(db, ref)
    instrs = (i for f in reachable(_widened(db, ref)) for i in instrs_in(f.body.instrs))
    return {
        i.op: i.origin.line
        for i in instrs
        if isinstance(i.op, Derivative) and _declaration(db, i.origin) in owners
    }


def derivative_by_rule(db: Database, ref: Ref, rule: Ref) -> Derivative:
    """Of a function in all of its floats, in the mode of one of its rules."""
    function, mode = _widened(db, ref), Vjp if db.rules(ref).vjp == rule else Jvp
    wrt = sweeps.differentiable([param.type for param in function.params])
    return mode(function, wrt, sweeps.differentiable(function.result_types))


def _widened(db: Database, ref: Ref) -> Function:
    (function,) = pipeline.lowered(db, entry_at(db.signature(ref), F64))
    return widen(function, partial(_inexact_rules, db))


def _declaration(db: Database, origin: Origin) -> Ref | None:
    source = db.source(origin.file)
    found = source and db.declaration_at(origin.file, source.offset(origin.line - 1, origin.column))
    return found.ref if found else None


def _inexact_rules(db: Database, function: Function) -> tuple[bool, bool]:
    """Whether its reverse and its forward rule are allowed to differ from finite differences."""
    if not (found := _declaration(db, function.origin)):
        return False, False
    itself, *rules = (
        bool(ref and INEXACT in db.signature(ref).allows) for ref in (found, *db.rules(found))
    )
    return itself or rules[0], itself or rules[1]
