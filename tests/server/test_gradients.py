"""The gradient on hover, as a document, and from a variable's point of view."""

import asyncio
import re

import pytest
from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcException

from support.command import esque
from support.editor import EXAMPLE, GRADIENT, LOSS, started, until, vscode

pytestmark = pytest.mark.asyncio(loop_scope="session")

STACKED = (
    LOSS + "@grad(w) @grad(x)\nfn d[N](w: f32[N], x: f32[N], y: f32) -> f32[N] = loss(w, x, y)\n"
)
CUTS = """fn f(x: f32, c: f32, n: i32) -> f32 {
    let scale = c * 2
    let steps = floor(x)
    let gate = x * 3
    let spare = x * x
    let total = iterate(n, x, |s| s * scale + steps)
    if gate > 0 { total } else { 0.0 }
}
@grad(x) fn df(x: f32, c: f32, n: i32) -> f32 = f(x, c, n)
"""


async def open_gradient(document, where="@grad"):
    found = await document.gradient(where)
    return document.editor.open(found.text, uri=found.uri)


async def refreshed(view):
    """Does what an editor does when it is told that a view has changed."""
    await until(lambda: view.uri in view.editor.refreshed)
    view.editor.refreshed.clear()
    view.set(await view.editor.content(view.uri))
    return view.text


@pytest.mark.parametrize("where", ["@grad", "grad(‸w", "fn ‸dloss_dw", "= ‸dloss_dw("])
async def test_hover_shows_the_signature_the_gradient_and_a_link(editor, where):
    document = editor.open(EXAMPLE + "fn use() -> f32[1] = dloss_dw([1], [2], 3)")
    shown = await document.hover(where)
    assert "fn dloss_dw[N](w: f32[N], x: f32[N], y: f32) -> f32[N]" in shown
    assert "d_err .* x" in shown
    (link,) = re.findall(r"\]\((esque-grad:.*?)\)", shown)
    assert "d_err .* x" in await editor.content(link)


async def test_a_long_gradient_is_cut_but_keeps_its_reverse_pass(editor):
    lets = "".join(f"let a{n + 1} = sin(a{n})\n" for n in range(60))
    shown = await editor.open(f"@grad(a0) fn d(a0: f32) -> f32 {{\n{lets}a60 }}").hover("@grad")
    assert shown.count("\n") < 32
    assert "# Reverse pass" in shown and "Open the whole gradient" in shown


async def test_a_hover_does_not_differentiate_a_huge_program(editor):
    lets = "".join(f"let a{n + 1} = a{n} * a0\n" for n in range(1500))
    document = editor.open(f"@grad(a0) fn d(a0: f32) -> f32 {{\n{lets}a1500 }}")
    assert "too large" in await document.hover("@grad")
    assert "`a7` carries a gradient in `d`" in await document.hover("a7 =")


async def test_the_document_is_what_the_command_prints(editor):
    editor.write("model.esq", EXAMPLE)
    document = editor.open(EXAMPLE)
    printed = (await asyncio.to_thread(esque, "grad", editor.folder / "model.esq", "dloss_dw"))[1]
    for where in ("@grad", "dloss_dw", "loss(w, x, y)‸"):
        found = await document.gradient(where)
        assert found.uri.startswith("esque-grad:")
        assert found.text == printed == await editor.content(found.uri)
    assert await document.gradient("let pred") is None
    assert lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT in [each.method for each in editor.registered]


async def test_each_stacked_attribute_has_its_own(editor):
    document = editor.open(STACKED)
    assert "fn d_w[" in (await document.gradient("@grad(w)")).text
    assert "fn d_x[" in (await document.gradient("@grad(x)")).text
    assert "d_err .* x" in await document.hover("d[N]")
    titles = [lens.command.title for lens in await document.ask("codeLens")]
    assert titles == ["Show d_w", "Show d_x", "Check gradient"]


async def test_it_follows_an_edit_in_another_file_and_then_rests(editor):
    losses = editor.open(LOSS, "losses.esq")
    other = "@grad(a) fn other(a: f32) -> f32 = sin(a)\n"
    main = editor.open("import losses\n" + GRADIENT.replace("= loss", "= losses.loss") + other)
    view, witness = await open_gradient(main), await open_gradient(main, "@grad(a)")
    losses.replace("err * err", "sin(err)")
    assert "cos(err)" in await refreshed(view)
    # Views are announced in the order of their last change, so any word of `view` comes first.
    witness.set(witness.text)
    main.set(main.text.replace("sin(a)", "exp(a)") + "# a comment that moves nothing")
    await until(lambda: witness.uri in editor.refreshed)
    assert view.uri not in editor.refreshed


async def test_it_says_when_the_source_has_errors(editor):
    document = editor.open(EXAMPLE)
    view = await open_gradient(document)
    good = view.text
    document.replace("pred - y", "pred - z")
    text = await refreshed(view)
    assert text.startswith("# Out of date: the source has errors.\n#   model.esq:3: error: ")
    assert "cannot be shown" in await document.hover("@grad")
    document.replace("pred - z", "pred - y")
    assert await refreshed(view) == good
    document.replace("fn dloss_dw", "fn renamed")
    assert "there is no function `dloss_dw`" in await refreshed(view)


async def test_an_unrelated_error_does_not_hide_it(editor):
    document = editor.open(EXAMPLE + "fn half_typed(")
    view = await open_gradient(document)
    assert view.text.startswith("# The source has errors")
    assert document.of((await view.ask("definition", "d_err .* x")).range) == "w .* x"


async def test_it_has_hovers_hints_and_colours_but_no_diagnostics(editor):
    view = await open_gradient(document := editor.open(EXAMPLE))
    assert "let d_err«: f32»" in await view.hinted()
    assert "f32[N]" in await view.hover(".* x  ")
    assert (await view.ask("semanticTokens/full")).data
    assert await view.ask("codeLens") == ()
    await document.diagnostics()
    assert editor.last_published(view.uri) is None


@pytest.mark.parametrize(
    ("line", "expression"),
    [("d_err .* x", "w .* x"), ("d_err =", "err * err"), ("let err", "pred - y")],
)
async def test_definition_jumps_to_the_source(editor, line, expression):
    view = await open_gradient(document := editor.open(EXAMPLE))
    found = await view.ask("definition", line)
    assert found.uri == document.uri
    assert document.of(found.range).strip("()") == expression


@pytest.mark.parametrize(
    ("where", "line"),
    [("w .* x", "d_err .* x"), ("* err", "let d_err"), ("let ‸err", "let d_err"), ("- y", "d_err")],
)
async def test_reveal_adjoint(editor, where, line):
    document = editor.open(EXAMPLE)
    await editor.execute("revealAdjoint", document.uri, document.at(where))
    (shown,) = editor.client.shown_documents
    lines = (await editor.content(shown.uri)).split("\n")
    (selected,) = lines[shown.selection.start.line : shown.selection.end.line]
    assert line in selected


@pytest.mark.parametrize(
    ("where", "shown"),
    [
        ("let ‸err", "the adjoint of `err`:\n\n```esque\nlet d_err = 2.0 * err"),
        ("let ‸pred", "the adjoint of `pred` comes from that of `err`"),
        ("w .* x", "d_err .* x"),
        ("x)\nlet err", "No gradient flows through `x`: only `w` is differentiated here."),
    ],
)
async def test_hover_shows_an_adjoint(editor, where, shown):
    document = editor.open(EXAMPLE)
    assert shown in await document.hover(where)
    editor.configure(hover={"adjoints": False})
    assert shown not in await document.hover(where)


@pytest.mark.parametrize(
    ("name", "why"),
    [
        ("scale", "it does not depend on `x`"),
        ("steps", "`floor` is flat between its steps"),
        ("gate", "a comparison has no slope"),
        ("spare", "the result does not depend on it"),
        ("n:", "`i32` holds no floats"),
    ],
)
async def test_hover_says_why_no_gradient_flows(editor, name, why):
    assert why in await editor.open(CUTS).hover(name)


async def test_a_tangent_is_shown_where_its_variable_is_computed(editor):
    text = "@jvp(x) fn d(x: f32, dx: f32) -> f32 { let u = sin(x)\n let v = exp(u)\n v * v * u }"
    shown = await editor.open(text).hover("u =")
    assert "the tangent of `u`" in shown and "cos(x)" in shown and "line 2" not in shown


async def test_an_adjoint_is_followed_through_an_assignment(editor):
    text = """@grad(x) kernel d[N](x: f32[N]) -> f32[N] {
        let mut total = 0.0
        for i in 0..N { let term = sin(x[i])
            total = total * 0.5 + term }
        total }"""
    assert "comes from that of `total`" in await editor.open(text).hover("term =")


async def carriers(document, expected):
    """Those that are marked once the server has had its pause."""
    legend = document.editor.info.capabilities.semantic_tokens_provider.legend
    bit = 1 << list(legend.token_modifiers).index("gradient")

    def marked(tokens):
        return {text for text, _, modifiers in tokens if modifiers & bit}

    return marked(await document.tokens_when(lambda tokens: marked(tokens) & expected))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (EXAMPLE, {"w", "pred", "err"}),
        (LOSS + "@grad(a) fn d(a: f32) -> f32 = a * a", {"a"}),
        (CUTS, {"x", "total", "s"}),
        ("fn f(a: f32, b: f32) -> f32 = grad(|t| { let u = t * b\n u * u }, a)", {"t", "u"}),
        (
            """kernel add_to(out: &mut f32[2], v: f32, k: f32) { out[0] += v * k }
            @grad(p) kernel d(p: f32, q: f32[2]) -> f32 {
                let mut acc: f32[2] = zeros(2)
                add_to(&mut acc, p, 2)
                +/map(acc, q, |l, r| l * r)
            }""",
            {"out", "v", "p", "acc", "l"},
        ),
    ],
)
async def test_values_that_carry_a_gradient_are_marked(editor, text, names):
    document = editor.open(text)
    assert await document.errors() == []
    assert await carriers(document, names) == names


async def test_marks_outlast_an_error_and_then_follow_the_edit(editor):
    document = editor.open(EXAMPLE + "@grad(a) fn d(a: f32) -> f32 = a")
    assert await carriers(document, {"err"}) == {"w", "pred", "err", "a"}
    document.replace("let err", "let new = gone\nlet err")
    document.replace("(a) fn d(a: f32) -> f32 = a", "(b) fn d(b: f32) -> f32 = b")
    assert await carriers(document, {"b"}) == {"w", "pred", "err", "b"}
    assert "is unknown: the source has errors" in await document.hover("err =")
    document.replace("gone\nlet err = pred", "pred * 2\nlet err = new")
    assert await carriers(document, {"new"}) == {"w", "pred", "new", "err", "b"}


async def test_an_editor_that_cannot_be_told_to_refresh_gets_marks_at_once(tmp_path):
    capabilities = vscode()
    capabilities.workspace.semantic_tokens = None
    async with started(capabilities, tmp_path) as editor:
        assert await carriers(editor.open(EXAMPLE), {"err"}) == {"w", "pred", "err"}


async def test_a_derivative_in_another_open_file_counts(editor):
    losses = editor.open(LOSS, "losses.esq")
    editor.open("import losses\n" + GRADIENT.replace("= loss", "= losses.loss"))
    assert await carriers(losses, {"err"}) == {"w", "pred", "err"}
    assert "let d_err" in await losses.hover("err =")


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Show CEIR", "fn dloss_dw"),
        ("Show optimised CEIR", "fn dloss_dw"),
        ("Show LLVM IR", "fmul"),
        ("Show assembly", "ret"),
    ],
)
async def test_further_views(editor, title, expected):
    document = editor.open(EXAMPLE)
    await editor.execute((await document.actions("@grad"))[title].command)
    (shown,) = editor.client.shown_documents
    assert expected in await editor.content(shown.uri)


async def test_show_gradient_in_a_loss_finds_its_derivative(editor):
    document = editor.open(EXAMPLE + "fn other() -> f32 = 1")
    uri = await editor.execute("showView", document.uri, document.at("let err"), "gradient")
    assert uri.endswith("/model.esq/dloss_dw.grad.esq")
    with pytest.raises(JsonRpcException, match="no derivative"):
        await editor.execute("showView", document.uri, "other", "gradient")
