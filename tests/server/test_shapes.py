"""Hovers and inlay hints."""

import pytest
from lsprotocol import types as lsp

from support.editor import EXAMPLE

pytestmark = pytest.mark.asyncio(loop_scope="session")

MODEL = """struct Dense[I, O] { w: f32[I, O], b: f32[O] }
# Applies a `Dense` layer. <b>[not](a link)</b>
fn layer[I, O](d: Dense[I, O], x: f32[I]) -> f32[O] = x @ d.w .+ d.b
fn net(d: Dense[784, 10], x: f32[784]) -> f32[10] {
    let h = layer(d, x)  # a comment about h
    let (a, n): (f32, i32) = (1.0, 2)
    h |> map(|v| v * a) |> softmax
}
"""


async def test_hints(editor):
    hinted = await editor.open(MODEL).hinted()
    assert "let h«: f32[10]» = layer«[I = 784, O = 10]»(d, x)" in hinted
    assert "let (a, n): (f32, i32)" in hinted
    assert "h |> map(|v«: f32»| v * a)«: f32[10]» |> softmax«[N = 10]»«: f32[10]»" in hinted


async def test_hints_keep_to_the_range_and_leave_out_the_obvious(editor):
    document = editor.open(EXAMPLE)
    assert (await document.hinted()).count("«") == 2
    range = lsp.Range(lsp.Position(2, 0), lsp.Position(3, 0))
    (hint,) = await document.ask("inlayHint", range=range)
    assert (hint.label, hint.position) == (": f32", document.at("err‸ ="))


@pytest.mark.parametrize(
    ("setting", "gone"),
    [
        ("bindings", "h«"),
        ("lambdaParameters", "v«"),
        ("pipelineStages", "a)«"),
        ("shapeArguments", "layer«"),
    ],
)
async def test_each_kind_of_hint_has_a_setting(editor, setting, gone):
    document = editor.open(MODEL)
    assert gone in await document.hinted()
    editor.configure(inlayHints={setting: False})
    hinted = await document.hinted()
    assert gone not in hinted and "«" in hinted


@pytest.mark.parametrize(
    ("where", "shown"),
    [
        ("h = layer", "let h: f32[10]"),
        ("@ d.w", "f32[O]"),
        ("d.‸w", "f32[I, O]"),
        ("layer(d, x)", "`I = 784`, `O = 10`"),
        ("layer(d, x)", "fn layer[I, O](d: Dense[I, O], x: f32[I]) -> f32[O]"),
        ("Dense[784", "struct Dense[I, O] { w: f32[I, O], b: f32[O] }"),
        ("I, O](d", "I: nat"),
        ("* a", "f32"),
        ("softmax", "fn softmax"),
        ("map(", "along the leading axis"),
        ("(1.0, 2)", "(f32, i32)"),
    ],
)
async def test_hover(editor, where, shown):
    assert shown in await editor.open(MODEL).hover(where)


async def test_documentation_stays_text(editor):
    shown = await editor.open(MODEL).hover("layer(d, x)")
    assert r"Applies a `Dense` layer. \<b\>\[not\](a link)\</b\>" in shown


async def test_comments_have_no_hover(editor):
    document = editor.open(MODEL)
    assert await document.hover("about h") is None
    assert await document.hover("Applies") is None


async def test_half_typed_code_keeps_its_shapes(editor):
    document = editor.open("fn f[N](x: f32[N]) -> f32 {\n let y = x .* x\n let z = exp(y, \n")
    assert "let y«: f32[N]»" in await document.hinted()
    assert "y: f32[N]" in await document.hover("y, \n")
