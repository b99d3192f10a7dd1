"""Definitions, references, symbols, structure, colours and formatting."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from lsprotocol import types as lsp

from esque.frontend.resolve.builtins import BUILTINS
from support.editor import EXAMPLE, LOSS

pytestmark = pytest.mark.asyncio(loop_scope="session")

LAYERS = """struct Dense[N] { w: f32[N] }
enum Tree { Leaf(f32), Empty }
fn apply[N](d: Dense[N], x: f32[N]) -> f32 = dot(d.w, x)
"""
MAIN = """import layers
# Twice.
# Really.
fn twice(d: layers.Dense[2], x: f32[2]) -> f32 {
    let y = layers.apply(d, x)  # the first
    y + layers.apply(d, d.w)
}
"""


@pytest.mark.parametrize(
    ("where", "file", "line", "name"),
    [
        ("y + ", "model.esq", 4, "y"),
        ("apply(d, x)", "layers.esq", 2, "apply"),
        ("d.‸w", "layers.esq", 0, "w"),
        ("layers.‸Dense", "layers.esq", 0, "Dense"),
        ("import ‸layers", "layers.esq", 0, ""),
    ],
)
async def test_definition(editor, where, file, line, name):
    editor.open(LAYERS, "layers.esq")
    found = await editor.open(MAIN).ask("definition", where)
    assert found.uri.endswith(file) and found.range.start.line == line
    assert editor.documents[found.uri].of(found.range) == name


async def test_definition_in_the_prelude(editor):
    found = await editor.open(LAYERS).ask("definition", "dot(")
    text = Path(unquote(urlsplit(found.uri).path)).read_text(encoding="utf-8")
    prelude = editor.open(text, uri=found.uri)
    assert prelude.of(found.range) == "dot"
    assert await prelude.errors() == []


async def test_definition_of_each_builtin_is_its_row(editor):
    document = editor.open("fn f() -> unit {\n" + "".join(f" {n};\n" for n in BUILTINS) + "}")
    for name, builtin in BUILTINS.items():
        found = await document.ask("definition", f" ‸{name};")
        lines = Path(unquote(urlsplit(found.uri).path)).read_text(encoding="utf-8").splitlines()
        start = found.range.start
        assert lines[start.line][start.character :].startswith(builtin.signature)


async def test_references_reach_files_that_are_not_open(editor):
    main = editor.write("model.esq", MAIN)
    editor.write("other.esq", "fn apply() -> f32 = apply()")
    layers = editor.open(LAYERS, "layers.esq")
    for included, expected in ((True, [layers.uri, main, main]), (False, [main, main])):
        found = await layers.ask("references", "apply", context=lsp.ReferenceContext(included))
        assert [each.uri for each in found] == expected


async def test_highlights_respect_shadowing(editor):
    document = editor.open("@grad(x) fn f(‸x: f32) -> f32 { let x = x * x\n x }")
    found = await document.ask("documentHighlight", 0)
    assert [(h.range.start.character, h.kind) for h in found] == [(6, 2), (14, 3), (39, 2), (43, 2)]


async def test_document_symbols(editor):
    found = await editor.open(LAYERS).ask("documentSymbol")
    assert [(s.name, s.kind, [c.name for c in s.children or ()]) for s in found] == [
        ("Dense", lsp.SymbolKind.Struct, ["w"]),
        ("Tree", lsp.SymbolKind.Enum, ["Leaf", "Empty"]),
        ("apply", lsp.SymbolKind.Function, []),
    ]


async def test_workspace_symbols_in_several_folders(editor, tmp_path_factory):
    async def found():
        symbols = await editor.request(lsp.WORKSPACE_SYMBOL, lsp.WorkspaceSymbolParams("aply"))
        return [symbol.name for symbol in symbols]

    editor.write("deep/layers.esq", LAYERS)
    second = tmp_path_factory.mktemp("second")
    (second / "more.esq").write_text("fn apply_more() -> f32 = 1")
    editor.change_folders(added=[second])
    assert await found() == ["apply", "apply_more"]
    editor.change_folders(removed=[second])
    assert await found() == ["apply"]


async def test_call_hierarchy(editor):
    main, layers = editor.open(MAIN), editor.open(LAYERS, "layers.esq")
    (item,) = await layers.ask("prepareCallHierarchy", "apply")
    (caller,) = await editor.request(
        lsp.CALL_HIERARCHY_INCOMING_CALLS, lsp.CallHierarchyIncomingCallsParams(item)
    )
    assert caller.from_.name == "twice"
    assert [main.of(range) for range in caller.from_ranges] == ["apply", "apply"]
    (callee,) = await editor.request(
        lsp.CALL_HIERARCHY_OUTGOING_CALLS, lsp.CallHierarchyOutgoingCallsParams(item)
    )
    assert callee.to.name == "dot"


async def test_folding(editor):
    text = "import a\n" + MAIN + "fn g() -> f32[2] =\n    [\n  1,\n  2,\n    ]\n"
    found = await editor.open(text).ask("foldingRange")
    assert [(each.start_line, each.end_line, each.kind) for each in found] == [
        (0, 1, "imports"), (2, 3, "comment"), (4, 6, None), (8, 11, None), (9, 11, None),
    ]  # fmt: skip


async def test_selection_grows_by_expressions(editor):
    document = editor.open(EXAMPLE)
    (found,) = await document.ask("selectionRange", positions=[document.at("w .* x")])
    grown = []
    while found:
        grown.append(document.of(found.range))
        found = found.parent
    assert grown[:5] == ["w", "w .* x", "(w .* x)", "+/(w .* x)", "let pred = +/(w .* x)"]
    assert grown[-2:] == [LOSS.strip(), EXAMPLE]


async def test_semantic_tokens(editor):
    editor.write("layers.esq", LAYERS)
    document = editor.open(MAIN + "/* two\nlines */ @io fn dim[N](dim: f32[N]) -> f32 = 1.5")
    found = {(text, type) for text, type, _ in await document.tokens()}
    assert found >= {
        ("layers", "namespace"), ("Dense", "struct"), ("apply", "function"), ("d", "parameter"),
        ("y", "variable"), ("w", "property"), ("N", "typeParameter"), ("f32", "type"),
        ("import", "keyword"), ("dim", "parameter"), ("@io", "decorator"), ("1.5", "number"),
        ("# the first", "comment"), ("/* two", "comment"), ("lines */", "comment"),
    }  # fmt: skip
    part = await document.tokens(lsp.Range(document.at("let y"), document.at("y + ")))
    assert "twice" in [text for text, _, _ in part] and len(part) < len(await document.tokens())


async def test_formatting(editor):
    async def edits():
        return await document.ask("formatting", options=lsp.FormattingOptions(4, True))

    document = editor.open("fn f(x:f32)->f32{\r\nx*x # square\r\n}")
    document.apply(await edits())
    assert document.text == "fn f(x: f32) -> f32 {\r\n    x * x # square\r\n}\r\n"
    assert not await edits()
    document.set("fn f(x:f32)->f32{ x* }")
    assert not await edits()
