"""A function's declaration, with its forward and reverse parts marked."""

from __future__ import annotations

from esque.ir.layout import Layout, Tuple, fields
from esque.ir.nodes import Function
from esque.unparse.comments import sections
from esque.unparse.control import write_body
from esque.unparse.def_use import DefUse
from esque.unparse.document import NEWLINE, Doc, Mark, Source, bracketed, cat, indent, scope
from esque.unparse.names import name_locals
from esque.unparse.outline import Outline
from esque.unparse.records import Pattern, pack
from esque.unparse.variables import Variables


def declaration(outline: Outline, function: Function) -> Doc:
    body, count = outline.bodies[function], function.size_count
    signature, carried = outline.signature(function), outline.carried.get(function, {})
    v = Variables(outline, DefUse(body, outline.carried))
    with v.frame(body, repeats=False) as frame:
        pattern = Pattern(v, function.params)
        for _ in range(count):
            pattern.size()
        names = [pattern.name(layout, name) for name, layout in signature.params]
        wished = [local.name for local in pattern.locals if local.name]
        for local in pattern.locals:
            local.keeps_name = function is outline.entry and wished.count(local.name) == 1
        moves = [(pattern.locals[param], body.results[k]) for k, param in carried.items()]
        for local, _ in moves:
            local.is_mutable = v.is_kernel = True
        params = [
            cat(name, ": &mut " if k in carried.values() else ": ", v.types(layout))
            for k, (name, (_, layout)) in enumerate(zip(names, signature.params), count)
        ]
        head = cat(
            outline.names[function],
            v.types.generics(function, function.params[:count]),
            bracketed("(", params, cat(") -> ", v.types(signature.result), " {")),
            pattern.declaration(),
        )
        v.origin = Source.of(function)
        pattern.finish()
        values = [result for k, result in enumerate(body.results) if k not in carried]
        result = signature.result
        build = None if _is_flat(result) else lambda: pack(v, result, iter(values))
        written = write_body(v, frame, moves, values, build, typed=True)

    attributes = ["@io"] * (function in outline.io) + ["@reassociate"] * v.reassociates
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
    name_locals(doc, outline.taken, v.used_names)
    return doc


def _is_flat(layout: Layout) -> bool:
    if isinstance(layout, Tuple):
        return len(layout.items) != 1 and all(fields(item) is None for item in layout.items)
    return fields(layout) is None
