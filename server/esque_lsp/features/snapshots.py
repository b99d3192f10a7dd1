"""A copy of a program's text, for another process to run."""

from __future__ import annotations

import os
from typing import NamedTuple

from esque.semantics.database import Semantics, folder_of


class Snapshot(NamedTuple):
    """A program as the editor has it, saved or not."""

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
