"""Expressions: precedence, literals, and what the checker will infer for them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from esque.base.scalars import F32, I32, Scalar
from esque.ir.text import format_const
from esque.ir.values import Const
from esque.unparse import document
from esque.unparse.document import SPACE, Break, Doc, Local, bracketed, cat, group, indent, join


class Power(IntEnum):
    """How tightly an expression holds together."""

    OPEN = 0  # `if`, `match`, a lambda
    OR = 1
    AND = 2
    COMPARE = 3
    RANGE = 4
    SUM = 5
    FOLD = 6  # `max/v`, which in a product could be read as `max/init/v`
    PRODUCT = 7
    MATMUL = 8
    CAST = 9
    PREFIX = 10
    POSTFIX = 11


_POWERS = {
    "||": Power.OR,
    "&&": Power.AND,
    **dict.fromkeys(("<", "<=", ">", ">=", "==", "!="), Power.COMPARE),
    **dict.fromkeys("+-", Power.SUM),
    **dict.fromkeys("*/%", Power.PRODUCT),
    "@": Power.MATMUL,
}
_ESCAPES = {"\n": "\\n", "\t": "\\t", "\r": "\\r", "\\": "\\\\", '"': '\\"'}


@dataclass(frozen=True, slots=True)
class Expr:
    doc: Doc
    power: Power = Power.POSTFIX
    # Like a literal it takes its type from its use, and the default would be wrong.
    is_loose: bool = False
    pinned: Expr | None = None  # for one that adapts, a spelling that does not
    operator: str = ""
    operands: tuple[Expr, ...] = ()
    local: Local | None = None  # if it is just a variable
    branches: Doc | None = None  # if it is an `if`: its text, ungrouped, to follow an `else`

    def firm(self) -> Expr:
        """For a place where nothing else says what its type is."""
        return self.pinned if self.is_loose and self.pinned else self

    def at(self, power: int) -> Doc:
        return self.doc if self.power >= power else cat("(", self.doc, ")")


def variable(local: Local) -> Expr:
    return Expr(local, local=local)


def adapting(plain: Expr, pinned: Expr | None, type: Scalar) -> Expr:
    return replace(plain, is_loose=type not in (F32, I32), pinned=pinned)


def alike(operands: Sequence[Expr], build: Callable[[Sequence[Expr]], Expr]) -> Expr:
    """An operation whose result has its operands' one type, and so adapts if they all do."""
    first, plain = operands[0], build(operands)
    if not all(operand.pinned for operand in operands) or first.pinned is None:
        return plain
    return replace(plain, is_loose=first.is_loose, pinned=build([first.pinned, *operands[1:]]))


def agreed(operands: Sequence[Expr]) -> list[Expr]:
    """Operands of one type, which at least one of them shows."""
    if all(operand.is_loose for operand in operands):
        return [operands[0].firm(), *operands[1:]]
    return list(operands)


def binary(left: Expr, operator: str, right: Expr) -> Expr:
    power = _POWERS[operator.removeprefix(".")]
    chains = power != Power.COMPARE
    rest = indent(SPACE, f"{operator} ", right.at(power + 1))
    doc = group(left.at(power + (not chains)), rest)
    return Expr(doc, power, operator=operator, operands=(left, right))


def prefix(operator: str, operand: Expr, power: Power = Power.PREFIX) -> Expr:
    # `+/[a, b]` could be taken for a reduction's options.
    is_list = operand.operator == "[]" and operator.endswith("/")
    doc = cat("(", operand.doc, ")") if is_list else operand.at(Power.POSTFIX)
    return Expr(cat(operator, doc), power, operator=operator, operands=(operand,))


def cast(value: Expr, type: Doc) -> Expr:
    return Expr(cat(value.at(Power.CAST), " as ", type), Power.CAST)


def span(start: Expr, stop: Expr) -> Expr:
    return Expr(cat(start.at(Power.SUM), "..", stop.at(Power.SUM)), Power.RANGE)


def call(function: Doc, args: Sequence[Expr]) -> Expr:
    docs = [arg.doc for arg in args]
    lambdas = [arg for arg in args if arg.operator == "|"]
    if len(lambdas) == 1 or any(map(document.spans_lines, docs)):
        # Only the lambda's body moves to other lines.
        return Expr(cat(function, "(", *join(docs, ", "), ")"))
    return Expr(cat(function, bracketed("(", docs, ")")))


def index(whole: Expr, picks: Sequence[Doc]) -> Expr:
    return Expr(cat(whole.at(Power.POSTFIX), "[", *join(picks, ", "), "]"))


def stack(items: Sequence[Expr]) -> Expr:
    are_plain = all(item.power >= Power.PREFIX and item.operator != "[]" for item in items)
    return Expr(bracketed("[", [item.doc for item in items], "]", are_plain), operator="[]")


def tuple_of(items: Sequence[Doc]) -> Doc:
    return cat("(", items[0], ",)") if len(items) == 1 else bracketed("(", items, ")")


def several(items: Sequence[Expr]) -> Expr:
    """One value as itself, and any other number as a tuple."""
    if len(items) == 1:
        return items[0]
    return Expr(tuple_of([item.doc for item in items]), operator="()", operands=tuple(items))


def optional_braces(body: Doc) -> Doc:
    """The body of a lambda or an arm: in braces only if it needs lines of its own."""
    return group(indent(Break("", "{", width=0), body), Break("", after="}", width=0))


def literal(constant: Const, qualify: Callable[[str], str]) -> Expr:
    value, type = constant.value, constant.type
    if isinstance(value, str):
        return string(value)
    if not (type.is_float or type.is_integer):
        return Expr(format_const(constant))
    is_named = not math.isfinite(value)
    if is_named:
        text = qualify("NAN") if math.isnan(value) else "-" * (value < 0) + qualify("INF")
    else:
        text = re.sub(r"e\+?(-?)0*", r"e\1", format_const(constant))
    plain = Expr(text, Power.PREFIX if text.startswith("-") else Power.POSTFIX)
    has_suffix = type.bits and not is_named
    pinned = Expr(f"{text}_{type}", plain.power) if has_suffix else cast(plain, type.name)
    return adapting(plain, pinned, type)


def string(text: str) -> Expr:
    escaped = (_ESCAPES.get(c) or (c if c.isprintable() else f"\\u{{{ord(c):x}}}") for c in text)
    return Expr(f'"{"".join(escaped)}"')
