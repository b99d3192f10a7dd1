"""The database, and the editor's documents as it should see them. Only the worker touches this."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from lsprotocol import types as lsp

from esque.semantics import FileSpan, Module, Semantics
from esque.semantics.diagnostics import unused_names
from esque_lsp.features import markup, tokens
from esque_lsp.features.views import View
from esque_lsp.shell.client import Client
from esque_lsp.shell.positions import BOM, Positions, edited
from esque_lsp.shell.uris import path_of, spelt_path, uri_of, view_path
from esque_lsp.shell.views import ViewStore
from esque_syntax.diagnostics import Diagnostic, Edit
from esque_syntax.source import Source

_NOT_SOURCES = ("node_modules", "__pycache__")


@dataclass
class Document:
    uri: str  # as the editor spells it
    version: int
    source: Source


class AtPosition(Protocol):
    text_document: lsp.TextDocumentIdentifier
    position: lsp.Position


class Session:
    def __init__(self) -> None:
        self.db = Semantics()
        self.client = Client()
        self.views = ViewStore(self.db)
        self.folders: list[str] = []
        self.documents: dict[str, Document] = {}  # by path, the last to change last
        self.warnings: list[str] = []  # for the user, sent with the next answer
        self.underlines: dict[str, tokens.Underlines] = {}  # by path, as last found
        self._copies: dict[str, Document] = {}  # by the path that the editor opened
        self._changed: set[str] = set()  # the database hears of these only when it is needed

    # What the editor tells us

    def open(self, item: lsp.TextDocumentItem) -> None:
        document = Document(item.uri, item.version, Source(path_of(item.uri), item.text))
        self._copies[spelt_path(item.uri)] = document
        self._prefer(document)

    def _prefer(self, document: Document) -> None:
        """Of a file that is open by several paths, the copy in use is the one that counts."""
        self.documents.pop(path := document.source.name, None)
        self.documents[path] = document
        self._changed.add(path)

    def change(self, params: lsp.DidChangeTextDocumentParams) -> None:
        if (document := self._copies.get(spelt_path(params.text_document.uri))) is None:
            return
        path = document.source.name
        for change in params.content_changes:
            if isinstance(change, lsp.TextDocumentContentChangePartial):
                span = Positions(document.source, self.client.encoding).span(change.range)
                document.source = edited(document.source, span, change.text)
            else:
                document.source = Source(path, change.text)
        document.version = params.text_document.version
        self._prefer(document)

    def close(self, uri: str) -> None:
        closed = self._copies.pop(spelt_path(uri), None)
        path = closed.source.name if closed else path_of(uri)
        self.documents.pop(path, None)
        self.views.forget(path)
        self.underlines.pop(path, None)
        self._changed.add(path)
        for other in (each for each in self._copies.values() if each.source.name == path):
            self._prefer(other)

    def catch_up(self) -> None:
        """Call this before any question, so that a run of keystrokes costs one update."""
        while self._changed:
            document = self.documents.get(path := self._changed.pop())
            self.db.set_text(path, document.source.text if document else None)

    def reload_imports(self) -> bool:
        """Notices changes on disk that no watcher reports. Returns whether there were any."""
        before = self.db.revision
        for module in self.modules():
            self.db.relink(module)
            for found in self.db.names(module).values():
                if isinstance(found, Module) and found.path not in self.documents:
                    self.db.reload(found.path)
        return self.db.revision != before

    # Sets of files

    def sources(self) -> list[str]:
        """The open files, the last to change first."""
        return [path for path in reversed(self.documents) if not self.views.view_at(path)]

    def modules(self) -> list[str]:
        """The open files and all that they import."""
        return list(dict.fromkeys([*self.sources(), *self.db.all_modules(self.sources())]))

    def users(self, path: str) -> tuple[str, ...]:
        """A file and the open ones that import it. Their derivatives may go through it."""
        if self.db.is_library(path) or self.views.view_at(path):
            return ()
        others = (other for other in self.sources() if path in self.db.modules(other)[1:])
        return (path, *sorted(others))

    def workspace(self, *paths: str) -> list[str]:
        """Every file that could mention a name from `paths`. Those on disk are read afresh."""
        if any(map(self.views.view_at, paths)):
            return list(paths[:1])
        found = [file for folder in self.folders for file in _sources_in(folder)]
        for path in paths:
            if os.path.isabs(path) and path not in found and not self.db.is_library(path):
                found += _sources_in(os.path.dirname(path), deep=False)
        for file in found:
            self.db.reload(file)
            self.db.relink(file)
        return list(dict.fromkeys([*filter(None, paths), *self.modules(), *found]))

    def is_outside(self, path: str) -> bool:
        """Whether a file lies beyond the workspace's folders, where it may have other users."""
        inside = (path.startswith(os.path.join(os.path.realpath(f), "")) for f in self.folders)
        return bool(self.folders) and os.path.isabs(path) and not any(inside)

    def diagnostics(self, path: str) -> list[Diagnostic]:
        """With hints about unused names, if the file is open and the user wants them."""
        is_wanted = self.client.setting("diagnostics.unusedNames", True)
        with_unused = is_wanted and path in self.documents
        return [*self.db.diagnostics(path), *(unused_names(self.db, path) if with_unused else ())]

    def find_underlines(self, path: str) -> tokens.Underlines:
        last = self.underlines.get(path, {})
        self.underlines[path] = tokens.find_underlines(self.db, self.users(path), last)
        return self.underlines[path]

    # Conversions

    def path(self, uri: str) -> str:
        """Of the document that a request is about."""
        copy = self._copies.get(spelt_path(uri))
        path = copy.source.name if copy else path_of(uri)
        if copy and self.documents.get(path) is not copy:
            self._prefer(copy)
            self.catch_up()
        if path not in self.documents:
            if view := self.views.view_at(path):
                self.db.set_text(path, self.views.text(view))
            self.db.reload(path)
        return path

    def locate(self, uri: str, position: lsp.Position) -> tuple[str, int]:
        path = self.path(uri)
        return path, self.positions(path).offset(position)

    def at(self, params: AtPosition) -> tuple[str, int]:
        return self.locate(params.text_document.uri, params.position)

    def positions(self, path: str) -> Positions:
        document = self.documents.get(path)
        has_bom = document is not None and document.source.text.startswith(BOM)
        # The editor's copy has its lines indexed already.
        source = document.source if document and not has_bom else self.db.source(path)
        return Positions(source or Source(path, ""), self.client.encoding, has_bom)

    def uri(self, path: str) -> str:
        """As the editor knows the file, which may be through a link to one of its folders."""
        if document := self.documents.get(path):
            return document.uri
        for folder in self.folders:
            if path.startswith(real := os.path.join(os.path.realpath(folder), "")):
                return uri_of(os.path.join(folder, path.removeprefix(real)))
        return uri_of(path)

    def location(self, place: FileSpan) -> lsp.Location:
        return lsp.Location(self.uri(place.path), self.positions(place.path).range(place.span))

    def edit(self, edits: Mapping[str, Sequence[Edit]]) -> lsp.WorkspaceEdit:
        """With versions where the editor takes them, so that it refuses an edit that is late."""
        made = {path: self.positions(path).edits(each) for path, each in edits.items()}
        if not self.client.can("workspace.workspace_edit.document_changes"):
            return lsp.WorkspaceEdit(changes={self.uri(path): made[path] for path in made})
        versioned = lsp.OptionalVersionedTextDocumentIdentifier
        documents = (versioned(self.uri(path), self.version(path)) for path in made)
        changes = list(map(lsp.TextDocumentEdit, documents, made.values()))
        return lsp.WorkspaceEdit(document_changes=changes)

    def version(self, path: str) -> int | None:
        document = self.documents.get(path)
        return document.version if document else None

    def markup(self, parts: Sequence[markup.Part], formats: str) -> lsp.MarkupContent:
        """`formats` names the capability that lists what the editor reads."""
        is_rich = self.client.lists(formats, lsp.MarkupKind.Markdown)
        kind = lsp.MarkupKind.Markdown if is_rich else lsp.MarkupKind.PlainText
        return lsp.MarkupContent(kind, markup.text(parts, self.address, is_rich))

    def address(self, view: View) -> str:
        """A URI that the editor can open."""
        is_virtual = self.client.has_virtual_documents
        return uri_of(view_path(view) if is_virtual else self.views.write(view))


def _sources_in(top: str, deep: bool = True) -> Iterator[str]:
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        sources = sorted(name for name in names if name.endswith(".esq"))
        is_environment = "pyvenv.cfg" in names and folder != top
        folders[:] = sorted(f for f in folders if f[0] != "." and f not in _NOT_SOURCES)
        # A link to a folder without sources is likely to lead to data, of any size.
        is_data = folder != top and not sources and os.path.islink(folder)
        if is_environment or is_data or not deep or (real := os.path.realpath(folder)) in seen:
            folders.clear()
        else:
            seen.add(real)
        paths = (os.path.join(folder, name) for name in sources)
        yield from map(Semantics.normal, filter(os.path.isfile, paths))
