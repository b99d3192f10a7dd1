"""Most tests share one server, each in a workspace folder of its own."""

import pytest_asyncio

from support.editor import started, vscode


@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def shared_editor():
    async with started(vscode()) as editor:
        yield editor


@pytest_asyncio.fixture(loop_scope="session")
async def editor(shared_editor, tmp_path):
    editor, client = shared_editor, shared_editor.client
    editor.folder = tmp_path
    editor.change_folders(added=[tmp_path])
    for seen in (editor.refreshed, client.shown_documents, client.messages, client.log_messages):
        seen.clear()
    yield editor
    for document in list(editor.documents.values()):
        document.close()
    editor.change_folders(removed=[tmp_path])
    editor.configure()
