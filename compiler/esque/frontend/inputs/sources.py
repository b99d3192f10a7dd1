"""The inputs: files, cut into declarations. Only the declarations that an edit changes go stale."""

from __future__ import annotations

import os
import re

from esque.base.query import Engine, query
from esque.frontend.inputs.declarations import Declaration as Declaration
from esque.frontend.inputs.declarations import Head, Parsed
from esque.frontend.inputs.files import File
from esque.frontend.inputs.links import resolved
from esque.frontend.types import Ref
from esque_syntax.limits import MAX_FILE_CHARACTERS
from esque_syntax.source import Source, decode

PRELUDE = os.path.realpath(os.path.join(os.path.dirname(__file__), "../../prelude"))

_SHARD = 32
_IN_MEMORY = re.compile(r"<|[A-Za-z][\w+.-]+:")


def is_prelude(path: str) -> bool:
    return path.startswith(PRELUDE) and os.path.dirname(path) == PRELUDE


class Sources(Engine):
    """An engine that knows files: from memory where text has been set, otherwise from disk."""

    def __init__(self) -> None:
        super().__init__()
        self._overlays: dict[str, str] = {}
        self._files: dict[str, File] = {}

    @staticmethod
    def normal(path: str) -> str:
        """The name by which a file is known, whichever links lead to it."""
        return path if _IN_MEMORY.match(path) or is_prelude(path) else resolved(path)

    def set_text(self, path: str, text: str | None) -> None:
        """Use `text` in place of what is on disk; with None, go back to the disk."""
        path = self.normal(path)
        if text is None:
            self._overlays.pop(path, None)
        else:
            self._overlays[path] = text.removeprefix("\ufeff")
        self.reload(path)

    def reload(self, path: str) -> None:
        """Notice that a file may have been changed, created or deleted."""
        path = self.normal(path)
        if (file := self._files.get(path)) is None:
            return
        text, old_heads = self.read(path), file.heads
        if text == (file.source and file.source.text):
            return
        with self.changing():
            if text is None or file.source is None:
                self.invalidate(exists, path)
            for ref in file.update(text):
                self.invalidate(parsed, ref)
            if file.heads is not old_heads:
                self.invalidate(heads, path)
            self.invalidate(source, path)

    def _file(self, path: str) -> File:
        if path not in self._files:
            self._files[path] = File(path, self.read(path), is_prelude(path))
        return self._files[path]

    def read(self, path: str) -> str | None:
        """A file's text as it is now. This is not a query, and parses nothing."""
        if path in self._overlays:
            return self._overlays[path]
        try:
            with open(path, "rb") as file:
                # Enough to pass the limit in any encoding, which is then reported.
                return decode(file.read(4 * MAX_FILE_CHARACTERS + 8)).text
        except (OSError, ValueError):
            return None


@query
def source(db: Sources, path: str) -> Source | None:
    return db._file(path).source


@query
def exists(db: Sources, path: str) -> bool:
    return db._file(path).source is not None


@query
def declarations(db: Sources, path: str) -> tuple[Declaration, ...]:
    return tuple(declaration(db, ref) for ref, _ in heads(db, path))


@query
def heads(db: Sources, path: str) -> tuple[tuple[Ref, Head | None], ...]:
    return db._file(path).heads


@query
def shards(db: Sources, path: str) -> tuple[tuple[Ref, ...], ...]:
    """A file's declarations in runs, so that gathering from them all again need not ask each."""
    refs = [ref for ref, _ in heads(db, path)]
    return tuple(tuple(refs[start : start + _SHARD]) for start in range(0, len(refs), _SHARD))


@query
def parsed(db: Sources, ref: Ref) -> Parsed:
    return db._file(ref.module).parsed(ref)


def declaration(db: Sources, ref: Ref) -> Declaration:
    source(db, ref.module)  # so that whoever asks is asked again when anything moves
    return db._file(ref.module).declaration(ref)


def declaration_at(db: Sources, path: str, offset: int) -> Declaration | None:
    source(db, path)
    ref = db._file(path).ref_at(offset)
    return ref and declaration(db, ref)
