"""A function's declaration, with its forward and reverse parts marked."""

from __future__ import annotations

from collections.abc import Sequence

from esque.ir.layout import Layout, Records, Struct, Tuple
from esque.ir.nodes import Function
from esque.unparse.comments import sections
from esque.unparse.control import write_body
from esque.unparse.document import NEWLINE, Doc, Local, Mark, Source, bracketed, cat, indent, scope
from esque.unparse.flow import Flow
from esque.unparse.names import name_locals
from esque.unparse.program import Program
from esque.unparse.records import Pattern, pack
from esque.unparse.variables import Variables


def declaration(program: Program, function: Function) -> Doc:
    body, count = program.bodies[function], function.size_count
    signature, carried = program.signature(function), program.carried.get(function, {})
    v = Variables(program, Flow(body, program.carried))
    with v.frame(body, repeats=False) as frame:
        pattern = Pattern(v, function.params)
        for _ in range(count):
            pattern.size()
        names = [pattern.name(layout, name) for name, layout in signature.params]
        for local in pattern.locals:
            local.keeps_name = function is program.entry and _is_distinct(local, pattern.locals)
        moves = [(pattern.locals[param], body.results[k]) for k, param in carried.items()]
        for local, _ in moves:
            local.is_mutable = v.is_kernel = True
        params = [
            cat(name, ": &mut " if k in carried.values() else ": ", v.types(layout))
            for k, (name, (_, layout)) in enumerate(zip(names, signature.params), count)
        ]
        head = cat(
            program.names[function],
            v.types.generics(function, function.params[:count]),
            bracketed("(", params, cat(") -> ", v.types(signature.result), " {")),
            pattern.declaration(),
        )
        v.origin = Source.of(function)
        pattern.finish()
        values = [result for k, result in enumerate(body.results) if k not in carried]
        build = (
            None if _is_flat(signature.result) else lambda: pack(v, signature.result, iter(values))
        )
        written = write_body(v, frame, moves, values, build, typed=True)

    attributes = ["@io"] * (function in program.io) + ["@reassociate"] * v.reassociates
    attributes += ["@noinline"] * (function.inline is False)
    doc = cat(
        *(cat(attribute, NEWLINE) for attribute in attributes),
        Mark(Source.of(function)),
        "kernel " if v.is_kernel else "fn ",
        head,
        indent(NEWLINE, scope(*sections(written.steps))) if written.steps else "",
        NEWLINE,
        "}",
    )
    name_locals(doc, program.taken, v.used_names)
    return doc


def _is_distinct(local: Local, among: Sequence[Local]) -> bool:
    return bool(local.name) and sum(other.name == local.name for other in among) == 1


def _is_flat(layout: Layout) -> bool:
    if isinstance(layout, Tuple):
        has_parts = any(isinstance(item, Tuple | Struct | Records) for item in layout.items)
        return len(layout.items) != 1 and not has_parts
    return not isinstance(layout, Struct | Records)
