"""Explains a token that the parser cannot take, when the mistake is a familiar one."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.problems import dangling_attribute
from esque_syntax.source import Span
from esque_syntax.state import ParseState
from esque_syntax.tokens import ATOMS, ENDS_OPERAND, RESERVED, STARTS_OPERAND, Token


class Mistake(NamedTuple):
    diagnostic: Diagnostic
    read_as: str = ""  # a kind that the parser accepts here, if we know what was meant
    text: str = ""
    inserted: bool = False  # it goes before the token instead of replacing it


class _Site:
    """The offending token and its surroundings."""

    def __init__(self, parser: ParseState) -> None:
        self.accepts = parser.accepts
        self.tokens, self.index = parser.tokens, parser.index
        self.before, self.token, self.after = self.at(-1), self.at(0), self.at(1)
        self.kind = self.token.kind
        self.bracket = parser.brackets[-1] if parser.brackets else None
        self.inside = self.bracket.kind if self.bracket else ""
        self.is_closed = bool(self.bracket and self.bracket.partner is not None)
        self.in_expression = parser.accepts("INFIX")

    def at(self, distance: int) -> Token:
        return self.tokens.at(self.index + distance)

    def earlier_on_line(self, text: str) -> bool:
        for index in range(self.index - 1, max(-1, self.index - 100), -1):
            if self.tokens[index].text == text:
                return True
            if self.tokens[index].starts_line:
                break
        return False

    @property
    def in_subscript(self) -> bool:
        closer = self.bracket.partner if self.bracket and self.inside == "[" else None
        opener = self.tokens[closer].partner if closer else None
        return opener is not None and self.tokens.at(opener - 1).kind in ENDS_OPERAND

    def advise(self, code: str, message: str, help: str, *fixes: Fix) -> Mistake:
        return Mistake(Diagnostic(code, message, self.token.span, help=help, fixes=fixes))

    def respell(self, code: str, message: str, help: str, text: str, kind: str = "") -> Mistake:
        fix = Fix.replace(f"Write `{text}`", self.token.span, text)
        diagnostic = self.advise(code, message, help, fix).diagnostic
        return Mistake(diagnostic, kind or text, text)


def explain(parser: ParseState) -> Mistake | None:
    site = _Site(parser)
    return next(filter(None, (rule(site) for rule in _RULES)), None)


# Spellings from other languages: what we write instead, and its kind.
_SPELLINGS = {
    "::": (".", "."),
    ":=": ("=", "="),
    "===": ("==", "INFIX"),
    "!==": ("!=", "INFIX"),
    "->": ("=>", "=>"),
    "=>": ("->", "->"),
    "==": ("=", "="),
}


def _slice(site: _Site) -> Mistake | None:
    if site.kind not in (":", "::") or site.inside != "[" or not site.accepts("RANGE"):
        return None
    if site.kind == "::":
        help = "write `reverse(a)`, or pick elements with `tabulate(N / 2, |i| a[2 * i])`"
        return site.advise("E0105", "a slice has no step", help)
    help = "write `a[1..3]` for a range, and `a[.., 0]` for a whole axis"
    return site.respell("E0105", "a slice is written with `..`, not `:`", help, "..", "RANGE")


def _ellipsis(site: _Site) -> Mistake | None:
    """No fix: elsewhere it stands for any number of axes, or for a range with its end."""
    if site.token.text != "..." or not site.accepts("RANGE"):
        return None
    help = "write `..` for each whole axis; a range is `a..b`, or `a..=b` with its end"
    mistake = site.advise("E0100", "expected `..`, found `...`", help)
    return mistake._replace(read_as="RANGE", text="..")


def _spelling(site: _Site) -> Mistake | None:
    text, kind = _SPELLINGS.get(site.token.text, ("", ""))
    if not kind or not site.accepts(kind):
        return None
    message = f"expected `{text}`, found `{site.token.text}`"
    return site.respell("E0100", message, f"write `{text}`", text, kind)


def _equals(site: _Site) -> Mistake | None:
    if site.kind != "=" or not site.in_expression or (site.bracket and not site.is_closed):
        return None
    if site.inside == "(" and site.accepts(":"):
        help = "pass arguments in order; a struct's fields are named as in `Dense(w: w)`"
        if site.before.text in ("axis", "dim", "keepdims"):
            help = "a reduction picks its axis as in `+/[axis=0] m` or `max/[axis=0, keep] m`"
        return site.advise("E0107", "esque has no keyword arguments", help)
    if site.accepts("{") or site.accepts("=>"):
        return site.respell("E0100", "`=` does not compare", "write `==`", "==", "INFIX")
    return None


def _floor_division(site: _Site) -> Mistake | None:
    if site.kind != "REDUCE" or not site.in_expression:
        return None
    if site.token.text == "//" and not site.token.starts_line:
        help = (
            "`/` on integers truncates; for floats write `floor(a / b)`; a comment starts with `#`"
        )
        mistake = site.respell("E0104", "`//` is not floor division", help, "/")
        # Only an index or a size is sure to be a natural number, where the two agree.
        fixes = mistake.diagnostic.fixes if site.in_subscript else ()
        return mistake._replace(diagnostic=mistake.diagnostic._replace(fixes=fixes))
    if site.token.text == "//":
        fix = Fix.replace("Use `#`", site.token.span, "#")
        return site.advise("E0007", "`//` does not start a comment", "use `#` for a comment", fix)
    message = f"`{site.token.text}` is a reduction, and goes before its operand"
    return site.advise("E0100", message, f"put an operator before it: `a + {site.token.text}v`")


def _let_without_in(site: _Site) -> Mistake | None:
    if site.kind != "let":
        return None
    if site.accepts("$END"):
        fix = Fix.replace("Write `const`", site.token.span, "const")
        help = "at the top of a file write `const`; a body of several lines goes in `{ }`"
        return site.advise("E0108", "`let` outside a function's block", help, fix)
    may_be_unfinished_line = site.token.starts_line and site.bracket
    if site.accepts("LET_IN") and not may_be_unfinished_line:
        help = "write `let x = 1 in x + 1`, or put the statements in `{ }`"
        return site.advise("E0108", "this `let` is not in a block and has no `in`", help)
    return None


def _reserved_name(site: _Site) -> Mistake | None:
    is_named = site.after.kind in (":", "=") or site.before.kind == "fn"
    if site.token.text in RESERVED and is_named and site.accepts("NAME"):
        message = f"`{site.token.text}` is a reserved word"
        help = f"choose another name, such as `{site.token.text}_`"
        return site.advise("E0111", message, help)._replace(read_as="NAME")
    return None


def _declaration(site: _Site) -> Mistake | None:
    if site.token.text == "pub" and site.accepts("struct"):
        fix = Fix.replace("Delete `pub`", Span(site.token.start, site.after.start), "")
        return site.advise("E0106", "esque has no `pub`", "every declaration is public", fix)
    if site.index and site.accepts("struct") and not site.token.starts_line:
        return Mistake(dangling_attribute(site.tokens[0].span.to(site.before.span)))
    if site.kind == "as" and site.tokens[0].kind == "import":
        help = "`import nn.layers` reads `nn/layers.esq`; Python packages cannot be imported"
        return site.advise("E0107", "an import cannot be renamed", help)
    if site.token.text == "<" and site.accepts("[") and not site.accepts("ERROR"):
        help = "write `fn dot[T: Numeric, N](a: T[N], b: T[N]) -> T`"
        return site.advise("E0107", "shape and type parameters go in `[ ]`, not `< >`", help)
    if site.kind == "[" and site.accepts("fn") and site.accepts("ERROR"):
        help = "write `f32[3]` or `f32[M, N]`"
        return site.advise("E0107", "a tensor type starts with its element type", help)
    if site.kind == ":" and site.accepts("->") and site.tokens.next_on_line(site.index) == "NAME":
        return site.respell("E0107", "a result type follows `->`", "write `-> f32`", "->")
    return None


def _parameter(site: _Site) -> Mistake | None:
    if site.kind in (",", ")", "}") and site.accepts(":") and not site.accepts("="):
        name = site.before
        help = f"declarations are written in full, as in `{name.text}: f32[N]`"
        missing = Diagnostic("E0112", f"`{name.text}` needs a type", name.span, help=help)
        return None if site.accepts(",") else Mistake(missing)
    if site.inside != "(" or not site.is_closed or site.in_expression:
        return None
    if site.kind == "=" and site.accepts(",") and site.accepts("BROKEN"):
        return site.advise("E0107", "a parameter has no default value", "pass it at every call")
    if site.kind == "mut" and site.accepts("&"):
        help = "copy it with `let mut b = a`, or declare it as `a: &mut f32[N]`"
        return site.advise("E0107", "a parameter cannot be `mut`", help)
    if site.before.kind == "&":
        help = "drop the `&`: tensors are not copied when passed; to write to one, use `&mut`"
        return site.advise("E0107", "esque has no shared references", help)
    return None


def _control(site: _Site) -> Mistake | None:
    choice = "write `if c { a } else { b }`"
    is_trailing_if = site.kind == "if" and not site.token.starts_line
    if site.in_expression and (is_trailing_if or (site.kind == "else" and site.accepts("{"))):
        return site.advise("E0107", "`if` comes before its values, which go in `{ }`", choice)
    wants_block = site.accepts("{") and not site.accepts("ERROR")
    if wants_block and (site.kind == ":" or site.token.text == "then"):
        help = "write `for i in 0..n { s += v[i] }`" if site.earlier_on_line("for") else choice
        help = help if site.in_expression else "write `fn f(x: f32) -> f32 { x * x }`"
        return site.advise("E0107", f"a body goes in `{{ }}`, not after `{site.token.text}`", help)
    if site.before.kind == "else" and wants_block and site.kind in STARTS_OPERAND:
        return site.advise("E0107", "the value after `else` goes in `{ }`", choice)
    if site.kind == "for" and site.inside in ("[", "(") and site.in_expression and site.is_closed:
        help = "write `tabulate(n, |i| i * i)` or `map(v, |x| x * x)`"
        return site.advise("E0107", "esque has no comprehensions", help)
    if site.kind == "for" and site.accepts("!") and not site.token.starts_line:
        help = "put it in `{ }` in a `kernel`; for a value, use `tabulate`, `map` or `fold`"
        return site.advise("E0107", "`for` is a statement and has no value", help)
    if site.kind == "UPDATE" and site.in_expression and (site.is_closed or not site.bracket):
        help = "put it in `{ }`, in a `kernel`"
        return site.advise("E0107", "an assignment is a statement and has no value", help)
    if site.kind in ("|", "RANGE") and site.accepts("=>") and not site.in_expression:
        help = "use one arm for each, or a guard: `n if n == 1 || n == 2 => ...`"
        return site.advise("E0107", "a pattern matches one value", help)
    return None


def _data(site: _Site) -> Mistake | None:
    follows_name = site.before.kind == "NAME"
    is_field = site.kind == ":" and site.at(-2).kind == "{" and site.at(-3).text[:1].isupper()
    if follows_name and (is_field or (site.kind == "{" and site.at(2).kind == ":")):
        help = "write `Dense(w: w, b: b)`"
        return site.advise("E0107", "a struct is built with `( )`, not `{ }`", help)
    if follows_name and site.kind == ":" and site.accepts("UPDATE"):
        start = Span(site.before.start, site.before.start)
        fix = Fix.replace("Insert `let`", start, "let ")
        return site.advise("E0107", "a variable starts with `let`", "write `let y: f32 = 1`", fix)
    if site.kind == ";" and site.inside == "[" and site.is_closed:
        help = "write rows as `[[1, 2], [3, 4]]`; repeat a value with `zeros(n)` or `tabulate`"
        return site.advise("E0107", "elements are separated by `,`", help)
    if site.kind == "," and site.inside == "{" and (site.accepts("=") or site.accepts("in")):
        return site.advise("E0107", "a tuple needs parentheses", "write `(a, b)`")
    if site.kind in ("]", ",") and site.before.kind == "RANGE":
        return site.advise("E0105", "this range needs an end", "only a slice may leave it out")
    return None


def _operator(site: _Site) -> Mistake | None:
    if site.token.text == "+" and site.accepts("!"):
        if site.before.text == "+":
            return site.advise("E0104", "esque has no `++` operator", "write `i += 1` in a kernel")
        fix = Fix.replace("Delete `+`", site.token.span, "")
        return site.advise("E0104", "esque has no prefix `+`", "delete it; a sum is `+/v`", fix)
    if site.kind == "|" and site.in_expression:
        help = "write `||` for two bools, or `bit_or(a, b)`"
        return site.advise("E0104", "esque has no `|` operator", help)
    if site.kind in ("=>", "->") and site.in_expression and site.inside == "(":
        return site.advise("E0107", "a lambda's parameters go between bars", "write `|x| x + 1`")
    return None


def _missing_comma(site: _Site) -> Mistake | None:
    is_listed = site.inside in ("(", "[") and site.is_closed and site.before.kind in ENDS_OPERAND
    if not is_listed or site.kind not in ATOMS or not site.accepts(","):
        return None
    wanted = "`,` or an operator" if site.in_expression else "`,`"
    fix = Fix.replace("Insert `,`", Span(site.before.end, site.before.end), ",")
    mistake = site.advise("E0100", f"expected {wanted} before `{site.token.text[:40]}`", "", fix)
    if site.inside == "(" and site.in_expression:
        return mistake  # a guess here would be checked as a call with one argument too many
    return mistake._replace(read_as=",", inserted=True)


_RULES: list[Callable[[_Site], Mistake | None]] = [
    _slice,
    _ellipsis,
    _spelling,
    _equals,
    _floor_division,
    _reserved_name,
    _let_without_in,
    _declaration,
    _parameter,
    _control,
    _data,
    _operator,
    _missing_comma,
]
