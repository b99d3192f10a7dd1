"""Source types, and what a declaration promises to the rest of the program.

Everything here is a value without spans, so an edit that leaves it equal stops there.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from esque.base.dims import Dim
from esque.base.scalars import Scalar


class Ref(NamedTuple):
    """A top-level name: a function, struct, enum, constant or named size."""

    module: str  # the file's path, as the database knows it
    name: str


class Symbol(NamedTuple):
    """One binding in a declaration: a shape parameter, a variable, or an opaque size.

    A `dim Batch = 32` is the same symbol in every declaration, and the only kind with a `value`.
    """

    name: str
    order: int
    value: int | None = None


Size: TypeAlias = Dim[Symbol]
Bound: TypeAlias = Literal["Any", "Differentiable", "Numeric", "Integer", "Float"]


@dataclass(frozen=True, slots=True)
class TypeParam:
    """`T` in `fn f[T: Float]`. `Numeric`, `Integer` and `Float` stand for scalars only."""

    name: str
    bound: Bound


@dataclass(frozen=True, slots=True)
class Tensor:
    """Has at least one axis, and its element is never a tensor or a tuple: see `tensor`."""

    element: Type
    dims: tuple[Size, ...]


@dataclass(frozen=True, slots=True)
class Tuple:
    items: tuple[Type, ...]


@dataclass(frozen=True, slots=True)
class Named:
    """A struct or an enum, with an argument for each of its generics."""

    ref: Ref
    args: tuple[Type | Size, ...]


@dataclass(frozen=True, slots=True)
class Fn:
    params: tuple[Type, ...]
    result: Type


class Unknown:
    """A type that is still being inferred. None is left in a checked declaration."""

    __slots__ = ("allowed", "default", "solution")

    def __init__(self, allowed: frozenset[str], default: Scalar | None = None) -> None:
        self.allowed = allowed
        self.default = default
        self.solution: Type | None = None


class Invalid:
    """The type of something wrong. It fits everything, so one mistake gives one error."""


Type: TypeAlias = Scalar | TypeParam | Tensor | Tuple | Named | Fn | Unknown | Invalid
Generic: TypeAlias = TypeParam | Symbol
Arguments: TypeAlias = Mapping[Generic, Type | Size]

UNIT = Tuple(())
ERROR = Invalid()


class Param(NamedTuple):
    symbol: Symbol
    type: Type
    by_ref: bool = False  # `&mut`

    @property
    def name(self) -> str:
        return self.symbol.name


class Derivation(NamedTuple):
    """What a derivative's attribute asks for. Parameters are given by position."""

    kind: str  # "grad", "value_and_grad" or "jvp"
    wrt: tuple[int, ...]
    tangents: tuple[int, ...] = ()  # for "jvp", one for each of `wrt`


class Signature(NamedTuple):
    """A function's, or a constant's, which is a function with no parameters.

    Its types mention its generics, named sizes and its own integer parameters (`-> f32[n]`).
    """

    ref: Ref
    generics: tuple[Generic, ...]
    params: tuple[Param, ...]
    result: Type
    attributes: frozenset[str] = frozenset()  # "io", "test", "checkpoint", "elementwise", ...
    allows: frozenset[str] = frozenset()  # the arguments of `@allow`
    is_kernel: bool = False
    derivation: Derivation | None = None
    is_broken: bool = False  # it did not parse, so calls are not checked against it


class Struct(NamedTuple):
    ref: Ref
    generics: tuple[Generic, ...]
    names: tuple[str, ...]
    fields: tuple[Type, ...]

    def fields_of(self, type: Named) -> tuple[Type, ...]:
        arguments = dict(zip(self.generics, type.args))
        return tuple(substitute(field, arguments) for field in self.fields)


class Variant(NamedTuple):
    name: str
    sizes: tuple[Symbol, ...]  # its own, as `K` in `Node[K](Tree[D][K])`
    fields: tuple[Type, ...]


class Enum(NamedTuple):
    ref: Ref
    generics: tuple[Generic, ...]
    variants: tuple[Variant, ...]

    def fields_of(self, type: Named, variant: int, sizes: tuple[Size, ...]) -> tuple[Type, ...]:
        """The types that a variant holds, when its own sizes are `sizes`."""
        chosen = self.variants[variant]
        arguments = dict(zip((*self.generics, *chosen.sizes), (*type.args, *sizes)))
        return tuple(substitute(field, arguments) for field in chosen.fields)


class Rules(NamedTuple):
    """A function's hand-written derivatives. Their generics match the function's by position."""

    vjp: Ref | None = None
    jvp: Ref | None = None


def tensor(element: Type, dims: tuple[Size, ...]) -> Type:
    """`element` with leading axes added. Stacked tuples are a tuple of stacks."""
    if not dims or element is ERROR:
        return element
    if isinstance(element, Tensor):
        return Tensor(element.element, dims + element.dims)
    if isinstance(element, Tuple):
        return Tuple(tuple(tensor(item, dims) for item in element.items))
    return Tensor(element, dims)


def element_of(type: Type) -> Type:
    return type.element if isinstance(type, Tensor) else type


def dims_of(type: Type) -> tuple[Size, ...]:
    return type.dims if isinstance(type, Tensor) else ()


def rebuild(type: Type, leaf: Callable[[Type], Type], size: Callable[[Size], Size]) -> Type:
    """`type` with each size, and each type that has no parts, replaced."""
    if isinstance(type, Tensor):
        return tensor(rebuild(type.element, leaf, size), tuple([size(d) for d in type.dims]))
    if isinstance(type, Tuple):
        return Tuple(tuple([rebuild(item, leaf, size) for item in type.items]))
    if isinstance(type, Named):
        args = [size(a) if isinstance(a, Dim) else rebuild(a, leaf, size) for a in type.args]
        return Named(type.ref, tuple(args))
    if isinstance(type, Fn):
        params = tuple([rebuild(param, leaf, size) for param in type.params])
        return Fn(params, rebuild(type.result, leaf, size))
    return leaf(type)


def substitute(type: Type, arguments: Arguments) -> Type:
    """`type` with generics (and any other symbols in `arguments`) replaced, all at once."""

    def leaf(part: Type) -> Type:
        found = arguments.get(part, part) if isinstance(part, TypeParam) else part
        assert not isinstance(found, Dim)
        return found

    return rebuild(type, leaf, lambda size: substitute_size(size, arguments)) if arguments else type


def substitute_size(size: Size, arguments: Arguments) -> Size:
    def replace(symbol: Symbol) -> Size:
        found = arguments.get(symbol)
        return found if isinstance(found, Dim) else Dim.of(symbol)

    if (symbol := size.as_symbol) is not None:
        return replace(symbol)
    return size if size.as_int is not None else size.map(replace)


def arguments_of(type: Type | Size) -> tuple[Type | Size, ...]:
    """The types and sizes that are directly inside a type."""
    if isinstance(type, Tensor):
        return type.element, *type.dims
    if isinstance(type, Fn):
        return *type.params, type.result
    return type.items if isinstance(type, Tuple) else type.args if isinstance(type, Named) else ()


def parts(type: Type | Size, enter: Callable[[Named], bool] | None = None) -> Iterator[Type | Size]:
    """`type` and every type and size written in it, left to right, where `enter` allows."""
    pending = [type]
    while pending:
        yield (part := pending.pop())
        if enter is None or not isinstance(part, Named) or enter(part):
            pending += arguments_of(part)[::-1]


def symbols_in(type: Type | Size) -> list[Symbol]:
    sizes = (part for part in parts(type) if isinstance(part, Dim))
    return list(dict.fromkeys(symbol for size in sizes for symbol in size.symbols()))


def show(type: Type | Size | Generic) -> str:
    """As it is written in source."""

    def listed(items: tuple[Type | Size, ...]) -> str:
        return ", ".join(map(show, items))

    match type:
        case Tensor(element, dims):
            return f"{show(element)}[{listed(dims)}]"
        case Tuple(items):
            return f"({listed(items)}{',' * (len(items) == 1)})" if items else "unit"
        case Named(ref, args):
            return f"{ref.name}[{listed(args)}]" if args else ref.name
        case Fn(params, result):
            return f"fn({listed(params)}) -> {show(result)}"
        case TypeParam() | Symbol():
            return type.name
        case Unknown() | Invalid():
            return "_"
    return str(type)


def show_generics(generics: tuple[Generic, ...]) -> str:
    names = (
        f"{g.name}: {g.bound}" if isinstance(g, TypeParam) and g.bound != "Any" else g.name
        for g in generics
    )
    return f"[{', '.join(names)}]" if generics else ""


def show_signature(signature: Signature) -> str:
    params = ", ".join(f"{p.name}: {'&mut ' * p.by_ref}{show(p.type)}" for p in signature.params)
    keyword = "kernel" if signature.is_kernel else "fn"
    head = f"{keyword} {signature.ref.name}{show_generics(signature.generics)}"
    return f"{head}({params}) -> {show(signature.result)}"


def is_aggregate(type: Type) -> bool:
    """Whether a resolved type is, or may be, more than a scalar or a tensor of them."""
    element = element_of(type)
    if isinstance(element, TypeParam):
        return element.bound in ("Differentiable", "Any")
    return isinstance(element, Tuple | Named)
