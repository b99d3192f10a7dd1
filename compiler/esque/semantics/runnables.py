"""What can be run or checked in a file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from typing import Literal, NamedTuple, TypeAlias

from esque.frontend.inputs.declarations import RULES
from esque.frontend.inputs.sources import Declaration
from esque.frontend.types import Ref
from esque.semantics.cursor import name_span
from esque.semantics.database import Semantics, folder_of
from esque.semantics.functions import applies_transform, derivative_attributes, functions_of
from esque_syntax.source import Span

Kind: TypeAlias = Literal["derivative", "rule", "test", "main"]


class Runnable(NamedTuple):
    declaration: Declaration
    kind: Kind

    @property
    def name(self) -> str:
        return self.declaration.ref.name

    @property
    def span(self) -> Span:
        return name_span(self.declaration)


def runnables(db: Semantics, path: str) -> list[Runnable]:
    return list(filter(None, map(runnable, db.declarations(path))))


def runnable(declaration: Declaration) -> Runnable | None:
    """Going by its header alone, so that the answer holds while the file has errors."""
    return next((Runnable(declaration, kind) for kind in _kinds(declaration)), None)


def _kinds(declaration: Declaration) -> list[Kind]:
    node = declaration.parsed.node
    is_marked = node and (node.attributes or node.name.text == "main")
    if not node or not is_marked or not functions_of(declaration):
        return []
    attributes = {attribute.name.text for attribute in node.attributes}
    found: dict[Kind, object] = {
        "derivative": derivative_attributes(node),
        "rule": attributes & RULES.keys(),
        "test": "test" in attributes,
        "main": node.name.text == "main",
    }
    return [kind for kind, holds in found.items() if holds]


def test_cases(db: Semantics, path: str) -> Iterator[tuple[Runnable, Ref, Ref]]:
    """What `esque test` runs in a file without errors: each with its function, and what is run.

    Those differ for a rule, which is checked by running the function that it is for.
    """
    for declaration in db.declarations(path):
        kinds, head = _kinds(declaration), declaration.parsed.head
        for ref in functions_of(declaration):
            if "test" in kinds:
                yield Runnable(declaration, "test"), ref, ref
            elif "derivative" in kinds or ("rule" not in kinds and applies_transform(db, ref)):
                yield Runnable(declaration, "derivative"), ref, ref
        for _, subject in head.rules if head else ():
            yield Runnable(declaration, "rule"), declaration.ref, Ref(path, subject)


class Snapshot(NamedTuple):
    """A program as the database has it, saved or not, for another process to run."""

    folder: str  # where it lives
    texts: dict[str, str]  # by path from that folder, the entry first
    links: dict[str, str]  # the other paths to those files


def snapshot(db: Semantics, path: str) -> Snapshot:
    """An import never leads out of its importer's folder, so all of the paths stay inside."""
    folder = folder_of(path)
    program, first = Snapshot(folder, {}, {}), dict[str, str]()
    for route, module in db.routes(path).items():
        name = os.path.relpath(route, folder) if os.path.isabs(route) else "untitled-buffer.esq"
        if first.setdefault(module, name) == name:
            program.texts[name] = db.text(module)
        else:
            program.links[name] = first[module]
    return program
