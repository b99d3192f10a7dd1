"""Gives a derivative declaration an ordinary body, and keeps the rest of it as it was written."""

from __future__ import annotations

from collections.abc import Iterable

from esque.frontend.infer.signatures.attributes import DERIVATIVES
from esque.frontend.inputs.declarations import stacked_gradients
from esque.frontend.inputs.sources import Declaration
from esque.frontend.types import Ref
from esque.semantics.database import Semantics
from esque.semantics.functions import functions_of
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, apply_edits
from esque_syntax.lexer import tokenize
from esque_syntax.source import Span


def with_body(db: Semantics, function: Ref, body: str, printed: ast.Function | None = None) -> str:
    """`body` is a block of several lines. It needs the attributes of `printed`, whose it was."""
    declaration = db.declaration(function)
    node, text = declaration.parsed.node, declaration.parsed.text
    assert isinstance(node, ast.Function) and node.result
    own = [a.span.of(text) for a in node.attributes if a.name.text not in DERIVATIVES]
    needed = [a.name.text for a in printed.attributes] if printed else []
    kept = Span(node.name.span.end, node.signature.end)
    header = written(db, declaration, kept)
    if args := stacked_gradients(node).get(function.name):
        types = {param.name.text: param.type.span.of(text) for param in node.params}
        result = ", ".join(types[arg.name.text] for arg in args)
        header = text[kept.start : node.result.span.start] + (f"({result})" if args[1:] else result)
        own, kept = [], Span(0, 0)
    above, inside = _comments(db, declaration, kept)
    if function != functions_of(declaration)[0]:
        above = inside = []
    attributes = dict.fromkeys([*own, *(f"@{name}" for name in needed)])
    keyword = "kernel" if printed and printed.is_kernel else "fn"
    body = body.replace("\n", "".join(f"\n    {comment}" for comment in inside) + "\n", 1)
    return "\n".join([*above, *attributes, f"{keyword} {function.name}{header} {body}"])


def written(db: Semantics, declaration: Declaration, span: Span, edits: Iterable[Edit] = ()) -> str:
    """Part of a declaration with its comments, after some edits."""
    start, end = declaration.place(span)
    placed = (Edit(declaration.place(at).shifted(-start), text) for at, text in edits)
    return apply_edits(db.text(declaration.ref.module)[start:end], placed)


def _comments(db: Semantics, declaration: Declaration, part: Span) -> tuple[list[str], list[str]]:
    """Those before a part of a declaration, and those after it."""
    file, (start, end) = db.text(declaration.ref.module), declaration.place(part)
    found = tokenize(declaration.span.of(file)).comments
    spans = [span.shifted(declaration.span.start) for span in found]
    above = [span.of(file) for span in spans if span.end <= start]
    return above, [span.of(file) for span in spans if span.start >= end]
