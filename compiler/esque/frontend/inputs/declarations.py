"""One declaration as text: its tree, the names it brings, and where it sits in its file."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from typing import Literal, NamedTuple, TypeAlias

import esque_syntax
from esque.frontend.types import Ref
from esque_syntax import ast
from esque_syntax.ast import unwrap
from esque_syntax.caching import cached_property
from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.limits import MAX_FILE_CHARACTERS
from esque_syntax.rewriting import Part, rewrite
from esque_syntax.source import Span

Kind: TypeAlias = Literal["function", "struct", "enum", "const", "dim", "import"]
Cuts: TypeAlias = tuple[tuple[int, int], ...]

RULES = {"custom_vjp": "vjp", "custom_jvp": "jvp"}

_KINDS: dict[type, Kind] = {
    ast.Function: "function",
    ast.Struct: "struct",
    ast.Enum: "enum",
    ast.Const: "const",
    ast.DimDecl: "dim",
    ast.Import: "import",
}
# A literal, which could hide a `#`; or a comment, with the space before it.
_COMMENT = re.compile(
    r""" "(?:\\.|[^"\\\r\n])*"? | '(?:\\.|[^'\\\r\n])*'?
         | (?<![ \t\r\n]) ([ \t\r\n]*+ \#[^\r\n]*) """,
    re.VERBOSE,
)
_FUNCTION = re.compile(r"((?:\s*@\w+(?:\([^)]*\))?)*)\s*(?:fn|kernel) (\w+)")
_OVERLOAD = re.compile(r"@overload\((\w+)\)")
_RULE = re.compile(r"@(custom_[jv]{2}p)\((\w+)\)")


class Head(NamedTuple):
    """All that other declarations need in order to find names."""

    name: str
    kind: Kind
    members: tuple[str, ...] = ()  # an enum's variants, an import's path, or stacked gradients
    rules: tuple[tuple[str, str], ...] = ()  # the mode and the function that it is a rule for
    is_callable: bool = True  # False for stacked gradients that exist only separately
    overloads: str = ""  # the prelude function that this is another form of


class Parsed:
    """A declaration's text without its `#` comments, parsed on demand. Compared by identity."""

    def __init__(self, text: str, is_prelude: bool = False) -> None:
        self.text = text
        self._is_prelude = is_prelude

    @cached_property
    def _parse(self) -> tuple[ast.Decl | None, tuple[Diagnostic, ...]]:
        return esque_syntax.parse_declaration(self.text)

    @property
    def node(self) -> ast.Decl | None:
        return self._parse[0]

    @property
    def diagnostics(self) -> tuple[Diagnostic, ...]:
        return self._parse[1]

    def rewrite(self, title: str, span: Span, *parts: Part) -> Fix:
        """Replace an expression. Parentheses go wherever it, or a span in `parts`, needs them."""
        assert self.node is not None
        return Fix(title, rewrite(self.text, self.node, span, parts))

    @cached_property
    def head(self) -> Head | None:
        """The prelude is known to be tidy, so its functions are found without being parsed."""
        if self._is_prelude and (found := _FUNCTION.match(self.text)):
            rules = tuple((RULES[name], target) for name, target in _RULE.findall(found[1]))
            overloads = "".join(_OVERLOAD.findall(found[1]))
            return Head(found[2], "function", rules=rules, overloads=overloads)
        return _head(self.node) if self.node and self.node.name.text else None


def _head(node: ast.Decl) -> Head:
    head = Head(node.name.text, _KINDS[type(node)])
    if isinstance(node, ast.Enum):
        return head._replace(members=tuple(variant.name.text for variant in node.variants))
    if isinstance(node, ast.Import):
        return head._replace(members=tuple(part.text for part in node.path))
    if not isinstance(node, ast.Function):
        return head
    rules = tuple(
        (RULES[attribute.name.text], attribute.args[0].name.text)
        for attribute in node.attributes
        if attribute.name.text in RULES and attribute.args
    )
    stacked = stacked_gradients(node)
    is_callable = not stacked or _declares_tuple(node, list(stacked.values()))
    return head._replace(members=tuple(stacked), rules=rules, is_callable=is_callable)


def stacked_gradients(node: ast.Function) -> dict[str, list[ast.AttributeArg]]:
    """The functions that several `@grad`s on one declaration make, with their parameters."""
    stacked = [a.args for a in node.attributes if a.name.text == "grad" and a.args]
    if len(stacked) < 2:
        return {}
    return {"_".join([node.name.text, *(a.name.text for a in args)]): args for args in stacked}


def _declares_tuple(node: ast.Function, stacked: list[list[ast.AttributeArg]]) -> bool:
    """Whether the declared type is the tuple of all the gradients, not the type they share."""
    result = node.result and unwrap(node.result)
    if not isinstance(result, ast.Tuple) or len(result.items) != sum(map(len, stacked)):
        return False
    first = [param.type for param in node.params if param.name.text == stacked[0][0].name.text]
    return not first or ast.structure(unwrap(first[0])) != ast.structure(result)


class Declaration(NamedTuple):
    """Where a declaration is now.

    Its tree and all that is known of it use offsets into its text without `#` comments, so they
    survive both its being moved and any edit to a comment.
    """

    ref: Ref  # a repeated or missing name is made unique with `#` and a number
    span: Span  # in the file
    doc: str
    parsed: Parsed
    cuts: Cuts  # for each comment: where it was, and how much has been cut so far

    def place(self, span: Span) -> Span:
        """A span of this declaration, as offsets in the file."""
        if not self.cuts:
            return span.shifted(self.span.start)
        start, end = (self.span.start + offset + self._cut_before(offset) for offset in span)
        return Span(start, end)

    def relative(self, offset: int) -> int:
        """An offset in the file, as one of this declaration."""
        offset -= self.span.start
        done = bisect_right(self.cuts, offset, key=lambda cut: cut[0] + cut[1])
        offset -= self.cuts[done - 1][1] if done else 0
        return min(offset, self.cuts[done][0]) if done < len(self.cuts) else offset

    def _cut_before(self, offset: int) -> int:
        done = bisect_left(self.cuts, (offset, 0))
        return self.cuts[done - 1][1] if done else 0


def without_comments(text: str) -> tuple[str, Cuts]:
    if "#" not in text or "/*" in text:  # inside `/* */`, quotes and `#` mean nothing
        return text, ()
    if len(text) > MAX_FILE_CHARACTERS:  # it must still be refused
        return text, ()
    pieces, cuts, done, total = [], [], 0, 0
    for match in _COMMENT.finditer(text):
        if match[1]:
            pieces.append(text[done : match.start()])
            done, total = match.end(), total + len(match[1])
            cuts.append((done - total, total))
    return "".join(pieces) + text[done:], tuple(cuts)
