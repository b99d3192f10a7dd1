"""The pygls server, and how handlers are attached to it."""

from __future__ import annotations

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from lsprotocol import types as lsp
from pygls import exceptions
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol

from esque import __version__
from esque.semantics.refactor import Refused
from esque_lsp.shell.publishing import Publisher
from esque_lsp.shell.session import Session
from esque_lsp.shell.worker import Priority, Worker

R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])
Handler = Callable[["Server", Any], Any]

log = logging.getLogger(__name__)


class _Protocol(LanguageServerProtocol):
    """Answers the requests that pygls would leave waiting for ever."""

    def structure_message(self, data: dict[str, Any]) -> Any:
        request = data.get("id") if "jsonrpc" in data and "method" in data else None
        try:
            if request is not None and self._shutdown:
                raise exceptions.JsonRpcInvalidRequest("the server has been shut down")
            return super().structure_message(data)
        except exceptions.JsonRpcException as error:
            if request is not None:
                self._send_response(request, error=error.to_response_error())
            raise


class Server(LanguageServer):
    def __init__(self, client_pid: int | None = None) -> None:
        super().__init__("esque-lsp", __version__, protocol_cls=_Protocol)
        self.client_pid = client_pid
        self.session = Session()
        self.worker = Worker(self.session.db)
        self.publisher = Publisher(self)
        self.versions: dict[str, int] = {}  # by URI; the session's may lag behind
        self.is_shut_down = False
        self.on_exit: set[Callable[[], object]] = {self.session.views.remove_files}
        self._tasks: set[asyncio.Future[Any]] = set()

    def tell(self, change: Callable[[Session], object]) -> None:
        """Changes the session, after the requests that have come so far."""
        self.worker.tell(lambda: change(self.session))
        self.publisher.wake()

    def ask(
        self, question: Callable[[Session], R], priority: Priority = Priority.REQUEST
    ) -> asyncio.Future[R]:
        def work() -> R:
            self.session.catch_up()
            return question(self.session)

        return self.worker.ask(work, priority)

    def spawn(self, work: Awaitable[object]) -> None:
        """Runs something that nobody waits for, such as a request whose answer does not matter."""

        def finish(task: asyncio.Future[Any]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                log.warning("Work in the background failed", exc_info=error)

        self._tasks.add(task := asyncio.ensure_future(work))
        task.add_done_callback(finish)

    def refresh(self, *features: str) -> None:
        """Tells an editor that can be told to ask for these again."""
        for name in features:
            if self.session.client.can(f"workspace.{name}.refresh_support"):
                self.spawn(getattr(self, f"workspace_{name}_refresh_async")(None))

    def say(self, message: str, type: lsp.MessageType = lsp.MessageType.Info) -> None:
        self.window_show_message(lsp.ShowMessageParams(type, message))

    def report_server_error(self, error: Exception, source: object) -> None:
        log.debug("%s", error)  # pygls has logged it, and would also interrupt the user

    def clean_up(self) -> None:
        while self.on_exit:
            self.on_exit.pop()()


class Routes:
    """One module's handlers."""

    def __init__(self) -> None:
        self._handlers: list[tuple[str, object, Handler]] = []

    def on(self, method: str, options: object = None) -> Callable[[F], F]:
        """For `handler(server, params)`, which runs on the event loop and must not block it."""

        def add(handler: F) -> F:
            self._handlers.append((method, options, handler))
            return handler

        return add

    def question(
        self, method: str, options: object = None, priority: Priority = Priority.REQUEST
    ) -> Callable[[F], F]:
        """For `handler(session, params)`, which runs on the worker."""

        def add(handler: F) -> F:
            async def ask(server: Server, params: Any) -> Any:
                # Only a request that waits can be overtaken by a change to its document.
                uri = "" if priority == Priority.REQUEST else params.text_document.uri
                version = server.versions.get(uri)

                def answer(session: Session) -> Any:
                    if server.versions.get(uri) != version:
                        raise exceptions.JsonRpcContentModified
                    return handler(session, params)

                found = await server.ask(answer, priority)
                while server.session.warnings:
                    server.say(server.session.warnings.pop(0), lsp.MessageType.Warning)
                return found

            self.on(method, options)(ask)
            return handler

        return add

    def install(self, server: Server) -> None:
        for method, options, handler in self._handlers:
            # pygls's own copy of each document would split lines at form feeds and U+2028.
            if method.startswith("textDocument/") or method == lsp.WORKSPACE_EXECUTE_COMMAND:
                server.protocol.fm.builtin_features.pop(method, None)
            server.feature(method, options)(_bound(server, method, handler))


def _bound(server: Server, method: str, handler: Handler) -> Callable[[Any], Any]:
    async def answer(params: Any) -> Any:
        start = time.perf_counter()
        try:
            return await handler(server, params)
        except Refused as refusal:
            code = lsp.LSPErrorCodes.RequestFailed
            raise exceptions.JsonRpcException(str(refusal), code) from None
        finally:
            log.debug("%s took %.1f ms", method, 1000 * (time.perf_counter() - start))

    return answer if asyncio.iscoroutinefunction(handler) else lambda p: handler(server, p)


def _is_fault(record: logging.LogRecord) -> bool:
    """pygls logs a traceback for every error response, those that are meant too."""
    error = record.exc_info[1] if record.exc_info else None
    return not isinstance(error, exceptions.JsonRpcException)


logging.getLogger("pygls.protocol.json_rpc").addFilter(_is_fault)
logging.getLogger("pygls").setLevel(logging.ERROR)
