"""Diagnostics as text for a terminal, in rustc's manner."""

from __future__ import annotations

import unicodedata
from collections.abc import Callable
from typing import NamedTuple

from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Source, Span

_STYLES = {"error": "1;31", "warning": "1;33", "hint": "1;36", "frame": "1;34", "bold": "1"}
_MAX_COLUMNS = 120  # a longer line is cut to the part around its mark
_CONTEXT = 40


class _Mark(NamedTuple):
    """The part of one line that a span covers."""

    line: int
    start: int
    end: int
    label: str
    is_primary: bool


def render(diagnostic: Diagnostic, sources: Callable[[str], Source], colour: bool = False) -> str:
    """A placed diagnostic, with no final newline. `sources` finds each file that it names."""
    own = diagnostic.file
    marks = {own: _marks(sources(own), diagnostic.span, diagnostic.label, True)}
    for note in diagnostic.notes:
        if note.span is not None:
            file = own if note.file is None else note.file
            marks.setdefault(file, []).extend(_marks(sources(file), note.span, note.message, False))
    last_line = max(mark.line for each in marks.values() for mark in each)
    page = _Page(diagnostic.severity, len(str(last_line + 1)), colour)
    page.title(diagnostic)
    for file, each in marks.items():
        page.excerpt(sources(file), each)
    remarks = [("note", note.message) for note in diagnostic.notes if note.span is None]
    page.remarks([*remarks, ("help", diagnostic.help)] if diagnostic.help else remarks)
    return "\n".join(page.lines)


def _marks(source: Source, span: Span, label: str, is_primary: bool) -> list[_Mark]:
    """One mark, or for a span of several lines one on its first line and one on its last."""
    first, start = source.position(span.start)
    last, end = source.position(span.end)
    if last > first and end == 0:
        last, end = last - 1, len(source.line(last - 1))
    if last <= first:
        return [_Mark(first, start, end, label, is_primary)]
    indent = len(source.line(last)) - len(source.line(last).lstrip())
    return [
        _Mark(first, start, len(source.line(first)), "", is_primary),
        _Mark(last, min(indent, end), end, label, is_primary),
    ]


class _Page:
    def __init__(self, severity: str, number_width: int, colour: bool) -> None:
        self.severity = severity
        self.flush_left = " " * number_width
        self.colour = colour
        self.lines: list[str] = []

    def paint(self, style: str, text: str) -> str:
        return f"\x1b[{_STYLES[style]}m{text}\x1b[0m" if self.colour else text

    def row(self, text: str = "", number: str = "") -> None:
        gutter = self.paint("frame", f"{number.rjust(len(self.flush_left))} |")
        self.lines.append(f"{gutter} {text}".rstrip())

    def title(self, diagnostic: Diagnostic) -> None:
        kind = self.paint(self.severity, f"{diagnostic.severity}[{diagnostic.code}]")
        message = "\n".join(map(_visible, diagnostic.message.split("\n")))
        self.lines.append(kind + self.paint("bold", f": {message}"))

    def excerpt(self, source: Source, marks: list[_Mark]) -> None:
        lead = marks[0]
        if not lead.is_primary:
            self.row()
        arrow = self.paint("frame", "-->" if lead.is_primary else ":::")
        place = f"{_visible(source.name)}:{lead.line + 1}:{lead.start + 1}"
        self.lines.append(f"{self.flush_left}{arrow} {place}")
        self.row()
        shown: tuple[int, int] | None = None
        for mark in sorted(marks, key=lambda mark: (mark.line, mark.start)):
            text = source.line(mark.line)
            left = max(0, mark.start - _CONTEXT) if len(text) > _MAX_COLUMNS else 0
            if shown and shown[0] == mark.line and mark.end <= shown[1] + _MAX_COLUMNS:
                left = shown[1]
            if shown and mark.line == shown[0] + 2:
                self.row(_window(source.line(mark.line - 1), 0), str(mark.line))
            elif shown and mark.line > shown[0] + 2:
                self.lines.append(self.paint("frame", "..."))
            if shown != (mark.line, left):
                self.row(_window(text, left), str(mark.line + 1))
            self.underline(text, left, mark)
            shown = mark.line, left

    def underline(self, text: str, left: int, mark: _Mark) -> None:
        indent = _width(text[left : mark.start]) + (len("...") if left else 0)
        length = max(1, _width(text[mark.start : min(mark.end, left + _MAX_COLUMNS)]))
        sign, style = ("^", self.severity) if mark.is_primary else ("-", "frame")
        labelled = f"{sign * length} {_visible(mark.label)}".rstrip()
        self.row(" " * indent + self.paint(style, labelled))

    def remarks(self, remarks: list[tuple[str, str]]) -> None:
        if remarks:
            self.row()
        for kind, text in remarks:
            first, *rest = map(_visible, text.split("\n"))
            lead = f"{self.paint('frame', '=')} {self.paint('bold', kind)}"
            self.lines.append(f"{self.flush_left} {lead}: {first}")
            self.lines += [f"{self.flush_left}         {line}".rstrip() for line in rest]


def _window(text: str, left: int) -> str:
    right = left + _MAX_COLUMNS
    return ("..." if left else "") + _visible(text[left:right]) + ("..." if text[right:] else "")


def _visible(text: str) -> str:
    """Text with nothing in it that a terminal would act on or be unable to encode."""
    return "".join(map(_glyph, text))


def _glyph(character: str) -> str:
    if character.isprintable():
        return character
    if character == "\t":
        return "    "
    return " " if unicodedata.category(character) == "Zs" else "\ufffd"


def _width(text: str) -> int:
    kinds = ((unicodedata.east_asian_width(c), unicodedata.category(c)) for c in _visible(text))
    return sum(2 if width in "WF" else category not in ("Mn", "Me") for width, category in kinds)
