"""Errors and warnings at lines and columns, which count from 1, and hints about unused names."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any, NamedTuple

from esque.base.query import query
from esque.errors import RunError
from esque.frontend import diagnose
from esque.frontend.infer.declarations import checked
from esque.frontend.inputs.declarations import RULES
from esque.frontend.inputs.sources import parsed, shards
from esque.frontend.resolve.targets import Binding, Module
from esque.frontend.types import Derivation, Ref
from esque.semantics.database import Semantics
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.source import Source, Span

UNUSED = "unused"
_MOST_HINTS = 500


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


def unused_names(db: Semantics, path: str) -> Iterator[Diagnostic]:
    for ref, span, name in _file_usage(db, path)[:_MOST_HINTS]:
        placed = db.place(ref, span)
        fixes = []
        if isinstance(db.declaration(ref).parsed.node, ast.Import):
            fixes.append(Fix.replace("Remove the import", db.declaration(ref).span, ""))
        elif not re.search(rf"\b_{name}\b", parsed(db, ref).text):  # which it could hide
            fixes.append(Fix.replace(f"Change to `_{name}`", Span(placed.start, placed.start), "_"))
        message = f"`{name}` is never used"
        yield Diagnostic(UNUSED, message, placed, fixes=(*fixes,), severity="hint", file=path)


@query
def _file_usage(db: Semantics, path: str) -> list[tuple[Ref, Span, str]]:
    usages = [_shard_usage(db, shard) for shard in shards(db, path)]
    found = [each for unused, _ in usages for each in unused]
    for ref in db.imports(path):
        node = parsed(db, ref).node
        if (
            node
            and not diagnose.problems(db, ref)
            and all(ref.name not in used for _, used in usages)
        ):
            found.append((ref, node.name.span, ref.name))
    return found


@query
def _shard_usage(
    db: Semantics, refs: tuple[Ref, ...]
) -> tuple[list[tuple[Ref, Span, str]], frozenset[str]]:
    usages = {ref: _usage(db, ref) for ref in refs}
    unused = [(ref, span, name) for ref in refs for span, name in usages[ref][0]]
    return unused, frozenset(name for _, modules in usages.values() for name in modules)


@query
def _usage(db: Semantics, ref: Ref) -> tuple[tuple[tuple[Span, str], ...], frozenset[str]]:
    """A declaration's unused variables, and the names of the modules that it uses."""
    source, facts = parsed(db, ref), checked(db, ref)
    if source.node is None or isinstance(source.node, ast.Import):
        return (), frozenset()
    if source.diagnostics or facts.has_errors:  # a use may be in the part that is broken
        words = (node.text for node in ast.walk(source.node) if isinstance(node, ast.Name))
        return (), frozenset(words)
    references = facts.references.items()
    modules = frozenset(s.of(source.text) for s, target in references if isinstance(target, Module))
    return tuple((b.span, b.name) for b in _unused(source.node, facts.bindings)), modules


def _unused(node: ast.Decl, bindings: list[Binding]) -> Iterator[Binding]:
    # A rule's parameters are not its author's choice.
    is_rule = any(attribute.name.text in RULES for attribute in node.attributes)
    exempt = ("shape", "type", "parameter") if is_rule else ("shape", "type")
    return (b for b in bindings if not b.used and b.kind not in exempt and b.name[0] != "_")
