"""Text whose variables are not yet named and whose lines are not yet broken."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from esque.ir.labels import DerivativeKind, Label
from esque.ir.nodes import Function, Instr, Origin
from esque.ir.values import Var

# A group breaks past this column, which leaves room for closing brackets and a comment.
WIDTH = 88
_FULL_WIDTH = 100  # for the head of a declaration, which has neither
_INDENT = "    "
_DEEPEST_INDENT = 20  # or deep nesting would make the text quadratic
_UNBOUNDED = 1 << 20


@dataclass(eq=False, slots=True)
class Local:
    """A variable of the printed program. `name` is a wish until `names.name_locals` has run."""

    name: str
    is_mutable: bool = False
    keeps_name: bool = False
    hint: str = ""  # what to call it if it has no name and needs one


class Declare(NamedTuple):
    """Brings variables into scope, from here to the end of the enclosing "scope" box."""

    locals: tuple[Local, ...]


@dataclass(frozen=True, slots=True)
class Source(Origin):
    """An expression that printed text computes, or computes the derivative of."""

    derivative: DerivativeKind | None = None
    labels: frozenset[Label] = field(default=frozenset(), compare=False)  # of its value

    @staticmethod
    def of(code: Instr | Function, values: Iterable[Var] = ()) -> Source:
        # A derivative may simplify to a forward value, whose line is no step of it.
        found = (label for var in values for label in var.labels)
        at, labels = code.origin, frozenset(x for x in found if x.derivative == code.derivative)
        place = at.file, at.line, at.column, at.end_line, at.end_column
        return Source(*place, at.in_library, at.caller, code.derivative, labels)


NOWHERE = Source()


class Mark(NamedTuple):
    """Says where the text that follows came from."""

    origin: Source
    starts_step: bool = False
    width: int = 0


class Break(NamedTuple):
    """Is `flat` if its group fits on the line, and otherwise a new line between the other two."""

    flat: str = " "
    before: str = ""
    after: str = ""
    width: int = 1


@dataclass(slots=True)
class Box:
    """A "group" breaks all its own `Break`s or none, and a "fill" only those that it must."""

    parts: tuple[Doc, ...]
    kind: Literal["plain", "group", "fill", "indent", "scope"] = "plain"
    width: int = field(init=False)

    def __post_init__(self) -> None:
        self.width = sum(map(width, self.parts))


Doc: TypeAlias = str | Local | Declare | Mark | Break | Box

SPACE = Break()
NEWLINE = Break(width=_UNBOUNDED)
# No text, but the groups around it do not fit on one line.
TOO_WIDE = Mark(NOWHERE, width=_UNBOUNDED)


def width(doc: Doc) -> int:
    """On one line. What must span lines is wider than any limit."""
    if isinstance(doc, str):
        return len(doc)
    if isinstance(doc, Box | Break | Mark):
        return doc.width
    return len(doc.name or doc.hint) or 2 if isinstance(doc, Local) else 0


def spans_lines(doc: Doc) -> bool:
    return width(doc) >= _UNBOUNDED


def cat(*parts: Doc) -> Box:
    return Box(parts)


def group(*parts: Doc) -> Box:
    return Box(parts, "group")


def indent(*parts: Doc) -> Box:
    return Box(parts, "indent")


def scope(*parts: Doc) -> Box:
    return Box(parts, "scope")


def join(items: Iterable[Doc], *between: Doc) -> list[Doc]:
    return [part for item in items for part in (*between, item)][len(between) :]


def bracketed(opener: str, items: Iterable[Doc], closer: Doc, fill: bool = False) -> Doc:
    """A list with commas, on one line or with a line for each item, or filling its lines."""
    parts = join(items, ",", SPACE)
    if not parts:
        return cat(opener, closer)
    inside = Box(tuple(parts), "fill" if fill else "plain")
    return group(opener, indent(Break("", width=0), inside), Break("", ",", width=0), closer)


def walk(doc: Doc) -> Iterator[Doc]:
    pending = [doc]
    while pending:
        yield (part := pending.pop())
        if isinstance(part, Box):
            pending += reversed(part.parts)


class Line(NamedTuple):
    text: str
    marks: list[Mark]


def lay_out(doc: Doc) -> list[Line]:
    for box in [part for part in walk(doc) if isinstance(part, Box)][::-1]:
        box.width = sum(map(width, box.parts))  # now that the names are known
    lines, text, marks = [], "", list[Mark]()
    pending: list[tuple[Doc, int, str]] = [(doc, 0, "broken")]
    while pending:
        part, depth, mode = pending.pop()
        if isinstance(part, Box):
            if part.kind in ("group", "fill") and mode != "flat":
                room = (WIDTH if depth else _FULL_WIDTH) - len(text)
                fits = part.width <= room or part.width < 16
                mode = "flat" if fits else "fill" if part.kind == "fill" else "broken"
            depth += part.kind == "indent"
            pending += [(inner, depth, mode) for inner in reversed(part.parts)]
        elif isinstance(part, Break):
            if mode == "flat" or (mode == "fill" and len(text) + width(pending[-1][0]) < WIDTH):
                text += part.flat
            else:
                lines.append(Line((text + part.before).rstrip(), marks))
                text, marks = _INDENT * min(depth, _DEEPEST_INDENT) + part.after, []
        elif isinstance(part, Mark):
            marks.append(part)
        elif not isinstance(part, Declare):
            text += part if isinstance(part, str) else part.name
    return [*lines, Line(text, marks)]
