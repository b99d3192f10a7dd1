"""The messages for syntax errors that have no more particular explanation."""

from __future__ import annotations

from esque_syntax.diagnostics import Diagnostic, Fix, Note
from esque_syntax.source import Span
from esque_syntax.state import ParseState
from esque_syntax.tokens import CLOSER_OF, CLOSERS, Token


def quoted(token: Token) -> str:
    if token.kind == "$END":
        return "the end of the declaration"
    return "a string" if token.kind == "STRING" else f"`{token.text[:40]}`"


def expectation(parser: ParseState) -> str:
    """What could come next, as a person would put it."""
    accepts = parser.accepts
    if accepts("struct"):
        return "a declaration"
    if accepts("ERROR") and accepts("!"):
        return "an expression"
    if accepts("ERROR"):
        return "a type" if accepts("fn") else "a name or pattern"
    if accepts("NAME"):
        return "a name"
    marks = [",", ")", "]", "}", ":", "->", "=", "=>", "in", "{", "|", "mut"]
    wanted = [f"`{mark}`" for mark in marks if accepts(mark)]
    if accepts("INFIX"):
        wanted = ["an operator", *(["a new line"] if accepts("}") else wanted)]
    if not wanted:
        return "`(`" if accepts("(") else "a new declaration"
    return " or ".join(filter(None, [", ".join(wanted[:-1]), wanted[-1]]))


def unexpected(parser: ParseState) -> Diagnostic:
    token, wanted = parser.tokens[parser.index], expectation(parser)
    previous = parser.tokens.at(parser.index - 1)
    if token.kind in CLOSERS and token.partner is None:
        return _stray_closer(parser, token)
    is_finished = parser.accepts(";") or parser.accepts("$END")
    if token.starts_line and parser.index and not is_finished:
        # The next line is probably fine, and this one is unfinished.
        return Diagnostic("E0100", f"expected {wanted} after {quoted(previous)}", previous.span)
    help = ""
    if token.starts_line and parser.accepts("$END"):
        wanted = "a declaration"
        help = "a file holds only `fn`, `kernel`, `struct`, `enum`, `const`, `dim` and `import`"
        if parser.accepts("INFIX") and any(t.kind == "=" for t in parser.fed):
            help += "; a body of several lines goes in `{ }`"
    return Diagnostic("E0100", f"expected {wanted}, found {quoted(token)}", token.span, help=help)


def _stray_closer(parser: ParseState, token: Token) -> Diagnostic:
    opener = parser.brackets[-1] if parser.brackets else None
    if opener is None or opener.partner is not None:
        fix = Fix.replace(f"Delete `{token.text}`", token.span, "")
        return Diagnostic("E0102", f"this `{token.text}` closes nothing", token.span, fixes=(fix,))
    closer = CLOSER_OF[opener.kind]
    message = f"expected `{closer}`, found `{token.text}`"
    note = Note(f"to close this `{opener.text}`", opener.span)
    fix = Fix.replace(f"Write `{closer}`", token.span, closer)
    return Diagnostic("E0102", message, token.span, notes=(note,), fixes=(fix,))


def unclosed(parser: ParseState) -> Diagnostic:
    opener, last = parser.brackets[-1], parser.tokens[parser.index - 1]
    closer = CLOSER_OF[opener.kind]
    message = f"this `{opener.text}` is never closed"
    if closer == "}" and (culprit := _misaligned_brace(parser)):
        help = "by its indentation, the next `}` belongs to an outer block"
        return Diagnostic("E0101", message, culprit.span, help=help)
    help = f"add `{closer}`"
    if closer == "}":
        help += "; the next declaration ends this one, because declarations do not nest"
    spans_lines = parser.problems.line(opener.start) < parser.problems.line(last.start)
    text = "\n}" if closer == "}" and spans_lines else closer
    notes = (Note(f"expected `{closer}` after this", last.span),) if last is not opener else ()
    fix = Fix.replace(f"Insert `{closer}`", Span(last.end, last.end), text)
    return Diagnostic("E0101", message, opener.span, help=help, notes=notes, fixes=(fix,))


def _misaligned_brace(parser: ParseState) -> Token | None:
    """The first `{` whose `}` starts a line further left than the line that the `{` is on."""
    source = parser.problems.source
    indents: dict[int, int] = {}
    indent = 0
    for index, token in enumerate(parser.tokens):
        if token.starts_line:
            indent = source.position(token.start)[1]
        indents[index] = indent
        opener = token.partner if token.kind == "}" and token.starts_line else None
        if opener is not None and indent < indents[opener]:
            return parser.tokens[opener]
    return None
