"""What can be run or checked in a file."""

from __future__ import annotations

import os
from typing import Literal, NamedTuple

from esque.frontend.database import Database
from esque.frontend.inputs.declarations import RULES
from esque.frontend.inputs.sources import Declaration
from esque_lsp.features.cursor import name_span, text_of
from esque_lsp.features.derivatives import derivative_attributes, functions_of
from esque_syntax.source import Span


class Runnable(NamedTuple):
    declaration: Declaration
    kind: Literal["derivative", "rule", "test", "main"]

    @property
    def name(self) -> str:
        return self.declaration.ref.name

    @property
    def span(self) -> Span:
        return name_span(self.declaration)


def runnables(db: Database, path: str) -> list[Runnable]:
    return list(filter(None, map(runnable, db.declarations(path))))


def runnable(declaration: Declaration) -> Runnable | None:
    node = declaration.parsed.node
    if node is None or not (node.attributes or node.name.text == "main"):
        return None
    if not functions_of(declaration):
        return None
    attributes = {attribute.name.text for attribute in node.attributes}
    if derivative_attributes(node):
        return Runnable(declaration, "derivative")
    if attributes & RULES.keys():
        return Runnable(declaration, "rule")
    if "test" in attributes:
        return Runnable(declaration, "test")
    return Runnable(declaration, "main") if node.name.text == "main" else None


class Snapshot(NamedTuple):
    """A program as the editor has it, saved or not."""

    folder: str  # where it lives
    texts: dict[str, str]  # by path from that folder, the entry first
    links: dict[str, str]  # the other paths to those files


def snapshot(db: Database, path: str) -> Snapshot:
    """An import never leads out of its importer's folder, so all of the paths stay inside."""
    folder = os.path.dirname(path) if os.path.isabs(path) else os.getcwd()
    program, first = Snapshot(folder, {}, {}), dict[str, str]()
    for route, module in db.routes(path).items():
        name = os.path.relpath(route, folder) if os.path.isabs(route) else "untitled-buffer.esq"
        if first.setdefault(module, name) == name:
            program.texts[name] = text_of(db, module)
        else:
            program.links[name] = first[module]
    return program
