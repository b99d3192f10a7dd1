"""Commands. Most take a document, and then a function's name or a position in one."""

from __future__ import annotations

import inspect
import json
from collections.abc import Awaitable, Callable
from typing import Any

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams

from esque.frontend.types import Ref
from esque.semantics.activity import derivatives_through
from esque.semantics.cursor import cursor_at
from esque.semantics.functions import function_at, is_derivative
from esque.semantics.refactor import Refused
from esque.semantics.refactor.expand import expand
from esque.semantics.runnables import Runnable, Snapshot, runnable, snapshot
from esque_lsp.features import views
from esque_lsp.features.views import STAGES, View
from esque_lsp.shell import running
from esque_lsp.shell.publishing import Failure
from esque_lsp.shell.server import Routes, Server
from esque_lsp.shell.session import Session
from esque_syntax.diagnostics import Diagnostic

PREFIX = "esque.server."
Results = list[dict[str, Any]]  # as `esque test --format json` prints them

routes = Routes()


def command(title: str, name: str, *arguments: object) -> lsp.Command:
    return lsp.Command(title=title, command=PREFIX + name, arguments=list(arguments))


def _position(where: Any) -> lsp.Position:
    try:
        return lsp.Position(where["line"], where["character"])
    except (KeyError, TypeError, ValueError):
        raise JsonRpcInvalidParams(f"{where!r} is not a position") from None


def _function(session: Session, uri: str, where: object) -> Ref:
    if not isinstance(where, str):
        ref = function_at(session.db, *session.locate(uri, _position(where)))
        if ref is None:
            raise Refused("put the cursor in a function first")
        return ref
    ref = Ref(session.path(uri), where)
    is_declared = any(found.ref == ref for found in session.db.declarations(ref.module))
    if not is_declared and not session.db.is_function(ref):
        raise Refused(f"there is no function `{where}`")
    return ref


async def _show(server: Server, view: View, lines: range | None = None) -> str:
    uri = await server.ask(lambda session: session.address(view))
    if not server.session.client.can("window.show_document.support"):
        server.say(f"The {STAGES[view.stage].title} is at {uri}")
        return uri
    selection = (
        lsp.Range(lsp.Position(lines.start, 0), lsp.Position(lines.stop, 0)) if lines else None
    )
    await server.window_show_document_async(lsp.ShowDocumentParams(uri, False, True, selection))
    return uri


async def show_view(server: Server, uri: str, where: object, stage: str = "gradient") -> str:
    """In a function that is not a derivative, "gradient" means one that goes through it."""

    def choose(session: Session) -> View:
        ref = _function(session, uri, where)
        if stage == "gradient" and not is_derivative(session.db, ref):
            found = next(derivatives_through(session.db, session.users(ref.module), ref), None)
            if found is None:
                raise Refused(f"no derivative in an open file goes through `{ref.name}`")
            ref = found
        return View(ref, stage)

    if str(stage) not in STAGES:
        raise JsonRpcInvalidParams(f"the views are {', '.join(STAGES)}")
    return await _show(server, await server.ask(choose))


async def reveal_adjoint(server: Server, uri: str, position: object) -> str:
    def find(session: Session) -> tuple[View, range]:
        path, offset = session.locate(uri, _position(position))
        cursor = cursor_at(session.db, path, offset)
        if not (found := cursor and views.reveal_adjoint(session.db, session.users(path), cursor)):
            raise Refused("no gradient has a line for this")
        return found

    return await _show(server, *await server.ask(find))


def expansion(session: Session, uri: str, where: object) -> lsp.WorkspaceEdit:
    if not is_derivative(session.db, ref := _function(session, uri, where)):
        raise Refused(f"`{ref.name}` is not a derivative")
    return session.edit({ref.module: [expand(session.db, ref)]})


async def replace_with_source(server: Server, uri: str, where: object) -> None:
    await _apply(server, await server.ask(lambda session: expansion(session, uri, where)))


async def apply_edit(server: Server, edit: object) -> None:
    """For editors whose code actions can only be commands."""
    await _apply(server, server.protocol._converter.structure(edit, lsp.WorkspaceEdit))


async def _apply(server: Server, edit: lsp.WorkspaceEdit) -> None:
    if not server.session.client.can("workspace.apply_edit"):
        raise Refused("this editor does not take edits from a server")
    await server.workspace_apply_edit_async(lsp.ApplyWorkspaceEditParams(edit))


async def test(server: Server, uri: str, where: object, options: object = None) -> Results | None:
    """None if the user cancels."""

    def prepare(session: Session) -> tuple[Runnable, Snapshot]:
        ref = _function(session, uri, where)
        if not (found := runnable(session.db.declaration(ref))) or found.kind == "main":
            raise Refused(f"`{ref.name}` is not a test, a derivative or a rule")
        return found, snapshot(session.db, ref.module)

    case, program = await server.ask(prepare)
    words = ["test", "--format", "json", "--only", case.name]
    if (run := await running.run(server, f"Checking {case.name}", program, words, True)) is None:
        return None
    try:
        results: Results = json.loads(run.output)
    except ValueError:
        message = run.shown.strip() or f"it ended with status {run.status}"
        results = [{"name": case.name, "status": "failed", "message": message, "seconds": 0}]
    for result in results:
        result["message"] = run.localise(result["message"])
        result["file"] = case.declaration.ref.module
    _record(server, case, program, results)
    if not (isinstance(options, dict) and options.get("quiet")):
        _announce(server, case, results)
    return results


def _record(server: Server, case: Runnable, program: Snapshot, results: Results) -> None:
    key, failures = (case.declaration.ref.module, case.name), server.publisher.failures
    # A file that does not compile has its errors in their own places.
    failed = [r for r in results if r["status"] == "failed" and r.get("kind") != "check"]
    what = "test" if case.kind == "test" else "gradient check"
    message = "\n".join(f"the {what} of `{r['name']}` failed: {r['message']}" for r in failed)
    failure = Failure(program, Diagnostic("test", message, case.span, file=key[0]))
    server.tell(lambda _: failures.update({key: failure}) if failed else failures.pop(key, None))


def _announce(server: Server, case: Runnable, results: Results) -> None:
    for status in ("failed", "inconclusive", "skipped"):
        if found := next((result for result in results if result["status"] == status), None):
            type = lsp.MessageType.Error if status == "failed" else lsp.MessageType.Warning
            server.say(f"{case.name} {status}: {found['message'].partition(chr(10))[0]}", type)
            return
    verdict = "passed" if case.kind == "test" else "agrees with finite differences"
    left_out = dict.fromkeys(line for r in results for line in r["message"].splitlines()[1:])
    server.say("; ".join([f"{case.name} {verdict}", *left_out]) + ".")


async def run_main(server: Server, uri: str, where: object = None) -> dict[str, object] | None:
    program = await server.ask(lambda s: snapshot(s.db, _function(s, uri, "main").module))
    if (run := await running.run(server, "Running main", program, ["run"])) is None:
        return None
    last_lines = "" if server.session.client.setting("showsOutput", False) else run.shown[-500:]
    type = lsp.MessageType.Warning if run.status else lsp.MessageType.Info
    server.say(f"{last_lines}\nmain ended with status {run.status}.".lstrip(), type)
    return {"status": run.status, "output": run.shown}


COMMANDS: dict[str, Callable[..., Awaitable[object]]] = {
    PREFIX + "showView": show_view,
    PREFIX + "revealAdjoint": reveal_adjoint,
    PREFIX + "expand": replace_with_source,
    PREFIX + "applyEdit": apply_edit,
    PREFIX + "test": test,
    PREFIX + "run": run_main,
}


@routes.on(lsp.WORKSPACE_EXECUTE_COMMAND)
async def execute(server: Server, params: lsp.ExecuteCommandParams) -> object:
    """Unlike pygls's own, this passes a cancellation on to the command."""
    arguments = params.arguments or []
    if (handler := COMMANDS.get(params.command)) is None:
        raise JsonRpcInvalidParams(f"there is no command {params.command}")
    try:
        inspect.signature(handler).bind(server, *arguments)
    except TypeError as error:
        raise JsonRpcInvalidParams(f"{params.command}: {error}") from None
    return await handler(server, *arguments)
