"""What to show over a name, an attribute or any other expression."""

from __future__ import annotations

from typing import NamedTuple

from esque.frontend.database import Database
from esque.frontend.infer.signatures.attributes import ATTRIBUTES
from esque.frontend.resolve.targets import Binding, Item, Target
from esque.frontend.types import ERROR, Ref, show
from esque_lsp.features import adjoints, views
from esque_lsp.features.cursor import Cursor, contains, cursor_at, width
from esque_lsp.features.derivatives import derivative_at, derivative_attributes, is_derivative
from esque_lsp.features.describe import documentation, heading, shortened
from esque_lsp.features.prose import Code, Link, Part
from esque_syntax.source import Span

_LONGEST_LINE = 200


class Hover(NamedTuple):
    span: Span
    parts: list[Part]


def hover(
    db: Database, path: str, offset: int, users: tuple[str, ...] = (), most_lines: int = 20
) -> Hover | None:
    """`users` are the files whose derivatives count in explaining a variable's adjoint."""
    if (cursor := cursor_at(db, path, offset)) is None:
        return None
    found = _attribute(db, cursor, offset, most_lines)
    named = cursor.name()
    is_on_text = cursor.declaration.parsed.text[cursor.offset : cursor.offset + 1].strip()
    if not found and named and (cursor.offset < named[0].end or not is_on_text):
        found = Hover(named[0], _name(db, cursor, *named, users, most_lines))
    if not found and is_on_text:
        found = _expression(cursor)
    return found and Hover(cursor.declaration.place(found.span), found.parts)


def _attribute(db: Database, cursor: Cursor, offset: int, most_lines: int) -> Hover | None:
    attributes = cursor.node.attributes if cursor.node else []
    attribute = next((a for a in attributes if a.span.start <= cursor.offset < a.span.end), None)
    if attribute is None:
        return None
    ref = derivative_at(db, cursor.ref.module, offset)
    if ref and attribute in derivative_attributes(cursor.node):
        return Hover(attribute.span, _derivative(db, ref, most_lines))
    name = attribute.name.text
    if name in ATTRIBUTES and not cursor.name():
        return Hover(attribute.span, [Code(f"@{name}"), ATTRIBUTES[name]])
    return None


def _name(
    db: Database, cursor: Cursor, span: Span, target: Target, users: tuple[str, ...], most: int
) -> list[Part]:
    if isinstance(target, Item) and target.kind == "function" and is_derivative(db, target.ref):
        is_own = cursor.node and span == cursor.node.name.span
        own = is_own and derivative_at(db, cursor.ref.module, cursor.declaration.place(span).start)
        return _derivative(db, own or target.ref, most)
    parts: list[Part] = [Code(heading(db, target))]
    for call in cursor.facts.instantiations:
        if contains(call.callee, span) and call.callee.end == span.end and call.arguments:
            given = (f"`{generic.name} = {show(value)}`" for generic, value in call.arguments)
            parts.append(f"Here {', '.join(given)}.")
    if not isinstance(target, Binding) and (type := _own_type(cursor, span)):
        parts.append(f"This is `{type}`.")
    parts.append(documentation(db, target))
    if isinstance(target, Binding) and users:
        parts += adjoints.explain(db, users, cursor, target)
    return parts


def _own_type(cursor: Cursor, name: Span) -> str:
    """The type of the call or the field access that a name makes, with this place's shapes."""
    text, types = cursor.declaration.parsed.text, cursor.facts.types
    if text[name.end : name.end + 1] == "(":
        made = [s for s in types if s.start <= name.start and s.end > name.end]
    else:
        is_field = text[name.start - 1 : name.start] == "."
        made = [s for s in types if s.end == name.end and s.start < name.start and is_field]
    found = types[min(made, key=width)] if made else ERROR
    return "" if found is ERROR else shortened(show(found))


def _derivative(db: Database, ref: Ref, most_lines: int) -> list[Part]:
    item = Item("function", ref)
    parts: list[Part] = [Code(heading(db, item)), documentation(db, item)]
    if why := views.obstacle(db, ref):
        return [*parts, f"The gradient cannot be shown, because {why}."]
    if views.is_slow(db, ref):
        return [*parts, "This gradient is too large to make on hover. Use Show gradient."]
    printed = views.gradient(db, ref)
    lines = printed.text.rstrip("\n").split("\n")
    own = next(iter(printed.functions.values()))
    body = _body(lines[own.start : own.stop])
    shown = _excerpt(body, most_lines)
    is_whole = shown == body and len(printed.functions) == 1
    label = "Open the gradient" if is_whole else f"Open the whole gradient ({len(lines):,} lines)"
    code = "\n".join(shortened(line, _LONGEST_LINE) for line in shown)
    # The link comes first, where it is in sight however small the editor makes the hover.
    return [*parts, Link(label, views.View(ref)), Code(code)]


def _body(function: list[str]) -> list[str]:
    """Without the header, which the signature above it has given."""
    start = next((n for n, line in enumerate(function) if line.endswith("{")), None)
    if start is None:
        return function
    return [line.removeprefix("    ") for line in function[start + 1 : -1]]


def _excerpt(lines: list[str], most: int) -> list[str]:
    """A long forward pass gives way to the reverse pass, which is what the reader came for."""
    if len(lines) <= most:
        return lines
    reverse = lines.index("# Reverse pass") if "# Reverse pass" in lines else 0
    kept = max(most // 3, most - (len(lines) - reverse))
    if kept < reverse:
        lines = [*lines[:kept], "# …", *lines[reverse:]]
    return lines if len(lines) <= most + 1 else [*lines[:most], "# …"]


def _expression(cursor: Cursor) -> Hover | None:
    types = cursor.facts.types
    around = (span for span in types if span.start <= cursor.offset < span.end)
    span = min(around, key=width, default=None)
    if span is None or types[span] is ERROR:
        return None
    return Hover(span, [Code(shortened(show(types[span])))])
