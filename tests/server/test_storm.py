"""A storm of edits to files that import one another, with requests that are cancelled.

Now and then it pauses, and the server must answer as a fresh one does. `EDITOR_STORM=N` makes N
edits.
"""

import asyncio
import os
import random
import re
import subprocess
from collections import Counter

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from esque.base.stack import with_big_stack
from esque_lsp.features.tokens import MODIFIERS
from esque_lsp.shell import reading
from esque_lsp.shell.client import Client
from esque_lsp.shell.publishing import to_lsp
from esque_lsp.shell.session import Session
from support.editor import started, vscode

EDITS = int(os.environ.get("EDITOR_STORM", "400"))
PAUSE_EVERY = 100
FILES = {
    "sizes.esq": """const WIDTH = 3
dim Batch = 2
enum Kind { Soft(f32), Hard }  # θ 😀
""",
    "layers.esq": """import sizes
struct Dense[N] { w: f32[N], b: f32 }
# One layer.
fn dense[N](p: Dense[N], x: f32[N], kind: sizes.Kind) -> f32 {
    let y = +/(p.w .* x) + p.b
    match kind { Soft(k) => tanh(k * y), Hard => relu(y) }
}
""",
    "model.esq": """import layers
import sizes
fn loss(p: layers.Dense[sizes.WIDTH], xs: f32[sizes.Batch, 3]) -> f32 {
    let ys = map(xs, |x| layers.dense(p, x, sizes.Soft(2)))  /* é */
    +/(ys .* ys)
}
@grad(p)
fn slope(p: layers.Dense[3], xs: f32[sizes.Batch, 3]) -> layers.Dense[3] = loss(p, xs)
""",
}
MARKS = ["/*", "*/", '"', "{", "}", "(", "\r\n", "#", "😀", "\nimport model\n", "\nfn "]
GRADIENT = 1 << MODIFIERS.index("gradient")
DROPPED = {lsp.LSPErrorCodes.RequestCancelled, lsp.LSPErrorCodes.ContentModified}


def edit(document, chance, number):
    """Damages a text, or mends it. No two texts are alike, so that a leak would show."""
    if chance.random() < 0.5:
        good = FILES[document.uri.rpartition("/")[2]]
        document.set(f"{good}fn new{number}(x: f32) -> f32 = x * {number}\n")
        return
    pieces = list(re.finditer(r"\w+|\S", document.text))
    piece = chance.choice(pieces)
    new = chance.choice(["", f"name{number}", chance.choice(pieces)[0], chance.choice(MARKS)])
    document.apply([lsp.TextEdit(lsp.Range(*map(document.position, piece.span())), new)])


def request(document, chance):
    at = document.position(chance.choice([*re.finditer(r"\w+|$", document.text)]).start())
    return chance.choice(
        [
            ("textDocument/hover", lsp.HoverParams(document.id, at)),
            ("textDocument/completion", lsp.CompletionParams(document.id, at)),
            ("textDocument/inlayHint", lsp.InlayHintParams(document.id, document.whole)),
            ("textDocument/semanticTokens/full", lsp.SemanticTokensParams(document.id)),
            (
                "textDocument/references",
                lsp.ReferenceParams(lsp.ReferenceContext(True), document.id, at),
            ),
            ("esque/gradientDocument", {"textDocument": document.id, "position": at}),
        ]
    )


async def outcome(answer):
    try:
        await answer
    except JsonRpcException as error:
        assert error.code in DROPPED, error
        return "dropped"
    return "answered"


def fresh_answers(documents):
    session = Session()
    session.client = Client(lsp.InitializeParams(vscode()))
    for document in documents:
        session.open(lsp.TextDocumentItem(document.uri, "esque", 1, document.text))
    session.catch_up()
    for path in session.sources():
        session.find_underlines(path)
    return [
        (
            [to_lsp(session, d) for d in session.diagnostics(session.path(each.uri))],
            reading.on_hints(session, lsp.InlayHintParams(each.id, each.whole)),
            reading.on_tokens(session, lsp.SemanticTokensParams(each.id)),
        )
        for each in documents
    ]


def without_underlines(data):
    """While there are errors, those depend on what was typed before."""
    return [number & ~GRADIENT if k % 5 == 4 else number for k, number in enumerate(data)]


async def underlines_come_right(documents):
    for document, text in zip(documents, FILES.values()):
        document.set(text)
    for document, (_, _, tokens) in zip(documents, with_big_stack(fresh_answers, documents)):
        wanted = tokens.data[4::5]
        await document.tokens_when(lambda found, wanted=wanted: [t[2] for t in found] == wanted)


async def agrees_with_a_fresh_server(editor, documents):
    plain = editor.client.protocol._converter.unstructure
    for document, expected in zip(documents, with_big_stack(fresh_answers, documents)):
        diagnostics, hints, tokens = expected
        assert plain(await document.ask("inlayHint", range=document.whole)) == plain(hints)
        found = await document.ask("semanticTokens/full")
        assert without_underlines(found.data) == without_underlines(tokens.data)
        wanted = plain(diagnostics)
        await document.diagnostics(lambda found, wanted=wanted: plain(list(found)) == wanted)


def kilobytes(process):
    return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(process.pid)]))


async def test_a_storm_leaves_the_server_correct_and_no_larger(tmp_path):
    chance, outcomes, sizes, waiting = random.Random(EDITS), Counter(), [], []
    async with started(vscode(), tmp_path) as editor:
        documents = [editor.open(text, name) for name, text in FILES.items()]
        assert [await document.errors() for document in documents] == [[], [], []]
        assert await documents[-1].gradient("slope")
        for number in range(1, EDITS + 1):
            edit(chance.choice(documents), chance, number)
            answer = editor.client.protocol.send_request_async(
                *request(chance.choice(documents), chance), msg_id=f"storm {number}"
            )
            waiting.append(asyncio.ensure_future(outcome(answer)))
            await asyncio.sleep(chance.choice([0, 0, 0.001, 0.004]))
            if chance.random() < 0.5:
                editor.client.cancel_request(lsp.CancelParams(f"storm {number}"))
            if number % 5 == 0:  # or the server would fall behind, and skip most of the texts
                outcomes.update(await asyncio.wait_for(asyncio.gather(*waiting), 60))
                waiting.clear()
            if number % PAUSE_EVERY == 0:
                await agrees_with_a_fresh_server(editor, documents)
                sizes.append(kilobytes(editor.client._server))
                editor.published[:] = [editor.last_published(each.uri) for each in documents]
        await underlines_come_right(documents)
    print(outcomes, "kilobytes:", sizes[:: max(1, len(sizes) // 10)], sizes[-1])
    assert outcomes["dropped"] and outcomes["answered"]
    assert sizes[-1] < 1.1 * sizes[len(sizes) // 4]
