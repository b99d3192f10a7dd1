"""Runs users' code: on request, in a process that can be killed, from a copy of the buffers."""

from __future__ import annotations

import asyncio
import codecs
import os
import sys
import tempfile
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

from lsprotocol import types as lsp

from esque.semantics.refactor import Refused
from esque.semantics.runnables import Snapshot
from esque_lsp.shell.server import Server

# A program may print for ever. Past this, its output is read and dropped.
_MOST_CHARACTERS = 1_000_000


class Finished(NamedTuple):
    status: int
    output: str  # standard output, if it was captured
    shown: str  # all else that it printed
    localise: Callable[[str], str]  # puts the real folder in place of the copy's


async def run(
    server: Server, title: str, program: Snapshot, words: list[str], captures: bool = False
) -> Finished | None:
    """Runs `esque WORDS FILE`. None if the user cancels."""
    if not server.session.client.is_trusted:
        raise Refused("code runs only in a trusted workspace")
    async with _progress(server, title) as cancelled:
        work = asyncio.ensure_future(_run(server, program, words, captures))
        try:
            await asyncio.wait([work, cancelled], return_when=asyncio.FIRST_COMPLETED)
            return work.result() if work.done() else None
        finally:
            work.cancel()
            await asyncio.wait([work])


@asynccontextmanager
async def _progress(server: Server, title: str) -> AsyncIterator[asyncio.Future[Any]]:
    """Gives a future that is done once the user cancels."""
    if not server.session.client.can("window.work_done_progress"):
        yield asyncio.Future()
        return
    progress, token = server.work_done_progress, uuid.uuid4().hex
    await progress.create_async(token)
    progress.begin(token, lsp.WorkDoneProgressBegin(title=title, cancellable=True))
    try:
        yield asyncio.wrap_future(progress.tokens[token])
    finally:
        progress.end(token, lsp.WorkDoneProgressEnd())


async def _run(server: Server, program: Snapshot, words: list[str], captures: bool) -> Finished:
    scratch = tempfile.TemporaryDirectory(prefix="esque-run-", ignore_cleanup_errors=True)
    with scratch:
        folder = os.path.realpath(scratch.name)
        _write(program, folder)
        entry = os.path.join(os.curdir, next(iter(program.texts)))
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-P", "-m", "esque", *words, entry),
            cwd=folder,
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE if captures else asyncio.subprocess.STDOUT,
        )

        def stop() -> None:
            with suppress(ProcessLookupError):
                process.kill()
            scratch.cleanup()

        def localise(text: str) -> str:
            return text.replace(folder, program.folder)

        server.on_exit.add(stop)
        try:
            assert process.stdout
            shown = _relay(server, process.stderr or process.stdout, localise)
            output, text = await asyncio.gather(process.stdout.read(-1 if captures else 0), shown)
            return Finished(await process.wait(), output.decode(errors="replace"), text, localise)
        finally:
            server.on_exit.discard(stop)
            stop()
            await process.communicate()  # it is not reaped until its output has been read


def _write(program: Snapshot, folder: str) -> None:
    for name, text in program.texts.items():
        os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
        with open(path, "wb") as file:
            file.write(text.encode("utf-8", "replace"))
    for name, target in program.links.items():
        os.makedirs(os.path.dirname(path := os.path.join(folder, name)), exist_ok=True)
        os.symlink(os.path.join(folder, target), path)


async def _relay(
    server: Server, stream: asyncio.StreamReader, localise: Callable[[str], str]
) -> str:
    """Shows what the program prints as it comes, and returns it."""
    decoder, shown = codecs.getincrementaldecoder("utf-8")("replace"), ""
    while data := await stream.read(1 << 16):
        if len(shown) < _MOST_CHARACTERS and (text := localise(decoder.decode(data))):
            text += "\n[the rest is not shown]\n" * (len(shown) + len(text) >= _MOST_CHARACTERS)
            if server.session.client.setting("showsOutput", False):
                server.protocol.notify("esque/output", {"text": text, "isFirst": not shown})
            else:
                server.window_log_message(lsp.LogMessageParams(lsp.MessageType.Log, text))
            shown += text
    return shown
