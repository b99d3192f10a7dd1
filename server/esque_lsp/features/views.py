"""Read-only documents that show a function at some stage: its gradient, its IR, its assembly."""

from __future__ import annotations

import copy
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from esque.base.graphs import reachable
from esque.frontend.database import Database
from esque.frontend.diagnose import problems
from esque.frontend.inputs.sources import is_prelude
from esque.frontend.resolve.targets import Item, Member
from esque.frontend.types import Fn, Ref
from esque_lsp.features.cursor import Place
from esque_lsp.features.problems import imports_of
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Span

if TYPE_CHECKING:
    from esque.ir.nodes import Function, Origin
    from esque.unparse import Unparsed


class Stage(NamedTuple):
    title: str
    suffix: str  # of the document's name, from which editors choose a grammar
    comment: str


STAGES = {
    "gradient": Stage("gradient", ".grad.esq", "#"),
    "optimized": Stage("optimised CEIR", ".opt.ceir", "#"),
    "ceir": Stage("CEIR", ".ceir", "#"),
    "llvm": Stage("LLVM IR", ".ll", ";"),
    "assembly": Stage("assembly", ".s", "#"),
}
_MOST_ERRORS = 5
_QUICK_CHARACTERS = 20_000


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
    origins: tuple[tuple[Origin, ...], ...] = ()  # for each line of `text`

    @property
    def text(self) -> str:
        return self.notice + self.body


def render(db: Database, view: View, last: str = "") -> Rendered:
    """`last` is the previous body. It stays, marked as out of date, while there can be no other."""
    if why := obstacle(db, view.ref):
        heading = f"Out of date: {why}." if last else f"There is nothing to show: {why}."
        return Rendered(_notice(db, view, heading), last)
    notice = ""
    if _errors(db, view.ref.module):
        notice = _notice(db, view, "The source has errors, though none that this depends on.")
    if view.stage != "gradient":
        return Rendered(notice, _compiled(db, view))
    found = gradient(db, view.ref)
    return Rendered(notice, found.text, ((),) * notice.count("\n") + found.origins)


def gradient(db: Database, ref: Ref) -> Unparsed:
    """Of a function with no `obstacle`."""
    from esque import pipeline  # here, so that the first diagnostics do not wait for it

    return pipeline.gradient_source(db, pipeline.Entry(ref))


def obstacle(db: Database, ref: Ref) -> str:
    """Why a function cannot be compiled, if it cannot. Errors in unrelated code do not count."""
    if db.names(ref.module).get(ref.name) != Item("function", ref):
        return f"there is no function `{ref.name}`"
    imports = [each for module in db.modules(ref.module) for each in imports_of(db, module)]
    if any(found.is_error for each in [*needed(db, ref), *imports] for found in problems(db, each)):
        return "the source has errors"
    if any(isinstance(param.type, Fn) for param in db.signature(ref).params):
        return f"`{ref.name}` takes a function, so it is compiled only with its callers"
    return ""


def is_slow(db: Database, ref: Ref) -> bool:
    """Whether differentiating would hold up other answers for too long to do it unasked."""
    return (
        sum(len(db.declaration(each).parsed.text) for each in needed(db, ref)) > _QUICK_CHARACTERS
    )


def place_of(db: Database, origin: Origin) -> Place | None:
    if not origin.line or not (source := db.source(origin.file)):
        return None
    start = source.offset(origin.line - 1, origin.column - 1)
    return Place(
        origin.file, Span(start, source.offset(origin.end_line - 1, origin.end_column - 1))
    )


def source_of_line(db: Database, view: View, line: int) -> Place | None:
    """The expression that a line of a gradient came from."""
    origins = render(db, view).origins
    return place_of(db, origins[line][0]) if line < len(origins) and origins[line] else None


def needed(db: Database, ref: Ref) -> list[Ref]:
    """A declaration, and all of the user's that it leads to."""
    return list(reachable([db.declaration(ref).ref], lambda each: _needs(db, each)))


def _needs(db: Database, ref: Ref) -> Iterator[Ref]:
    yield from filter(None, db.rules(ref))
    for target in db.checked(ref).references.values():
        if isinstance(target, Item | Member):
            used = target.ref if isinstance(target, Item) else target.owner
            if not is_prelude(used.module):
                yield db.declaration(used).ref


def _errors(db: Database, path: str) -> list[Diagnostic]:
    return [found for found in db.program_diagnostics(path) if found.is_error]


def _notice(db: Database, view: View, heading: str) -> str:
    lines = [heading]
    for error in _errors(db, view.ref.module)[:_MOST_ERRORS]:
        line = source.position(error.span.start)[0] if (source := db.source(error.file)) else 0
        lines.append(f"  {os.path.basename(error.file)}:{line + 1}: error: {error.message}")
    mark = STAGES[view.stage].comment
    return "".join(f"{mark} {' '.join(line.splitlines())}\n" for line in lines) + "\n"


def _compiled(db: Database, view: View) -> str:
    from esque import pipeline
    from esque.api.program import entry_at
    from esque.base.scalars import F32
    from esque.ir.text import format_program
    from esque.passes import Options

    if view.stage == "ceir":
        return format_program(*pipeline.differentiated(db, pipeline.Entry(view.ref)))
    (function,) = pipeline.optimized(db, Options(), entry_at(db.signature(view.ref), F32))
    return format_program(function) if view.stage == "optimized" else _native(function, view.stage)


def _native(function: Function, stage: str) -> str:
    """The code that a call from Python runs on this machine, without its argument parsing."""
    from esque.runtime import machine
    from esque.targets.cpu.interfaces.python_interface import python_module

    bare, host = copy.copy(function), machine.host()
    bare.signature = None
    text, written = python_module(bare, host)
    with machine.LOCK:
        module = machine.optimize(machine.parse(text, host), host, written.effort)
        return str(module if stage == "llvm" else machine.machine_for(host).emit_assembly(module))
