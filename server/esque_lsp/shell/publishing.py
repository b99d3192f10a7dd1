"""Keeps the editor up to date: diagnostics after each change, and gradients once typing pauses."""

from __future__ import annotations

import asyncio
import logging
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from lsprotocol import types as lsp

from esque.semantics import FileSpan
from esque.semantics.diagnostics import UNUSED
from esque.semantics.runnables import Snapshot, snapshot
from esque_lsp.features.tokens import Underlines
from esque_lsp.shell.session import Session
from esque_lsp.shell.uris import uri_of, view_path
from esque_lsp.shell.worker import Priority
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Span

if TYPE_CHECKING:
    from esque_lsp.shell.server import Server

_PAUSE_SECONDS = 0.15

log = logging.getLogger(__name__)


class Failure(NamedTuple):
    """A test or a gradient check that failed. It is shown until the program changes."""

    program: Snapshot
    diagnostic: Diagnostic


class Publisher:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._is_stale = asyncio.Event()
        self._published: dict[str, lsp.PublishDiagnosticsParams] = {}
        self._last_seen: object = None  # the state of things at the last pause
        self._underlines: Underlines = {}  # those that the editor has been told to fetch
        self.failures: dict[tuple[str, str], Failure] = {}  # by file and name; the worker's own

    def wake(self) -> None:
        self._is_stale.set()

    def expect(self, uri: str) -> None:
        """A file that is opened gets its diagnostics and underlines even if it had them before."""
        self._published.pop(uri, None)
        self._underlines = {}

    async def run(self) -> None:
        after_pause: asyncio.Future[None] | None = None
        while await self._is_stale.wait():
            self._is_stale.clear()
            if after_pause:
                after_pause.cancel()
            try:
                await self._publish()
            except Exception:
                log.exception("Diagnostics could not be published")
            self._server.spawn(after_pause := asyncio.ensure_future(self._after_pause()))

    async def _publish(self) -> None:
        """Nothing is sent that a change has overtaken. Another round is then due."""
        uris: list[str] = []
        while not self._is_stale.is_set():
            params = await self._server.ask(partial(self._next, uris), Priority.DIAGNOSTICS)
            if self._is_stale.is_set():
                return
            if params is None:
                for uri in self._published.keys() - uris:
                    del self._published[uri]
                    self._send(lsp.PublishDiagnosticsParams(uri, []))
                return
            uris.append(params.uri)
            if self._published.get(params.uri) != params:
                self._published[params.uri] = params
                self._send(params)

    def _send(self, params: lsp.PublishDiagnosticsParams) -> None:
        if not self._server.is_shut_down:
            self._server.text_document_publish_diagnostics(params)

    def _next(self, done: list[str], session: Session) -> lsp.PublishDiagnosticsParams | None:
        """Imports have their diagnostics too, since their errors keep a file from building."""
        path = next((path for path in session.modules() if session.uri(path) not in done), None)
        if path is None:
            return None
        try:
            found = [*session.diagnostics(path), *self._failed(session, path)]
        except Exception:
            log.exception("%s could not be checked", path)
            message = "the checker met an error of its own in this file; the log has the details"
            found = [Diagnostic("internal", message, Span(0, 0), file=path)]
        converted = [to_lsp(session, each) for each in found]
        return lsp.PublishDiagnosticsParams(session.uri(path), converted, session.version(path))

    def _failed(self, session: Session, path: str) -> list[Diagnostic]:
        for key, failure in list(self.failures.items()):
            if key[0] == path and failure.program != snapshot(session.db, path):
                del self.failures[key]
        return [failure.diagnostic for key, failure in self.failures.items() if key[0] == path]

    async def _after_pause(self) -> None:
        await asyncio.sleep(_PAUSE_SECONDS)
        # Once the store has a view's new text, the editor must hear of it.
        await asyncio.shield(self._refresh())
        underlines = await self._server.ask(_find_underlines, Priority.IDLE)
        if underlines != self._underlines:
            self._underlines = underlines
            self._server.refresh("semantic_tokens")

    async def _refresh(self) -> None:
        server = self._server
        uris, affects_others = await server.ask(self._update_views, Priority.IDLE)
        for uri in uris if server.session.client.has_virtual_documents else ():
            params = lsp.TextDocumentContentRefreshParams(uri)
            method = lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT_REFRESH
            server.spawn(server.protocol.send_request_async(method, params))
        if affects_others:
            server.refresh("inlay_hint", "semantic_tokens")

    def _update_views(self, session: Session) -> tuple[list[str], bool]:
        """The virtual documents to fetch again, and whether hints in other files may have changed.

        A view is made again only if it is open, and it is announced only if it differs from the
        editor's copy. So the change that the editor sends back starts nothing.
        """
        state = session.db.revision, set(session.documents)
        if self._is_stale.is_set() or state == self._last_seen:
            return [], False
        store, uris = session.views, []
        opened = {path: view for path in session.documents if (view := store.view_at(path))}
        for path, view in opened.items():
            if store.is_file(path):
                store.write(view)
            elif store.text(view) != session.documents[path].source.text.replace("\r\n", "\n"):
                uris.append(session.documents[path].uri)
        for view in store.sent.keys() - opened.values():
            del store.sent[view]
            uris.append(uri_of(view_path(view)))
        self._last_seen = state
        return uris, len(session.modules()) > 1


def _find_underlines(session: Session) -> Underlines:
    found = map(session.find_underlines, session.sources())
    return {ref: names for underlines in found for ref, names in underlines.items()}


def to_lsp(session: Session, found: Diagnostic) -> lsp.Diagnostic:
    can = session.client.can
    can_link = can("text_document.publish_diagnostics.related_information")
    lines, related = [found.message], []
    for note in found.notes:
        if note.span is not None and can_link:
            place = FileSpan(note.file or found.file, note.span)
            related.append(lsp.DiagnosticRelatedInformation(session.location(place), note.message))
        elif note.span is not None:
            line = session.positions(note.file or found.file).position(note.span.start).line
            lines.append(f"line {line + 1}: {note.message}")
        else:
            lines.append(f"note: {note.message}")
    lines[1:1] = [found.label] if found.label else []
    lines += [f"help: {found.help}"] if found.help else []
    is_faded = found.code == UNUSED and can("text_document.publish_diagnostics.tag_support")
    return lsp.Diagnostic(
        session.positions(found.file).range(found.span),
        "\n".join(lines),
        severity=lsp.DiagnosticSeverity[found.severity.title()],
        code=found.code,
        source="esque",
        tags=[lsp.DiagnosticTag.Unnecessary] if is_faded else None,
        related_information=related or None,
    )
