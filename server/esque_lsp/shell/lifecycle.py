"""Start-up, shutdown, and the notifications that change the session."""

from __future__ import annotations

import asyncio
import importlib
import os
from collections.abc import Sequence
from functools import partial

from lsprotocol import types as lsp

from esque.semantics import GRADIENT_MODULES
from esque.semantics.describe import heading
from esque_lsp.shell.client import Client
from esque_lsp.shell.server import Routes, Server
from esque_lsp.shell.session import Session
from esque_lsp.shell.uris import VIEW_SCHEME, path_of, spelt_path
from esque_lsp.shell.worker import Priority

routes = Routes()

_HEARTBEAT_SECONDS = 1.0


@routes.on(lsp.INITIALIZE)
def initialize(server: Server, params: lsp.InitializeParams) -> None:
    # The worker has had nothing to do yet.
    server.session.client = Client(params)
    uris = [folder.uri for folder in params.workspace_folders or ()] or [params.root_uri or ""]
    server.session.folders = _folders(uris)
    server.client_pid = server.client_pid or params.process_id
    server.spawn(server.publisher.run())
    server.spawn(_heartbeat(server))


@routes.on(lsp.INITIALIZED)
def initialized(server: Server, params: lsp.InitializedParams) -> None:
    watchers = [lsp.FileSystemWatcher("**/*.esq")]
    wanted = {
        "did_change_watched_files": (
            lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES,
            lsp.DidChangeWatchedFilesRegistrationOptions(watchers),
        ),
        "text_document_content": (
            lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT,
            lsp.TextDocumentContentRegistrationOptions([VIEW_SCHEME]),
        ),
    }
    for capability, (method, options) in wanted.items():
        if server.session.client.can(f"workspace.{capability}.dynamic_registration"):
            registration = lsp.RegistrationParams([lsp.Registration(method, method, options)])
            server.spawn(server.client_register_capability_async(registration))
    server.spawn(_fetch_settings(server))
    server.spawn(_warm_up(server))


@routes.on(lsp.SHUTDOWN)
def shutdown(server: Server, params: None) -> None:
    server.is_shut_down = True


@routes.on(lsp.TEXT_DOCUMENT_DID_OPEN)
def did_open(server: Server, params: lsp.DidOpenTextDocumentParams) -> None:
    server.publisher.expect(params.text_document.uri)
    server.tell(lambda session: session.open(params.text_document))


@routes.on(lsp.TEXT_DOCUMENT_DID_CHANGE)
def did_change(server: Server, params: lsp.DidChangeTextDocumentParams) -> None:
    server.versions[params.text_document.uri] = params.text_document.version
    server.tell(lambda session: session.change(params))


@routes.on(lsp.TEXT_DOCUMENT_DID_CLOSE)
def did_close(server: Server, params: lsp.DidCloseTextDocumentParams) -> None:
    server.versions.pop(params.text_document.uri, None)
    server.tell(lambda session: session.close(params.text_document.uri))


@routes.on(lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES)
def did_change_on_disk(server: Server, params: lsp.DidChangeWatchedFilesParams) -> None:
    def reload(session: Session) -> None:
        for change in params.changes:
            session.db.reload(path_of(change.uri))

    server.tell(reload)


@routes.on(lsp.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
def did_change_folders(server: Server, params: lsp.DidChangeWorkspaceFoldersParams) -> None:
    def update(session: Session) -> None:
        added, removed = (
            _folders([f.uri for f in each]) for each in (params.event.added, params.event.removed)
        )
        session.folders = [folder for folder in session.folders if folder not in removed] + added

    server.tell(update)


@routes.on(lsp.WORKSPACE_DID_CHANGE_CONFIGURATION)
def did_change_settings(server: Server, params: lsp.DidChangeConfigurationParams) -> None:
    if isinstance(params.settings, dict) and params.settings:
        _use_settings(server, params.settings.get("esque", params.settings))
    else:
        server.spawn(_fetch_settings(server))


async def _fetch_settings(server: Server) -> None:
    if server.session.client.can("workspace.configuration"):
        asked = lsp.ConfigurationParams([lsp.ConfigurationItem(section="esque")])
        for settings in filter(None, await server.workspace_configuration_async(asked)):
            _use_settings(server, settings)


def _use_settings(server: Server, settings: object) -> None:
    server.tell(lambda session: setattr(session.client, "settings", settings))
    server.refresh("inlay_hint", "semantic_tokens", "code_lens")


def _folders(uris: Sequence[str]) -> list[str]:
    return [spelt_path(uri) for uri in uris if uri.startswith("file:")]


async def _warm_up(server: Server) -> None:
    """Spares the first hover and the first completion their wait, when nothing else needs doing."""
    for module in GRADIENT_MODULES:
        await server.worker.ask(partial(importlib.import_module, module), Priority.IDLE)
    await server.ask(lambda s: [heading(s.db, t) for t in s.db.library().values()], Priority.IDLE)


async def _heartbeat(server: Server) -> None:
    """Notices a client that died with our input still open, and files that no watcher covers."""
    # An id from another container, or from Windows, cannot be watched.
    pid = server.client_pid if os.name == "posix" and _is_alive(server.client_pid) else None
    looking: asyncio.Future[bool] | None = None
    while True:
        await asyncio.sleep(_HEARTBEAT_SECONDS)
        if pid and not _is_alive(pid):
            server.clean_up()
            os._exit(1)  # a thread is still waiting for input
        if looking is None or looking.done():
            looking = server.ask(Session.reload_imports, Priority.IDLE)
            server.spawn(_wake_if(server, looking))


async def _wake_if(server: Server, has_changed: asyncio.Future[bool]) -> None:
    if await has_changed:
        server.publisher.wake()


def _is_alive(pid: int | None) -> bool:
    if not pid or pid < 0:
        return False
    try:
        os.kill(pid, 0)
    except PermissionError:
        return True
    except (OSError, OverflowError):
        return False
    return True
