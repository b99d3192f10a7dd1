"""The run-time library in `support/`, as text for a module of its own or to paste into one."""

from __future__ import annotations

import re
from functools import cache

from esque import errors
from esque.llvm.code import quoted
from esque.llvm.module import support_file
from esque.llvm.target import Target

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


def _threads(target: Target) -> str:
    return support_file("threads") + support_file("macos" if target.is_apple else "linux")


def embedded(target: Target) -> str:
    """The library for a module that exports none of it."""
    return _EXPORTED.sub(r"define internal \1 {", _core() + _threads(target))


def for_python(target: Target) -> str:
    """The module that all code compiled in memory shares."""
    object_bytes = f"@object_bytes = private constant i64 {object.__basicsize__}\n"
    files = map(support_file, ("context", "inline", "python"))
    return "\n".join([*files, _core(), _threads(target), object_bytes])


@cache
def declarations(target: Target) -> str:
    """Declares what `for_python` defines."""
    headers = _EXPORTED.findall(for_python(target))
    return "".join(f"declare {header}\n" for header in headers)


def exports(target: Target) -> list[str]:
    return re.findall(r"@(\w+)\(", declarations(target))


def names() -> list[str]:
    """Every global name that the library defines or uses, on any system."""
    files = (*_CORE, "threads", "linux", "macos", "c")
    return re.findall(r"@(\w+)", "".join(map(support_file, files)))
