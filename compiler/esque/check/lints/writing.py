"""Source text for fixes, which must mean at its new place what it is meant to."""

from __future__ import annotations

import re
from itertools import accumulate, count

from esque.check import names, tree
from esque.check.facts import Binding, Item, Target
from esque.check.lints.dataflow import Dataflow
from esque.check.types import Fn, Size
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, Fix
from esque_syntax.source import Span

_NAME = re.compile(r"[^\W\d]\w*")


def text_of(flow: Dataflow, node: ast.Node) -> str:
    return node.span.of(flow.source.text)


def is_parenthesised(text: str) -> bool:
    depths = accumulate((letter == "(") - (letter == ")") for letter in text[:-1])
    return text.startswith("(") and text.endswith(")") and all(depths)


def tight(expr: tree.Expr, text: str) -> str:
    """An expression's text, fit to stand beside any operator."""
    is_primary = isinstance(expr, tree.Use | tree.Call | tree.Builtin | tree.Index | tree.Field)
    is_primary = is_primary and not re.search(r"\|>|/|\bas\b", text)
    return text if is_primary or text.isalnum() or is_parenthesised(text) else f"({text})"


def library(flow: Dataflow, name: str) -> str:
    """How to call a function of the library, which the program may have hidden."""
    is_local = any(b.name == name and isinstance(b.type, Fn) for b in flow.facts.bindings)
    return f"std.{name}" if is_local or name in names.declared(flow.db, flow.ref.module) else name


def fresh(flow: Dataflow, wish: str) -> str:
    """A name that hides nothing that is used, and that no pattern takes for a constant."""
    taken = {*_NAME.findall(flow.source.text), *names.declared(flow.db, flow.ref.module)}
    return next(name for k in count(1) if (name := wish + str(k) * (k > 1)) not in taken)


def references(flow: Dataflow, span: Span) -> list[tuple[Span, Target]]:
    """The names written in a span, and what they mean."""
    found = flow.facts.references.items()
    return [(at, target) for at, target in found if span.start <= at.start < span.end]


def moved(flow: Dataflow, expr: tree.Expr, to: ast.Node) -> str | None:
    """An expression's text, if it has the same value and no effect at another place."""
    span, text = expr.span, flow.source.text
    effects = [site.span for site in flow.facts.sites if site.is_io]
    effects += [n.span for n in ast.walk(expr) if isinstance(n, tree.MutRef | tree.Return)]
    if any(span.touches(effect.start) for effect in effects):
        return None
    if not to.span.touches(span.start):
        if any(change.span.end > span.start for change in flow.changes(expr)):
            return None
        there, here = (flow.facts.visible_at(at.start) for at in (span, to.span))
        used = (at.of(text) for at, _ in references(flow, span))
        if any(there.get(name) is not here.get(name) for name in used):
            return None
    return span.of(text)


def size_text(flow: Dataflow, size: Size, at: ast.Node) -> str | None:
    """A size as source, if all its names mean the same at a place."""
    visible = flow.facts.visible_at(at.span.start)
    for symbol in size.symbols():
        found = visible.get(symbol.name) or names.resolve(flow.db, flow.ref.module, symbol.name)
        is_named = isinstance(found, Item) and found.kind == "dim" and symbol.value is not None
        if not (is_named or (isinstance(found, Binding) and found.symbol == symbol)):
            return None
    return str(size)


def replacing(flow: Dataflow, span: Span, new: str) -> tuple[Fix, ...]:
    """Puts a call or a prefix operator in place of an expression, unless that drops a comment."""
    old, before = span.of(flow.source.text), flow.source.text[: span.start][-1:]
    if any(old.count(mark) > new.count(mark) for mark in ("#", "/*")):
        return ()
    title = f"Change to `{new}`" if len(new) <= 60 and new.isprintable() else "Rewrite it"
    touches = before.isalnum() or (new.startswith("-") and before not in " \t\r\n([,")
    return (Fix.replace(title, span, f"({new})" if touches else new),)


def inserting(at: int, text: str) -> Edit:
    return Edit(Span(at, at), text)


def converted(flow: Dataflow, expr: tree.Expr, type: object) -> list[Edit]:
    """Applies `as` to an expression where it stands."""
    text, (start, end) = text_of(flow, expr), expr.span
    before, after = ("", "") if tight(expr, text) == text else ("(", ")")
    parent = flow.parents.get(expr)
    if isinstance(parent, tree.Index | tree.Field | tree.Unary | tree.Reduce | tree.Fold):
        return [inserting(start, f"({before}"), inserting(end, f"{after} as {type})")]
    return [*[inserting(start, before)] * bool(before), inserting(end, f"{after} as {type}")]
