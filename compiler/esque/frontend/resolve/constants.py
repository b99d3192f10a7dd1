"""Constants that are plain numbers. They are found from syntax alone, since types need them."""

from __future__ import annotations

import math
import operator
import zlib
from typing import NamedTuple

from esque.base.graphs import cycles
from esque.base.query import query
from esque.base.scalars import I32, SCALARS, Scalar
from esque.frontend.inputs.sources import Sources, heads, parsed
from esque.frontend.resolve import names
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.targets import Item
from esque.frontend.types import Ref, Symbol
from esque_syntax import ast

FLOATS = {"PI": math.pi, "INF": math.inf, "NAN": math.nan}

_LARGEST = 1 << 64


class Number(NamedTuple):
    value: int | float
    type: Scalar | None = None  # None if it adapts to its use, like a literal
    is_float: bool = False
    is_divided: bool = False  # by an integer division, so it cannot become a float


@query
def _mentions(db: Sources, ref: Ref) -> tuple[Ref, ...]:
    node = parsed(db, ref).node
    assert isinstance(node, ast.Const | ast.DimDecl)
    inside = list(ast.walk(node))
    members = {node.name, *(part.name for part in inside if isinstance(part, ast.Field))}
    members.update(part.label for part in inside if isinstance(part, ast.Arg) and part.label)
    found = (names.global_at(db, ref.module, part) for part in inside if part not in members)
    return tuple(f.ref for f in found if isinstance(f, Item) and f.kind in ("const", "dim"))


@query
def circular(db: Sources, path: str) -> frozenset[Ref]:
    """The constants and named sizes of a file that are defined by themselves."""
    roots = [ref for ref, head in heads(db, path) if head and head.kind in ("const", "dim")]
    return frozenset(cycles(roots, lambda ref: _mentions(db, ref)))


@query
def number(db: Sources, ref: Ref) -> Number | None:
    """The value of a constant or a named size, if it is arithmetic on numbers."""
    node = parsed(db, ref).node
    if not isinstance(node, ast.Const | ast.DimDecl) or ref in circular(db, ref.module):
        return None
    if isinstance(node, ast.DimDecl) or node.type is None:
        return _evaluate(db, ref.module, node.value)
    return _converted(_evaluate(db, ref.module, node.value), node.type)


def named_size(db: Sources, ref: Ref) -> Symbol | None:
    found = number(db, ref)
    if found is None or found.is_float or not 0 <= found.value < _LARGEST // 2:
        return None
    return Symbol(ref.name, -1 - zlib.crc32(ascii(ref).encode()), int(found.value))


def _evaluate(db: Sources, path: str, node: ast.Expr) -> Number | None:
    match node:
        case ast.IntLit() | ast.FloatLit():
            return Number(node.value, SCALARS.get(node.suffix or ""), type(node) is ast.FloatLit)
        case ast.CharLit():
            return Number(node.value, I32)
        case ast.Paren():
            return _evaluate(db, path, node.inner)
        case ast.Unary() if node.op.text == "-":
            found = _evaluate(db, path, node.operand)
            return found and _fitted(found._replace(value=-found.value))
        case ast.Cast():
            found = _evaluate(db, path, node.value)
            return _converted(found, node.type) if found and not found.is_float else None
        case ast.Sum() | ast.Product():
            total = _evaluate(db, path, node.operands[0])
            for op, operand in zip(node.ops, node.operands[1:]):
                right = total and _evaluate(db, path, operand)
                total = _combine(total, op.text.lstrip("."), right) if total and right else None
            return total
    target = names.global_at(db, path, node)
    if isinstance(target, Builtin) and target.name in FLOATS:
        return Number(FLOATS[target.name], is_float=True)
    return number(db, target.ref) if isinstance(target, Item) else None


def _converted(found: Number | None, written: ast.Type) -> Number | None:
    type = SCALARS.get(written.text) if isinstance(written, ast.Name) else None
    if found is None or type is None or abs(found.value) >= _LARGEST:
        return None
    if type.is_float:
        return Number(float(found.value), type, is_float=True)
    return _fitted(Number(found.value, type)) if type.is_integer and not found.is_float else None


def _fitted(found: Number) -> Number | None:
    if found.is_float:
        return found
    if found.type is not None:
        return found._replace(value=found.type.wrap(int(found.value)))
    return found if abs(found.value) < _LARGEST else None


def _combine(left: Number, op: str, right: Number) -> Number | None:
    a, b, is_float = left.value, right.value, left.is_float or right.is_float
    is_divided = left.is_divided or right.is_divided
    type = left.type or right.type
    if (op in "/%" and not b) or (type and is_float and not type.is_float):
        return None
    try:
        if op in "+-*":
            value = {"+": operator.add, "-": operator.sub, "*": operator.mul}[op](a, b)
        elif is_float:
            value = a / b if op == "/" else math.fmod(a, b)
        else:
            quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
            value, is_divided = (quotient, True) if op == "/" else (a - quotient * b, is_divided)
    except (OverflowError, ValueError):
        return None
    return _fitted(Number(value, type, is_float, is_divided))
