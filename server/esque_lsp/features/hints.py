"""Inlay hints: the types and shapes that the source leaves unwritten."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Literal, NamedTuple

from esque.frontend.types import ERROR, Size, Symbol, Type, parts, show
from esque.semantics import Checked, Semantics
from esque.semantics.cursor import declarations_in
from esque.semantics.describe import shortened
from esque_syntax.source import Span

_LONGEST = 120


class Hint(NamedTuple):
    offset: int
    label: str
    kind: Literal["bindings", "lambdaParameters", "pipelineStages", "shapeArguments"]


def hints(db: Semantics, path: str, span: Span) -> list[Hint]:
    found = []
    for declaration in declarations_in(db, path, span):
        for hint in _hints(db.checked(declaration.ref)):
            offset = declaration.place(Span(hint.offset, hint.offset)).start
            if span.touches(offset):
                found.append(Hint(offset, shortened(hint.label, _LONGEST), hint.kind))
    return sorted(dict.fromkeys(found), key=lambda h: (h.offset, h.kind != "shapeArguments"))


def _hints(facts: Checked) -> Iterator[Hint]:
    for binding in facts.bindings:
        if binding.kind in ("let", "lambda") and not binding.annotated and _is_known(binding.type):
            label = f": {show(binding.type)}"
            is_let = binding.kind == "let"
            yield Hint(binding.span.end, label, "bindings" if is_let else "lambdaParameters")
    for span, type in facts.stages:
        if _is_known(type):
            yield Hint(span.end, f": {show(type)}", "pipelineStages")
    for call in facts.instantiations:
        # `N = N` would tell the reader nothing.
        shapes = [(g.name, show(value)) for g, value in call.arguments if isinstance(g, Symbol)]
        if news := [f"{name} = {size}" for name, size in shapes if name != size]:
            yield Hint(call.callee.end, f"[{', '.join(news)}]", "shapeArguments")


def _is_known(type: Type | Size) -> bool:
    return all(part is not ERROR for part in parts(type))
