"""A file as its declarations. After an edit, only the text around it is looked at again."""

from __future__ import annotations

from bisect import bisect_right
from typing import NamedTuple

from esque.frontend.inputs.declarations import Cuts, Declaration, Head, Parsed, without_comments
from esque.frontend.types import Ref
from esque_syntax import Chunk, split
from esque_syntax.limits import MAX_DECLARATIONS, MAX_FILE_CHARACTERS
from esque_syntax.source import Source, Span

_NOTHING = Parsed("")


class _Entry(NamedTuple):
    written: str
    doc: str
    parsed: Parsed
    cuts: Cuts


class File:
    def __init__(self, path: str, text: str | None, is_prelude: bool) -> None:
        self.source: Source | None = None
        # A new object only when a declaration is added, removed, or changes its head.
        self.heads: tuple[tuple[Ref, Head | None], ...] = ()
        self._path = path
        self._is_prelude = is_prelude
        self._offsets: list[int] = []
        self._entries: list[_Entry] = []
        self._positions: dict[Ref, int] = {}
        self.update(text)

    def parsed(self, ref: Ref) -> Parsed:
        position = self._positions.get(ref)
        return _NOTHING if position is None else self._entries[position].parsed

    def declaration(self, ref: Ref) -> Declaration:
        position = self._positions[ref]
        offset, entry = self._offsets[position], self._entries[position]
        span = Span(offset, offset + len(entry.written))
        return Declaration(ref, span, entry.doc, entry.parsed, entry.cuts)

    def ref_at(self, offset: int) -> Ref | None:
        count = bisect_right(self._offsets, offset)
        return self.heads[count - 1][0] if count else None

    def update(self, text: str | None) -> list[Ref]:
        """Take a new text, and say which declarations are different in more than comments."""
        old, new = self.source.text if self.source else "", text or ""
        window, chunks = self._around_edit(old, new) or (slice(0, len(self._entries)), split(new))
        gone, entries = self._entries[window], self._entries_of(chunks, self._entries[window])
        shift = len(new) - len(old)
        rest = [offset + shift for offset in self._offsets[window.stop :]]
        self._offsets[window.start :] = [chunk.offset for chunk in chunks] + rest
        self.source = None if text is None else Source(self._path, text)
        if [entry.parsed.head for entry in gone] == [entry.parsed.head for entry in entries]:
            self._entries[window] = entries
            changes = zip(self.heads[window], gone, entries)
            return [ref for (ref, _), a, b in changes if a.parsed is not b.parsed]
        before = {ref: self.parsed(ref) for ref in self._positions}
        self._entries[window] = entries
        self._name()
        refs = (*before, *self._positions)
        return [ref for ref in refs if before.get(ref) is not self.parsed(ref)]

    def _around_edit(self, old: str, new: str) -> tuple[slice, list[Chunk]] | None:
        """The declarations near an edit, and the chunks that replace them.

        A window starts and ends with a declaration that the edit leaves alone. If splitting the
        window finds those two again, it has done just what splitting the whole file would do.
        """
        offsets, entries = self._offsets, self._entries
        if not entries or max(len(old), len(new)) > MAX_FILE_CHARACTERS:
            return None
        same = _common_length(old, new)
        tail = _common_length(old[same:][::-1], new[same:][::-1])
        first = max(0, bisect_right(offsets, same) - 3)
        last = min(len(entries), bisect_right(offsets, len(old) - tail) + 2)
        start = offsets[first] if first else 0
        end = offsets[last - 1] + len(entries[last - 1].written) if entries[last:] else len(old)
        window = new[start : end + len(new) - len(old)]
        # A block comment reaches any distance.
        if any(mark in text for mark in ("/*", "*/") for text in (window, old[start:end])):
            return None
        chunks = [chunk._replace(offset=chunk.offset + start) for chunk in split(window)]
        if len(entries) - (last - first) + len(chunks) > MAX_DECLARATIONS:
            return None
        if first:
            is_again = chunks and chunks[0][:2] == (start, entries[first].written)
            if not is_again or old[start - 1] not in "\r\n":
                return None
            chunks[0] = chunks[0]._replace(doc=entries[first].doc)
        moved = offsets[last - 1] + len(new) - len(old)
        if entries[last:] and not (chunks and chunks[-1][:2] == (moved, entries[last - 1].written)):
            return None
        return slice(first, last), chunks

    def _entries_of(self, chunks: list[Chunk], gone: list[_Entry]) -> list[_Entry]:
        unchanged = {entry.written: entry for entry in gone}
        trees = {entry.parsed.text: entry.parsed for entry in gone}
        entries = []
        for _, written, doc in chunks:
            if known := unchanged.get(written):
                entries.append(known if known.doc == doc else known._replace(doc=doc))
            else:
                bare, cuts = without_comments(written)
                parsed = trees.get(bare) or Parsed(bare, self._is_prelude)
                entries.append(_Entry(written, doc, parsed, cuts))
        return entries

    def _name(self) -> None:
        counts: dict[str, int] = {"": 1}
        heads = []
        for entry in self._entries:
            head = entry.parsed.head
            name = head.name if head else ""
            counts[name] = count = counts.get(name, 0) + 1
            heads.append((Ref(self._path, name if count == 1 else f"{name}#{count}"), head))
        self.heads = tuple(heads)
        self._positions = {ref: position for position, (ref, _) in enumerate(heads)}


def _common_length(a: str, b: str) -> int:
    """How many characters two texts start with alike."""
    low, high = 0, min(len(a), len(b))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if a[low:middle] == b[low:middle] else (low, middle - 1)
    return low
