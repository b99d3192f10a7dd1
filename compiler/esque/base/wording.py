"""Small pieces of the wording of messages."""

from __future__ import annotations

from collections.abc import Iterable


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
