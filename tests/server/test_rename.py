"""Rename. In each text, `§` is where the name stands."""

import pytest
from pygls.exceptions import JsonRpcException

from support.editor import until

pytestmark = pytest.mark.asyncio(loop_scope="session")

STACKED = """@grad(w) @grad(b)
fn d(w: f32, b: f32) -> f32 = w * b
fn use() -> f32 = d_w(1, 2) + d_b(1, 2)
"""


async def rename(document, where, name):
    document.editor.apply(await document.ask("rename", where, new_name=name))


@pytest.mark.parametrize(
    ("old", "text"),
    [
        ("w", "@grad(§) fn d(§: f32) -> f32 { let w = § * §  # w\n w }"),
        ("N", "fn f[§](x: f32[§ + 1]) -> f32[§] = tabulate(§, |i| x[i])\n"
              "fn g[N](x: f32[N]) -> f32 = +/x"),
        ("f", "fn §(x: f32) -> f32 = x\n"
              "@custom_vjp(§) fn b(x: f32, y: f32, dy: f32) -> f32 = dy |> §"),
        ("w", "struct S { §: f32 }\nfn f(w: f32) -> f32 = S(§: w).§"),
        ("A", "enum E { §(f32), B }\nfn f() -> f32 = match E.§(1) { §(x) => x, B => 0 }"),
        ("E", "enum § { A, B }\nfn f(e: §) -> § = match e { §.A => §.B, _ => e }"),
        ("K", "const § = 2\nfn f(x: f32[§]) -> f32 = x[§ - 1] * § + sum(x[0..§])"),
        ("B", "dim § = 2\nfn f(x: f32[§, 3]) -> f32[3] = +/[axis=§] x"),
        ("T", "fn f[§: Float](x: §) -> § = x + 1 as §"),
        ("s", "kernel f(n: i32) -> i32 { let mut § = 0\n for i in 0..n { § += i }\n § }"),
        ("n", "fn f(§: i32) -> f32[§] = zeros(§)"),
        ("g", "fn §(a: f32, b: f32) -> f32 = a + b\nfn f(v: f32[2]) -> f32 = §/v + fold(0, §, v)"),
    ],
)  # fmt: skip
async def test_rename(editor, old, text):
    document = editor.open(text.replace("§", f"‸{old}"))
    assert await document.errors() == []
    assert document.of(await document.ask("prepareRename", 0)) == old
    await rename(document, -1, "θ2")
    assert document.text == text.replace("§", "θ2")
    assert await document.errors() == []


async def test_across_files_open_or_not(editor):
    text = "import layers\nfn f() -> f32 = layers.one()"
    closed = editor.write("closed.esq", text)
    main, layers = editor.open(text), editor.open("fn one() -> f32 = 1", "layers.esq")
    edit = await main.ask("rename", "one", new_name="unit_value")
    versions = {c.text_document.uri: c.text_document.version for c in edit.document_changes}
    assert versions == {closed: None, main.uri: 1, layers.uri: 1}


async def test_generated_names_follow(editor):
    document = editor.open(STACKED)
    await rename(document, "w: f32", "weight")
    await rename(document, "fn ‸d", "slope")
    assert "slope_weight(1, 2) + slope_b(1, 2)" in document.text
    assert await document.errors() == []


@pytest.mark.parametrize(("where", "pair"), [("x: f32", "v = dx"), ("dx: f32", "x = v")])
async def test_a_tangent_stays_paired(editor, where, pair):
    document = editor.open("@jvp(x) fn f(x: f32, dx: f32) -> f32 = x * x")
    await rename(document, where, "v")
    assert document.text.startswith(f"@jvp({pair})")
    assert await document.errors() == []


@pytest.mark.parametrize(
    ("text", "name", "why"),
    [
        ("fn f(‸a: f32, b: f32) -> f32 = a", "b", "already declared"),
        ("fn f[N](‸a: f32[N]) -> f32 = +/a", "N", "already declared"),
        ("fn f(‸a: f32) -> f32 { let b = 1\n a }", "b", "already declared"),
        ("fn f(a: f32) -> f32 { let ‸b = 1\n a + b }", "a", "would be hidden"),
        ("const K = 1\nfn f(‸a: f32) -> f32 = a * K", "K", "would be hidden"),
        ("fn f() -> f32 { let (‸a, b) = (1.0, 2.0)\n b }", "b", "already declared"),
        ("fn ‸f() -> f32 = 1\nfn g() -> f32 = 2", "g", "already declared"),
        ("fn ‸f() -> f32 = 1\nfn g() -> f32 = exp(2)", "exp", "from the library"),
        ("const ‸K = 1\nfn g(a: i32) -> i32 = K", "a", "a local name"),
        ("struct S { ‸a: f32, b: f32 }", "b", "already a field"),
        ("struct ‸S { a: f32 }", "f32", "built-in type"),
        ("enum E { A, B }\nfn f(e: E) -> i32 = match e { ‸x => 1 }", "A", "a variant"),
        (STACKED.replace("w: f32", "‸w: f32") + "fn d_v() -> f32 = 1", "v", "`d_v` is already"),
        (STACKED.replace("d_w", "‸d_w"), "other", "rename one of those"),
        ("fn f() -> f32 = ‸exp(1)", "g", "part of the library"),
        ("fn f() -> f32 = ‸relu(1.0)", "g", "part of the library"),
        (
            "const ‸PAD = 0\nfn f(x: i32) -> i32 = match x { 1 => 10, n => n + 1 }",
            "n",
            "match instead",
        ),
        (
            "const PAD = 0\nfn f(x: i32) -> i32 = match x { 1 => 10, ‸n => 1 }",
            "PAD",
            "match instead",
        ),
        (
            "fn ‸g(a: f64, b: f64) -> f64 = a\nfn f(v: f64[2]) -> f64 = max/v",
            "max",
            "from the library",
        ),
        ("fn f(‸a: f32, m: f32[2]) -> f32 = +/[a] -m[0]", "keep", "keep"),
        ("fn ‸g(x: f32) -> f32 = x\nfn f(v: f32[2]) -> f32 = nope(v, g)", "h", "model.esq:2"),
        ("fn ‸g(x: f32) -> f32 = x\nfn f(x: f32) -> f32 = x.T.g()", "h", "not every use"),
        ("struct S { ‸a: f32 }\nfn g() -> Nope = 1\nfn f() -> f32 = g().a", "b", "model.esq:3"),
        ("fn ‸f() -> f32 = 1", "let", "not a valid name"),
        ("fn ‸f() -> f32 = 1", "a b", "not a valid name"),
    ],
)
async def test_refusals(editor, text, name, why):
    with pytest.raises(JsonRpcException, match=why):
        await editor.open(text).ask("rename", 0, new_name=name)


async def test_harmless_shadowing_is_allowed(editor):
    document = editor.open("fn f(a: f32) -> f32 { let ‸b = a * 2\n b }")
    await rename(document, 0, "a")
    assert document.text == "fn f(a: f32) -> f32 { let a = a * 2\n a }"


async def test_an_error_that_hides_no_use_does_not_matter(editor):
    document = editor.open("fn ‸g(x: f32) -> f32 = x\nfn f() -> i32 = g(1) + nope")
    await rename(document, 0, "h")
    assert document.text == "fn h(x: f32) -> f32 = x\nfn f() -> i32 = h(1) + nope"


@pytest.mark.parametrize("opened", ["shared/layers.esq", "a/lib/layers.esq"])
async def test_across_projects_that_link_to_one_folder(editor, opened):
    text = "fn one() -> f32 = 1"
    editor.write("shared/layers.esq", text)
    users = set()
    for project in "ab":
        users.add(
            editor.write(f"{project}/m.esq", "import lib.layers\nfn f() -> f32 = layers.one()")
        )
        (editor.folder / project / "lib").symlink_to("../shared")
    layers = editor.open(text, opened)
    edit = await layers.ask("rename", "one", new_name="two")
    assert {change.text_document.uri for change in edit.document_changes} == {*users, layers.uri}


async def test_a_name_from_outside_the_workspace_gets_a_warning(editor, tmp_path_factory):
    (shared := tmp_path_factory.mktemp("shared")).joinpath("m.esq").write_text("const A = 1")
    (editor.folder / "lib").symlink_to(shared)
    await editor.open("import lib.m\nconst B = m.A").ask("rename", "A", new_name="C")
    await until(lambda: editor.client.messages)
    assert "outside the workspace" in editor.client.messages[0].message


async def test_a_file_that_is_open_by_two_paths_keeps_each_text(editor):
    text = "fn one() -> f32 = 1"
    editor.write("real/m.esq", text)
    (editor.folder / "link").symlink_to("real")
    first, second = editor.open(text, "real/m.esq"), editor.open(text, "link/m.esq")
    second.replace("fn one", "\n\nfn one")
    await rename(first, "one", "two")
    assert (first.text, second.text) == (text.replace("one", "two"), f"\n\n{text}")
