"""Between character offsets and LSP's positions, whose columns count UTF-8, -16 or -32 units."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from lsprotocol import types as lsp

from esque_syntax.diagnostics import Edit
from esque_syntax.source import LINE_END, Source, Span

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
BOM = "\ufeff"


def edited(source: Source, span: Span, new: str) -> Source:
    """After a replacement. Only the lines around it are searched for their endings again."""
    text, starts = source.text[: span.start] + new + source.text[span.end :], source.line_starts
    # A line more on each side, since the edit may join or part a CR and an LF.
    first = max(0, source.position(span.start)[0] - 1)
    after = source.position(span.end)[0] + 2
    shift = len(text) - len(source.text)
    stop = starts[after] + shift if after < len(starts) else len(text)
    found = [end.end() for end in LINE_END.finditer(text, starts[first], stop)]
    result = Source(source.name, text)
    result.line_starts = [*starts[: first + 1], *found, *[s + shift for s in starts[after + 1 :]]]
    return result


class Positions:
    """`has_bom` says that the editor's text starts with a mark that the source does not have."""

    def __init__(self, source: Source, encoding: str, has_bom: bool = False) -> None:
        self.source = source
        self._codec, self._unit = _CODECS[encoding]
        self._indent = self._units(BOM) * has_bom
        self._is_plain = source.text.isascii() and not has_bom

    def offset(self, position: lsp.Position) -> int:
        """A column past its line's end means that end, and one inside a character its start."""
        line, column = position.line, position.character
        if not self._is_plain and line < len(self.source.line_starts):
            text, units = self.source.line(line), max(0, column - self._indent * (line == 0))
            column = bisect_right(range(len(text)), units, key=lambda k: self._units(text[: k + 1]))
        return self.source.offset(line, column)

    def span(self, range: lsp.Range) -> Span:
        start = self.offset(range.start)
        return Span(start, max(start, self.offset(range.end)))

    def line_and_column(self, offset: int) -> tuple[int, int]:
        line, column = self.source.position(offset)
        if self._is_plain:
            return line, column
        start = self.source.line_starts[line]
        before = self._units(self.source.text[start : start + column])
        return line, before + self._indent * (line == 0)

    def position(self, offset: int) -> lsp.Position:
        return lsp.Position(*self.line_and_column(offset))

    def range(self, span: Span) -> lsp.Range:
        return lsp.Range(self.position(span.start), self.position(span.end))

    def edits(self, edits: Iterable[Edit]) -> list[lsp.TextEdit]:
        """New lines end as the file's first one does."""
        ending = found[0] if (found := LINE_END.search(self.source.text)) else "\n"
        return [lsp.TextEdit(self.range(span), LINE_END.sub(ending, text)) for span, text in edits]

    def pieces(self, span: Span) -> Iterator[tuple[int, int, int]]:
        """The line, column and length of each line's part of a span."""
        line, column = self.line_and_column(span.start)
        text = span.of(self.source.text)
        for part in [text] if text.isprintable() else LINE_END.split(text):
            if part:
                yield line, column, self._units(part)
            line, column = line + 1, 0

    def _units(self, text: str) -> int:
        if text.isascii():
            return len(text)
        return len(text.encode(self._codec, "surrogatepass")) // self._unit
