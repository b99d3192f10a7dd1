"""For the formatter: whether a space goes between two tokens on one line."""

from __future__ import annotations

from esque_syntax import ast
from esque_syntax.tokens import ENDS_OPERAND, Token

_FOLDS = ("add", "mul", "max", "min")
_NO_SPACE_BEFORE = (")", "]", ",", ";", ":", ".", "OPTIONS")
_NO_SPACE_AFTER = ("(", "[", ".", "&", "OPTIONS")


def spaces(fed: list[Token], decl: ast.Decl) -> dict[int, bool]:
    """For the start of each written token, whether a space precedes it.

    `fed` includes the separators that the parser implied, which tell `f (x)` from `f; (x)`.
    """
    compact = _compact_operators(decl)
    attributes = {attribute.span.start for attribute in decl.attributes}
    spaced: dict[int, bool] = {}
    glued = in_bars = in_options = in_fold = False  # `glued`: the last token takes no space after
    for before, token, after in zip([fed[0], *fed], fed, [*fed[1:], fed[-1]]):
        kind, follows_operand = token.kind, before.kind in ENDS_OPERAND and before is not token
        is_tight = before.end == token.start and token.end == after.start
        in_fold = in_fold and before.end == token.start and kind not in ("INFIX", ",")
        hugs_left, hugs_right = kind in _NO_SPACE_BEFORE, kind in _NO_SPACE_AFTER
        if kind in ("(", "["):
            hugs_left = follows_operand or before.kind == "fn"
        elif kind == "|":
            hugs_left, hugs_right, in_bars = in_bars, not in_bars, not in_bars
        elif kind == "RANGE":
            hugs_left, hugs_right = follows_operand, True
        elif kind in ("!", "REDUCE") or (kind == "-" and not follows_operand):
            hugs_right = after.kind != "REDUCE"  # `- //v` must not become `-/ /v`
        elif token.start in attributes:
            hugs_right = True
        elif kind == "}":
            hugs_left = before.kind == "{"
        elif kind == "/" and (after.kind == "OPTIONS" or (is_tight and before.text in _FOLDS)):
            hugs_left = hugs_right = in_fold = True
        elif kind == "=":
            hugs_left = hugs_right = in_options
        elif is_tight and (token.start in compact or (kind == "/" and in_fold)):
            hugs_left = hugs_right = True
        in_options = kind == "OPTIONS" or (in_options and kind != "]")
        if token.text:
            spaced[token.start] = not (glued or hugs_left)
        glued = hugs_right
    return spaced


def _compact_operators(decl: ast.Decl) -> set[int]:
    """Where arithmetic may stay unspaced, as in `f32[2*N+1]`, `x[i+j]` and `0..N-1`."""
    starts: set[int] = set()
    stack: list[tuple[ast.Node, bool]] = [(decl, False)]
    while stack:
        node, inside = stack.pop()
        if inside and isinstance(node, ast.Sum | ast.Product):
            starts.update(op.span.start for op in node.ops)
        for child in ast.children(node):
            is_subscript = isinstance(node, ast.Index) and child is not node.base
            stack.append((child, inside or is_subscript or isinstance(node, ast.Range)))
    return starts
