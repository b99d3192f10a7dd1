"""Text to show, which becomes Markdown or plain text as the editor prefers."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from esque_lsp.features.views import View

_CODE_SPAN = re.compile(r"((?<!`)`[^`\n]+`(?!`))")
_MARKUP = re.compile(r"[\\`*_\[\]<>&#~|]|\$(?=\()")


class Code(NamedTuple):
    text: str


class Link(NamedTuple):
    label: str
    view: View


# In a plain string, only `code` is markup.
Part: TypeAlias = str | Code | Link


def markdown(parts: Iterable[Part], address: Callable[[View], str]) -> str:
    def write(part: Part) -> str:
        if isinstance(part, Code):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
            return f"{fence}esque\n{part.text}\n{fence}"
        if isinstance(part, Link):
            return f"[{write(part.label)}]({address(part.view)})"
        pieces = _CODE_SPAN.split(part)
        pieces[::2] = [_MARKUP.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
        return "".join(pieces)

    return "\n\n".join(write(part) for part in parts if part)


def plain(parts: Iterable[Part], address: Callable[[View], str]) -> str:
    def write(part: Part) -> str:
        if isinstance(part, Link):
            return f"{part.label}: {address(part.view)}"
        return part.text if isinstance(part, Code) else part

    return "\n\n".join(write(part) for part in parts if part)
