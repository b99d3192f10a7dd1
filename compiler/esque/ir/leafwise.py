"""Float operations through enums, leaf by leaf, as generated recursive functions."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir.builder import Builder
from esque.ir.layout import EnumDef, Variant
from esque.ir.nodes import Function
from esque.ir.values import Atom, Enum, Tensor, Type, Var, element_of, is_differentiable, sizes

Leaf = Callable[[Builder, Sequence[Atom]], Atom]


class Leafwise:
    """Lifts `leaf`, an operation on float scalars and tensors, to any value.

    The operands have one type, except that beside an enum a scalar is shared by all its leaves.
    Enums must be of the same variants, or it is a run-time error. What holds no floats goes to
    `other`, which by default keeps the first operand's.
    """

    def __init__(
        self, name: str, leaf: Leaf, other: Leaf | None = None, library_name: str | None = None
    ) -> None:
        self.name, self.leaf, self.other, self.library_name = name, leaf, other, library_name
        self._functions: dict[tuple[EnumDef, tuple[Type | None, ...]], Function] = {}

    def __call__(self, b: Builder, args: Sequence[Atom]) -> Atom:
        type = next((a.type for a in args if isinstance(element_of(a.type), Enum)), None)
        if type is None:
            return self.leaf(b, args)
        if isinstance(type, Tensor):
            return b.loop(
                type.shape[0],
                [],
                lambda i: [self(b, [b.at(a, i) if a.type == type else a for a in args])],
            )[0]
        assert isinstance(type, Enum)
        key = type.definition, tuple(None if a.type == type else a.type for a in args)
        function = self._functions.get(key) or self._define(b, *key)
        return b.call(function, [*sizes(type.sizes), *args])[0]

    def _define(self, b: Builder, enum: EnumDef, shared: tuple[Type | None, ...]) -> Function:
        dims = [Var(var.name, I64) for var in enum.sizes]
        type = Enum(enum, tuple(map(Dim.of, dims)))
        args = [Var(chr(ord("a") + k), given or type) for k, given in enumerate(shared)]
        lead = args[shared.index(None)]
        name = f"{self.name}_{enum.name}"
        function = Function(name, (*dims, *args), (type,), len(dims), b.origin)
        function.library_name = self.library_name
        self._functions[enum, shared] = function

        def arm(variant: Variant, contents: Sequence[Var]) -> list[Atom]:
            own, fields = contents[: len(variant.sizes)], contents[len(variant.sizes) :]

            def fields_of(arg: Var) -> Sequence[Atom]:
                if arg.type != type:
                    return [arg] * len(fields)
                return fields if arg is lead else b.unpack_like(variant, arg, fields)

            columns = zip(*map(fields_of, args))
            results = [self._field(b, field, column) for field, column in zip(fields, columns)]
            return [b.construct(variant, type, [*own, *results])]

        function.body = b.block(function.params, lambda *_: b.match(lead, arm))
        return function

    def _field(self, b: Builder, field: Var, args: Sequence[Atom]) -> Atom:
        if is_differentiable(field.type):
            return self(b, args)
        return self.other(b, args) if self.other else field


def zeros_like() -> Leafwise:
    """Zeros in every number of a value of any type, with its variants kept."""

    def leaf(b: Builder, args: Sequence[Atom]) -> Atom:
        element = element_of(args[0].type)
        if isinstance(element, Enum):
            return lifted(b, args)
        return args[0] if element.kind == "string" else b.fill(0, args[0].type)

    lifted = Leafwise("zeros_like", leaf, leaf, "zeros_like")
    return lifted
