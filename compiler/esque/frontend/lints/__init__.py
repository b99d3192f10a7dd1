"""Warnings about what is valid, but seldom computes what was meant.

Each lint reads the typed tree of a declaration without errors, through `dataflow`, so it sees past
`let`s, pipes and prefixes. It writes its fixes with `writing`.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import islice

from esque.frontend.infer.signatures.attributes import LINTS
from esque.frontend.inputs.sources import Sources
from esque.frontend.lints import formulas, literals, repeated_draws, seed_cycles, shapes, widening
from esque.frontend.lints.dataflow import dataflow
from esque.frontend.types import Ref
from esque.frontend.types.limits import MAX_DIAGNOSTICS
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.source import Span

_LINTS = {
    "W0601": widening.widened_defaults,
    "W0602": literals.rounded_literals,
    "W0603": shapes.outer_indices,
    "W0604": shapes.impossible_shapes,
    "W0605": formulas.unstable_formulas,
    "W0606": seed_cycles.seed_cycles,
    "W0607": repeated_draws.repeated_draws,
}


def lint(db: Sources, ref: Ref, node: ast.Function | ast.Const) -> Iterator[Diagnostic]:
    flow = dataflow(db, ref)
    allows = (attribute for attribute in node.attributes if attribute.name.text == "allow")
    allowed = {arg.name.text for attribute in allows for arg in attribute.args or []}
    start = Span(node.span.start, node.span.start)
    for code, find in _LINTS.items():
        if (name := LINTS[code]) not in allowed:
            allow = Fix.replace(f"Allow it with `@allow({name})`", start, f"@allow({name})\n")
            for found in islice(find(flow), MAX_DIAGNOSTICS + 1):
                yield found._replace(fixes=(*found.fixes, allow), severity="warning")
