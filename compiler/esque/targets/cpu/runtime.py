"""The run-time library in `support/`, as modules of its own or as text to paste into one.

A cold start pays for compiling it, so only the functions marked `hot` are optimised.
"""

from __future__ import annotations

import re
from functools import cache

from esque import errors
from esque.targets.cpu.code import quoted
from esque.targets.cpu.module import support_file
from esque.targets.target import Target

_EXPORTED = re.compile(r"^define (?!internal)(.*) \{$", re.MULTILINE)
_NOT_HOT = re.compile(r"^(define (?!.*\) .*(?:hot|alwaysinline)).*) \{$", re.MULTILINE)


def _files(*names: str) -> str:
    return "".join(f"{support_file(name)}\n" for name in names)


def _core(target: Target) -> str:
    """What every call needs."""
    messages = {"out_of_memory": errors.OUT_OF_MEMORY, "stack_overflow": errors.STACK_OVERFLOW}
    templates = {name: text.encode() + b"\0\0" for name, (text,) in messages.items()}
    constants = (
        f"@{name} = private constant [{len(data)} x i8] c{quoted(data)}\n"
        for name, data in templates.items()
    )
    system = "macos" if target.is_apple else "linux"
    return _files("memory", "text", "calls", "threads", "products", system) + "".join(constants)


def _heap() -> str:
    """What only code that allocates needs."""
    return _files("blocks", "sums")


def _python(target: Target) -> str:
    object_bytes = f"@object_bytes = private constant i64 {object.__basicsize__}\n"
    return _core(target) + _files("python", "records") + object_bytes


def _finished(text: str) -> str:
    return _NOT_HOT.sub(r"\1 noinline optnone {", text)


def _declared(text: str) -> str:
    return "".join(f"declare {header}\n" for header in _EXPORTED.findall(text))


def embedded(target: Target) -> str:
    """The library for a module that exports none of it."""
    text = _core(target) + _heap() + _files("c")
    return _finished(_EXPORTED.sub(r"define internal \1 {", text))


def core_module(target: Target) -> str:
    """This module and the next are shared by all code that is compiled in memory."""
    return _finished(_files("context", "inline") + _python(target) + _declared(_heap()))


def heap_module(target: Target) -> str:
    return _finished(_files("context", "inline") + _heap() + _declared(_python(target)))


@cache
def declarations(target: Target) -> str:
    return _declared(_python(target) + _heap())


def uses_heap(code: str) -> bool:
    # `esque.unshare` calls into it too.
    return any(f"@{name}(" in code for name in (*exports(_heap()), "esque.unshare"))


def exports(module: str) -> list[str]:
    return re.findall(r"@(\w+)\(", _declared(module))


def names() -> list[str]:
    """Every global name that the library defines or uses, on any system."""
    files = (
        _files("memory", "text", "calls", "threads", "products", "linux", "macos", "c") + _heap()
    )
    return re.findall(r"@(\w+)", files)
