"""What has gone wrong so far in the declaration that is being parsed."""

from __future__ import annotations

from contextvars import ContextVar

from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Source, Span


class Problems:
    def __init__(self, text: str) -> None:
        self.source = Source("", text)
        self.diagnostics: list[Diagnostic] = []
        self.repairs: list[int] = []  # where tokens were skipped or made up
        self.silenced = False  # the text is in some other language, so more errors are only noise
        self._lines: set[int] = set()

    def report(self, diagnostic: Diagnostic) -> None:
        if not self.silenced:
            self.diagnostics.append(diagnostic)
            self._lines.add(self.line(diagnostic.span.start))

    def report_if_new(self, diagnostic: Diagnostic) -> None:
        """Report unless the line has an error already, which is then the likely cause."""
        if self.line(diagnostic.span.start) not in self._lines:
            self.report(diagnostic)

    def line(self, offset: int) -> int:
        return self.source.position(offset)[0]

    def has(self, *codes: str) -> bool:
        return any(diagnostic.code in codes for diagnostic in self.diagnostics)

    def repaired(self, span: Span) -> bool:
        return any(map(span.touches, self.repairs))


# The tree builders are shared by every parse, in any thread, and find their own here.
current: ContextVar[Problems] = ContextVar("problems")
