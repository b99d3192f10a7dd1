"""The `esque` command. Each subcommand is a module, imported only when it is the one asked for."""

from __future__ import annotations

import gc
import importlib
import io
import os
import signal
import sys
from argparse import Namespace
from collections.abc import Callable, Sequence
from contextlib import ExitStack

from esque.cli import terminal
from esque.cli.arguments import parse
from esque.cli.terminal import Failure, Status
from esque.errors import RunError


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. Without `argv`, this is the whole process."""
    if argv is not None:
        return _guarded(_dispatch, argv)
    _set_up_process()
    status = _guarded(_dispatch, sys.argv[1:])
    if status in (Status.INTERRUPTED, Status.TERMINATED, Status.ERRORS):
        # Leave at once: a thread may still be compiling, and standard output may be unwritable.
        os._exit(status)
    gc.freeze()  # or Python would look through all of it once more, only to exit
    return status


def _set_up_process() -> None:
    # The compiler builds many small objects and frees few, so frequent collections only cost time.
    gc.set_threshold(100_000, 20, 20)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(Status.TERMINATED))  # so as to tidy up
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for name in ("stdout", "stderr"):
        if (stream := getattr(sys, name)) is None:  # closed by whoever started us
            setattr(sys, name, io.StringIO())
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _dispatch(argv: Sequence[str]) -> int:
    command, options = parse(argv)
    with ExitStack() as stack:
        if getattr(options, "format", None) == "github":
            from esque.cli import github

            # What `build` prints is its product, which must stay as it is.
            for descriptor in (2,) if command == "build" else (1, 2):
                stack.enter_context(github.only_annotations_as_commands(descriptor))
        return _guarded(_run, command, options)


def _run(command: str, options: Namespace) -> int:
    try:
        return int(importlib.import_module(f"esque.cli.{command}").main(options))
    finally:
        sys.stdout.flush()


def _guarded(work: Callable[..., int], *args: object) -> int:
    """Turns whatever goes wrong into a message and a status."""
    try:
        return work(*args)
    except SystemExit as stop:  # from argparse, or on SIGTERM
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except BrokenPipeError:
        return Status.ERRORS
    except Failure as failure:
        if message := str(failure):
            terminal.error(message)
        return failure.status
    except RunError as error:
        from esque.semantics.diagnostics import describe_run_error

        terminal.error(describe_run_error(error))
        return Status.RUN_ERROR
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        terminal.error(f"{place}{error.strerror or error}")
        return Status.ERRORS
    except MemoryError:
        terminal.error("out of memory")
        return Status.ERRORS
    except Exception as fault:
        if os.environ.get("ESQUE_TRACEBACK"):
            raise
        terminal.error(_describe_fault(fault))
        return Status.FAULT


def _describe_fault(fault: Exception) -> str:
    import traceback

    from esque import __version__

    *_, (frame, line) = traceback.walk_tb(fault.__traceback__)
    summary = str(fault).strip().partition("\n")[0][:300]
    return (
        f"a fault in the compiler: {type(fault).__name__}: {summary}\n"
        f"  in {frame.f_globals.get('__name__')}, line {line} (esque {__version__})\n"
        "  This is a bug in esque, not in your program. Please report it with the file;\n"
        "  ESQUE_TRACEBACK=1 shows the details."
    )
