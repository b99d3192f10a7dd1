"""Hints about the variables and imports that nothing uses."""

from __future__ import annotations

import re
from collections.abc import Iterator

from esque.base.query import query
from esque.frontend.diagnose import problems
from esque.frontend.infer.declarations import checked
from esque.frontend.inputs.declarations import RULES
from esque.frontend.inputs.sources import parsed, shards
from esque.frontend.resolve.targets import Binding, Module
from esque.frontend.types import Ref
from esque.semantics.database import Semantics
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Fix
from esque_syntax.source import Span

UNUSED = "unused"
_MOST_HINTS = 500


def unused_names(db: Semantics, path: str) -> Iterator[Diagnostic]:
    for ref, span, name in _file_usage(db, path)[:_MOST_HINTS]:
        placed = db.place(ref, span)
        fixes = []
        if isinstance(db.declaration(ref).parsed.node, ast.Import):
            fixes.append(Fix.replace("Remove the import", db.declaration(ref).span, ""))
        elif not re.search(rf"\b_{name}\b", parsed(db, ref).text):  # which it could hide
            fixes.append(Fix.replace(f"Change to `_{name}`", Span(placed.start, placed.start), "_"))
        message = f"`{name}` is never used"
        yield Diagnostic(UNUSED, message, placed, fixes=(*fixes,), severity="hint", file=path)


@query
def _file_usage(db: Semantics, path: str) -> list[tuple[Ref, Span, str]]:
    usages = [_shard_usage(db, shard) for shard in shards(db, path)]
    found = [each for unused, _ in usages for each in unused]
    for ref in db.imports(path):
        node = parsed(db, ref).node
        if node and not problems(db, ref) and all(ref.name not in used for _, used in usages):
            found.append((ref, node.name.span, ref.name))
    return found


@query
def _shard_usage(
    db: Semantics, refs: tuple[Ref, ...]
) -> tuple[list[tuple[Ref, Span, str]], frozenset[str]]:
    usages = {ref: _usage(db, ref) for ref in refs}
    unused = [(ref, span, name) for ref in refs for span, name in usages[ref][0]]
    return unused, frozenset(name for _, modules in usages.values() for name in modules)


@query
def _usage(db: Semantics, ref: Ref) -> tuple[tuple[tuple[Span, str], ...], frozenset[str]]:
    """A declaration's unused variables, and the names of the modules that it uses."""
    source, facts = parsed(db, ref), checked(db, ref)
    if source.node is None or isinstance(source.node, ast.Import):
        return (), frozenset()
    if source.diagnostics or facts.has_errors:  # a use may be in the part that is broken
        words = (node.text for node in ast.walk(source.node) if isinstance(node, ast.Name))
        return (), frozenset(words)
    references = facts.references.items()
    modules = frozenset(s.of(source.text) for s, target in references if isinstance(target, Module))
    return tuple((b.span, b.name) for b in _unused(source.node, facts.bindings)), modules


def _unused(node: ast.Decl, bindings: list[Binding]) -> Iterator[Binding]:
    # A rule's parameters are not its author's choice.
    is_rule = any(attribute.name.text in RULES for attribute in node.attributes)
    exempt = ("shape", "type", "parameter") if is_rule else ("shape", "type")
    return (b for b in bindings if not b.used and b.kind not in exempt and b.name[0] != "_")
