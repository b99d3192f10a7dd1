"""The inputs: files, cut into declarations. Only the declarations that an edit changes go stale."""

from __future__ import annotations

import os
import re
from bisect import bisect_right

import esque_syntax
from esque.check.outline import Cuts, Head, Parsed, without_comments
from esque.check.outline import Declaration as Declaration
from esque.check.types import Ref
from esque.query import Engine, query
from esque_syntax.limits import MAX_FILE_CHARACTERS
from esque_syntax.source import Source, Span, decode

PRELUDE = os.path.join(os.path.dirname(os.path.dirname(os.path.abspath(__file__))), "prelude")

_IN_MEMORY = re.compile(r"<|[A-Za-z][\w+.-]+:")
_NOTHING = Parsed("")


def is_prelude(path: str) -> bool:
    return os.path.dirname(path) == PRELUDE


class _File:
    """One version of a file. It shares the trees of unchanged declarations with the last."""

    def __init__(self, path: str, text: str | None, last: _File | None = None) -> None:
        self.source = None if text is None else Source(path, text)
        self.by_name: dict[str, Declaration] = {}
        self.by_text: dict[str, tuple[Parsed, Cuts]] = {}
        known = last.by_text if last else {}
        repeats: dict[str, int] = {}
        for offset, written, doc in esque_syntax.split(text or ""):
            if (found := known.get(written)) is None:
                bare, cuts = without_comments(written)
                found = known.get(bare) or (Parsed(bare, is_prelude(path)), ())
                found = found[0], cuts
            parsed, cuts = self.by_text[written] = found
            if cuts:
                self.by_text[parsed.text] = parsed, ()
            name = parsed.head.name if parsed.head else ""
            if not name or name in self.by_name:
                repeats[name] = repeats.get(name, 1) + 1
                name = f"{name}#{repeats[name]}"
            span = Span(offset, offset + len(written))
            self.by_name[name] = Declaration(Ref(path, name), span, doc, parsed, cuts)

    def parsed(self, name: str) -> Parsed:
        found = self.by_name.get(name)
        return found.parsed if found else _NOTHING


class Sources(Engine):
    """An engine that knows files: from memory where text has been set, otherwise from disk."""

    def __init__(self) -> None:
        super().__init__()
        self._overlays: dict[str, str] = {}
        self._files: dict[str, _File] = {}

    @staticmethod
    def normal(path: str) -> str:
        """The name by which a file is known."""
        return path if _IN_MEMORY.match(path) else os.path.abspath(path)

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
        if (old := self._files.get(path)) is None:
            return
        text = self._read(path)
        if text == (old.source and old.source.text):
            return
        new = self._files[path] = _File(path, text, old)
        with self.changing():
            for ask in (source, exists, declarations, heads):
                self.invalidate(ask, path)
            for name in old.by_name | new.by_name:
                if old.parsed(name) is not new.parsed(name):
                    self.invalidate(parsed, Ref(path, name))

    def _file(self, path: str) -> _File:
        if path not in self._files:
            self._files[path] = _File(path, self._read(path))
        return self._files[path]

    def _read(self, path: str) -> str | None:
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
    return tuple(db._file(path).by_name.values())


@query
def heads(db: Sources, path: str) -> tuple[tuple[Ref, Head | None], ...]:
    return tuple([(found.ref, found.parsed.head) for found in db._file(path).by_name.values()])


@query
def parsed(db: Sources, ref: Ref) -> Parsed:
    return db._file(ref.module).parsed(ref.name)


def declaration(db: Sources, ref: Ref) -> Declaration:
    source(db, ref.module)  # so that whoever asks is asked again when anything moves
    return db._file(ref.module).by_name[ref.name]


def declaration_at(db: Sources, path: str, offset: int) -> Declaration | None:
    found = declarations(db, path)
    count = bisect_right(found, offset, key=lambda each: each.span.start)
    return found[count - 1] if count else None
