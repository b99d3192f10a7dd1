"""The values of number, character and string literals."""

from __future__ import annotations

import re
from collections.abc import Callable

from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.limits import MAX_NUMBER_CHARACTERS, too_big
from esque_syntax.source import Span

Report = Callable[[Diagnostic], None]

_SUFFIXES = "i8 i16 i32 i64 u8 u16 u32 u64 f32 f64"
_BASED = re.compile(
    r"(0(?:[xX]_*[0-9a-fA-F][0-9a-fA-F_]*?|[bB]_*[01][01_]*?|[oO]_*[0-7][0-7_]*?))"
    r"(?:_?([iu](?:8|16|32|64))|_(f32|f64))?"
)
_DECIMAL = re.compile(r"([0-9][0-9_]*)?(\.[0-9_]*)?([eE][-+]?[0-9][0-9_]*)?(.*)")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|u\{([0-9a-fA-F]{1,6})\}|u([0-9a-fA-F]{4})|(.))", re.S)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", "'": "'", '"': '"', "0": "\0"}


def number(text: str, span: Span, report: Report) -> ast.IntLit | ast.FloatLit | None:
    """The literal that `text` spells, or None after reporting why it spells none."""
    if len(text) > MAX_NUMBER_CHARACTERS:
        report(too_big("this number", MAX_NUMBER_CHARACTERS, "characters", span))
        return None
    if text.isdigit() and text.isascii():
        return ast.IntLit(span, int(text), None)
    if based := _BASED.fullmatch(text):
        value = int(based[1].replace("_", ""), 0)
        return _float(str(value), based[3], span) if based[3] else ast.IntLit(span, value, based[2])
    parts = _DECIMAL.fullmatch(text)
    assert parts
    whole, fraction, exponent, suffix = parts.groups("")
    if suffix and suffix not in _SUFFIXES.split():
        report(_bad_suffix(text, suffix, span))
        return None
    if not whole or fraction == ".":
        right = f"{whole or 0}{'.0' if fraction == '.' else fraction}{exponent}{suffix}"
        message = f"a float needs digits {'after' if whole else 'before'} its point"
        fix = Fix.replace(f"Write `{right}`", span, right)
        report(Diagnostic("E0004", message, span, help=f"write `{right}`", fixes=(fix,)))
    digits = (whole + fraction + exponent).replace("_", "")
    if not fraction and not exponent and not suffix.startswith("f"):
        return ast.IntLit(span, int(digits), suffix or None)
    if suffix[:1] in ("i", "u"):
        help = f"convert it with `{digits} as {suffix}`, or end it in `_f32` or `_f64`"
        report(Diagnostic("E0004", f"a float cannot have the suffix `{suffix}`", span, help=help))
        return None
    return _float(digits, suffix or None, span)


def _float(digits: str, suffix: str | None, span: Span) -> ast.FloatLit:
    return ast.FloatLit(span, float(digits), digits, suffix)


def _bad_suffix(text: str, suffix: str, span: Span) -> Diagnostic:
    help = f"a number may end in `_` and one of {_SUFFIXES.replace(' ', ', ')}"
    digits = text.removesuffix(suffix)
    fixes: tuple[Fix, ...] = ()
    if text[:2].lower() in ("0x", "0b", "0o"):
        help = "`0x` takes the digits 0-9 and A-F, `0o` takes 0-7, and `0b` takes 0 and 1"
    elif suffix in ("e", "E"):
        help = "an exponent needs digits, as in `2e-3`"
    elif suffix in ("f", "F", "L"):
        right = f"{digits.rstrip('_')}_{'i64' if suffix == 'L' else 'f32'}"
        help, fixes = f"write `{right}`", (Fix.replace(f"Write `{right}`", span, right),)
    elif suffix.isidentifier() and digits[-1] != "_" and not re.fullmatch(r"[iuf]\d+", suffix):
        help = f"to multiply, write `{digits} * {suffix}`"
        fixes = (Fix.replace("Insert `*`", span, f"{digits} * {suffix}"),)
    return Diagnostic("E0004", f"`{text}` is not a number", span, help=help, fixes=fixes)


def unescape(body: str, offset: int, report: Report) -> str:
    """The text between a literal's quotes, which starts at `offset`, with its escapes applied."""

    def replace(escape: re.Match[str]) -> str:
        byte, braced, bare, letter = escape.groups()
        if letter in _ESCAPED:
            return _ESCAPED[letter]
        span = Span(*escape.span()).shifted(offset)
        help = r"the escapes are \n \t \r \\ \' \" \0 \xNN and \u{N}"
        fixes = (Fix.replace("Escape the backslash", span, "\\" + escape[0]),)
        if bare:
            help = f"write `\\u{{{bare}}}`"
            fixes = (Fix.replace("Add braces", span, f"\\u{{{bare}}}"),)
        elif not letter:
            code = int(byte or braced, 16)
            if code <= 0x10FFFF and not 0xD800 <= code <= 0xDFFF:
                return chr(code)
            help = "a code point is at most 10FFFF, and not in D800 to DFFF"
        report(Diagnostic("E0005", f"invalid escape `{escape[0]}`", span, help=help, fixes=fixes))
        return "?"

    return _ESCAPE.sub(replace, body)
