"""The database that tools hold: the front end's, and the questions about whole files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from esque.base.query import query
from esque.frontend import diagnose
from esque.frontend.database import Database
from esque.frontend.infer.declarations import checked
from esque.frontend.inputs import sources
from esque.frontend.resolve import constants, names
from esque.frontend.resolve.targets import Item, Module
from esque.frontend.types import Ref, Signature
from esque_syntax.diagnostics import Diagnostic, Edit, apply_edits
from esque_syntax.source import Span


class FileSpan(NamedTuple):
    path: str
    span: Span


class Semantics(Database):
    is_library = staticmethod(sources.is_prelude)

    # Text

    def text(self, path: str) -> str:
        """Empty if the file cannot be read."""
        source = self.source(path)
        return source.text if source else ""

    def position(self, path: str, offset: int) -> tuple[int, int]:
        """A line and a column, which count from 1."""
        line, column = source.position(offset) if (source := self.source(path)) else (0, 0)
        return line + 1, column + 1

    def offset(self, path: str, line: int, column: int) -> int:
        return source.offset(line - 1, column - 1) if (source := self.source(path)) else 0

    def cite(self, path: str, span: Span) -> str:
        """Like `model.esq:3`."""
        return f"{os.path.basename(path)}:{self.position(path, span.start)[0]}"

    def edited(self, files: Iterable[str], edits: Mapping[str, Sequence[Edit]]) -> Semantics:
        """A copy of these files and all that they import, in which to try edits out."""
        copy = Semantics()
        for path in self.all_modules(files):
            if not self.is_library(path):
                copy.set_text(path, apply_edits(self.text(path), edits.get(path, ())))
        return copy

    # Imports

    def all_modules(self, files: Iterable[str]) -> list[str]:
        """These files and all that they import, each once."""
        return list(dict.fromkeys(module for file in files for module in self.modules(file)))

    @query
    def imports(self, path: str) -> dict[Ref, tuple[str, ...]]:
        """A file's `import`s, each with the parts of its dotted path."""
        heads = sources.heads(self, path)
        return {ref: head.members for ref, head in heads if head and head.kind == "import"}

    def routes(self, path: str) -> dict[str, str]:
        """`modules(path)`, by each path that imports spell out from this one, links and all."""
        path = self.normal(path)
        found, pending = {path: path}, [(path, frozenset([path]))]
        for route, importers in pending:
            for parts in self.imports(found[route]).values():
                module, spelt = names.import_path(found[route], parts), spelt_import(route, parts)
                if not (spelt in found or module in importers) and sources.exists(self, module):
                    found[spelt] = module
                    pending.append((spelt, importers | {module}))
        return found

    def relink(self, path: str) -> None:
        """Notice that symbolic links may now lead a file's imports elsewhere."""
        for ref, parts in self.imports(path := self.normal(path)).items():
            known = self.names(path).get(ref.name)
            if isinstance(known, Module) and known.path != names.import_path(path, parts):
                with self.changing():
                    self.invalidate(names.declared, path)
                    self.invalidate(checked, ref)
                    self.invalidate(diagnose.problems, ref)

    # Declarations

    def functions(self, path: str) -> dict[str, Signature]:
        """Those that a file itself declares, in order."""
        items = (item for item in self.names(path).values() if isinstance(item, Item))
        return {i.ref.name: self.signature(i.ref) for i in items if i.kind == "function"}

    def is_function(self, ref: Ref) -> bool:
        return self.names(ref.module).get(ref.name) == Item("function", ref)

    def number(self, ref: Ref) -> float | None:
        """The value of a named size, or of a constant that is plain arithmetic."""
        found = constants.number(self, ref)
        return found.value if found else None

    def program_errors(self, path: str) -> list[Diagnostic]:
        return [found for found in self.program_diagnostics(path) if found.is_error]

    def errors(self, ref: Ref) -> list[Diagnostic]:
        """Of one declaration, at offsets relative to it."""
        return [found for found in diagnose.problems(self, ref) if found.is_error]


def folder_of(path: str) -> str:
    """Where a file's imports are. For one that lives only in memory, that is the working folder."""
    return os.path.dirname(path) if os.path.isabs(path) else os.getcwd()


def spelt_import(importer: str, parts: Sequence[str]) -> str:
    """The file that an import names, whether or not it exists, with its links unresolved."""
    return os.path.join(folder_of(importer), *parts) + ".esq"
