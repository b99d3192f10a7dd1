"""Text to tokens. A mistake is reported and then read as what was probably meant."""

from __future__ import annotations

import re
from typing import NamedTuple

from esque_syntax import ast, characters, literals, tokens
from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.limits import MAX_DECLARATION_TOKENS
from esque_syntax.source import LINE_END, Span
from esque_syntax.tokens import ATOMS, CHAR, ENDS_OPERAND, PROSE, RESERVED, STRING, Token


class Lexed(NamedTuple):
    tokens: list[Token]
    comments: list[Span]
    diagnostics: list[Diagnostic]


_CLASSES = {
    "INFIX": "|> && == != < <= > >= .== .!= .< .<= .> .>= + .+ .- * % .* ./ .% ** .** ^ .^ << >>",
    "RANGE": ".. ..=",
    "REDUCE": "+/ -/ */ //",
    "UPDATE": "+= -= *= /= %= .+= .-= .*= ./= .%=",
}
_KIND_OF = {text: kind for kind, texts in _CLASSES.items() for text in texts.split()}
_TOKEN = re.compile(
    rf"""[ \t\f\v\ufeff]*+(?:
      (?P<name>[A-Za-z_][A-Za-z0-9_]*+(?![^\0-\x7f]))
    | (?P<newline>[\r\n][ \t\r\n]*+)
    | (?P<number>0[xX]\w*+
        | [0-9][0-9_]*+ (?:\.[0-9][0-9_]*+ | \.(?![-+*/%<>.\w]|[=!]=) | \.(?=[eE][-+]?[0-9]))?
          (?:[eE][-+][0-9])? \w*+)
    | (?P<line_comment>\#[^\r\n]*+)
    | (?P<block_comment>{tokens.COMMENT_OPEN})
    | (?P<operator>[()\[\]{{}},;@] | \.?[-+*/%]= | [-+*/.]/(?!\*(?!/)) | \.\.[.=]? | [=!]==
        | \.?\*\*(?!/) | << | >> | \.?[=!<>]= | [-=|]> | \|\| | && | :[:=] | \.?[-+*%<>^]
        | [/.:=!|&])
    | (?P<docstring>\"\"\"(?s:.*?)\"\"\")
    | (?P<string>{STRING})
    | (?P<char>{CHAR})
    | (?P<curly>[“”„][^“”"\r\n]*+[“”"] | [‘’][^‘’'\r\n]*+[‘’'])
    | (?P<other>(?s:.))
    | \Z)""",
    re.VERBOSE,
)
_INDEX = re.compile(r"[0-9]{1,9}")
_FRACTION = re.compile(r"\.[0-9][0-9_]*(?:[eE][-+][0-9])?\w*")
_PROSE = re.compile(PROSE)
_REST_OF_LINE = re.compile(r"[^\r\n]*")
_FOLD_OPERAND = re.compile(r"//\s*(?:[-+*/(\[{]|\w+[(\[.]|(?:if|match)\b|(\w+))")
_LAST_IN_BLOCK = re.compile(r"[^\r\n}]{0,500}+(?:\s|#[^\r\n]*+)*+\}")
_DIVISOR = re.compile(r"//\s*(?:[-(0-9]|\w+\s*(?:[-+*/%(\[.)\],;}<>=]))")


def tokenize(text: str) -> Lexed:
    """Stops once there are more than `MAX_DECLARATION_TOKENS` tokens and diagnostics."""
    return _Lexer(text).run()


class _Lexer:
    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[Token] = []
        self.comments: list[Span] = []
        self.diagnostics: list[Diagnostic] = []
        self.report = self.diagnostics.append
        self.position = 0
        self.starts_line = True
        self.names: set[str] = set()
        self.block_comments = tokens.BlockComments(text)

    def run(self) -> Lexed:
        while len(self.tokens) + len(self.diagnostics) <= MAX_DECLARATION_TOKENS:
            found = _TOKEN.match(self.text, self.position)
            if found is None or (group := found.lastgroup) is None:
                break
            start, self.position = found.span(group)
            getattr(self, group)(found[group], start)
        return Lexed(self.tokens, self.comments, self.diagnostics)

    def emit(self, kind: str, text: str, start: int, value: ast.Node | None = None) -> None:
        token = Token(kind, text, start, self.position, self.starts_line)
        token.value = value
        self.tokens.append(token)
        self.starts_line = False

    def span(self, start: int) -> Span:
        return Span(start, self.position)

    def take(self, pattern: re.Pattern[str], start: int) -> str:
        """Read again from `start` with another pattern; nothing moves if it does not match."""
        found = pattern.match(self.text, start)
        if found:
            self.position = found.end()
        return found[0] if found else ""

    @property
    def previous(self) -> str:
        return self.tokens[-1].kind if self.tokens else ""

    # One method for each group of `_TOKEN`.

    def name(self, text: str, start: int) -> None:
        self.names.add(text)
        self.emit(text if text in RESERVED else "NAME", text, start)

    def newline(self, text: str, start: int) -> None:
        self.starts_line = True

    def number(self, text: str, start: int) -> None:
        if self.previous == ".":
            text = self.take(_INDEX, start)  # `t.0.1` is two projections
        value = literals.number(text, self.span(start), self.report)
        kind = "ERROR" if value is None else "INT" if isinstance(value, ast.IntLit) else "FLOAT"
        self.emit(kind, text, start, value)

    def line_comment(self, text: str, start: int) -> None:
        self.comments.append(self.span(start))

    def block_comment(self, text: str, start: int) -> None:
        end = self.block_comments.end(start)
        if end is None:
            help = "close it with `*/`; comments nest, so each `/*` inside needs its own"
            self.report(Diagnostic("E0003", "unclosed comment", self.span(start), help=help))
        self.position = end or len(self.text)
        self.comments.append(self.span(start))
        if LINE_END.search(self.text, start, self.position):
            self.starts_line = True

    def operator(self, text: str, start: int) -> None:
        starts_operand = self.previous not in ENDS_OPERAND and self.previous != "."
        if text == "." and starts_operand and self.take(_FRACTION, start):
            self.number(self.span(start).of(self.text), start)
        elif text == "//" and self._is_comment(start):
            slashes = len(rest := self.take(_REST_OF_LINE, start)) - len(rest.lstrip("/"))
            after_operand = self.previous in ATOMS | {")", "]"} and not self.starts_line
            marks, is_prose = Span(start, start + slashes), bool(_PROSE.match(rest))
            self.report(characters.slash_comment(marks, after_operand, is_prose))
            self.comments.append(self.span(start))
        else:
            self.emit(_KIND_OF.get(text, text), text, start)

    def _is_comment(self, start: int) -> bool:
        """Whether this `//` was meant as a comment rather than as a fold or a floor division."""
        text = self.text
        operand = _FOLD_OPERAND.match(text, start)
        if not self.tokens or not operand or text.startswith(("/// ", "////"), start):
            return True
        is_code = operand[1] is None or operand[1] in self.names
        is_prose = bool(_PROSE.match(text, start))
        if not text[start + 2].isspace():
            return is_prose and not is_code
        if LINE_END.search(operand[0]):
            return self.starts_line or self.previous in ENDS_OPERAND | {"{", ";", ","}
        if self.previous in ENDS_OPERAND and not self.starts_line:
            return is_prose or not (is_code or _DIVISOR.match(text, start))
        if self.starts_line or self.previous in ("{", ";", ","):
            is_value = self.previous in ("=", "=>") or _LAST_IN_BLOCK.match(text, start)
            return is_prose or not (is_code and is_value)
        return is_prose and not is_code

    def docstring(self, text: str, start: int) -> None:
        help = "document a declaration with `#` lines directly above it"
        message = "esque has no triple-quoted strings"
        self.report(Diagnostic("E0007", message, Span(start, start + 3), help=help))

    def string(self, text: str, start: int) -> None:
        body = text[1:-1]
        escapes_last = (len(body) - len(body.rstrip("\\"))) % 2
        if len(text) < 2 or text[-1] != '"' or escapes_last:
            help = 'end it with `"` on the same line; write `\\n` for a line break'
            self.report(Diagnostic("E0002", "unclosed string", self.span(start), help=help))
            self.emit("ERROR", text, start)
            return
        self.emit("STRING", text, start, ast.StringLit(self.span(start), self._value(text, start)))

    def char(self, text: str, start: int) -> None:
        span, value = self.span(start), self._value(text, start)
        if len(value) == 1:
            self.emit("CHAR", text, start, ast.CharLit(span, ord(value)))
            return
        body = re.sub(r'(\\.)|"', lambda found: found[1] or '\\"', text[1:-1])
        fix = Fix.replace("Use double quotes", span, f'"{body}"')
        message = "single quotes hold exactly one character"
        help = "write a string in double quotes"
        self.report(Diagnostic("E0006", message, span, help=help, fixes=(fix,)))
        self.emit("ERROR", text, start)

    def _value(self, literal: str, start: int) -> str:
        if undecoded := characters.UNDECODED.search(literal):
            self.report(characters.unexpected(undecoded[0], start + undecoded.start()))
        return literals.unescape(literal[1:-1], start + 1, self.report)

    def curly(self, text: str, start: int) -> None:
        self.report(characters.curly_quotes(text, self.span(start)))
        self.emit("ERROR", text, start)

    def other(self, character: str, start: int) -> None:
        text = self.text
        if character.isidentifier():
            while self.position < len(text) and _continues_name(text[self.position]):
                self.position += 1
            self.name(text[start : self.position], start)
            return
        self.report(characters.unexpected(character, start))
        meant = characters.meant_by(character)
        if meant is None:
            self.emit("ERROR", character, start)
        elif meant.strip():
            self.emit(_KIND_OF.get(meant, meant), meant, start)


def _continues_name(character: str) -> bool:
    return f"a{character}".isidentifier() and characters.meant_by(character) is None
