"""Chooses names: the wished-for one wherever that hides nothing that is still needed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container

from esque.base.numbering import Numbering
from esque.base.scalars import SCALARS
from esque.unparse.document import Box, Declare, Doc, Local, walk
from esque_syntax.tokens import DECLARATION_WORDS, RESERVED

# A local called `max` would change how `max/v` reads, and one called `keep` how `+/[keep]` does.
_FOLD_WORDS = {"add", "mul", "max", "min", "keep", "keepdims", "axis"}
UNUSABLE = RESERVED | DECLARATION_WORDS | _FOLD_WORDS | {*SCALARS, "unit", "for", "std", "_"}


def identifier(wish: str) -> str:
    """The nearest thing to `wish` that can be a name, or the empty string."""
    if wish.isidentifier():
        return wish
    kept = (c if f"_{c}".isidentifier() else "_" for c in unicodedata.normalize("NFC", wish))
    name = re.sub("_+", "_", "".join(kept)).strip("_")
    return name if name.isidentifier() or not name else f"v{name}"


def _alternatives(name: str) -> list[str]:
    """What to try first when a name is in use. An index is better called `j` than `i_2`."""
    if name == "i":
        return ["j", "k", "l"]
    return [f"{name}_{k}" for k in range(2, 10)] if name else []


def name_locals(function: Doc, *reserved: Container[str]) -> None:
    """Gives each variable its final name. One may shadow another that is not used afterwards."""
    last_use: dict[Local, int] = {}
    declared_at: dict[int, int] = {}
    for position, part in enumerate(walk(function)):
        if isinstance(part, Local):
            last_use[part] = position
        elif isinstance(part, Declare):
            declared_at[id(part)] = position
            last_use.update(dict.fromkeys(part.locals, position))
    wished = {local.name for local in last_use}
    numbering = Numbering()
    visible: dict[str, Local | None] = {}
    hidden: list[tuple[str, Local | None]] = []

    def declare(local: Local, position: int) -> None:
        def is_free(name: str) -> bool:
            rival = visible.get(name)
            # Nested loops read better with indices of their own, needed or not.
            is_needed = rival is not None and (last_use[rival] >= position or local.name == "i")
            return not (is_needed or any(name in names for names in (UNUSABLE, *reserved)))

        is_stolen = not local.name and local.hint in wished
        local.name = local.name or local.hint
        if is_stolen or not (local.keeps_name or (local.name and is_free(local.name))):
            spare = (n for n in _alternatives(local.name) if n not in wished and is_free(n))
            local.name = next(spare, "") or numbering.fresh(local.name, wished, visible, *reserved)
        hidden.append((local.name, visible.get(local.name)))
        visible[local.name] = local

    def visit(doc: Doc) -> None:
        if isinstance(doc, Declare):
            for local in doc.locals:
                declare(local, declared_at[id(doc)])
        elif isinstance(doc, Box):
            outer = len(hidden)
            for part in doc.parts:
                visit(part)
            while doc.kind == "scope" and len(hidden) > outer:
                name, rival = hidden.pop()
                visible[name] = rival

    visit(function)
