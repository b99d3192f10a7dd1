"""Words from other languages: `and`, `not`, `elif`, `lambda`, `while`, `def` and the like.

All of them are ordinary names in esque, so each is a mistake only where a name makes no sense.
There it is reported, and read as the nearest esque.
"""

from __future__ import annotations

from collections.abc import Callable

from esque_syntax.context import Tokens
from esque_syntax.diagnostics import Diagnostic, Edit, Fix
from esque_syntax.problems import Problems
from esque_syntax.source import Span
from esque_syntax.tokens import ATOMS, ENDS_OPERAND, STARTS_OPERAND, Token

_DECLARATIONS = {
    "class": "write `struct Name { field: f32 }`",
    "from": "write `import layers`, then `layers.dense(x)`",
    "use": "write `import layers`, then `layers.dense(x)`",
    "type": "write the type out, or wrap it in a `struct`",
}


def translate_foreign_words(tokens: Tokens, problems: Problems) -> None:
    for index, token in enumerate(tokens):
        translate = _WORDS.get(token.text)
        if translate and token.kind == "NAME" and tokens.at(index - 1).kind not in (".", "fn", "@"):
            translate(tokens, index, problems)


def _foreign(token: Token, help: str, *fixes: Fix) -> Diagnostic:
    return Diagnostic("E0106", f"esque has no `{token.text}`", token.span, help=help, fixes=fixes)


def _respell(token: Token, kind: str, text: str, problems: Problems, help: str = "") -> None:
    fix = Fix.replace(f"Write `{text}`", token.span, text)
    problems.report(_foreign(token, help or f"write `{text}`", fix))
    token.kind, token.text = kind, text


def _leads_condition(tokens: Tokens, index: int) -> bool:
    following = tokens.next_on_line(index)
    if following == "(":
        return tokens.at(tokens.after_group(index + 1)).kind in ("{", ":")
    return following in ATOMS or following == "!"


def _connective(tokens: Tokens, index: int, problems: Problems) -> None:
    token = tokens[index]
    after_operand = tokens.at(index - 1).kind in ENDS_OPERAND
    is_call = tokens.at(index + 1).kind == "(" and tokens.touches_next(index)
    if token.starts_line:
        is_infix = tokens.next_on_line(index) in ATOMS
    else:
        is_infix = tokens.at(index + 1).kind in STARTS_OPERAND and not is_call
    if after_operand and is_infix:
        kind, text = ("INFIX", "&&") if token.text == "and" else ("||", "||")
        _respell(token, kind, text, problems)


def _not(tokens: Tokens, index: int, problems: Problems) -> None:
    if tokens.next_on_line(index) not in ATOMS or tokens.at(index + 2).kind == "=>":
        return
    token, end = tokens[index], index + 2
    while tokens.next_on_line(end - 1) in ("(", "[", ".", "NAME", "INT"):
        end = tokens.after_group(end)
    if tokens.at(end).kind in ("INFIX", "-", "/", "@", "&", "as") and tokens.at(end).text != "&&":
        problems.report(_foreign(token, "write `!`, which binds tightly: `!(a < b)`"))
    else:
        fix = Fix.replace("Write `!`", Span(token.start, tokens[index + 1].start), "!")
        problems.report(_foreign(token, "write `!`", fix))
    token.kind = token.text = "!"


def _elif(tokens: Tokens, index: int, problems: Problems) -> None:
    if tokens.at(index - 1).kind == "}" and _leads_condition(tokens, index):
        _respell(tokens[index], "ELIF", "else if", problems)


def _lambda(tokens: Tokens, index: int, problems: Problems) -> None:
    end = index + 1
    while tokens.at(end).kind == "NAME" and tokens.at(end + 1).kind == "," and end < index + 40:
        end += 2
    token, colon = tokens[index], tokens.at(end + 1)
    if tokens.next_on_line(index) == "NAME" and colon.kind == ":":
        opening = Span(token.start, tokens[index + 1].start)
        fix = Fix("Write `|x| ...`", (Edit(opening, "|"), Edit(colon.span, "|")))
        problems.report(_foreign(token, "write `|x| x + 1`", fix))
        token.kind = colon.kind = "|"


def _while(tokens: Tokens, index: int, problems: Problems) -> None:
    if _leads_condition(tokens, index) and tokens.at(index - 1).kind not in ("if", "match"):
        help = "write `iterate_until(init, |s| next, |s| done, max_steps)`, or use recursion"
        problems.report(_foreign(tokens[index], help))
        tokens[index].kind = "if"


def _variable(tokens: Tokens, index: int, problems: Problems) -> None:
    token = tokens[index]
    begins = index and (token.starts_line or tokens[index - 1].kind in ("{", ";"))
    if begins and tokens.next_on_line(index) == "NAME" and tokens.at(index + 2).kind in ("=", ":"):
        fix = Fix.replace("Write `let`", token.span, "let")
        message = f"a local variable starts with `let`, not `{token.text}`"
        problems.report(Diagnostic("E0106", message, token.span, help="write `let`", fixes=(fix,)))
        token.kind = "let"


def _declaration(tokens: Tokens, index: int, problems: Problems) -> None:
    token = tokens[index]
    is_first = index == 0 or (token.starts_line and tokens[0].kind == "@" and token.text == "def")
    if not is_first or tokens.next_on_line(index) != "NAME":
        return
    if token.text in _DECLARATIONS:
        problems.report(_foreign(token, _DECLARATIONS[token.text]))
    else:
        help = "write `fn name(x: f32) -> f32 = x * x`, or put the body in `{ }`"
        _respell(token, "fn", "fn", problems, help)
    problems.silenced = True


_WORDS: dict[str, Callable[[Tokens, int, Problems], None]] = {
    **dict.fromkeys(["and", "or"], _connective),
    **dict.fromkeys(["elif", "elsif", "elseif"], _elif),
    **dict.fromkeys(["var", "val", "const", "auto"], _variable),
    **dict.fromkeys(["def", "func", "fun", "function", *_DECLARATIONS], _declaration),
    "not": _not,
    "lambda": _lambda,
    "while": _while,
}
