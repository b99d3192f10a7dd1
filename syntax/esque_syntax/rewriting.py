"""Replaces one expression with another, so that nothing around it or inside it regroups."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise, takewhile
from typing import TypeAlias

from esque_syntax import ast
from esque_syntax.diagnostics import Edit
from esque_syntax.parser import parse_declaration
from esque_syntax.source import Span

# New text, or an expression that is there already.
Part: TypeAlias = str | Span

_OPEN, _PIPE, _OR, _AND, _COMPARE, _RANGE = range(6)
_SUM, _PRODUCT, _MATMUL, _CAST, _PREFIX, _ATOM = range(6, 12)
_PRECEDENCE: dict[type, int] = {
    **dict.fromkeys((ast.Lambda, ast.Return, ast.If, ast.Match, ast.Error), _OPEN),
    **dict.fromkeys((ast.Unary, ast.Reduce), _PREFIX),
    ast.Pipe: _PIPE,
    ast.Compare: _COMPARE,
    ast.Range: _RANGE,
    ast.Sum: _SUM,
    ast.Product: _PRODUCT,
    ast.MatMul: _MATMUL,
    ast.Cast: _CAST,
}
_SYMBOLS = frozenset("+-*/%.<>=!&")
_HEAD = "const A = "
_HOLE = "x"


def rewrite(text: str, root: ast.Node, span: Span, parts: Sequence[Part]) -> tuple[Edit, ...]:
    """The edits that put `parts` in place of the expression at `span` in the tree `root`.

    Parts that stay in order are not touched, so they keep their comments.
    """
    template = _HEAD + "".join(part if isinstance(part, str) else _HOLE for part in parts)
    tree = parse_declaration(template).decl or root
    fitted: list[Part] = []
    at = len(_HEAD)
    for part in parts:
        hole = Span(at, at := at + len(part if isinstance(part, str) else _HOLE))
        if isinstance(part, str):
            fitted.append(part)
        else:
            fitted += _fit(text, [part], _precedence_at(text, root, part), template, tree, hole)
    if len(parts) == 1 and isinstance(parts[0], Span):
        precedence = _precedence_at(text, root, parts[0])
    else:
        precedence = _precedence_at(template, tree, Span(len(_HEAD), len(template)))
    return tuple(_edits(text, span, _fit(text, fitted, precedence, text, root, span)))


def spell(text: str, parts: Sequence[Part]) -> str:
    return "".join(part if isinstance(part, str) else part.of(text) for part in parts)


def _fit(
    text: str, parts: list[Part], precedence: int, outer: str, root: ast.Node, span: Span
) -> list[Part]:
    """`parts` of `text`, with the parentheses and spaces that they need at `span` in `outer`."""
    new, before, after = spell(text, parts), outer[: span.start], outer[span.end : span.end + 1]
    joins_symbol = before[-1:] in _SYMBOLS and new[:1] in _SYMBOLS  # `k/*/x` opens a comment
    if precedence < _needed(root, span) or joins_symbol:
        parts, new = ["(", *parts, ")"], "()"
    lead = " " if _is_word(before[-1:]) and _is_word(new[:1]) else ""
    if new[:1] in "([-" and _follows_statement(outer, root, span):
        lead = "; "
    return [lead, *parts, " " if _is_word(new[-1:]) and _is_word(after) else ""]


def _is_word(character: str) -> bool:
    return character.isalnum() or character == "_"


def around(root: ast.Node, span: Span) -> list[ast.Node]:
    """The nodes that hold a span, outermost first."""
    found = [root]
    while inner := [
        node
        for node in ast.children(found[-1])
        if node.span.start <= span.start and span.end <= node.span.end
    ]:
        found.append(inner[0])
    return found


def _precedence_at(text: str, root: ast.Node, span: Span) -> int:
    """A fold, or the start of a chain, has no node of its own and counts as the chain."""
    node = edge = around(root, span)[-1]
    while edge.span.end == span.end and not isinstance(edge, ast.Block):
        if isinstance(edge, ast.Lambda | ast.Return):
            return _OPEN
        if not (inner := ast.children(edge)):
            break
        edge = max(inner, key=lambda child: child.span.end)
    is_let_in = isinstance(edge, ast.Block) and text[edge.span.start] != "{"
    return _OPEN if is_let_in and edge.span.end == span.end else _precedence(node)


def _precedence(node: ast.Node) -> int:
    if isinstance(node, ast.Logic):
        return _AND if node.ops[0].text == "&&" else _OR
    return _PRECEDENCE.get(type(node), _ATOM)


def _needed(root: ast.Node, span: Span) -> int:
    """The loosest precedence that an expression at `span` may have."""
    parent = next((node for node in around(root, span)[::-1] if node.span != span), root)
    is_first = parent.span.start == span.start
    match parent:
        case ast.Call() | ast.Index() | ast.Field() | ast.Project():
            return _ATOM if is_first else _OPEN
        case ast.Unary() | ast.Reduce() | ast.Cast():
            return _precedence(parent)
        case ast.Compare() | ast.Range():
            return _precedence(parent) + 1
        case ast.Chain(operands=operands, ops=ops):
            if is_first and any(operand.span.end == span.end for operand in operands):
                return _precedence(parent)
            pairs = zip(ops, operands[1:])
            # What follows a `/` may be the operand of a fold.
            is_plain = any(op.text != "/" and operand.span == span for op, operand in pairs)
            return _precedence(parent) + 1 if is_plain else _PREFIX
        case ast.Error():
            return _ATOM
    return _OPEN


def _follows_statement(text: str, root: ast.Node, span: Span) -> bool:
    """Whether a statement starts here with only a space after the last, as in `let a = b c`."""
    block = next((n for n in around(root, span)[::-1] if isinstance(n, ast.Block)), None)
    if block is None or text[block.span.start] != "{":
        return False
    items = ast.children(block)
    gaps = (
        text[last.span.end - 1 : span.start]
        for last, item in pairwise(items)
        if item.span.start == span.start
    )
    return any(set(gap).isdisjoint(";\r\n") for gap in gaps)


def _edits(text: str, span: Span, parts: list[Part]) -> Iterator[Edit]:
    done, new = span.start, ""
    for part in parts:
        if isinstance(part, Span) and done <= part.start and part.end <= span.end:
            yield from _difference(text, Span(done, part.start), new)
            done, new = part.end, ""
        else:
            new += spell(text, [part])
    yield from _difference(text, Span(done, span.end), new)


def _difference(text: str, span: Span, new: str) -> Iterator[Edit]:
    """Blank space that stays is left alone, since a comment may have been cut from it."""
    old = span.of(text)
    head = _shared_space(old, new)
    tail = _shared_space(old[head:][::-1], new[head:][::-1])
    if old != new:
        yield Edit(Span(span.start + head, span.end - tail), new[head : len(new) - tail])


def _shared_space(a: str, b: str) -> int:
    return len(list(takewhile(lambda pair: pair[0] == pair[1] and pair[0].isspace(), zip(a, b))))


def commas(parts: Iterable[Part]) -> list[Part]:
    return [each for part in parts for each in (", ", part)][1:]
