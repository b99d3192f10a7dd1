"""The LSP side of the server.

The event loop only passes messages. All analysis is done by one `worker` thread, which owns the
`session`: the database and the open documents. `reading` and `editing` answer requests there,
`commands` carries out commands, and `publishing` keeps the editor up to date after a change.
"""

from __future__ import annotations

import gc
import os
import sys

from esque_lsp.shell import commands, editing, lifecycle, reading
from esque_lsp.shell.server import Server


def serve(client_pid: int | None = None) -> int:
    """Returns the exit status."""
    # The protocol gets standard output to itself, so a stray print cannot break the stream.
    stream = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    # The event loop should not wait long for the worker to let go of the interpreter.
    sys.setswitchinterval(0.001)
    # Analysis makes many objects that live on, which frequent collections would only go over.
    gc.set_threshold(20_000, 10, 10)
    gc.freeze()
    server = Server(client_pid)
    for module in (lifecycle, reading, editing, commands):
        module.routes.install(server)
    server.protocol.fm.commands.update(commands.COMMANDS)  # which only advertises them
    try:
        server.start_io(sys.stdin.buffer, stream)
    finally:
        server.clean_up()
    return 0 if server.is_shut_down else 1
