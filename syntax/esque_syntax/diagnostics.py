"""The one description of a problem, for the terminal and the editor alike.

A stage reports spans relative to the declaration that it is working on. `Diagnostic.placed` turns
them into file offsets, so a cached diagnostic survives its declaration being moved.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import Literal, NamedTuple, TypeAlias

from esque_syntax.source import Span

Severity: TypeAlias = Literal["error", "warning", "hint"]


class Edit(NamedTuple):
    """Replace `span` with `text`; an empty span inserts."""

    span: Span
    text: str


class Fix(NamedTuple):
    """Edits, all in the diagnostic's own file, that are applied together."""

    title: str
    edits: tuple[Edit, ...]

    @staticmethod
    def replace(title: str, span: Span, text: str) -> Fix:
        return Fix(title, (Edit(span, text),))

    @staticmethod
    def wrap(title: str, span: Span, before: str, after: str) -> Fix:
        """Insert text as it is, with no care for precedence."""
        edits = (Edit(Span(at, at), text) for at, text in zip(span, (before, after)) if text)
        return Fix(title, tuple(edits))


class Note(NamedTuple):
    """A remark, which labels a second place if it has a span."""

    message: str
    span: Span | None = None
    # Before placing: any key for the declaration that `span` is relative to, if it is another one.
    anchor: Hashable | None = None
    # After placing: the file that `span` is in. None means the diagnostic's own.
    file: str | None = None


class Diagnostic(NamedTuple):
    code: str
    message: str
    span: Span
    label: str = ""  # shown beside the carets
    help: str = ""
    notes: tuple[Note, ...] = ()
    fixes: tuple[Fix, ...] = ()
    severity: Severity = "error"
    file: str = ""  # set by `placed`

    @property
    def is_error(self) -> bool:
        return self.severity == "error"

    def placed(self, locate: Callable[[Hashable | None, Span], tuple[str, Span]]) -> Diagnostic:
        """This diagnostic in file offsets. `locate` places a span, given its anchor."""

        def place(note: Note) -> Note:
            file, span = locate(note.anchor, note.span) if note.span else (None, None)
            return Note(note.message, span, file=file)

        fixes = tuple(
            Fix(title, tuple(Edit(locate(None, span)[1], text) for span, text in edits))
            for title, edits in self.fixes
        )
        (file, span), notes = locate(None, self.span), tuple(map(place, self.notes))
        return self._replace(file=file, span=span, notes=notes, fixes=fixes)


def apply_edits(text: str, edits: Iterable[Edit]) -> str:
    """`text` after edits that do not overlap."""
    pieces, done = [], 0
    for span, new in sorted(edits, key=lambda edit: edit.span):
        pieces += [text[done : span.start], new]
        done = span.end
    return "".join([*pieces, text[done:]])
