"""Small pieces of the wording of messages."""

from __future__ import annotations

from collections.abc import Iterable

from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.targets import Binding, Member, Module, Target


def listed(names: Iterable[str], conjunction: str = "and") -> str:
    """Like "`a`, `b` and `c`"."""
    quoted = [f"`{name}`" for name in names]
    if len(quoted) > 12:
        quoted[11:] = [f"{len(quoted) - 11} more"]
    if len(quoted) < 2:
        return "".join(quoted)
    return f"{', '.join(quoted[:-1])} {conjunction} {quoted[-1]}"


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"1 {noun}" if count == 1 else f"{count} {plural or noun + 's'}"


def describe(target: Target) -> str:
    if isinstance(target, Binding):
        return {"shape": "a shape parameter", "type": "a type"}.get(target.kind, "a variable")
    if isinstance(target, Module):
        return "a module"
    if isinstance(target, Builtin):
        return "a function" if "(" in target.signature else "a constant"
    if isinstance(target, Member):
        return f"a {target.kind}"
    nouns = {"enum": "an enum", "const": "a constant", "dim": "a named size"}
    return nouns.get(target.kind, f"a {target.kind}")
