"""What Python needs to know of a checked program. With it cached, loading parses nothing."""

from __future__ import annotations

import os
import pickle
from typing import NamedTuple

from esque.api.definitions import Definitions
from esque.api.program import Program
from esque.base.forking import delaying_forks
from esque.base.stack import with_big_stack
from esque.frontend.types import Derivation, Ref, Signature
from esque.runtime import cache
from esque.semantics import Global, Item, Semantics
from esque.semantics.diagnostics import Problem, of_derivative


class Interface(NamedTuple):
    texts: dict[str, str]  # of the file and all that it imports
    warnings: list[Problem]
    names: dict[str, dict[str, Global]]  # by file
    definitions: Definitions
    numbers: dict[Ref, float]  # the named sizes, and the constants that are plain arithmetic
    functions: dict[Ref, tuple[Signature, str]]  # and the other constants; each with its comment


@delaying_forks()
def interface_of(program: Program) -> Interface:
    """Raises CompileError."""
    key = ascii(("interface", cache.compiler(), _folder(), program.path, program.text()))
    if stored := cache.read(key):
        known: Interface = pickle.loads(stored)
        if program.adopt(known.texts):
            return known
    interface = program.ask(_gather, program)
    cache.write(key, with_big_stack(pickle.dumps, interface))
    return interface


@delaying_forks()
def derivative_warnings(program: Program, ref: Ref, derivation: Derivation) -> list[Problem]:
    """Of a derivative that the file does not declare."""
    key = ascii(("warnings", cache.compiler(), _folder(), program.texts(), ref, derivation))
    if stored := cache.read(key):
        known: list[Problem] = pickle.loads(stored)
        return known
    found = program.ask(of_derivative, ref, derivation)
    cache.write(key, pickle.dumps(found))
    return found


def _folder() -> str:
    """Warnings name files relative to it, and source text imports from it."""
    try:
        return os.getcwd()
    except FileNotFoundError:
        return ""


def _gather(db: Semantics, program: Program) -> Interface:
    warnings, texts = program.check(), program.texts()
    found = Interface(
        texts, warnings, {path: db.names(path) for path in texts}, Definitions(), {}, {}
    )
    items = (
        item for own in found.names.values() for item in own.values() if isinstance(item, Item)
    )
    for kind, ref in items:
        if kind in ("struct", "enum"):
            found.definitions[ref] = db.definition(ref)
        elif kind != "function" and (number := db.number(ref)) is not None:
            found.numbers[ref] = number
        else:
            found.functions[ref] = db.signature(ref), db.declaration(ref).doc
    return found
