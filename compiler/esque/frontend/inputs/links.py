"""One name for a file that symbolic links give several, so that it is one module."""

from __future__ import annotations

import os
import re

from esque_syntax.limits import MAX_FILE_CHARACTERS
from esque_syntax.source import decode

_IMPORT = re.compile(r"^[ \t]*import\s+([\w. \t]+)", re.MULTILINE)


def resolved(path: str, importers: frozenset[str] = frozenset()) -> str:
    """The real path, unless a link to the file itself has other imports beside it than the file."""
    folder, name = os.path.split(os.path.abspath(path))
    try:
        link = os.path.join(os.path.realpath(folder), name)
    except ValueError:  # no file has such a name
        return os.path.join(folder, name)
    if not os.path.islink(link) or not os.path.isfile(link):
        return link
    real = os.path.realpath(link)
    for relative in () if link in importers else _imports(link):
        here, there = (os.path.join(os.path.dirname(each), relative) for each in (link, real))
        inside = importers | {link}
        if os.path.exists(here) and resolved(here, inside) != resolved(there, inside):
            return link
    return real


def _imports(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            text = decode(file.read(4 * MAX_FILE_CHARACTERS)).text
    except OSError:
        return []
    dotted = ("".join(found.split()) for found in _IMPORT.findall(text))
    return [name.replace(".", os.sep) + ".esq" for name in dotted]
