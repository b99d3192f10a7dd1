"""Parses one declaration: feeds its tokens to the automaton, and recovers from errors."""

from __future__ import annotations

from typing import NamedTuple

from esque_syntax import ast, context, limits, problems
from esque_syntax.chunks import has_too_many_declarations
from esque_syntax.context import Tokens
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.foreign_words import translate_foreign_words
from esque_syntax.lexer import tokenize
from esque_syntax.limits import too_big
from esque_syntax.source import Span
from esque_syntax.state import ParseState
from esque_syntax.tokens import CLOSERS, ENDS_OPERAND, STARTS_STATEMENT, Token


class Parsed(NamedTuple):
    decl: ast.Decl | None  # None when the text declares nothing that has a name
    diagnostics: tuple[Diagnostic, ...]


def parse_declaration(text: str) -> Parsed:
    """Parse one chunk from `split`. The result depends on nothing but the text."""
    return Parser(text).parse()


class Parser(ParseState):
    def parse(self) -> Parsed:
        if excess := self._read_tokens():
            return self._refuse(excess)
        problems.current.set(self.problems)
        decl = self._run()
        if decl and len(self.tokens) * 2 > limits.MAX_TREE_DEPTH and (node := _too_deep(decl)):
            return self._refuse(_too_nested(node.span, limits.MAX_TREE_DEPTH, "levels"))
        found = sorted(self.problems.diagnostics, key=lambda diagnostic: diagnostic.span.start)
        return Parsed(decl if decl and decl.name.text else None, _abridged(found))

    def _read_tokens(self) -> Diagnostic | None:
        """Fill `tokens`, or say which limit the text is over."""
        if len(self.text) > limits.MAX_FILE_CHARACTERS:
            return too_big("this file", limits.MAX_FILE_CHARACTERS, "characters", Span(0, 1))
        if has_too_many_declarations(self.text):
            help = "split it into files that `import` one another"
            return too_big("this file", limits.MAX_DECLARATIONS, "declarations", Span(0, 1), help)
        tokens, _, diagnostics = tokenize(self.text)
        end = tokens[-1].end if tokens else 0
        self.tokens = Tokens([*tokens, Token("$END", "", end, end, starts_line=True)])
        if len(tokens) + len(diagnostics) > limits.MAX_DECLARATION_TOKENS:
            help = "pass large data as an argument instead of writing it out"
            limit = limits.MAX_DECLARATION_TOKENS
            return too_big("this declaration", limit, "tokens", self.tokens[0].span, help)
        for diagnostic in diagnostics:
            self.problems.report(diagnostic)
        if bracket := context.pair_brackets(self.tokens, limits.MAX_BRACKET_DEPTH):
            return _too_nested(bracket.span, limits.MAX_BRACKET_DEPTH, "brackets")
        context.classify(self.tokens)
        translate_foreign_words(self.tokens, self.problems)
        return None

    def _refuse(self, excess: Diagnostic) -> Parsed:
        """Keep only what precedes the body, so that uses of it raise no more errors."""
        body = next((t for t in self.tokens[:1000] if t.kind in ("=", "{")), None)
        usable = body and body.start < len(self.text) - 1 and len(self.tokens) > 1000
        decl = parse_declaration(self.text[: body.end]).decl if body and usable else None
        return Parsed(decl, (excess,))

    def _run(self) -> ast.Decl | None:
        while True:
            token = self.tokens[self.index]
            if token.kind in STARTS_STATEMENT and self._implies_separator(token):
                self.invent(";")
            if not self.accepts(token.kind):
                from esque_syntax.recovery import recover  # most runs never need it

                recover(self)
            elif token.kind == "$END":
                decl: ast.Decl | None = self.automaton.feed(token)
                return decl
            else:
                self.feed(token)
                self.index += 1

    def _implies_separator(self, token: Token) -> bool:
        """Whether this token starts a new statement, arm, field or variant without `;` or `,`."""
        if not self.brackets or self.brackets[-1].kind != "{":
            return False
        previous = self.fed[-1]
        if previous.kind == "return":
            return token.starts_line and not self.accepts(token.kind)
        if previous.kind not in ENDS_OPERAND and previous.kind != "ERROR":
            return False
        if token.kind in ("(", "[", "-", "||") and self.accepts(token.kind):
            return self._breaks_expression(token) and self.accepts(";")
        if not self.accepts(";") or (token.kind == "{" and self.accepts("{")):
            return False
        return token.starts_line or self._may_share_line(previous, token)

    def _breaks_expression(self, token: Token) -> bool:
        """Whether a token that could continue the expression before it starts a new one instead."""
        tokens, index = self.tokens, self.index
        if token.kind == "||":
            return False
        if token.starts_line and (token.kind != "-" or tokens.touches_next(index)):
            return True
        if token.kind == "-":  # `0 => a -1 => b`
            is_number = tokens.at(index + 1).kind in ("INT", "FLOAT")
            return is_number and tokens.at(index + 2).kind in ("=>", "if") and self.accepts(",")
        if tokens.touches_next(index - 1):
            return False
        if self.fed[-1].kind == "}":  # `if c { s += 1 } (s, n)`
            return True
        is_pattern = tokens.at(tokens.after_group(index)).kind in ("=>", "if")
        return token.kind == "(" and is_pattern and self.accepts(",")

    def _may_share_line(self, previous: Token, token: Token) -> bool:
        """`let a = 1 let b = 2 a + b` is fine, but `2 x` and `a // b` are mistakes."""
        if token.text == "//":
            touches = self.tokens.touches_next
            return previous.kind == "}" or (touches(self.index) and not touches(self.index - 1))
        if previous.kind in CLOSERS or token.kind in ("let", "LET_IN", "for"):
            return token.kind != "ERROR"
        is_bare_expression = self.accepts("UPDATE") and not self.accepts(",")
        return not is_bare_expression and "ERROR" not in (previous.kind, token.kind)


def _too_deep(root: ast.Node) -> ast.Node | None:
    level = [root]
    for _ in range(limits.MAX_TREE_DEPTH):
        level = [child for node in level for child in ast.children(node)]
        if not level:
            return None
    return level[0]


def _too_nested(span: Span, limit: int, unit: str) -> Diagnostic:
    where = Span(span.start, span.start + 1)
    return too_big("the nesting here", limit, unit, where, "name the inner parts with `let`")


def _abridged(found: list[Diagnostic]) -> tuple[Diagnostic, ...]:
    """One diagnostic for each kind of stray character, with a fix for them all; then a cap."""
    groups: dict[object, list[Diagnostic]] = {}
    for diagnostic in found:
        key = diagnostic.message if diagnostic.code in ("E0001", "E0009") else id(diagnostic)
        groups.setdefault(key, []).append(diagnostic)
    kept = []
    for first, *rest in groups.values():
        if rest and first.fixes:
            edits = tuple(edit for each in (first, *rest) for edit in each.fixes[0].edits)
            first = first._replace(fixes=(first.fixes[0]._replace(edits=edits),))
        kept.append(first._replace(label=f"and {len(rest):,} more after it") if rest else first)
    limit = limits.MAX_DECLARATION_ERRORS
    if len(kept) > limit:
        kept[limit:] = [too_big("this declaration", limit, "syntax errors", kept[limit].span)]
    return tuple(kept)
