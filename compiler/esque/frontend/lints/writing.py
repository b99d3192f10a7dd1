"""Source text for fixes, which must mean at its new place what it is meant to."""

from __future__ import annotations

import re
from itertools import count

from esque.frontend.lints.dataflow import Dataflow
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Binding, Item, Target
from esque.frontend.types import Fn, Size, tree
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, Fix, apply_edits
from esque_syntax.rewriting import Part, spell
from esque_syntax.source import Span

_NAME = re.compile(r"[^\W\d]\w*")


def text_of(flow: Dataflow, node: ast.Node) -> str:
    return node.span.of(flow.source.text)


def library(flow: Dataflow, name: str) -> str:
    """How to call a function of the library, which the program may have hidden."""
    is_local = any(b.name == name and isinstance(b.type, Fn) for b in flow.results.bindings)
    return f"std.{name}" if is_local or name in names.declared(flow.db, flow.ref.module) else name


def fresh(flow: Dataflow, wish: str) -> str:
    """A name that hides nothing that is used, and that no pattern takes for a constant."""
    taken = {*_NAME.findall(flow.source.text), *names.declared(flow.db, flow.ref.module)}
    return next(name for k in count(1) if (name := wish + str(k) * (k > 1)) not in taken)


def references(flow: Dataflow, span: Span) -> list[tuple[Span, Target]]:
    """The names written in a span, and what they mean."""
    found = flow.results.references.items()
    return [(at, target) for at, target in found if span.start <= at.start < span.end]


def can_move(flow: Dataflow, expr: tree.Expr, to: ast.Node) -> bool:
    """Whether an expression's text has the same value, and no effect, at another place."""
    span, text = expr.span, flow.source.text
    effects = [site.span for site in flow.results.sites if site.is_io]
    effects += [n.span for n in ast.walk(expr) if isinstance(n, tree.MutRef | tree.Return)]
    if any(span.touches(effect.start) for effect in effects):
        return False
    if not to.span.touches(span.start):
        if any(change.span.end > span.start for change in flow.changes(expr)):
            return False
        there, here = (flow.results.visible_at(at.start) for at in (span, to.span))
        used = (at.of(text) for at, _ in references(flow, span))
        if any(there.get(name) is not here.get(name) for name in used):
            return False
    return True


def size_text(flow: Dataflow, size: Size, at: ast.Node) -> str | None:
    """A size as source, if all its names mean the same at a place."""
    visible = flow.results.visible_at(at.span.start)
    for symbol in size.symbols():
        found = visible.get(symbol.name) or names.resolve(flow.db, flow.ref.module, symbol.name)
        is_named = isinstance(found, Item) and found.kind == "dim" and symbol.value is not None
        if not (is_named or (isinstance(found, Binding) and found.symbol == symbol)):
            return None
    return str(size)


def replacing(flow: Dataflow, span: Span, *parts: Part) -> tuple[Fix, ...]:
    """Puts text and other expressions in place of one, unless that would drop a comment."""
    old, new = span.of(flow.source.text), spell(flow.source.text, parts)
    if any(old.count(mark) > new.count(mark) for mark in ("#", "/*")):
        return ()
    changes = flow.source.rewrite("", span, *parts).edits
    new = apply_edits(old, (Edit(at.shifted(-span.start), text) for at, text in changes))
    title = f"Change to `{new}`" if len(new) <= 60 and new.isprintable() else "Rewrite it"
    return (Fix(title, changes),)


def converted(flow: Dataflow, expr: tree.Expr, type: object) -> tuple[Edit, ...]:
    return flow.source.rewrite("", expr.span, expr.span, f" as {type}").edits


def inserting(at: int, text: str) -> Edit:
    return Edit(Span(at, at), text)
