"""The actions that write declarations. What they write must check, and mean the same."""

import numpy as np
import pytest
from lsprotocol import types as lsp

import esque
from support.editor import EXAMPLE, LOSS

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def perform(document, where, title):
    action = (await document.actions(where))[title]
    if action.edit is None:
        action = await document.editor.request(lsp.CODE_ACTION_RESOLVE, action)
    document.editor.apply(action.edit)
    assert await document.errors() == []


async def test_write_the_gradient(editor):
    document = editor.open(LOSS)
    offered = await document.actions("x: f32[N]", only=["refactor"])
    assert [title for title in offered if "gradient" in title] == [
        "Write the gradient of `loss` for `x`",
        "Write the gradient of `loss` for `w, x, y`",
    ]
    await perform(document, "loss", "Write the gradient of `loss` for `w`")
    assert document.text == EXAMPLE
    await perform(document, "loss", "Write the gradient of `loss` for `w`")
    assert "fn dloss_dw_2[" in document.text


async def test_a_written_gradient_passes_on_what_cannot_be_inferred(editor):
    document = editor.open("fn f[T: Float, K](x: T) -> T = x * K  # scales\r\n")
    await perform(document, "f[", "Write the gradient of `f` for `x`")
    assert document.text.endswith(
        "# scales\r\n\r\n@grad(x)\r\nfn df_dx[T: Float, K](x: T) -> T = f[T, K](x)\r\n"
    )


@pytest.mark.parametrize("text", ["fn f(n: i32) -> i32 = n", "@io fn f(x: f32) -> f32 = print(x)"])
async def test_nothing_is_offered_that_would_not_check(editor, text):
    assert await editor.open(text).actions("f(", only=["refactor"]) == {}


@pytest.mark.parametrize("where", ["fn ‸loss", "fn ‸dloss_dw"])
async def test_update_after_the_loss_changes(editor, where):
    document = editor.open(EXAMPLE)
    assert not any("Update" in title for title in await document.actions(where))
    document.replace("(w: f32[N], x: f32[N], y: f32)", "(w: f32[N], x: f32[N], y: f32, _k: i32)")
    await perform(document, where, "Update `dloss_dw` to match `loss`")
    assert document.text.endswith("y: f32, _k: i32) -> f32[N] = loss(w, x, y, _k)\n")


async def test_update_names_another_module_s_types(editor):
    editor.write("m.esq", "struct P { a: f64 }\nfn loss(p: P) -> f64 = p.a * p.a")
    document = editor.open("import m\n@value_and_grad(w) fn d(w: f32) -> (f32, f32) = m.loss(w)")
    await perform(document, "fn d", "Update `d` to match `m.loss`")
    assert document.text.endswith("@value_and_grad(p) fn d(p: m.P) -> (f64, m.P) = m.loss(p)")


async def test_update_drops_a_parameter_that_the_loss_has_lost(editor):
    text = "fn l(w: f32) -> f32 = w * w\n@grad(w, b) fn d(w: f32, b: f32) -> (f32, f32) = l(w, b)"
    await perform(document := editor.open(text), "fn d", "Update `d` to match `l`")
    assert document.text.endswith("@grad(w) fn d(w: f32) -> f32 = l(w)")


async def test_a_derivative_over_any_differentiable_has_no_one_source(editor):
    document = editor.open("@grad(p) fn d[D: Differentiable](p: D) -> D = sum(p .* p)")
    assert await document.actions("@grad", only=["refactor"]) == {}


async def test_a_rule_skeleton(editor):
    document = editor.open(LOSS)
    await perform(document, "loss", "Write a `@custom_vjp` skeleton for `loss`")
    assert "y: f32, result: f32, dresult: f32" in " ".join(document.text.split())
    assert not any("skeleton" in title for title in await document.actions("loss"))


@pytest.mark.parametrize(
    "text",
    [
        "@grad(x) fn d(x: f32[2]) -> f32[2] = +/(x .* x .* x)\nfn use() -> f32[2] = d([1, 2])",
        "dim B = 2\n@grad(x) fn d(x: f32[B]) -> f32[B] = +/(x .* x)\n"
        "fn use() -> f32[B] = d([1, 2] as f32[B])",
        "@grad(a) @grad(b) fn d(a: f32, b: f32) -> f32 = a * b * b\n"
        "fn use() -> f32 = d_a(2, 3) + d_b(2, 3)",
        "fn cos(x: f32) -> f32 = 7\n@grad(x) fn d(x: f32) -> f32 = sin(x)\nfn use() -> f32 = d(1)",
        """import trees
        enum Tree { Unrelated }
        fn total(t: trees.Tree, k: f32) -> f32 = match t {
            trees.Tree.Leaf(p) => p.v * k
            trees.Tree.Pair(l, r) => tanh(total(l, k)) * total(r, k)
        }
        @grad(k) fn d(t: trees.Tree, k: f32) -> f32 = total(t, k)
        fn use() -> f32 = d(trees.Pair(trees.Leaf(trees.P(1)), trees.Leaf(trees.P(2))), 0.5)""",
    ],
)  # fmt: skip
async def test_replace_a_derivative_with_its_source(editor, text):
    def value():
        editor.write("model.esq", document.text)
        return esque.load(editor.folder / "model.esq").use()

    editor.write("trees.esq", "struct P { v: f32 }\nenum Tree { Leaf(P), Pair(Tree, Tree) }")
    document = editor.open(text)
    before = value()
    await perform(document, "@grad", "Replace `d` with its source")
    assert "@grad" not in document.text
    np.testing.assert_allclose(value(), before, rtol=1e-6)


RULED = """
const SCALE = 2.5
const ONES = [1.0, 1.0]
{size} N = 2
struct P {{ v: f32[N], k: f32 }}
fn rounded(p: P) -> f32[N] = round(p.v) .* p.k
@custom_vjp(rounded)
fn rounded_back(p: P, y: f32[N], dy: f32[N]) -> P = P(dy .* p.k, 0)
# The slope.
@grad(x)  # in x
fn d(x: f32[N], k: f32) -> f32[N] {{
    let y = rounded(P(x, k))  # straight through
    SCALE * sum(y .* y .* y) * ONES[1]
}}
fn use() -> f32[N] = grad(|x| sum(d(x, 2)), [1.2, 2.7] as f32[N])
"""


@pytest.mark.parametrize("size", ["const", "dim"])
async def test_the_source_keeps_rules_constants_and_comments(editor, size):
    document = editor.open(RULED.format(size=size))
    await perform(document, "@grad", "Replace `d` with its source")
    np.testing.assert_allclose(esque.compile(document.text).use(), [120, 360])
    np.testing.assert_allclose(esque.compile(document.text.replace("2.5", "5")).use(), [240, 720])
    assert document.text.count("round(") == document.text.count("[1.0, 1.0]") == 1
    for kept in ("# The slope.", "# in x", "# straight through", "fn d(x: f32[N], k: f32)"):
        assert kept in document.text


async def test_an_unused_name_is_not_changed_to_one_in_use(editor):
    document = editor.open("fn f(_a: f32) -> f32 { let a = 1\n _a }")
    assert await document.actions("a = 1", only=["quickfix"]) == {}
