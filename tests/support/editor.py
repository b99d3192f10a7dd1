"""An editor for tests: pytest-lsp's client, with documents that carry their cursors.

`‸` in a text marks a position, and is removed.
"""

import asyncio
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest_lsp
from lsprotocol import types as lsp

SERVER = [sys.executable, "-m", "esque_lsp", "--stdio"]
PATIENCE = 60

LOSS = """fn loss[N](w: f32[N], x: f32[N], y: f32) -> f32 {
let pred = +/(w .* x)
let err = pred - y
err * err
}
"""
GRADIENT = """
@grad(w)
fn dloss_dw[N](w: f32[N], x: f32[N], y: f32) -> f32[N] = loss(w, x, y)
"""
EXAMPLE = LOSS + GRADIENT

_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


def vscode():
    """pytest-lsp's profile, with what VS Code has learnt since."""
    found = pytest_lsp.client_capabilities("visual-studio-code")
    found.text_document.inlay_hint = lsp.InlayHintClientCapabilities()
    found.workspace.inlay_hint = lsp.InlayHintWorkspaceClientCapabilities(refresh_support=True)
    found.workspace.text_document_content = lsp.TextDocumentContentClientCapabilities(True)
    return found


async def until(condition):
    async with asyncio.timeout(PATIENCE):
        while not (found := condition()):
            await asyncio.sleep(0.005)
    return found


class Document:
    def __init__(self, editor, uri, text):
        self.editor, self.client, self.uri, self.version = editor, editor.client, uri, 1
        self.id = lsp.TextDocumentIdentifier(uri)
        self.text = text.replace("‸", "")
        marks = [mark.start() - n for n, mark in enumerate(re.finditer("‸", text))]
        self.cursors = [self.position(offset) for offset in marks]

    def position(self, offset):
        *above, line = re.split(r"\r\n?|\n", self.text[:offset])
        codec, unit = _CODECS[self.editor.encoding]
        return lsp.Position(len(above), len(line.encode(codec)) // unit)

    def offset(self, position):
        start = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", self.text))][position.line]
        codec, unit = _CODECS[self.editor.encoding]
        before = self.text[start:].encode(codec)[: position.character * unit]
        return start + len(before.decode(codec))

    def at(self, where=0):
        """A cursor by its number, or the start of some text, which may hold a `‸`."""
        if isinstance(where, int):
            return self.cursors[where]
        return self.position(self.text.index(where.replace("‸", "")) + max(0, where.find("‸")))

    def of(self, range):
        return self.text[self.offset(range.start) : self.offset(range.end)]

    @property
    def whole(self):
        return lsp.Range(self.position(0), self.position(len(self.text)))

    def replace(self, old, new):
        start = self.text.index(old)
        self.apply([lsp.TextEdit(lsp.Range(*map(self.position, (start, start + len(old)))), new)])

    def apply(self, edits):
        changes = []
        for edit in sorted(edits, key=lambda edit: self.offset(edit.range.start))[::-1]:
            start, end = self.offset(edit.range.start), self.offset(edit.range.end)
            self.text = self.text[:start] + edit.new_text + self.text[end:]
            changes.append(lsp.TextDocumentContentChangePartial(edit.range, edit.new_text))
        self._send(changes)

    def set(self, text):
        self.text = text
        self._send([lsp.TextDocumentContentChangeWholeDocument(text)])

    def _send(self, changes):
        self.version += 1
        versioned = lsp.VersionedTextDocumentIdentifier(self.version, self.uri)
        self.client.text_document_did_change(lsp.DidChangeTextDocumentParams(versioned, changes))

    def close(self):
        del self.editor.documents[self.uri]
        self.client.text_document_did_close(lsp.DidCloseTextDocumentParams(self.id))

    async def diagnostics(self, condition=lambda found: True):
        """Those of this version, once they meet the condition."""

        def current():
            last = self.editor.last_published(self.uri)
            return last and last.version == self.version and condition(last.diagnostics) and last

        return list((await until(current)).diagnostics)

    async def errors(self):
        return [found.message for found in await self.diagnostics() if found.severity == 1]

    async def ask(self, method, where=None, **more):
        """A request about this document, by its name after `textDocument/`."""
        method = f"textDocument/{method}"
        more |= {} if where is None else {"position": self.at(where)}
        params = lsp.METHOD_TO_TYPES[method][2](text_document=self.id, **more)
        return await self.editor.request(method, params)

    async def hover(self, where=0):
        found = await self.ask("hover", where)
        return found and found.contents.value

    async def hinted(self):
        """The text, with its inlay hints in «»."""
        text = self.text
        for hint in reversed(await self.ask("inlayHint", range=self.whole)):
            at = self.offset(hint.position)
            text = f"{text[:at]}«{hint.label}»{text[at:]}"
        return text

    async def tokens(self, range=None):
        """The text, type and modifier bits of each semantic token."""
        ask = (
            self.ask("semanticTokens/range", range=range)
            if range
            else self.ask("semanticTokens/full")
        )
        legend = self.editor.info.capabilities.semantic_tokens_provider.legend
        found, line, column = [], 0, 0
        for down, right, length, type, modifiers in zip(*[iter((await ask).data)] * 5):
            line, column = line + down, right if down else column + right
            range = lsp.Range(lsp.Position(line, column), lsp.Position(line, column + length))
            found.append((self.of(range), legend.token_types[type], modifiers))
        return found

    async def tokens_when(self, condition):
        """Asks again each time that the server says to, until they meet the condition."""
        refreshes = self.editor.token_refreshes
        refreshes.clear()
        while not condition(found := await self.tokens()):
            await until(lambda: refreshes)
            refreshes.clear()
        return found

    async def actions(self, where=0, only=None):
        range, context = lsp.Range(self.at(where), self.at(where)), lsp.CodeActionContext([], only)
        found = await self.ask("codeAction", range=range, context=context)
        return {action.title: action for action in found}

    async def gradient(self, where=0):
        params = {"textDocument": self.id, "position": self.at(where)}
        return await self.editor.request("esque/gradientDocument", params)


class Editor:
    def __init__(self, client):
        self.client = client
        self.folder = None
        self.encoding = "utf-16"
        self.documents = {}
        self.published, self.registered, self.refreshed = [], [], []
        self.token_refreshes = []
        ignore = lambda params: None  # noqa: E731
        handlers = {
            lsp.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS: lambda p: self.published.append(p),
            lsp.CLIENT_REGISTER_CAPABILITY: lambda p: self.registered.extend(p.registrations),
            lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT_REFRESH: lambda p: self.refreshed.append(p.uri),
            lsp.WORKSPACE_APPLY_EDIT: lambda p: lsp.ApplyWorkspaceEditResult(self.apply(p.edit)),
            lsp.WORKSPACE_INLAY_HINT_REFRESH: ignore,
            lsp.WORKSPACE_SEMANTIC_TOKENS_REFRESH: lambda _: self.token_refreshes.append(None),
            lsp.WORKSPACE_CODE_LENS_REFRESH: ignore,
        }
        client.protocol.fm.features.update(handlers)
        # lsprotocol takes an action that has a command for a bare command.
        converter = client.protocol._converter
        converter.register_structure_hook(
            lsp.Command | lsp.CodeAction,
            lambda found, _: converter.structure(
                found, lsp.CodeAction if "kind" in found else lsp.Command
            ),
        )

    def open(self, text, name="model.esq", uri=None):
        document = Document(self, uri or (self.folder / name).as_uri(), text)
        self.documents[document.uri] = document
        item = lsp.TextDocumentItem(document.uri, "esque", 1, document.text)
        self.client.text_document_did_open(lsp.DidOpenTextDocumentParams(item))
        return document

    def write(self, name, text):
        path = Path(self.folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")
        return path.as_uri()

    def apply(self, edit):
        changes = edit.changes or {c.text_document.uri: c.edits for c in edit.document_changes}
        for uri, edits in changes.items():
            self.documents[uri].apply(edits)
        return True

    def last_published(self, uri):
        return next((params for params in reversed(self.published) if params.uri == uri), None)

    def configure(self, **settings):
        params = lsp.DidChangeConfigurationParams({"esque": settings})
        self.client.workspace_did_change_configuration(params)

    def change_folders(self, added=(), removed=()):
        folders = ([lsp.WorkspaceFolder(f.as_uri(), f.name) for f in fs] for fs in (added, removed))
        params = lsp.DidChangeWorkspaceFoldersParams(lsp.WorkspaceFoldersChangeEvent(*folders))
        self.client.workspace_did_change_workspace_folders(params)

    async def request(self, method, params, **more):
        sent = self.client.protocol.send_request_async(method, params, **more)
        return await asyncio.wait_for(sent, PATIENCE)

    async def content(self, uri):
        params = lsp.TextDocumentContentParams(uri)
        return (await self.request(lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT, params)).text

    async def execute(self, command, *arguments, **more):
        """Takes a `Command`, or the name of one of the server's."""
        if not isinstance(command, str):
            command, arguments = command.command.rpartition(".")[2], command.arguments
        params = lsp.ExecuteCommandParams(f"esque.server.{command}", list(arguments))
        return await self.request(lsp.WORKSPACE_EXECUTE_COMMAND, params, **more)


@asynccontextmanager
async def started(capabilities, folder=None, command=SERVER, **params):
    editor = Editor(await pytest_lsp.ClientServerConfig(command).start())
    editor.folder = folder
    try:
        editor.info = await editor.client.initialize_session(
            lsp.InitializeParams(capabilities, root_uri=folder and folder.as_uri(), **params)
        )
        editor.encoding = editor.info.capabilities.position_encoding
        yield editor
    finally:
        process = editor.client._server
        try:
            if process.returncode is None:
                await asyncio.wait_for(editor.client.shutdown_session(), PATIENCE)
        finally:
            if process.returncode is None:
                process.kill()
            await editor.client.stop()
