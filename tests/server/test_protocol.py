"""Positions, URIs, capabilities, faults, and the server's life."""

import re
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from support.editor import EXAMPLE, SERVER, started, until, vscode

pytestmark = pytest.mark.asyncio(loop_scope="session")

AWKWARD = "# \u2028 \f \x85 \v 😀\nfn f(θ: f32) -> f32 { /* 😀é\u2028 */ let β = θ\n"
AWKWARD += ' let _s = "😀"; β + gone }\n'
FAULTY = """
import esque_lsp, esque_lsp.features.hover as hover
def broken(*arguments):
    print("a stray print")
    raise ZeroDivisionError
hover.hover = broken
esque_lsp.main()
"""


async def exercise(document):
    (found,) = await document.diagnostics()
    assert document.of(found.range) == "gone"
    document.replace("gone", "θ")
    assert await document.diagnostics() == []
    assert "let β«: f32» = θ" in await document.hinted()
    assert ("θ", "parameter") in [token[:2] for token in await document.tokens()]
    expected = document.text.replace("β", "𝛽")
    document.editor.apply(await document.ask("rename", "β +", new_name="𝛽"))
    assert document.text == expected
    assert "let 𝛽: f32" in await document.hover("𝛽 +")


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
async def test_line_endings_and_what_only_looks_like_them(editor, ending):
    await exercise(editor.open(AWKWARD.replace("\n", ending)))


async def test_a_byte_order_mark(editor):
    await exercise(editor.open("\ufeff" + AWKWARD.partition("\n")[2]))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-32"])
async def test_position_encodings(encoding, tmp_path):
    capabilities = vscode()
    capabilities.general.position_encodings = [encoding, "utf-16"]
    async with started(capabilities, tmp_path) as editor:
        assert editor.encoding == encoding
        await exercise(editor.open(AWKWARD))


@pytest.mark.parametrize(
    "uri",
    [
        "untitled:Untitled-1",
        "file:///c%3A/My%20Models/mod%C3%A8le%20(1)%23.esq",
        "file:///C:/models/100%25.esq",
        "file://server/share/model.esq",
        "vscode-vfs://github/owner/model.esq",
    ],
)
async def test_uris_come_back_as_they_were_spelt(editor, uri):
    document = editor.open(EXAMPLE, uri=uri)
    assert await document.diagnostics() == []
    found = await document.gradient("@grad")
    assert "d_err .* x" in found.text and await editor.content(found.uri) == found.text
    view = editor.open(found.text, uri=found.uri.replace("%3A", ":"))
    assert (await view.ask("definition", "d_err .* x")).uri == uri


async def test_an_import_finds_a_buffer_under_another_spelling(editor):
    layers = editor.open("fn one() -> f32 = 1", uri="file:///C:/my%20models/layers.esq")
    text = "import layers\nfn f() -> f32 = layers.one()"
    main = editor.open(text, uri="file:///c%3A/my%20models/main.esq")
    assert (await main.ask("definition", "one")).uri == layers.uri


async def test_requests_past_the_end_or_for_unknown_files(editor):
    far = lsp.Position(99, 99)
    for uri in (editor.open(EXAMPLE).uri, (editor.folder / "missing.esq").as_uri()):
        params = lsp.HoverParams(lsp.TextDocumentIdentifier(uri), far)
        assert await editor.request(lsp.TEXT_DOCUMENT_HOVER, params) is None


@pytest.mark.parametrize(
    ("method", "params"),
    [
        ("esque/gradientDocument", {"position": 3}),
        ("esque/tests", {}),
        (lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT, lsp.TextDocumentContentParams("file:///a.esq")),
        (lsp.WORKSPACE_EXECUTE_COMMAND, lsp.ExecuteCommandParams("esque.server.test", [])),
        (lsp.TEXT_DOCUMENT_HOVER, {"textDocument": 3}),
    ],
)
async def test_malformed_requests_are_answered(editor, monkeypatch, method, params):
    # The client would refuse to send what does not fit the method's own type.
    monkeypatch.setitem(lsp.METHOD_TO_TYPES, method, (None, None))
    with pytest.raises(JsonRpcException) as raised:
        await editor.request(method, params)
    assert raised.value.code == lsp.ErrorCodes.InvalidParams


async def test_a_fault_is_logged_and_answered_and_the_server_lives(tmp_path):
    command = [sys.executable, "-c", FAULTY, "--log", str(tmp_path / "log")]
    async with started(vscode(), tmp_path, command) as editor:
        document = editor.open(EXAMPLE)
        with pytest.raises(JsonRpcException, match="ZeroDivisionError"):
            await document.hover("err")
        assert "«: f32»" in await document.hinted()
    assert "ZeroDivisionError" in (tmp_path / "log").read_text()
    assert editor.client._server.returncode == 0


async def test_an_editor_that_can_do_little(tmp_path):
    window = lsp.WindowClientCapabilities(show_document=lsp.ShowDocumentClientCapabilities(True))
    capabilities = lsp.ClientCapabilities(lsp.WorkspaceClientCapabilities(True), window=window)
    async with started(capabilities, tmp_path, initialization_options={"trusted": False}) as editor:
        document = editor.open(EXAMPLE.replace("@grad(w)", "@grad(q)"))
        await editor.execute((await document.actions("q"))["Change to `w`"])
        assert document.text == EXAMPLE
        found = await document.ask("hover", "@grad")
        assert found.contents.kind == "plaintext" and "```" not in found.contents.value
        assert isinstance((await document.ask("documentSymbol"))[0], lsp.SymbolInformation)
        assert (await document.ask("rename", "err", new_name="e")).changes

        (lens,) = await document.ask("codeLens")
        with pytest.raises(JsonRpcException, match="trusted"):
            await editor.execute("test", document.uri, "dloss_dw")

        await editor.execute(lens.command)
        (shown,) = editor.client.shown_documents
        assert re.search(r"file:\S+", found.contents.value)[0] == shown.uri
        path = Path(unquote(urlsplit(shown.uri).path))
        assert not path.stat().st_mode & 0o222
        view = editor.open(path.read_text(), uri=shown.uri)
        assert (await view.ask("definition", "d_err .* x")).uri == document.uri
        document.replace("err * err", "sin(err)")
        await until(lambda: "cos(err)" in path.read_text())
        assert editor.registered == editor.refreshed == []

        await editor.execute(
            (await document.actions("@grad"))["Replace `dloss_dw` with its source"]
        )
        assert "cos(err)" in document.text
    assert not path.exists()


async def test_it_exits_when_its_client_dies(tmp_path):
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as owner:
        async with started(vscode(), tmp_path, process_id=owner.pid) as editor:
            await editor.open(EXAMPLE).diagnostics()
            owner.communicate(b"\n")
            await until(lambda: editor.client._server.returncode is not None)


async def test_it_exits_when_its_input_closes():
    assert subprocess.run(SERVER, input=b"", timeout=60).returncode == 1


async def test_version():
    printed = subprocess.check_output([*SERVER, "--version"], text=True)
    assert re.fullmatch(r"esque-lsp \d+\.\d+\.\d+\n", printed)
