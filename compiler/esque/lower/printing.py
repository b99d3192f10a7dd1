"""`print(x)`: any value, much as it is written in source."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from esque.base.scalars import STRING
from esque.ir.control import Print
from esque.ir.layout import Layout, Records, Struct, Tuple, Variant, stacked
from esque.ir.values import Atom, Enum, Tensor, Var, const, shape_of
from esque.lower.frame import Frame
from esque.lower.values import Value, each_leaf, flatten, items, single, variant_fields


def write(f: Frame, text: str) -> list[Atom]:
    f.emit(Print(), [const(text, STRING)])
    return []


def show(f: Frame, layout: Layout, value: Value) -> list[Atom]:
    """Returns no results, so that a block can end in it."""
    if isinstance(layout, Tensor | Records):
        _show_rows(f, layout, value)
    elif isinstance(layout, Tuple):
        _show_parts(f, "", [("", item) for item in layout.items], value)
    elif isinstance(layout, Struct):
        labelled = [(f"{name}: ", field) for name, field in layout.fields()]
        _show_parts(f, layout.definition.name, labelled, value)
    elif isinstance(layout, Enum):
        f.unit.walk_enum(f, "print", single(value), (), partial(_show_variant, f))
    else:
        # As many digits as the type always holds, so 0.1 is not shown with its rounding error.
        f.emit(Print("%.15g" if layout.bits == 64 else "%.7g"), [single(value)])
    return []


def _show_rows(f: Frame, layout: Tensor | Records, value: Value) -> None:
    leaves = flatten(value)
    length = shape_of(leaves[0].type)[0] if leaves else layout.shape[0]

    def step(i: Var) -> list[Atom]:
        f.branch(f.apply("gt", i, 0), lambda: write(f, ", "), list)
        row = each_leaf(lambda atom: f.at(atom, i), value)
        return show(f, stacked(layout.element, layout.shape[1:]), row)

    write(f, "[")
    f.loop(length, [], step)
    write(f, "]")


def _show_parts(f: Frame, name: str, parts: Sequence[tuple[str, Layout]], value: Value) -> None:
    before = f"{name}("
    for (label, layout), part in zip(parts, items(value)):
        write(f, before + label)
        show(f, layout, part)
        before = ", "
    write(f, ")" if parts else name or "()")


def _show_variant(f: Frame, variant: Variant, contents: Sequence[Var]) -> list[Atom]:
    parts = [("", field) for field in variant.fields]
    _show_parts(f, variant.name, parts, variant_fields(variant, contents))
    return []
