"""Every request gets an answer on half-typed and damaged programs, and a fresh server agrees.

These call the handlers directly, which is a hundred times faster than the wire. `EDITOR_FUZZ=N`
does N times as much, and over all of the sample programs.
"""

import os
import random
import re
from contextlib import suppress
from pathlib import Path

import pytest
from lsprotocol import types as lsp

from esque.base.stack import with_big_stack
from esque.semantics.cursor import cursor_at
from esque.semantics.functions import derivative_at
from esque.semantics.refactor import Refused
from esque_lsp.features import tokens, views
from esque_lsp.shell import editing, reading
from esque_lsp.shell.client import Client
from esque_lsp.shell.publishing import to_lsp
from esque_lsp.shell.session import Session
from support.editor import EXAMPLE, vscode

ROOT = Path(__file__).parents[2]
EFFORT = int(os.environ.get("EDITOR_FUZZ", "0"))
URI = "untitled:broken"
DOCUMENT = lsp.TextDocumentIdentifier(URI)
MODEL = """struct P[N] { w: f32[N], b: f32 }
enum T { Leaf(f32), Pair(T, T) }
# The θ docs.
fn f[N](p: P[N], t: T) -> f32 = match t {
    Leaf(v) => p.w |> map(|x| x * v) |> sum  # one
    T.Pair(l, r) => f(p, l) * max/p.w
}
@grad(p) @grad(t) fn d[N](p: P[N], t: T) -> (P[N], T) = f(P(w: p.w, b: 1), t)
@jvp(x) kernel k(x: f32, dx: f32) -> f32 {
    let mut (s, u) = (x, "a")
    for i in 0..3 { s *= grad(|z| z * x, s) }
    s
}
"""
SAMPLES = {"example": EXAMPLE, "model": MODEL}
if EFFORT:
    files = [*ROOT.glob("examples/**/*.esq"), *ROOT.glob("tests/**/*.esq")]
    SAMPLES |= {str(path.relative_to(ROOT)): path.read_text(encoding="utf-8") for path in files}


def session_with(text):
    session = Session()
    session.client = Client(lsp.InitializeParams(vscode()))
    put(session, text)
    return session


def put(session, text):
    session.open(lsp.TextDocumentItem(URI, "esque", 1, text))
    session.catch_up()


def answers(session, offset):
    positions, db = session.positions(URI), session.db
    at = positions.position(offset)
    whole = lsp.Range(lsp.Position(0, 0), positions.position(len(positions.source.text)))
    asked = [
        (reading.on_hover, lsp.HoverParams(DOCUMENT, at)),
        (reading.on_hints, lsp.InlayHintParams(DOCUMENT, whole)),
        (reading.on_signature, lsp.SignatureHelpParams(DOCUMENT, at)),
        (reading.on_definition, lsp.DefinitionParams(DOCUMENT, at)),
        (reading.on_references, lsp.ReferenceParams(lsp.ReferenceContext(True), DOCUMENT, at)),
        (reading.on_highlight, lsp.DocumentHighlightParams(DOCUMENT, at)),
        (reading.on_symbols, lsp.DocumentSymbolParams(DOCUMENT)),
        (reading.on_workspace_symbols, lsp.WorkspaceSymbolParams("")),
        (reading.on_folds, lsp.FoldingRangeParams(DOCUMENT)),
        (reading.on_selections, lsp.SelectionRangeParams(DOCUMENT, [at])),
        (reading.on_tokens, lsp.SemanticTokensParams(DOCUMENT)),
        (editing.on_completion, lsp.CompletionParams(DOCUMENT, at)),
        (editing.on_prepare_rename, lsp.PrepareRenameParams(DOCUMENT, at)),
        (editing.on_rename, lsp.RenameParams(DOCUMENT, at, "renamed")),
        (editing.on_format, lsp.DocumentFormattingParams(DOCUMENT, lsp.FormattingOptions(4, True))),
        (editing.on_lenses, lsp.CodeLensParams(DOCUMENT)),
        (
            editing.on_actions,
            lsp.CodeActionParams(DOCUMENT, lsp.Range(at, at), lsp.CodeActionContext([])),
        ),
    ]
    for item in (
        reading.on_call_hierarchy(session, lsp.CallHierarchyPrepareParams(DOCUMENT, at)) or ()
    ):
        asked.append((reading.on_callers, lsp.CallHierarchyIncomingCallsParams(item)))
        asked.append((reading.on_callees, lsp.CallHierarchyOutgoingCallsParams(item)))
    found = {"diagnostics": [to_lsp(session, each) for each in session.diagnostics(URI)]}
    for handler, params in asked:
        with suppress(Refused):
            found[handler.__name__] = handler(session, params)
    if ref := derivative_at(db, URI, offset):
        found["gradient"] = views.render(db, views.View(ref)).text
    if cursor := cursor_at(db, URI, offset):
        found["adjoint"] = views.reveal_adjoint(db, (URI,), cursor)
    found["underlines"] = tokens.find_underlines(db, (URI,), {})
    assert min(found["on_tokens"].data, default=0) >= 0
    return found


def damaged(text, chance):
    """With a word or a mark removed, replaced by another of the text's own, or put before one."""
    pieces = list(re.finditer(r"\w+|\S", text))
    piece, other = chance.choice(pieces), chance.choice(pieces)[0]
    new = chance.choice(["", other, other, f"{other} {piece[0]}", f"{piece[0]}."])
    return text[: piece.start()] + new + text[piece.end() :], piece.start() + len(new)


def explained(text, offset, work):
    try:
        return with_big_stack(work)
    except Exception as error:
        error.add_note(f"in:\n{text[max(0, offset - 300) : offset]}‸{text[offset : offset + 200]}")
        raise


@pytest.mark.parametrize("name", SAMPLES)
def test_every_prefix(name):
    text, session = SAMPLES[name], session_with("")
    # The test programs are long, so they get as many prefixes as `MODEL` has.
    step = 1 + len(text) // (len(MODEL) + 1) if name.startswith("tests") else 1
    for end in range(0, len(text) + 1, step):
        put(session, text[:end])
        explained(text[:end], end, lambda end=end: answers(session, end))


@pytest.mark.parametrize("name", SAMPLES)
def test_random_edits(name):
    text, session, chance = SAMPLES[name], session_with(""), random.Random(f"{name} {EFFORT}")
    for count in range(1, 1 + 100 * max(1, EFFORT)):
        text, offset = damaged(text if count % 3 else SAMPLES[name], chance)
        offset = offset if count % 2 else chance.randrange(len(text))
        put(session, text)
        found = explained(text, offset, lambda offset=offset: answers(session, offset))
        if count % 50 == 0:
            assert with_big_stack(answers, session_with(text), offset) == found
