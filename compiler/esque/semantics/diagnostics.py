"""Diagnostics as users and their tools see them: at lines and columns, which count from 1."""

from __future__ import annotations

import os
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from esque.errors import RunError
from esque.frontend import diagnose
from esque.frontend.types import Derivation, Ref
from esque.semantics.database import Semantics
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Source, Span


class Place(NamedTuple):
    file: str
    line: int
    column: int
    end_line: int
    end_column: int


class Remark(NamedTuple):
    message: str
    place: Place | None


class Problem(NamedTuple):
    """An error or a warning. Columns are in characters, and an end is just past the last one."""

    file: str
    severity: str
    code: str
    message: str
    line: int
    column: int
    end_line: int
    end_column: int
    help: str
    notes: tuple[Remark, ...]
    rendered: str  # as the terminal shows it

    @property
    def place(self) -> Place:
        return Place(self.file, self.line, self.column, self.end_line, self.end_column)

    def as_json(self) -> dict[str, Any]:
        notes = [{"message": text, **(at._asdict() if at else {})} for text, at in self.notes]
        fields = self._asdict() | {"notes": notes}
        del fields["rendered"]
        return fields

    def __str__(self) -> str:
        return self.rendered


def shown_path(path: str) -> str:
    """A path relative to the working folder if it is inside it, as CI annotations need."""
    try:
        return path.removeprefix(os.path.join(os.getcwd(), ""))
    except FileNotFoundError:
        return path


def describe_run_error(error: RunError) -> str:
    return str(RunError(error.message, shown_path(error.file), error.line, error.column))


def of_program(db: Semantics, files: Iterable[str], colour: bool = False) -> list[Problem]:
    """Of these files and all that they import. If none is an error, they build."""
    found = (each for module in db.all_modules(files) for each in db.diagnostics(module))
    return _located(db, found, colour)


def of_derivative(db: Semantics, ref: Ref, derivation: Derivation) -> list[Problem]:
    """The warnings of a derivative that no file declares."""
    return _located(db, diagnose.of_derivative(db, ref, derivation), colour=False)


def _located(db: Semantics, diagnostics: Iterable[Diagnostic], colour: bool) -> list[Problem]:
    """Hints are for the editor, and are left out."""
    reported = [found for found in diagnostics if found.severity != "hint"]
    if not reported:
        return []
    from esque_syntax.render import render

    source = cache(lambda path: Source(shown_path(path), db.text(path)))

    def place(path: str, span: Span) -> Place:
        text = source(path)
        return Place(text.name, *(n + 1 for offset in span for n in text.position(offset)))

    def problem(found: Diagnostic) -> Problem:
        at = place(found.file, found.span)
        notes = tuple(
            Remark(note.message, note.span and place(note.file or found.file, note.span))
            for note in found.notes
        )
        head = at.file, found.severity, found.code, found.message
        return Problem(*head, *at[1:], found.help, notes, render(found, source, colour))

    return [problem(found) for found in reported]
