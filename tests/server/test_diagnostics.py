"""Diagnostics as you type, and their quick fixes."""

import pytest
from lsprotocol import types as lsp

from support.editor import EXAMPLE, until

pytestmark = pytest.mark.asyncio(loop_scope="session")


async def test_the_example_is_clean(editor):
    assert await editor.open(EXAMPLE).diagnostics() == []


async def test_an_unknown_parameter_is_marked_fixed_and_cleared(editor):
    document = editor.open(EXAMPLE.replace("@grad(w)", "@grad(‸q)"))
    (found,) = await document.diagnostics()
    assert (found.code, document.of(found.range)) == ("E0401", "q")
    assert "`w`, `x` and `y`" in found.message
    (fix,) = (await document.actions(only=["quickfix"])).values()
    assert fix.is_preferred
    editor.apply(fix.edit)
    assert document.text == EXAMPLE
    assert await document.diagnostics() == []


async def test_a_shape_error_links_to_both_sizes(editor):
    document = editor.open("fn f[N, M](a: f32[N], b: f32[M]) -> f32[N] = a .* b")
    (found,) = await document.diagnostics()
    assert [document.of(each.location.range) for each in found.related_information] == ["a", "b"]


async def test_versions_only_rise_and_the_last_is_right(editor):
    document = editor.open(EXAMPLE)
    for _ in range(30):
        document.replace("pred - y", "pred - z")
        document.replace("pred - z", "pred - y")
    document.replace("pred - y", "pred - z")
    assert len(await document.errors()) == 1
    sent = [params for params in editor.published if params.uri == document.uri]
    assert [p.version for p in sent] == sorted({p.version for p in sent})
    assert all(bool(p.diagnostics) == (p.version % 2 == 0) for p in sent)


async def test_closing_clears(editor):
    document = editor.open("fn f() -> f32 = nothing")
    assert await document.errors()
    document.close()
    await until(lambda: not editor.last_published(document.uri).diagnostics)


async def test_unused_names_fade(editor):
    editor.write("layers.esq", "")
    document = editor.open("import layers\nfn f(a: f32, _b: f32) -> f32 { let ‸c = a\n a }")
    found = await document.diagnostics()
    assert {document.of(each.range) for each in found} == {"layers", "c"}
    assert all(each.severity == 4 and list(each.tags) == [1] for each in found)
    editor.apply((await document.actions())["Change to `_c`"].edit)
    assert len(await document.diagnostics()) == 1
    editor.configure(diagnostics={"unusedNames": False})
    await document.diagnostics(lambda found: not found)


async def test_an_unsaved_import_counts_until_it_is_closed(editor):
    editor.write("layers.esq", "fn one() -> f32 = 1")
    main = editor.open("import layers\nfn f() -> f32 = layers.two()")
    assert await main.errors()
    layers = editor.open("fn two() -> f32 = 2", "layers.esq")
    await main.diagnostics(lambda found: not found)
    layers.close()
    await main.diagnostics(bool)


async def test_files_are_created_changed_and_deleted_on_disk(editor):
    def notify(type):
        changes = [lsp.FileEvent(uri, type)]
        editor.client.workspace_did_change_watched_files(lsp.DidChangeWatchedFilesParams(changes))

    assert lsp.WORKSPACE_DID_CHANGE_WATCHED_FILES in [each.method for each in editor.registered]
    main = editor.open("import nn.layers\nfn f() -> f32 = layers.one()")
    assert await main.errors()
    uri = editor.write("nn/layers.esq", "fn one() -> f32 = 1")
    notify(lsp.FileChangeType.Created)
    await main.diagnostics(lambda found: not found)
    editor.write("nn/layers.esq", "fn one() -> f32 = true")
    notify(lsp.FileChangeType.Changed)
    await until(lambda: (last := editor.last_published(uri)) and last.diagnostics)
    (editor.folder / "nn/layers.esq").unlink()
    notify(lsp.FileChangeType.Deleted)
    await main.diagnostics(bool)
    await until(lambda: not editor.last_published(uri).diagnostics)


async def test_a_change_that_no_watcher_reports_is_noticed(editor):
    main = editor.open("import layers\nfn f() -> f32 = layers.one()")
    assert await main.errors()
    editor.write("layers.esq", "fn one() -> f32 = 1")
    await main.diagnostics(lambda found: not found)
