"""From source types to layouts. A struct or enum gets one definition for its type arguments."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TypeAlias

from esque.base.dims import Dim
from esque.base.scalars import I64, Scalar
from esque.frontend import types
from esque.frontend.database import Database
from esque.frontend.types import Ref, Symbol, TypeParam
from esque.ir.layout import EnumDef, Layout, Struct, StructDef, Tuple, dims_of, map_dims, stacked
from esque.ir.values import Atom, Enum, Extent, Var, dim_of

Argument: TypeAlias = Layout | Extent

_ZERO: Extent = Dim.constant(0)


class Layouts:
    """The definitions of one program."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._definitions: dict[tuple[Ref, tuple[Argument, ...]], StructDef | EnumDef] = {}

    def of(
        self, type: types.Type, given: Mapping[TypeParam, Layout], values: Mapping[Symbol, object]
    ) -> Layout:
        """`type`, where `given` has its type parameters and `values` its sizes' symbols."""
        match type:
            case Scalar():
                return type
            case TypeParam():
                return given[type]
            case types.Tensor(element, dims):
                shape = tuple([extent(dim, values) for dim in dims])
                return stacked(self.of(element, given, values), shape)
            case types.Tuple(items):
                return Tuple(tuple([self.of(item, given, values) for item in items]))
        assert isinstance(type, types.Named), f"{type} has no layout"
        args = [
            extent(arg, values) if isinstance(arg, Dim) else self.of(arg, given, values)
            for arg in type.args
        ]
        return self._named(type.ref, args)

    def _named(self, ref: Ref, args: Sequence[Argument]) -> Layout:
        """Each size inside a type argument is one more size of the definition."""
        bare = (_ZERO if isinstance(a, Dim) else map_dims(a, lambda _: _ZERO) for a in args)
        key = ref, tuple(bare)
        if key not in self._definitions:
            self._define(*key)
        definition = self._definitions[key]
        dims = tuple(d for arg in args for d in ([arg] if isinstance(arg, Dim) else dims_of(arg)))
        if isinstance(definition, EnumDef):
            return Enum(definition, dims)
        return Struct(definition, dims)

    def _define(self, ref: Ref, args: tuple[Argument, ...]) -> None:
        source = self.db.definition(ref)
        sizes: list[Var] = []
        given: dict[TypeParam, Layout] = {}
        values: dict[Symbol, Var] = {}

        def new_size(name: str) -> Var:
            sizes.append(Var(name, I64))
            return sizes[-1]

        for generic, arg in zip(source.generics, args):
            if isinstance(generic, Symbol):
                values[generic] = new_size(generic.name)
            elif not isinstance(arg, Dim):
                given[generic] = map_dims(arg, lambda _: Dim.of(new_size(f"N{len(sizes)}")))

        # A definition is registered before its fields are filled in, as they may mention it.
        if isinstance(source, types.Struct):
            struct = StructDef(ref.name, tuple(sizes), ())
            self._definitions[ref, args] = struct
            parts = [self.of(field, given, values) for field in source.fields]
            struct.fields = tuple(zip(source.names, parts))
            return
        enum = self._definitions[ref, args] = EnumDef(ref.name, tuple(sizes))
        for variant in source.variants:
            own = {symbol: Var(symbol.name, I64) for symbol in variant.sizes}
            parts = [self.of(field, given, values | own) for field in variant.fields]
            enum.add(variant.name, parts, own.values())


def extent(size: types.Size, values: Mapping[Symbol, object]) -> Extent:
    def of(symbol: Symbol) -> Extent:
        if symbol.value is not None:
            return Dim.constant(symbol.value)
        atom = values[symbol]
        assert isinstance(atom, Atom)
        return dim_of(atom)

    if (symbol := size.as_symbol) is not None:
        return of(symbol)
    return size.map(of) if (value := size.as_int) is None else Dim.constant(value)
