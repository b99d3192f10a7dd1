"""Chooses names: the wished-for one wherever that hides nothing that is still needed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Container

from esque.base.numbering import Numbering
from esque.base.primitives import COMPARISONS
from esque.base.scalars import SCALARS, Scalar
from esque.ir import ops
from esque.ir.control import Call, If, Loop, Match
from esque.ir.nodes import Instr
from esque.ir.values import shape_of
from esque.unparse.document import Box, Declare, Doc, Local, walk
from esque.unparse.legalize import Named, name_of
from esque_syntax.tokens import DECLARATION_WORDS, RESERVED

# A local called `max` would change how `max/v` reads, and one called `keep` how `+/[keep]` does.
_FOLD_WORDS = {"add", "mul", "max", "min", "keep", "keepdims", "axis"}
UNUSABLE = RESERVED | DECLARATION_WORDS | _FOLD_WORDS | {*SCALARS, "unit", "for", "std", "_"}

# For values that need a variable, though the source has none for them.
_NOUNS = {
    "add": "total",
    "sub": "difference",
    "mul": "product",
    "mul_zero": "product",
    "div": "ratio",
    "rem": "remainder",
    "max": "largest",
    "min": "smallest",
    "select": "chosen",
    "sum": "total",
}
_LONGEST = 20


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


def hints(instr: Instr) -> list[str]:
    """A name for each of the leading results, after what it is, should the source have none."""
    match instr.op:
        case Call(function) if not function.library_name:
            named = (name_of(result) for result in function.body.results)
            verb = function.name.removesuffix("_forward").lstrip("_")
            return [name or _applied(verb, instr) for name in named]
        case If() | Match():
            columns = zip(*(arm.results for arm in instr.blocks))
            return [next(filter(None, map(name_of, column)), "chosen") for column in columns]
        case Loop() if not instr.initial:
            return [f"{name_of(row) or 'row'}s" for row in instr.rows]
    return [_plain(instr)] if len(instr.results) == 1 else []


def _plain(instr: Instr) -> str:
    op, type, names = instr.op, instr.result.type, [name_of(arg) for arg in instr.args]
    if isinstance(op, ops.Index):
        if names[0].startswith("saved_"):
            return names[0].removeprefix("saved_")
        if set(op.picks) == {ops.Pick.AT} and all(names):
            return f"{names[0]}_{''.join(names[1:])}"
        part = "item" if not shape_of(type) else "row" if op.picks == (ops.Pick.AT,) else "part"
        return f"{names[0]}_{part}" if names[0] else part
    if isinstance(op, ops.Elementwise) and op.name in (*COMPARISONS, "not"):
        return "mask" if shape_of(type) else "holds"
    if isinstance(type, Scalar) and type.is_integer:
        return "k"
    match op:
        case ops.Transpose() if names[0]:
            return f"{names[0]}_t"
        case Call(function):
            return _applied(function.library_name or "", instr)
        case ops.Elementwise(name) if name not in _NOUNS:
            return _applied(name, instr)
        case ops.Unpack():
            return ""
    if instr.derivative:
        return instr.derivative
    if isinstance(op, ops.Elementwise | ops.Reduce | Named):
        return _NOUNS.get(op.name, "product")
    return "product" if isinstance(op, ops.MatMul) else ""


def _applied(function: str, instr: Instr) -> str:
    """`tanh_x`, after the last argument, or else `tanh_value`."""
    argument = name_of(instr.args[-1]) if instr.args else ""
    return f"{function}_{argument if 0 < len(argument) < _LONGEST - len(function) else 'value'}"
