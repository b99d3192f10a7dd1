"""What to show over a name, an attribute or any other expression."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from esque.base.wording import listed
from esque.frontend.types import Ref, show
from esque.semantics import Binding, Item, Semantics, Target, activity, functions
from esque.semantics.cursor import Cursor, cursor_at
from esque.semantics.describe import documentation, heading, kind_of, shortened
from esque.semantics.scopes import ATTRIBUTE_WORDS
from esque_lsp.features import views
from esque_lsp.features.markup import Code, Link, Part
from esque_syntax.source import Span

_LONGEST_LINE = 200
_MOST_DERIVATIVES = 2
_MOST_LINES = 8
_PADDING = re.compile(r" {3,}(?=#)")


class Hover(NamedTuple):
    span: Span
    parts: list[Part]


def hover(
    db: Semantics, path: str, offset: int, users: tuple[str, ...] = (), most_lines: int = 20
) -> Hover | None:
    """`users` are the files whose derivatives count in explaining a variable's adjoint."""
    if (cursor := cursor_at(db, path, offset)) is None:
        return None
    found = _attribute(db, cursor, offset, most_lines)
    named = cursor.name()
    is_on_text = cursor.declaration.parsed.text[cursor.offset : cursor.offset + 1].strip()
    if not found and named and (cursor.offset < named[0].end or not is_on_text):
        found = Hover(named[0], _name(db, cursor, *named, users, most_lines))
    if not found and is_on_text and (typed := cursor.expression()):
        found = Hover(typed[0], [Code(shortened(show(typed[1])))])
    return found and Hover(cursor.declaration.place(found.span), found.parts)


def _attribute(db: Semantics, cursor: Cursor, offset: int, most_lines: int) -> Hover | None:
    written = cursor.node.attributes if cursor.node else []
    attribute = next((a for a in written if a.span.start <= cursor.offset < a.span.end), None)
    if attribute is None:
        return None
    ref = functions.derivative_at(db, cursor.ref.module, offset)
    if ref and attribute in functions.derivative_attributes(cursor.node):
        return Hover(attribute.span, _derivative(db, ref, most_lines))
    name = attribute.name.text
    if (offer := ATTRIBUTE_WORDS.get(name)) and not cursor.name():
        return Hover(attribute.span, [Code(f"@{name}"), offer.documentation])
    return None


def _name(
    db: Semantics, cursor: Cursor, span: Span, target: Target, users: tuple[str, ...], most: int
) -> list[Part]:
    if isinstance(target, Item) and functions.is_derivative(db, target.ref):
        is_own = cursor.node and span == cursor.node.name.span
        own = functions.functions_of(cursor.declaration) if is_own else []
        return _derivative(db, own[0] if own else target.ref, most)
    parts: list[Part] = [Code(heading(db, target))]
    for call in cursor.instantiations(span):
        if given := [f"`{generic.name} = {show(value)}`" for generic, value in call.arguments]:
            parts.append(f"Here {', '.join(given)}.")
    if not isinstance(target, Binding) and (typed := cursor.expression_of(span)):
        parts.append(f"This is `{shortened(show(typed[1]))}`.")
    parts.append(documentation(db, target))
    if isinstance(target, Binding) and kind_of(target) in ("parameter", "variable") and users:
        parts += _adjoint(db, users, cursor.ref, target)
    return parts


def _derivative(db: Semantics, ref: Ref, most_lines: int) -> list[Part]:
    item = Item("function", ref)
    parts: list[Part] = [Code(heading(db, item)), documentation(db, item)]
    if why := functions.obstacle(db, ref):
        return [*parts, f"The gradient cannot be shown, because {why}."]
    if functions.is_slow(db, ref):
        return [*parts, "This gradient is too large to make on hover. Use Show gradient."]
    from esque.semantics import stages

    printed = stages.gradient(db, ref)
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


def _adjoint(db: Semantics, users: tuple[str, ...], ref: Ref, binding: Binding) -> list[Part]:
    """How a variable's adjoint is computed, or why it has none."""
    through = activity.derivatives_through(db, users, ref)
    carrying = (d for d in through if binding.symbol in (activity.active(db, d, ref) or ()))
    if shown := list(islice(carrying, _MOST_DERIVATIVES)):
        return [part for each in shown for part in _computation(db, each, ref, binding)]
    if not (derivatives := list(activity.derivatives_through(db, users, ref))):
        return []
    for each in derivatives:
        if why := functions.obstacle(db, each):
            return [f"What flows through `{binding.name}` in `{each.name}` is unknown: {why}."]
    why = activity.why_inactive(db, derivatives, ref, binding)
    return [f"No gradient flows through `{binding.name}`: {why}."]


def _computation(db: Semantics, derivative: Ref, ref: Ref, binding: Binding) -> Iterator[Part]:
    if functions.is_slow(db, derivative):
        yield f"`{binding.name}` carries a gradient in `{derivative.name}`."
        return
    from esque.semantics import adjoints, stages

    kind, lines, passed_from = adjoints.of_variable(db, derivative, ref, binding.symbol)
    subject = f"In `{derivative.name}`, the {kind} of `{binding.name}`"
    if not lines:
        yield f"{subject} needs no step of its own."
    else:
        yield subject + f" comes from that of {listed(passed_from)}" * bool(passed_from) + ":"
        text = stages.gradient(db, derivative).text.split("\n")
        # A function that is differentiated in two ways has some lines twice.
        shown = list(dict.fromkeys(_PADDING.sub("  ", text[n].strip()) for n in lines))
        yield Code("\n".join(shown[:_MOST_LINES] + ["# …"] * (len(shown) > _MOST_LINES)))
    yield Link(f"Open `{derivative.name}`", views.View(derivative))
