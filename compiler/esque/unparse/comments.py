"""The comments: which pass a run of steps belongs to, and which source line each comes from."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import groupby

from esque.unparse.document import NEWLINE, Doc, Line, Source, join
from esque.unparse.variables import Step

_FORWARD, _TANGENTS, _REVERSE = "# Forward pass", "# Forward pass, with tangents", "# Reverse pass"
_LAST_ALIGNED_COLUMN = 78


def sections(steps: Sequence[Step]) -> list[Doc]:
    """A function's steps, each on its line, under headings if it holds a derivative."""
    kinds = {step.origin.derivative for step in steps}
    forward = _TANGENTS if "tangent" in kinds else _FORWARD
    lines: list[Doc] = []
    heading = ""
    for position, step in enumerate(steps):
        wanted = _REVERSE if step.origin.derivative == "adjoint" else forward
        # Forward values that the reverse pass computes again stay under its heading.
        if kinds != {None} and wanted != heading and heading != _REVERSE:
            lines += ["", wanted] if position else [wanted]
            heading = wanted
        lines.append(step.doc())
    return join(lines, NEWLINE)


def origins(line: Line) -> tuple[Source, ...]:
    """The places behind a line, the user's own before the library's."""
    known = dict.fromkeys(mark.origin for mark in line.marks if mark.origin.line)
    return tuple(sorted(known, key=lambda origin: origin.in_library))


def annotate(lines: Sequence[Line], home: str) -> list[str]:
    """A function's lines, each step with its source line, aligned within each paragraph."""
    notes, is_reverse = [], False
    for line in lines:
        is_reverse |= line.text.strip() == _REVERSE
        starts_step = any(mark.starts_step for mark in line.marks)
        theirs = [origin for origin in origins(line) if not origin.in_library]
        notes.append(_note(theirs[0], home, is_reverse) if starts_step and theirs else "")
    annotated = []
    for _, run in groupby(zip(lines, notes), key=lambda pair: bool(pair[0].text)):
        paragraph = [(line.text, note) for line, note in run]
        lengths = [len(text) for text, note in paragraph if note]
        column = max((n for n in lengths if n <= _LAST_ALIGNED_COLUMN), default=0)
        annotated += [f"{text:{column}}  # {note}" if note else text for text, note in paragraph]
    return annotated


def printable(text: str) -> str:
    """Text that cannot end the comment that it is put in."""
    return "".join(c if c.isprintable() else "?" for c in text)


def _note(origin: Source, home: str, is_reverse: bool) -> str:
    place = f"line {origin.line}"
    if origin.file != home:
        name = re.split(r"[/\\]", origin.file)[-1]
        place = f"{printable(name)} {place}"
    if origin.derivative == "tangent":
        return f"tangent of {place}"
    return f"{place}, forward" if is_reverse and not origin.derivative else place
