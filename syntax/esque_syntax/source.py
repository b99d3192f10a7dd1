"""Source text: spans, lines, and decoding from bytes."""

from __future__ import annotations

import codecs
import re
from bisect import bisect_right
from typing import NamedTuple

from esque_syntax.caching import cached_property

# Form feeds and U+2028 do not end a line, so `str.splitlines` is never right for source text.
LINE_END = re.compile(r"\r\n?|\n")


class Span(NamedTuple):
    """The characters from `start` up to, but not including, `end`."""

    start: int
    end: int

    def shifted(self, offset: int) -> Span:
        return Span(self.start + offset, self.end + offset)

    def to(self, last: Span) -> Span:
        return Span(self.start, last.end)

    def touches(self, offset: int) -> bool:
        """Whether a cursor at `offset` is inside the span or at either edge."""
        return self.start <= offset <= self.end

    def of(self, text: str) -> str:
        return text[self.start : self.end]


class Source:
    """A file's name and text. Lines and columns count from 0, columns in characters."""

    def __init__(self, name: str, text: str) -> None:
        self.name = name
        self.text = text

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *(match.end() for match in LINE_END.finditer(self.text))]

    def position(self, offset: int) -> tuple[int, int]:
        """The line and column of an offset."""
        offset = max(0, min(offset, len(self.text)))
        line = bisect_right(self.line_starts, offset) - 1
        return line, offset - self.line_starts[line]

    def offset(self, line: int, column: int) -> int:
        """The offset of a position; one past the end of its line or the file means that end."""
        if line >= len(self.line_starts):
            return len(self.text)
        return self.line_starts[line] + min(column, len(self.line(line)))

    def line(self, line: int) -> str:
        """One line's text, without its ending."""
        starts = self.line_starts
        end = starts[line + 1] if line + 1 < len(starts) else len(self.text)
        return self.text[starts[line] : end].rstrip("\r\n")


class Decoded(NamedTuple):
    """Text without its byte-order mark, and how to write it back."""

    text: str
    encoding: str
    bom: bytes

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.encoding, "surrogateescape")


_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def decode(data: bytes) -> Decoded:
    """Read UTF-8, UTF-16 or UTF-32. Never fails.

    Bytes that are none of these (Latin-1, say) become the lone surrogates U+DC80 to U+DCFF. They
    are harmless in a comment; anywhere else the lexer names the encoding as the cause.
    """
    bom, encoding = next((b for b in _BOMS if data.startswith(b[0])), (b"", _guess(data)))
    try:
        return Decoded(data[len(bom) :].decode(encoding), encoding, bom)
    except UnicodeDecodeError:
        bom = bom if encoding == "utf-8" else b""
        return Decoded(data[len(bom) :].decode("utf-8", "surrogateescape"), "utf-8", bom)


def _guess(data: bytes) -> str:
    """UTF-16 without a mark shows itself by a zero in every other byte."""
    head = data[:400]
    if head[1::2].count(0) * 4 > len(head):
        return "utf-16-le"
    return "utf-16-be" if head[::2].count(0) * 4 > len(head) else "utf-8"
