"""Replaces a derivative declaration with the source of its gradient."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from esque.frontend.types import Ref
from esque.semantics.cursor import taken_names
from esque.semantics.database import Semantics
from esque.semantics.functions import functions_of, obstacle
from esque.semantics.refactor import Refused
from esque.semantics.refactor.constants import with_opaque_constants
from esque.semantics.refactor.splice import Splice, spelling
from esque_syntax.diagnostics import Edit


def can_expand(db: Semantics, ref: Ref) -> bool:
    """Over any `Differentiable` there is no one source: each type has its own."""
    bounds = (getattr(generic, "bound", "") for generic in db.signature(ref).generics)
    return not {"Differentiable", "Any"}.intersection(bounds)


def expand(db: Semantics, ref: Ref) -> Edit:
    if not can_expand(db, ref):
        raise Refused(f"the source of `{ref.name}` depends on its type arguments")
    declaration, path = db.declaration(ref), ref.module
    for function in functions_of(declaration):
        if why := obstacle(db, function):
            raise Refused(f"the gradient cannot be written out, because {why}")
    errors = len(db.program_errors(path))
    for edit in _attempts(db, ref):
        if len(db.edited([path], {path: [edit]}).program_errors(path)) <= errors:
            return edit
    raise Refused("the gradient needs types or functions that this file cannot name")


def _attempts(db: Semantics, ref: Ref) -> Iterator[Edit]:
    """With ever less of the program reused, since each constant or function may not fit."""
    declaration = db.declaration(ref)
    for reuses_all in (True, False):
        for copy in with_opaque_constants(db, ref, partial(spelling, db, ref)):
            taken = taken_names(db, ref.module)
            splices = (Splice(db, copy, f, taken, reuses_all) for f in functions_of(declaration))
            pieces = (piece for splice in splices for piece in splice.declarations())
            yield Edit(declaration.span, "\n\n".join(pieces))
