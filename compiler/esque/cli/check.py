"""`esque check`."""

from __future__ import annotations

import os
import sys
import time
from argparse import Namespace

from esque.base.stack import with_big_stack
from esque.base.wording import counted
from esque.cli import formats, terminal
from esque.cli.files import find_sources
from esque.cli.terminal import Status, UsageError
from esque.semantics import Semantics, diagnostics
from esque.semantics.database import spelt_import

_POLL_SECONDS = 0.2


def main(options: Namespace) -> Status:
    db, files = Semantics(), find_sources(options.paths)
    if options.watch:
        _watch(db, files, options)
    return Status.OK if _check(db, files, options) else Status.ERRORS


def _check(db: Semantics, files: list[str], options: Namespace) -> bool:
    colour = formats.wants_colour(options.format)
    with terminal.progress(f"checking {counted(len(files), 'file')}"):
        problems = with_big_stack(diagnostics.of_program, db, files, colour)
    return formats.report(problems, options.format, options.deny_warnings)


def _watch(db: Semantics, files: list[str], options: Namespace) -> None:
    """Polls, so that it works the same on every system and with editors that save by renaming."""
    seen: dict[str, object] = {}
    missing = reported = ""
    while True:
        now = {path: _stamp(path) for path in with_big_stack(_watched, db, files)}
        if (now, missing) != (seen, reported):
            for path in seen.keys() | now.keys():
                db.reload(path)
            seen, reported = now, missing
            if terminal.is_terminal(sys.stderr):
                terminal.say("\x1b[H\x1b[2J")
            verdict = "No errors" if _check(db, files, options) else "Failed"
            verdict = f"Failed: {missing}" if missing else verdict
            terminal.say(f"[{time.strftime('%X')}] {verdict}. Watching for changes; Ctrl-C stops.")
        time.sleep(_POLL_SECONDS)
        try:
            files, missing = find_sources(options.paths), ""
        except (UsageError, OSError) as error:  # a file is being saved, or has gone
            files, missing = [file for file in files if os.path.exists(file)], str(error)


def _watched(db: Semantics, files: list[str]) -> list[str]:
    """The files, what they import, and where an import that is missing would appear."""
    modules = db.all_modules(files)
    return modules + [spelt_import(m, parts) for m in modules for parts in db.imports(m).values()]


def _stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_mtime_ns, status.st_size, status.st_ino
