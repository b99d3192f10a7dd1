"""Lenses that run code: on request, from the buffer, in a process that can be stopped."""

import asyncio

import psutil
import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from support.editor import EXAMPLE, GRADIENT, LOSS, until

pytestmark = pytest.mark.asyncio(loop_scope="session")

WRONG = """fn square(x: f32) -> f32 = x * x
@custom_vjp(square) fn back(x: f32, y: f32, dy: f32) -> f32 = dy * x
"""
FOREVER = """@io fn main() -> i32 { iterate(9_000_000_000_000_000_000_i64, 1, |s| print_i32(s)) }"""


async def lenses(document):
    return {lens.command.title: lens.command for lens in await document.ask("codeLens")}


def children(editor):
    return psutil.Process(editor.client._server.pid).children()


async def test_lenses_and_the_list_of_tests(editor):
    document = editor.open(EXAMPLE + WRONG + "@test fn t() -> bool = true\nfn main() -> i32 = 0")
    titles = ["Show gradient", "Check gradient", "Check rule", "Run test", "Run main"]
    assert list(await lenses(document)) == titles
    listed = await editor.request("esque/tests", {"textDocument": document.id})
    assert [(t["name"], t["kind"]) for t in listed] == [
        ("dloss_dw", "derivative"),
        ("back", "rule"),
        ("t", "test"),
    ]
    await editor.execute((await lenses(document))["Show gradient"])
    assert editor.client.shown_documents[0].uri == (await document.gradient("@grad")).uri
    assert children(editor) == []
    editor.configure(codeLens={"enabled": False})
    assert await lenses(document) == {}


async def test_a_check_passes_on_unsaved_files(editor):
    editor.open(LOSS, "nn/losses.esq")
    document = editor.open("import nn.losses\n" + GRADIENT.replace("= loss", "= losses.loss"))
    (result,) = await editor.execute((await lenses(document))["Check gradient"])
    assert result["status"] == "passed"
    assert editor.client.messages[-1].message == "dloss_dw agrees with finite differences."
    assert [report.kind for report in [*editor.client.progress_reports.values()][-1]] == [
        "begin",
        "end",
    ]


async def test_a_check_says_that_it_is_inconclusive_or_what_it_left_out(editor):
    for body, words in [
        ("relu(x - 1e9)", "d inconclusive: the slope in `x` was 0"),
        ("x * stop_gradient(x)", "differences; left out: `stop_gradient`"),
    ]:
        document = editor.open(f"@grad(x) fn d(x: f32) -> f32 = {body}", f"m{len(body)}.esq")
        await editor.execute((await lenses(document))["Check gradient"])
        assert words in editor.client.messages[-1].message


async def test_a_failed_check_stays_at_its_declaration_until_an_edit(editor):
    document = editor.open(WRONG)
    await editor.execute((await lenses(document))["Check rule"])
    (found,) = await document.diagnostics(bool)
    assert document.of(found.range) == "back"
    assert found.message.startswith("the gradient check of `back` failed")
    document.replace("dy * x", "dy * 2 * x")
    assert await document.diagnostics() == []


async def test_main_s_output_and_error_come_back(editor):
    text = "@io fn main() -> i32 {\n let zero = print_i32(0)\n 1 / zero }"
    document = editor.open(text, uri="untitled:Untitled-1")
    result = await editor.execute((await lenses(document))["Run main"])
    assert result["status"] == 101
    assert result["output"].startswith("0\n") and "by zero" in result["output"]
    assert "".join(each.message for each in editor.client.log_messages) == result["output"]


@pytest.mark.parametrize("by", ["progress", "request"])
async def test_cancelling_kills_the_program(editor, by):
    document = editor.open(FOREVER)
    run = asyncio.ensure_future(editor.execute("run", document.uri, msg_id=by))
    await until(lambda: editor.client.log_messages)
    assert "fn main" in await document.hover("main")
    if by == "progress":
        cancel = lsp.WorkDoneProgressCancelParams([*editor.client.progress_reports][-1])
        editor.client.window_work_done_progress_cancel(cancel)
        assert await run is None
    else:
        editor.client.cancel_request(lsp.CancelParams(by))
        with pytest.raises(JsonRpcException, match="canceled"):
            await run
    assert children(editor) == []


async def test_a_program_runs_with_its_links(editor):
    editor.write("shared/m.esq", "struct P { n: i32 }\nfn get(p: P) -> i32 = p.n")
    (editor.folder / "same.esq").symlink_to("shared/m.esq")
    text = "import shared.m\nimport same\n@io fn main() -> i32 { print(same.get(m.P(41))); 0 }"
    await editor.execute((await lenses(editor.open(text)))["Run main"])
    await until(lambda: editor.client.messages)
    assert editor.client.messages[-1].type == lsp.MessageType.Info
