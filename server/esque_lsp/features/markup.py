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


def text(parts: Iterable[Part], address: Callable[[View], str], is_rich: bool) -> str:
    def write(part: Part) -> str:
        if isinstance(part, Code):
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", part.text))])
            return f"{fence}esque\n{part.text}\n{fence}" if is_rich else part.text
        if isinstance(part, Link):
            label, uri = write(part.label), address(part.view)
            return f"[{label}]({uri})" if is_rich else f"{label}: {uri}"
        pieces = _CODE_SPAN.split(part)
        pieces[::2] = [_MARKUP.sub(r"\\\g<0>", piece) for piece in pieces[::2]]
        return "".join(pieces) if is_rich else part

    return "\n\n".join(write(part) for part in parts if part)
