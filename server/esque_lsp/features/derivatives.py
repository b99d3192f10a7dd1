"""Finds derivative declarations, and the functions that they make."""

from __future__ import annotations

from esque.frontend.database import Database
from esque.frontend.infer.signatures.attributes import DERIVATIVES
from esque.frontend.inputs.declarations import stacked_gradients
from esque.frontend.inputs.sources import Declaration
from esque.frontend.types import Ref
from esque_syntax import ast


def derivative_attributes(node: ast.Decl | None) -> list[ast.Attribute]:
    attributes = node.attributes if isinstance(node, ast.Function) else []
    return [attribute for attribute in attributes if attribute.name.text in DERIVATIVES]


def functions_of(declaration: Declaration) -> list[Ref]:
    """The functions that a declaration makes, its own first."""
    head, ref = declaration.parsed.head, declaration.ref
    if head is None or head.kind != "function" or head.name != ref.name:
        return []
    return [ref] * head.is_callable + [Ref(ref.module, name) for name in head.members]


def function_at(db: Database, path: str, offset: int) -> Ref | None:
    """The function being declared. Each of several stacked attributes stands for its own."""
    declaration = db.declaration_at(path, offset)
    if not declaration or not declaration.span.touches(offset):
        return None
    node, functions = declaration.parsed.node, functions_of(declaration)
    if not functions or not isinstance(node, ast.Function):
        return None
    relative, stacked = declaration.relative(offset), stacked_gradients(node)
    for attribute in node.attributes:
        for name, args in stacked.items():
            if args is attribute.args and attribute.span.touches(relative):
                return Ref(path, name)
    return functions[0]


def derivative_at(db: Database, path: str, offset: int) -> Ref | None:
    ref = function_at(db, path, offset)
    return ref if ref and is_derivative(db, ref) else None


def is_derivative(db: Database, ref: Ref) -> bool:
    return bool(derivative_attributes(db.declaration(ref).parsed.node))
