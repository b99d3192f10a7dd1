"""Messages for characters that are not esque: look-alikes, odd spaces and bad encodings."""

from __future__ import annotations

import re
import unicodedata

from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.source import Span

# What `source.decode` makes of a byte that is not UTF-8.
UNDECODED = re.compile("[\ud800-\udfff]")

_LOOK_ALIKES = {
    **dict.fromkeys("−–—‐‑", "-"),
    **dict.fromkeys("×·⋅∗", "*"),
    **dict(zip("÷≤≥≠→⇒¬∧∨\u037e", ["/", "<=", ">=", "!=", "->", "=>", "!", "&&", "||", ";"])),
    **dict(zip("（）［］｛｝，：；＝＋", "()[]{},:;=+")),
}
_ADVICE = {
    "'": "a character is written `'a'`; for a transpose, write `transpose(a)`",
    "\\": "an expression runs on over line breaks without a `\\`",
    "?": "write a choice as `if c { a } else { b }`",
    "~": "logical not is `!`",
    "`": "if this is a Markdown fence, delete the line",
    "²": "write `x * x` or `pow(x, 2)`",
    "³": "write `pow(x, 3)`",
    "√": "write `sqrt(x)`",
    "∑": "write `+/v`",
    "∞": "write `INF`",
    "\0": "this looks like a binary file, or UTF-16 read as UTF-8; save the file as UTF-8",
    **dict.fromkeys("“”„‘’", 'write strings in straight quotes: `"text"`'),
}


def meant_by(character: str) -> str | None:
    """The ASCII that a character is a stand-in for, if any."""
    if character.isspace():
        return " "
    return "" if unicodedata.category(character) == "Cf" else _LOOK_ALIKES.get(character)


def unexpected(character: str, offset: int) -> Diagnostic:
    span, code = Span(offset, offset + 1), ord(character)
    if UNDECODED.match(character):
        label = f"the byte 0x{code & 0xFF:02X}, probably Latin-1 or Windows-1252"
        return Diagnostic("E0009", "this file is not UTF-8", span, label, "save it as UTF-8")
    if character == "\ufffd":  # an editor has already given up on the byte
        help = "retype the character, and save the file as UTF-8"
        return Diagnostic("E0009", "this text was not saved as UTF-8", span, help=help)
    shown = f"`{character}`" if character.isprintable() and character != "`" else f"U+{code:04X}"
    if not character.isascii() or character == "`":
        shown += f" ({unicodedata.name(character, 'unnamed').lower()})"
    message = f"unexpected character {shown}"
    meant = meant_by(character)
    if meant is None:
        return Diagnostic("E0001", message, span, help=_ADVICE.get(character, ""))
    help = {"": "delete it", " ": "write an ordinary space"}.get(meant, f"write `{meant}`")
    fix = Fix.replace(help.capitalize(), span, meant)
    return Diagnostic("E0001", message, span, help=help, fixes=(fix,))


def curly_quotes(literal: str, span: Span) -> Diagnostic:
    quote = "'" if literal[0] in "‘’" and len(literal) == 3 else '"'
    fix = Fix.replace("Use straight quotes", span, quote + literal[1:-1] + quote)
    help = f"write straight quotes (`{quote}`); word processors curl them"
    return Diagnostic("E0001", "curly quotes do not make a string", span, help=help, fixes=(fix,))


def slash_comment(span: Span, after_operand: bool, is_prose: bool) -> Diagnostic:
    help = "use `#` for a comment; `//v` folds `v` with division"
    if after_operand:
        help += ", and integers divide with `/`"
    may_divide = after_operand and not is_prose  # as in `n // BATCH`
    fixes = () if may_divide else (Fix.replace("Use `#`", span, "#"),)
    return Diagnostic("E0007", "`//` does not start a comment", span, help=help, fixes=fixes)
