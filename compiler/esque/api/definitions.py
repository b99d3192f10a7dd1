"""A program's structs and enums, with their Python classes."""

from __future__ import annotations

from esque.api import records
from esque.frontend import types
from esque.frontend.types import Named, Ref, Tensor, Tuple, Type


class Definitions(dict[Ref, types.Struct | types.Enum]):
    """Read all at once, so that converting a value never waits for the database."""

    def struct_class(self, ref: Ref) -> type[records.Struct]:
        struct = self[ref]
        assert isinstance(struct, types.Struct)
        return records.struct_class(ref.name, struct.names)

    def enum_class(self, ref: Ref) -> type[records.Variant]:
        enum = self[ref]
        assert isinstance(enum, types.Enum)
        return records.enum_class(ref.name, tuple((v.name, len(v.fields)) for v in enum.variants))

    def class_of(self, ref: Ref) -> type[records.Record]:
        return (self.enum_class if isinstance(self[ref], types.Enum) else self.struct_class)(ref)

    def leaves(self, type: Type) -> list[Tensor]:
        """The arrays that hold a tensor: one for each scalar, tensor or enum in its element."""
        if isinstance(type, Tuple):
            return [leaf for item in type.items for leaf in self.leaves(item)]
        assert isinstance(type, Tensor)
        element = type.element
        if isinstance(element, Named) and isinstance(struct := self[element.ref], types.Struct):
            return self.leaves(types.tensor(Tuple(struct.fields_of(element)), type.dims))
        return [type]
