"""Finding a call's type arguments from the values of its arguments.

Arrays decide if there are any, then NumPy scalars, then lists and numbers, which are 64 bits wide
as they are in NumPy. Among equals the wider type wins.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from esque.api import pack
from esque.api.arrays import scalar_of, view
from esque.api.definitions import Definitions
from esque.api.records import Record, Variant
from esque.api.sizes import solve
from esque.base.dims import Dim
from esque.base.scalars import F32, F64, I32, I64, SCALARS, STRING, Scalar
from esque.frontend import types
from esque.frontend.types import UNIT, Named, Tensor, Tuple, Type, TypeParam
from esque.ir.data import dtype_of

_NUMBERS = ("Numeric", "Integer", "Float")
_PLAIN, _SCALAR, _ARRAY = range(3)  # how much a value's dtype counts


def named_type(param: TypeParam, given: Any) -> Scalar:
    """Reads the `T="f64"` or `T=np.float64` of a call."""
    try:
        scalar = SCALARS.get(given) or _exact_scalar(given)
    except (TypeError, ValueError):
        wanted = "an element type of esque, such as 'f64'"
        raise TypeError(f"`{param.name}` must name {wanted}, not {given!r}") from None
    if _within(param, scalar) != scalar:
        raise TypeError(f"`{param.name}` must be {param.bound}, which {scalar} is not")
    return scalar


def _exact_scalar(given: Any) -> Scalar:
    """NumPy's codes count bytes, so its `"f16"` and `"f8"` would mislead here."""
    dtype = np.dtype(given)
    scalar = scalar_of(dtype)
    is_code = isinstance(given, str) and given == dtype.str[1:]
    if given is None or is_code or dtype != dtype_of(scalar):
        raise TypeError
    return scalar


def _within(param: TypeParam, scalar: Scalar) -> Scalar:
    """`scalar` if the bound allows it, and otherwise the type that its values are converted to."""
    if param.bound in ("Float", "Differentiable"):
        return scalar if scalar.is_float else F64
    if param.bound == "Integer":
        return scalar if scalar.is_integer else I64
    return scalar if param.bound == "Any" or scalar.is_float or scalar.is_integer else I64


class Inference:
    def __init__(self, definitions: Definitions) -> None:
        self.definitions = definitions
        self.dtypes: dict[TypeParam, dict[int, set[np.dtype[Any]]]] = {}  # by weight
        self.wholes: dict[TypeParam, Type] = {}

    def solved(self, param: TypeParam) -> Type:
        if param in self.wholes:
            return self.wholes[param]
        if param not in self.dtypes:
            return I32 if param.bound == "Integer" else F32
        by_weight = self.dtypes[param]
        floats = {w: {d for d in found if d.kind == "f"} for w, found in by_weight.items()}
        # As in NumPy, an integer array times 0.5 is floats.
        if param.bound != "Integer" and any(floats.values()):
            by_weight = {weight: found for weight, found in floats.items() if found}
        return _within(param, scalar_of(np.result_type(*by_weight[max(by_weight)])))

    def look(self, type: Type, value: Any, label: str) -> None:
        """Learn from one value. One of the wrong form is left for packing to report."""
        if not any(isinstance(part, TypeParam) for part in types.parts(type)):
            return
        element, rank = types.element_of(type), len(types.dims_of(type))
        if isinstance(element, TypeParam):
            is_number = element.bound in _NUMBERS or isinstance(value, int | float | np.number)
            if is_number or (rank and not _holds_records(value)):
                self._numbers(element, rank, value, label)
            elif rank:
                self.look(element, pack.grid(value, rank, label)[1][0], label)
            elif element not in self.wholes:
                self.wholes[element] = self._type_of(value, element.bound, label)
        elif isinstance(type, Tensor):
            for item in pack.grid(value, rank, label)[1]:
                self.look(element, item, label)
        else:
            for part, item in self._parts(type, value, label):
                self.look(part, item, label)

    def _numbers(self, param: TypeParam, rank: int, value: Any, label: str) -> None:
        array, is_plain = view(value, label), type(value) in (list, tuple, int, float, bool)
        if param.bound not in _NUMBERS and array.ndim > rank:
            self.wholes.setdefault(param, self._type_of(array[(0,) * rank], param.bound, label))
        elif array.dtype.kind in "iufbU" and (array.size or not is_plain):
            weight = _PLAIN if is_plain else _ARRAY if array.ndim else _SCALAR
            self.dtypes.setdefault(param, {}).setdefault(weight, set()).add(array.dtype)

    def _parts(self, type: Type, value: Any, label: str) -> Iterable[tuple[Type, Any]]:
        if isinstance(type, Tuple):
            return zip(type.items, pack.tuple_items(value, type, label))
        assert isinstance(type, Named)
        definition = self.definitions[type.ref]
        if isinstance(definition, types.Struct):
            cls = self.definitions.struct_class(type.ref)
            return zip(definition.fields_of(type), pack.struct_fields(value, cls, label))
        params = (part for part in types.parts(type) if isinstance(part, TypeParam))
        if all(_ARRAY in self.dtypes.get(param, ()) for param in params):
            return ()  # a tree may be large, and one array is enough
        value = pack.as_variant(value, self.definitions.enum_class(type.ref), label)
        own = tuple(map(Dim.of, definition.variants[value._tag].sizes))
        return zip(definition.fields_of(type, value._tag, own), value)

    def _type_of(self, value: Any, bound: str, label: str) -> Type:
        """The whole type of a value, for a parameter that may stand for any."""
        if isinstance(value, str) or value is None:
            return UNIT if value is None else STRING
        if isinstance(value, tuple):
            return Tuple(tuple([self._type_of(item, "Any", label) for item in value]))
        if isinstance(value, Record | Mapping):
            return self._named_type_of(value, label)
        if _holds_records(value):
            return types.tensor(self._type_of(value[0], bound, label), (Dim.constant(len(value)),))
        array = view(value, label)
        scalar = scalar_of(array.dtype)
        scalar = F64 if bound == "Differentiable" and not scalar.is_float else scalar
        return types.tensor(scalar, tuple(map(Dim.constant, array.shape)))

    def _named_type_of(self, value: Any, label: str) -> Named:
        ref = next((ref for ref in self.definitions if self._is_a(value, ref)), None)
        if ref is None:
            raise TypeError(f"`{label}` is no struct or enum of this module")
        generics = self.definitions[ref].generics
        args: tuple[Type | types.Size, ...]
        args = tuple(g if isinstance(g, TypeParam) else Dim.of(g) for g in generics)
        inner, packing = Inference(self.definitions), pack.Packing({})
        inner.look(Named(ref, args), value, label)
        args = tuple(inner.solved(arg) if isinstance(arg, TypeParam) else arg for arg in args)
        pack.packer(self.definitions, Named(ref, args), label)(value, [], packing)
        packing.finish()
        sizes = solve(packing.facts, {})
        found: types.Arguments
        found = {g: Dim.constant(sizes.get(g, 0)) for g in generics if isinstance(g, types.Symbol)}
        return Named(ref, tuple(found.get(g, arg) for g, arg in zip(generics, args)))

    def _is_a(self, value: Any, ref: types.Ref) -> bool:
        cls = self.definitions.class_of(ref)
        if not isinstance(value, Mapping):
            return isinstance(value, cls)
        if issubclass(cls, Variant):
            return any(value.keys() == {variant.__name__} for variant in cls._variants)
        return value.keys() == set(self.definitions.struct_class(ref)._fields)


def _holds_records(value: Any) -> bool:
    while isinstance(value, list) or getattr(value, "dtype", None) == np.dtype(object):
        if not len(value):
            return False
        value = value[0]
    return isinstance(value, Record | Mapping)
