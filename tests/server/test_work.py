"""What the server does not do: recheck, differentiate, finish cancelled work, or keep garbage."""

import asyncio
import itertools
import threading

import pytest
from lsprotocol import types as lsp

from esque.base.query import Engine, query
from esque.base.stack import with_big_stack
from esque.semantics import Semantics
from esque.semantics.diagnostics import unused_names
from esque.semantics.refactor import scaffolds
from esque_lsp.features import completion, hints, hover, tokens
from esque_lsp.shell.worker import Priority, Worker
from esque_syntax.source import Span
from support.editor import EXAMPLE, until

PATH = "untitled:work"
TEXT = EXAMPLE + "fn other(x: f32) -> f32 {\n  # a comment\n  x + 1\n}\n"

in_session = pytest.mark.asyncio(loop_scope="session")


def keystroke(db, text):
    """What an editor asks after one. Returns the queries that ran, each as (name, argument)."""
    db.set_text(PATH, text)
    with db.recording() as log:
        whole, cursor = Span(0, len(text)), text.index("dloss_dw")
        [*db.diagnostics(PATH), *unused_names(db, PATH)]
        hints.hints(db, PATH, whole)
        list(tokens.semantic_tokens(db, PATH, whole, {}, True))
        scaffolds.offers(db, PATH, cursor)
        completion.complete(db, PATH, cursor)
    return [(name, getattr(arguments[0], "name", "")) for name, *arguments in log if arguments]


@pytest.mark.parametrize(
    ("old", "new", "rechecked"),
    [("a comment", "another", []), ("x + 1", "x + 2", ["other"]), ("- y", "+ y", ["loss"])],
)
def test_a_keystroke_rechecks_one_function_at_most_and_derives_nothing(old, new, rechecked):
    db = Semantics()
    with_big_stack(keystroke, db, TEXT)
    ran = with_big_stack(keystroke, db, TEXT.replace(old, new))
    assert [argument for name, argument in ran if name == "checked"] == rechecked
    assert not {"lowered", "differentiated"} & {name for name, _ in ran}


@pytest.mark.parametrize(
    ("old", "new", "count"),
    [("fn loss", "# moved\nfn loss", 0), ("x + 1", "x + 2", 0), ("- y", "+ y", 1)],
)
def test_a_pause_lowers_only_the_derivatives_that_an_edit_changes(old, new, count):
    db = Semantics()
    for text in (TEXT, TEXT.replace(old, new)):
        db.set_text(PATH, text)
        with db.recording() as log:
            found = with_big_stack(tokens.find_underlines, db, (PATH,), {})
    assert {name for names in found.values() for name, _ in names} == {"w", "pred", "err"}
    ran = [name for name, *_ in log]
    assert ran.count("lowered") == count and "differentiated" not in ran


def test_old_answers_are_forgotten():
    def most_remembered(db, numbers):
        sizes = []
        for n in numbers:
            db.set_text(PATH, text := TEXT.replace("other", f"other{n}").replace("dw", f"dw{n}"))
            [*db.diagnostics(PATH), *unused_names(db, PATH)]
            if n % 50 == 0:
                hover.hover(db, PATH, text.index("err ="), (PATH,))
            sizes.append(len(db))
        return max(sizes)

    db = Semantics()
    early = with_big_stack(most_remembered, db, range(320))
    assert with_big_stack(most_remembered, db, range(320, 520)) <= early * 1.05


@query
def step(engine, number):
    return number


@in_session
async def test_cancelled_work_stops():
    engine, started = Engine(), threading.Event()

    def endless():
        for number in itertools.count():
            step(engine, number)
            started.set()

    worker = Worker(engine)
    running = worker.ask(endless)
    await until(started.is_set)
    running.cancel()
    assert await asyncio.wait_for(worker.ask(lambda: "free"), 60) == "free"


@in_session
async def test_diagnostics_give_way_to_a_request_and_then_resume():
    engine, attempts, answered = Engine(), [], threading.Event()

    def background():
        attempts.append(len(engine))
        while not answered.is_set():
            step(engine, len(engine))
        return "done"

    worker = Worker(engine)
    running = worker.ask(background, Priority.DIAGNOSTICS)
    await until(lambda: len(engine))
    await asyncio.wait_for(worker.ask(answered.set), 60)
    assert await running == "done"
    assert len(attempts) == 2 and attempts[1] > 0


@in_session
async def test_a_storm_of_edits_and_cancellations(editor):
    document, protocol, asked = editor.open(TEXT), editor.client.protocol, []
    for n in range(1, 100):
        document.replace(f"x + {n}", f"x + {n + 1}")
        params = lsp.HoverParams(document.id, document.at("@grad"))
        asked.append(
            asyncio.wrap_future(protocol.send_request("textDocument/hover", params, msg_id=f"h{n}"))
        )
        editor.client.cancel_request(lsp.CancelParams(f"h{n}"))
    document.replace("x + 100", "x + true")
    results = await asyncio.gather(*asked, return_exceptions=True)
    assert {getattr(each, "code", None) for each in results} <= {
        None,
        lsp.LSPErrorCodes.RequestCancelled,
    }
    (found,) = await document.diagnostics()
    assert "true" in document.of(found.range)
    assert "d_err .* x" in await document.hover("@grad")
