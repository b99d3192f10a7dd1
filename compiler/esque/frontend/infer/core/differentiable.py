"""Which types hold floats, and so can be differentiated and worked on leaf by leaf."""

from __future__ import annotations

from esque.base.query import query
from esque.base.scalars import Scalar
from esque.frontend.infer.core.definitions import definition, field_types, mentioned
from esque.frontend.inputs.sources import Sources
from esque.frontend.types import ERROR, Named, Ref, Type, TypeParam, Unknown, parts
from esque.frontend.types.solver import FLOAT, default_of, sorts


def float_leaves(db: Sources, type: Type) -> set[Type]:
    """The types of the floats in a resolved type. A `Differentiable` stands for its own."""
    found: set[Type] = set()
    for part in parts(type):
        if isinstance(part, Named):
            found |= _declared_leaves(db, part.ref)
        elif isinstance(part, TypeParam):
            if part.bound in ("Float", "Differentiable"):
                found.add(part)
        elif isinstance(part, Scalar | Unknown):
            if sorts(default_of(part) if isinstance(part, Unknown) else part) == FLOAT:
                found.add(part)
        elif part is ERROR:
            found.add(ERROR)
    return found


@query
def _declared_leaves(db: Sources, ref: Ref) -> frozenset[Type]:
    fields = [field for each in mentioned(db, [ref]) for field in field_types(definition(db, each))]
    found = (part for field in fields for part in parts(field))
    return frozenset(p for p in found if (isinstance(p, Scalar) and p.is_float) or p is ERROR)


def is_differentiable(db: Sources, type: Type) -> bool:
    return bool(float_leaves(db, type))
