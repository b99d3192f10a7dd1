"""What has gone wrong so far in the declaration that is being parsed."""

from __future__ import annotations

from contextvars import ContextVar

from esque_syntax.diagnostics import Diagnostic, Fix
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


def dangling_attribute(span: Span) -> Diagnostic:
    message = "this attribute has no declaration after it"
    help = "for a matrix product, put a space after the `@`"
    fix = Fix.replace("Make it a product", Span(span.start, span.start + 1), "@ ")
    return Diagnostic("E0109", message, span, help=help, fixes=(fix,))


# The tree builders are shared by every parse, in any thread, and find their own here.
current: ContextVar[Problems] = ContextVar("problems")
