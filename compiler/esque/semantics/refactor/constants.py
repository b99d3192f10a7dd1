"""Keeps constants' names in a printed gradient.

The compiler folds or inlines a constant, so in a copy of the program each use becomes a call
of a function that returns it. Those calls are still there after differentiation.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeAlias

from esque.base.numbering import Numbering
from esque.base.scalars import F32, Scalar
from esque.frontend.resolve.constants import number
from esque.frontend.resolve.targets import Item
from esque.frontend.types import Ref, Type, TypeParam, element_of, show, symbols_in
from esque.semantics.database import Semantics
from esque.semantics.functions import needed
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, apply_edits
from esque_syntax.source import Span


class Opaque(NamedTuple):
    """A function that stands for a constant at one type."""

    spelling: str  # of the constant, in the gradient
    own_type: str

    def at(self, type: str) -> str:
        return self.spelling if type == self.own_type else f"{self.spelling} as {type}"


class _Use(NamedTuple):
    constant: Ref
    type: Type
    home: Ref
    span: Span


# A program with functions in place of its constants, and those functions.
Copy: TypeAlias = tuple[Semantics, dict[Ref, Opaque]]


def with_opaque_constants(db: Semantics, root: Ref, spell: Callable[[Ref], str]) -> Iterator[Copy]:
    """Copies of a program with ever fewer constants hidden: all that can be, floats, and none."""
    refs = needed(db, root)
    uses = [use for ref in refs for use in _uses(db, ref) if spell(use.constant)]
    floats = [use for use in uses if getattr(element_of(use.type), "is_float", True)]
    copy = db.edited([root.module], {})

    def checks(chosen: list[_Use]) -> bool:
        _hide(db, copy, root, chosen, spell)
        return not any(map(copy.errors, refs))

    if uses and checks(floats):
        chosen = floats
        for constant in dict.fromkeys(use.constant for use in uses if use not in floats):
            more = chosen + [u for u in uses if u.constant == constant and u not in floats]
            chosen = more if checks(more) else chosen
        for each in filter(None, [chosen, floats * (chosen != floats)]):
            yield copy, _hide(db, copy, root, each, spell)
    yield db, {}


def _uses(db: Semantics, ref: Ref) -> Iterator[_Use]:
    node, facts = db.declaration(ref).parsed.node, db.checked(ref)
    for part in ast.walk(node.body) if isinstance(node, ast.Function) else ():
        name = part.name if isinstance(part, ast.Field) else part
        target, type = facts.references.get(name.span), facts.types.get(part.span)
        if not isinstance(part, ast.Name | ast.Field) or not isinstance(target, Item):
            continue
        if type and target.kind == "const" and _is_plain(type):
            yield _Use(target.ref, type, ref, part.span)


def _is_plain(type: Type) -> bool:
    """Whether any file spells it as `show` does."""
    if isinstance(type, TypeParam):
        return type.bound == "Float"
    return isinstance(element_of(type), Scalar) and not any(symbols_in(type))


def _hide(
    db: Semantics, copy: Semantics, root: Ref, uses: list[_Use], spell: Callable[[Ref], str]
) -> dict[Ref, Opaque]:
    """Sets the text of each file in `copy`."""
    from esque.unparse.names import UNUSABLE  # here, so that the server starts without it

    found: dict[Ref, Opaque] = {}
    for path in db.modules(root.module):
        text, edits, functions = db.text(path), [], dict[str, str]()
        taken = {*re.findall(r"\w+", text), *db.library(), *UNUSABLE}
        for constant, type, home, span in (use for use in uses if use.home.module == path):
            generics = "[T: Float]" if isinstance(type, TypeParam) else ""
            written = span.of(db.declaration(home).parsed.text)
            rest = f"{generics}() -> {'T' if generics else show(type)} = {written}"
            if rest not in functions:
                functions[rest] = Numbering().distinct(constant.name.lower(), taken)
                taken.add(functions[rest])
            given = f"[{show(type)}]" if generics else ""
            edits.append(Edit(db.place(home, span), f"{functions[rest]}{given}()"))
            found[Ref(path, functions[rest])] = Opaque(spell(constant), _own_type(db, constant))
        declared = "".join(f"\n@noinline fn {name}{rest}" for rest, name in functions.items())
        copy.set_text(path, apply_edits(text, edits) + declared)
    return found


def _own_type(db: Semantics, constant: Ref) -> str:
    """The type that it has where nothing asks for another, if that is sure."""
    found = number(db, constant)
    if found is None:
        return show(db.signature(constant).result)
    return show(found.type or F32) if found.type or found.is_float else ""
