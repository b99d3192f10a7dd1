"""Replaces a derivative declaration with the source of its gradient."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from esque.frontend.database import Database
from esque.frontend.types import (
    Ref,
)
from esque_lsp.features import views
from esque_lsp.features.constants import with_opaque_constants
from esque_lsp.features.cursor import taken_names
from esque_lsp.features.derivatives import functions_of
from esque_lsp.features.fitting import Fitting, spelling
from esque_lsp.features.trial import Refused, edited
from esque_syntax.diagnostics import Edit


def can_expand(db: Database, ref: Ref) -> bool:
    """Over any `Differentiable` there is no one source: each type has its own."""
    bounds = (getattr(generic, "bound", "") for generic in db.signature(ref).generics)
    return not {"Differentiable", "Any"}.intersection(bounds)


def expand(db: Database, ref: Ref) -> Edit:
    if not can_expand(db, ref):
        raise Refused(f"the source of `{ref.name}` depends on its type arguments")
    declaration, path = db.declaration(ref), ref.module
    for function in functions_of(declaration):
        if why := views.obstacle(db, function):
            raise Refused(f"the gradient cannot be written out, because {why}")
    errors = _error_count(db, path)
    for edit in _attempts(db, ref):
        if _error_count(edited(db, [path], {path: [edit]}), path) <= errors:
            return edit
    raise Refused("the gradient needs types or functions that this file cannot name")


def _attempts(db: Database, ref: Ref) -> Iterator[Edit]:
    """With ever less of the program reused, since each constant or function may not fit."""
    declaration = db.declaration(ref)
    for reuses_all in (True, False):
        for program, constants in with_opaque_constants(db, ref, partial(spelling, db, ref)):
            taken, pieces = taken_names(db, ref.module), list[str]()
            for function in functions_of(declaration):
                fitting = Fitting(db, program, constants, function, taken, reuses_all)
                pieces += fitting.declarations()
            yield Edit(declaration.span, "\n\n".join(pieces))


def _error_count(db: Database, path: str) -> int:
    return sum(found.is_error for found in db.diagnostics(path))
