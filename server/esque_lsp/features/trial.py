"""Tries edits on a copy of the program, so that one that changes its meaning can be refused."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from esque.frontend.database import Database
from esque.frontend.inputs.sources import is_prelude
from esque_lsp.features.cursor import text_of
from esque_syntax.diagnostics import Edit, apply_edits


class Refused(Exception):
    """Says why, for the user."""


def edited(db: Database, files: Iterable[str], edits: Mapping[str, Sequence[Edit]]) -> Database:
    """These files and all that they import, after the edits."""
    trial = Database()
    for path in {module for file in files for module in db.modules(file)}:
        if not is_prelude(path):
            trial.set_text(path, apply_edits(text_of(db, path), edits.get(path, ())))
    return trial
