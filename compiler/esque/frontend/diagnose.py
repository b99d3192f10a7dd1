"""Gathers a file's diagnostics, and puts them at their places in it."""

from __future__ import annotations

import os
from collections.abc import Iterator

from esque.base.graphs import path_to, reachable
from esque.base.query import query
from esque.frontend.infer.declarations import checked
from esque.frontend.inputs import sources
from esque.frontend.inputs.declarations import Head
from esque.frontend.inputs.sources import Sources, exists, heads, parsed
from esque.frontend.interprocedural.callgraph import bypassed_rules, call_problems
from esque.frontend.interprocedural.code_size import excess
from esque.frontend.interprocedural.rules import rule_problems
from esque.frontend.interprocedural.zero_gradients import unreached, zero_gradients
from esque.frontend.lints import lint
from esque.frontend.lints.widening import Untyped, annotating, without_widening
from esque.frontend.resolve import names
from esque.frontend.types import Derivation, Ref
from esque.frontend.types.limits import MAX_DIAGNOSTICS
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Edit, Fix, Note
from esque_syntax.source import Span


@query
def diagnostics(db: Sources, path: str) -> tuple[Diagnostic, ...]:
    if not exists(db, path):
        return (Diagnostic("E0205", "this file cannot be read", Span(0, 0), file=path),)
    placed = [_placed(db, ref, found) for ref, found in _unplaced(db, path)]
    placed.sort(key=lambda found: found.span)
    if len(placed) > MAX_DIAGNOSTICS:
        kept = sorted(placed, key=lambda found: not found.is_error)
        rest = kept[MAX_DIAGNOSTICS:]
        message = f"only the first {MAX_DIAGNOSTICS} problems are shown"
        last = Diagnostic("E0506", message, rest[0].span, severity=rest[0].severity, file=path)
        placed = [*sorted(kept[:MAX_DIAGNOSTICS], key=lambda found: found.span), last]
    return tuple(placed)


def of_derivative(db: Sources, ref: Ref, derivation: Derivation) -> list[Diagnostic]:
    """The warnings that a function would get if an attribute declared this derivative of it."""
    node = parsed(db, home := names.origin(db, ref)).node
    assert isinstance(node, ast.Function)
    named = [(node.params[position].name, position) for position in derivation.wrt]
    found = [*unreached(db, ref, node, named), *bypassed_rules(db, ref, node.name.span)]
    return [_placed(db, home, each) for each in found]


def _placed(db: Sources, home: Ref, found: Diagnostic) -> Diagnostic:
    def locate(anchor: object, span: Span) -> tuple[str, Span]:
        anchor = anchor.constant if isinstance(anchor, Untyped) else anchor
        owner = sources.declaration(db, anchor if isinstance(anchor, Ref) else home)
        return owner.ref.module, owner.place(span)

    placed = found.placed(locate)
    untyped = (note.anchor for note in found.notes if isinstance(note.anchor, Untyped))
    fixes = (fix for anchor in untyped for fix in annotating(db, placed.file, anchor.all))
    return placed._replace(fixes=(*fixes, *placed.fixes))


@query
def _unplaced(db: Sources, path: str) -> tuple[tuple[Ref, Diagnostic], ...]:
    found = list(_repeats(db, path))
    errors = len(found)
    for shard in sources.shards(db, path):
        for ref, each in _of_shard(db, shard):
            found.append((ref, each))
            errors += each.is_error
        if errors > MAX_DIAGNOSTICS:
            return tuple(found)
    too_much = excess(db, path)
    return (*found, too_much) if too_much else tuple(found)


@query
def _of_shard(db: Sources, refs: tuple[Ref, ...]) -> list[tuple[Ref, Diagnostic]]:
    return [(ref, each) for ref in refs for each in problems(db, ref)]


@query
def problems(db: Sources, ref: Ref) -> tuple[Diagnostic, ...]:
    """Of one declaration, relative to it."""
    source = parsed(db, ref)
    found = [_qualified(db, ref, each) for each in source.diagnostics]
    found += checked(db, ref).diagnostics
    if isinstance(source.node, ast.Import) and source.head and not source.diagnostics:
        found += _import_problems(db, ref, source.node, source.head)
    if isinstance(source.node, ast.Function | ast.Const):
        found += call_problems(db, ref)
    if isinstance(source.node, ast.Function) and not source.diagnostics:
        found += rule_problems(db, ref, source.node)
        if not any(each.is_error for each in found):
            found += zero_gradients(db, ref, source.node)
    if isinstance(source.node, ast.Function | ast.Const) and not source.diagnostics:
        if any(each.is_error for each in found):
            found = [without_widening(db, ref, each) for each in found]
        else:
            found += lint(db, ref, source.node)
    return tuple(dict.fromkeys(found))


def _qualified(db: Sources, ref: Ref, found: Diagnostic) -> Diagnostic:
    """The parser offers `pow` for `**`, but cannot know of the file's own `pow`."""
    if found.code != "E0104" or not found.fixes:
        return found
    ((title, ((span, text), *rest)),) = found.fixes
    if text.strip(" (") not in names.declared(db, ref.module):
        return found
    qualified = Edit(span, text.replace(text.strip(), f"std.{text.strip()}"))
    return found._replace(fixes=(Fix(title, (qualified, *rest)),))


@query
def _repeats(db: Sources, path: str) -> list[tuple[Ref, Diagnostic]]:
    found, owners = [], dict[str, Ref]()
    for ref, head in heads(db, path):
        if head is None:
            continue
        generated = head.members if head.kind == "function" and head.name == ref.name else ()
        for name in (head.name, *generated):
            if (first := owners.setdefault(name, ref)) == ref:
                continue
            is_made = first.name != name or name != head.name
            help = "stacked `@grad`s make a function for each parameter" if is_made else ""
            note = Note("it is first declared here", names.name_span(db, first), first)
            message, span = f"`{name}` is declared twice", names.name_span(db, ref)
            found.append((ref, Diagnostic("E0202", message, span, "", help, (note,))))
    return found


def _import_problems(db: Sources, ref: Ref, node: ast.Import, head: Head) -> Iterator[Diagnostic]:
    path, span = names.import_path(ref.module, head.members), node.path[0].span.to(node.name.span)
    if not exists(db, path):
        wanted = os.path.join(*head.members) + ".esq"
        help = f"`import {'.'.join(head.members)}` reads `{wanted}`, beside this file"
        if head.members[0] in ("std", "numpy", "math", "torch", "jax"):
            help = "the library needs no import: write `exp(x)`, or `std.exp(x)`"
        yield Diagnostic("E0205", f"cannot find `{wanted}`", span, help=help)
    elif ref.module in names.modules(db, path):
        way = path_to(ref.module, reachable([path], lambda module: names.imports(db, module)))
        cycle = " -> ".join(os.path.basename(module) for module in [ref.module, *way])
        help = "move what they share into a file that imports neither"
        yield Diagnostic("E0206", f"these imports form a cycle: {cycle}", span, help=help)
