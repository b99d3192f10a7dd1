"""A function as text, at each stage from its gradient's source to its assembly.

Ask only of a function that has no `functions.obstacle`.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, cast

from esque import pipeline
from esque.base.scalars import F32, I32, Scalar
from esque.frontend.infer.signatures.attributes import LINTS
from esque.frontend.resolve import names
from esque.frontend.types import Ref, Signature, Symbol, TypeParam
from esque.ir.labels import Variable
from esque.ir.nodes import Function, Origin
from esque.pipeline import Entry
from esque.semantics.database import FileSpan, Semantics
from esque_syntax.diagnostics import Edit, apply_edits
from esque_syntax.source import Span

if TYPE_CHECKING:
    from esque.passes import Options
    from esque.unparse import Unparsed

_PATH = "<printed>"


def entry_at(signature: Signature, floats: Scalar) -> Entry:
    """A function with `floats` for each type parameter that allows it, and i32 for the others."""
    generics = (generic for generic in signature.generics if isinstance(generic, TypeParam))
    return Entry(signature.ref, tuple(I32 if g.bound == "Integer" else floats for g in generics))


def stage_text(
    db: Semantics, stage: str, refs: Iterable[Ref], options: Options | None = None
) -> str:
    """The stages have the names of `--emit`: `ceir`, `ceir-opt`, `llvm` and `asm`."""
    from esque.ir.text import format_program

    if stage == "ceir":
        return format_program(*pipeline.differentiated(db, *map(Entry, refs)))
    from esque.passes import Options

    entries = (entry_at(db.signature(ref), F32) for ref in refs)
    functions = pipeline.optimized(db, options or Options(), *entries)
    if stage == "ceir-opt":
        return format_program(*functions)
    return "".join(_native(function, stage) for function in functions)


def _native(function: Function, stage: str) -> str:
    """The code that a call from Python runs on this machine, without its argument parsing."""
    from esque.runtime import machine
    from esque.targets.cpu.module import Module
    from esque.targets.cpu.program import define_program

    written = Module(host := machine.host(), interruptible=True)
    (symbol,) = define_program(written, [function])
    text = f"{written.text()}@entry = constant ptr {symbol}\n"  # or LLVM would drop it as unused
    with machine.LOCK:
        module = machine.optimize(machine.parse(text, host), host, written.effort)
        return str(module if stage == "llvm" else machine.machine_for(host).emit_assembly(module))


def gradient(db: Semantics, ref: Ref) -> Unparsed:
    """A function as esque source with its derivatives written out, and what each line is for."""
    return pipeline.gradient_source(db, Entry(ref))


def gradient_file(db: Semantics, entry: Entry) -> str:
    """The same source, to keep as a file that checks without a warning."""
    return with_lints_allowed(pipeline.gradient_source(db, entry).text)


def with_lints_allowed(text: str) -> str:
    """A printed derivative, with `@allow` on each function that needs it.

    Its source has had the warning or has allowed it, or else the trap is only in the spelling.
    """
    db = Semantics()
    db.set_text(_PATH, text)
    allowed: dict[int, set[str]] = {}
    for found in db.diagnostics(_PATH):
        home = db.declaration_at(_PATH, found.span.start)
        if found.code in LINTS and home and (node := home.parsed.node):
            allowed.setdefault(home.place(node.span).start, set()).add(LINTS[found.code])
    lines = ((at, f"@allow({', '.join(sorted(names))})\n") for at, names in allowed.items())
    return apply_edits(text, (Edit(Span(at, at), line) for at, line in lines))


def binding_of(db: Semantics, variable: Variable) -> tuple[Ref, Symbol]:
    """The declaration and the variable of the source that a label names."""
    ref, symbol = cast("tuple[Ref, Symbol]", variable.binding)
    return names.origin(db, ref), symbol


def span_of(db: Semantics, origin: Origin) -> FileSpan:
    """The source behind an instruction."""
    start = db.offset(origin.file, origin.line, origin.column)
    end = db.offset(origin.file, origin.end_line, origin.end_column)
    return FileSpan(origin.file, Span(start, end))


def declaration_of(db: Semantics, origin: Origin) -> Ref | None:
    found = db.declaration_at(origin.file, span_of(db, origin).span.start)
    return found.ref if found else None
