"""Functions: which one is at a place, what it depends on, and whether it can be compiled."""

from __future__ import annotations

from esque.base.graphs import reachable
from esque.base.query import query
from esque.base.scalars import Scalar
from esque.frontend.infer.signatures.attributes import DERIVATIVES
from esque.frontend.inputs.declarations import Head, stacked_gradients
from esque.frontend.inputs.sources import Declaration
from esque.frontend.interprocedural.callgraph import callees
from esque.frontend.resolve.builtins import TRANSFORMS, Builtin
from esque.frontend.resolve.names import origin
from esque.frontend.resolve.targets import Item, Member
from esque.frontend.types import Fn, Ref, Signature, Type, TypeParam
from esque.semantics.database import Semantics
from esque_syntax import ast

_QUICK_CHARACTERS = 20_000


def derivative_attributes(node: ast.Decl | None) -> list[ast.Attribute]:
    attributes = node.attributes if isinstance(node, ast.Function) else []
    return [attribute for attribute in attributes if attribute.name.text in DERIVATIVES]


def functions_of(declaration: Declaration) -> list[Ref]:
    """The functions that a declaration makes, its own first."""
    return made_by(declaration.ref, declaration.parsed.head)


def made_by(ref: Ref, head: Head | None) -> list[Ref]:
    if head is None or head.kind != "function" or head.name != ref.name:
        return []
    return [ref] * head.is_callable + [Ref(ref.module, name) for name in head.members]


def function_at(db: Semantics, path: str, offset: int) -> Ref | None:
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


def derivative_at(db: Semantics, path: str, offset: int) -> Ref | None:
    ref = function_at(db, path, offset)
    return ref if ref and is_derivative(db, ref) else None


def is_derivative(db: Semantics, ref: Ref) -> bool:
    return bool(derivative_attributes(db.declaration(ref).parsed.node))


def takes_function(signature: Signature) -> bool:
    """Whether only esque code can call it, as functions are resolved at compile time."""
    return any(isinstance(param.type, Fn) for param in signature.params)


def is_float(type: Type) -> bool:
    """Whether a result of this type has a gradient."""
    if isinstance(type, TypeParam):
        return type.bound == "Float"
    return isinstance(type, Scalar) and type.is_float


def applies_transform(db: Semantics, ref: Ref) -> bool:
    """Whether it can be run, and it or one of its helpers has `grad(...)` or the like."""
    used = (t for each in with_helpers(db, ref) for t in db.checked(each).references.values())
    has_transform = any(isinstance(t, Builtin) and t.name in TRANSFORMS for t in used)
    return has_transform and not takes_function(db.signature(ref))


def with_helpers(db: Semantics, ref: Ref) -> set[Ref]:
    """A function, and those that it hands functions to, which cannot be run on their own."""

    def helpers(caller: Ref) -> list[Ref]:
        return [callee for callee in callees(db, caller) if takes_function(db.signature(callee))]

    return {origin(db, found) for found in reachable([ref], helpers)}


@query
def needed(db: Semantics, ref: Ref) -> list[Ref]:
    """A declaration, and all of the user's that it leads to."""
    return list(reachable([origin(db, ref)], lambda each: _needs(db, each)))


@query
def _needs(db: Semantics, ref: Ref) -> list[Ref]:
    targets = (t for t in db.checked(ref).references.values() if isinstance(t, Item | Member))
    used = dict.fromkeys(t.ref if isinstance(t, Item) else t.owner for t in targets)
    own = (origin(db, each) for each in used if not db.is_library(each.module))
    return [*filter(None, db.rules(ref)), *own]


def obstacle(db: Semantics, ref: Ref) -> str:
    """Why a function cannot be compiled, if it cannot. Errors in unrelated code do not count."""
    if not db.is_function(ref):
        return f"there is no function `{ref.name}`"
    imports = [each for module in db.modules(ref.module) for each in db.imports(module)]
    if any(map(db.errors, [*needed(db, ref), *imports])):
        return "the source has errors"
    if takes_function(db.signature(ref)):
        return f"`{ref.name}` takes a function, so it is compiled only with its callers"
    return ""


def is_slow(db: Semantics, ref: Ref) -> bool:
    """Whether differentiating would hold up other answers for too long to do it unasked."""
    texts = (db.declaration(each).parsed.text for each in needed(db, ref))
    return sum(map(len, texts)) > _QUICK_CHARACTERS
