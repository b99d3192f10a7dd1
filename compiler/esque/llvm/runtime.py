"""The run-time library in `support/`, as text for a module of its own or to paste into one."""

from __future__ import annotations

import re
from functools import cache

from esque import errors
from esque.llvm.code import quoted
from esque.llvm.module import support_file

_CORE = ("memory", "sums", "text", "calls")
_EXPORTED = re.compile(r"^define (?!internal)(.*) \{$", re.MULTILINE)


def _core() -> str:
    messages = {"out_of_memory": errors.OUT_OF_MEMORY, "stack_overflow": errors.STACK_OVERFLOW}
    templates = {name: text.encode() + b"\0\0" for name, (text,) in messages.items()}
    constants = (
        f"@{name} = private constant [{len(data)} x i8] c{quoted(data)}\n"
        for name, data in templates.items()
    )
    return "\n".join([*map(support_file, _CORE), "".join(constants)])


def embedded() -> str:
    """The library for a module that exports none of it."""
    return _EXPORTED.sub(r"define internal \1 {", _core())


def for_python() -> str:
    """The module that all code compiled in memory shares."""
    object_bytes = f"@object_bytes = private constant i64 {object.__basicsize__}\n"
    files = map(support_file, ("context", "inline", "python"))
    return "\n".join([*files, _core(), object_bytes])


@cache
def declarations() -> str:
    """Declares what `for_python` defines."""
    headers = _EXPORTED.findall(for_python())
    return "".join(f"declare {header}\n" for header in headers)


def exports() -> list[str]:
    return re.findall(r"@(\w+)\(", declarations())
