"""Exit statuses, messages, and the things that only a terminal gets: colour and progress."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from enum import IntEnum
from typing import TextIO

RED, GREEN, YELLOW = "1;31", "32", "33"

_QUIET_SECONDS = 0.5  # work that is shorter shows no progress


class Status(IntEnum):
    OK = 0
    ERRORS = 1
    USAGE = 2
    FAULT = 70
    RUN_ERROR = 101
    INTERRUPTED = 130
    TERMINATED = 143


class Failure(Exception):
    """Ends a command. Without a message, the reason has been shown already."""

    status = Status.ERRORS


class UsageError(Failure):
    status = Status.USAGE


def is_terminal(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def has_colour(stream: TextIO) -> bool:
    return is_terminal(stream) and not os.environ.get("NO_COLOR")


def paint(text: str, colour: str, stream: TextIO) -> str:
    return f"\x1b[{colour}m{text}\x1b[0m" if has_colour(stream) else text


def say(message: str) -> None:
    """Everything but a command's product goes to standard error."""
    print(message, file=sys.stderr, flush=True)


def error(message: str) -> None:
    say(f"{paint('error', RED, sys.stderr)}: {message}")


def suggestion(name: str, choices: Iterable[str]) -> str:
    from difflib import get_close_matches

    return "".join(f"did you mean `{near}`?" for near in get_close_matches(name, list(choices), 1))


@contextmanager
def progress(task: str) -> Iterator[None]:
    """Show `task` and its time so far while it runs, and leave no trace of that."""
    if not is_terminal(sys.stderr):
        yield
        return
    done, start = threading.Event(), time.monotonic()

    def show() -> None:
        if done.wait(_QUIET_SECONDS):
            return
        while not done.is_set():
            line = f"\r\x1b[K{task[:60]} ({time.monotonic() - start:.0f} s)"
            print(line, end="", file=sys.stderr, flush=True)
            done.wait(0.5)
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    painter = threading.Thread(target=show, daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()
