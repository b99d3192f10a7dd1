"""Output for GitHub Actions, which takes commands from any line of a step's log."""

from __future__ import annotations

import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from esque.semantics.diagnostics import Place

_COMMAND_START = re.compile(r"(?:^|(?<=\r))(?=[\s\ufeff]*::)")

_annotations: set[bytes] = set()


def annotation(level: str, title: str, message: str, place: Place) -> str:
    """A workflow command. Users' text cannot end it or start another."""

    def escape(text: str, more: str = "") -> str:
        return text.translate({ord(c): f"%{ord(c):02X}" for c in "%\r\n" + more})

    properties: dict[str, object] = {"file": place.file.replace(os.sep, "/"), "line": place.line}
    properties["endLine"] = place.end_line
    if place.line == place.end_line:  # GitHub takes no columns on a range of lines
        properties |= {"col": place.column, "endColumn": place.end_column}
    listed = [f"{k}={escape(str(v), ':,')}" for k, v in (properties | {"title": title}).items()]
    command = f"::{level} {','.join(listed)}::{escape(message)}"
    _annotations.add(f"{command}\n".encode(errors="backslashreplace"))
    return command


@contextmanager
def only_annotations_as_commands(descriptor: int) -> Iterator[None]:
    """Whatever else is written there, by native code too, stays text."""
    errors: list[OSError] = []
    log = os.dup(descriptor)
    reading, writing = os.pipe()

    def copy() -> None:
        with open(reading, "rb") as lines:
            for line in lines:
                data = line if line in _annotations else _as_text(line)
                try:
                    while data:
                        data = data[os.write(log, data) :]
                except OSError as error:
                    errors[:] = [error]

    copier = threading.Thread(target=copy, daemon=True)
    copier.start()
    os.dup2(writing, descriptor)
    os.close(writing)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(log, descriptor)
        copier.join()
        os.close(log)
    if errors:
        raise errors[0]


def _as_text(line: bytes) -> bytes:
    """A command is `::` at the start of a line, or in the older form, `##[` anywhere."""
    text = _COMMAND_START.sub("| ", line.decode(errors="surrogateescape"))
    return text.replace("##[", "## [").encode(errors="surrogateescape")
