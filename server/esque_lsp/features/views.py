"""Read-only documents that show a function at some stage: its gradient, its IR, its assembly."""

from __future__ import annotations

from typing import NamedTuple

from esque.frontend.types import Ref
from esque.semantics import Binding, FileSpan, Semantics
from esque.semantics.activity import derivatives_through
from esque.semantics.cursor import Cursor
from esque.semantics.describe import kind_of
from esque.semantics.functions import obstacle


class Stage(NamedTuple):
    title: str
    suffix: str  # of the document's name, from which editors choose a grammar
    comment: str
    emit: str = ""  # its name in `esque build --emit`


STAGES = {
    "gradient": Stage("gradient", ".grad.esq", "#"),
    "optimized": Stage("optimised CEIR", ".opt.ceir", "#", "ceir-opt"),
    "ceir": Stage("CEIR", ".ceir", "#", "ceir"),
    "llvm": Stage("LLVM IR", ".ll", ";", "llvm"),
    "assembly": Stage("assembly", ".s", "#", "asm"),
}
_MOST_ERRORS = 5


class View(NamedTuple):
    ref: Ref
    stage: str = "gradient"

    @property
    def file_name(self) -> str:
        return self.ref.name + STAGES[self.stage].suffix

    @staticmethod
    def named(source: str, file_name: str) -> View | None:
        for name, stage in STAGES.items():
            if file_name.endswith(stage.suffix):
                return View(Ref(source, file_name.removesuffix(stage.suffix)), name)
        return None


class Rendered(NamedTuple):
    notice: str  # whole comment lines, if something is wrong
    body: str

    @property
    def text(self) -> str:
        return self.notice + self.body

    @property
    def first_line(self) -> int:
        """Where the body starts."""
        return self.notice.count("\n")


def render(db: Semantics, view: View, last: str = "") -> Rendered:
    """`last` is the previous body. It stays, marked as out of date, while there can be no other."""
    if why := obstacle(db, view.ref):
        heading = f"Out of date: {why}." if last else f"There is nothing to show: {why}."
        return Rendered(_notice(db, view, heading), last)
    notice = ""
    if db.program_errors(view.ref.module):
        notice = _notice(db, view, "The source has errors, though none that this depends on.")
    from esque.semantics import stages  # here, so that the first diagnostics do not wait for it

    if view.stage == "gradient":
        return Rendered(notice, stages.gradient(db, view.ref).text)
    return Rendered(notice, stages.stage_text(db, STAGES[view.stage].emit, [view.ref]))


def source_of(db: Semantics, view: View, line: int) -> FileSpan | None:
    """The expression that a line of a gradient came from."""
    if view.stage != "gradient" or obstacle(db, view.ref):
        return None
    from esque.semantics.adjoints import source_of_line

    return source_of_line(db, view.ref, line - render(db, view).first_line)


def _notice(db: Semantics, view: View, heading: str) -> str:
    errors = db.program_errors(view.ref.module)[:_MOST_ERRORS]
    lines = [heading, *(f"  {db.cite(e.file, e.span)}: error: {e.message}" for e in errors)]
    mark = STAGES[view.stage].comment
    return "".join(f"{mark} {' '.join(line.splitlines())}\n" for line in lines) + "\n"


def reveal_adjoint(
    db: Semantics, paths: tuple[str, ...], cursor: Cursor
) -> tuple[View, range] | None:
    """Where a gradient first has lines for the variable at the cursor, or else the expression."""
    from esque.semantics import adjoints

    _, target = cursor.name() or (None, None)
    for ref in derivatives_through(db, paths, cursor.ref):
        if obstacle(db, ref):
            continue
        if isinstance(target, Binding) and kind_of(target) in ("parameter", "variable"):
            lines = adjoints.of_variable(db, ref, cursor.ref, target.symbol).lines
        else:
            lines = adjoints.of_expression(db, ref, cursor)
        if lines:
            first = lines[0] + render(db, View(ref)).first_line
            run = next((n for n, line in enumerate(lines) if line != lines[0] + n), len(lines))
            return View(ref), range(first, first + run)
    return None
