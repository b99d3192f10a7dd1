"""The tables by which the run-time library reads Python arguments and builds results.

`runtime/c/python_arguments.c` explains their fields. Only the arithmetic of sizes is generated
code, and there is as much of it as there are distinct sizes, however many arrays have them.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from esque.base.scalars import I32, SCALARS, STRING
from esque.ir.layout import EnumDef, Layout, Struct, StructDef, Tuple, Variant
from esque.ir.storage import small_bytes
from esque.ir.values import Enum, Extent, Type, Var, dims_in, scalar_of, shape_of
from esque.targets.cpu import runtime
from esque.targets.cpu.code import FALSE, NULL, TRUE, Code, Value, commas, i64, ptr
from esque.targets.cpu.module import Module
from esque.targets.cpu.storage import Field, box_of, is_plain
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.sizes import CheckedSizes

# A struct or a variant, which Python holds as an object of a class of its own.
Record = StructDef | Variant

# A leaf names its dtype by an index into this.
NUMERIC = [scalar for scalar in SCALARS.values() if scalar != STRING]


def parts_of(layout: Layout) -> Sequence[Layout] | None:
    """Of a tuple or a struct."""
    if isinstance(layout, Struct):
        return [part for _, part in layout.fields()]
    return layout.items if isinstance(layout, Tuple) else None


def is_readable(layout: Layout, enums: bool = True) -> bool:
    parts = parts_of(layout)
    if parts is not None:
        return all(is_readable(part, enums) for part in parts)
    return enums if isinstance(layout, Enum) else is_plain(layout)


def _readable_variants(enum: EnumDef) -> list[Variant]:
    return [v for v in enum.variants if not v.sizes and is_readable(Tuple(v.fields))]


def records_in(layouts: Iterable[Layout]) -> list[Record]:
    """The records that values with these layouts may hold, in a fixed order."""
    found: dict[Record, None] = {}
    pending = list(layouts)
    while pending:
        layout = pending.pop()
        pending += parts_of(layout) or ()
        if isinstance(layout, Struct):
            found[layout.definition] = None
        elif isinstance(layout, Enum):
            new = [v for v in _readable_variants(layout.definition) if v not in found]
            found.update(dict.fromkeys(new))
            pending += [field for variant in new for field in variant.fields]
    return list(found)


def linear(dim: Extent, size: Var) -> tuple[int, int] | None:
    """`(a, b)` if the dimension is `a * size + b`, for modest numbers with `a` positive."""
    terms = dict(dim.terms)
    a, b = terms.pop((size,), 0), terms.pop((), 0)
    is_modest = a > 0 and max(a, abs(b)) in I32.range
    return (a, b) if is_modest and not terms and dim.divisor == 1 else None


class Lengths:
    """The distinct sizes in the types of a function or a variant, numbered."""

    def __init__(self, read: Sequence[Type], made: Sequence[Type] = ()) -> None:
        dims = dict.fromkeys(dim for type in (*read, *made) for dim in dims_in(type))
        self.indices = {dim: k for k, dim in enumerate(dims)}
        self.measured = dict.fromkeys(dim for type in read for dim in shape_of(type))  # on arrays

    def solver(self, module: Module, variables: Sequence[Var], unknown: Sequence[Var]) -> Value:
        """`Form.solve`, which finds the `unknown` among the variables from the arrays' lengths."""
        if not self.indices:
            return NULL
        code, slots, lengths = Code(), ptr("%variables"), ptr("%lengths")
        offsets = {var: 8 * k for k, var in enumerate(variables)}

        def need(test: Value) -> None:
            with code.when(code.binary("xor", test, 1)):
                code.leave(FALSE)

        def length(dim: Extent) -> Value:
            return code.offset(lengths, 8 * self.indices[dim])

        def value_of(var: Var) -> Value:
            return scalars.load(code, scalar_of(var.type), code.offset(slots, offsets[var]))

        unchecked = dict(self.indices)
        for size in unknown:
            (a, b), dim = next((ab, dim) for dim in self.measured if (ab := linear(dim, size)))
            multiple = code.load("i64", length(dim))
            if b:
                multiple = code.binary("sub", multiple, b)
                need(code.compare("sge", multiple, 0))
            code.store(code.divide(multiple, i64(a)), code.offset(slots, offsets[size]))
            if dim.as_symbol == size:
                del unchecked[dim]
        sizes = CheckedSizes(code, value_of, lambda test, _: need(test))
        for dim in unchecked:
            if dim in self.measured:
                need(code.compare("eq", sizes(dim), code.load("i64", length(dim))))
            else:
                code.store(sizes(dim), length(dim))
        code.do(f"ret {TRUE}")
        symbol = module.symbol("solve")
        header = f"internal zeroext i1 {symbol}({slots}, {lengths}) noinline optnone"
        module.definitions.append(code.define(header))
        return ptr(symbol)


class Tables:
    """For one function, whose `self` holds the classes of these records from index 1 on."""

    def __init__(self, module: Module, records: Sequence[Record]) -> None:
        self.module = module
        self._classes = {record: k for k, record in enumerate(records, 1)}
        self._variants: dict[EnumDef, Value] = {}

    def nesting(self, layout: Layout, variant: Variant | None = None) -> Value:
        return self.module.table(list(self._nesting(layout, variant)))

    def form(self, nesting: Value, leaves: list[Value], lengths: Lengths, solve: Value) -> Value:
        form = runtime.FORM.constant(
            nesting=nesting,
            leaf_count=len(leaves),
            leaves=self.module.table(leaves),
            length_count=len(lengths.indices),
            solve=solve,
        )
        return self.module.constant(form)

    def leaf(self, field: Field, lengths: Lengths, in_node: bool = False) -> Value:
        type, extents = field.type, [i64(lengths.indices[dim]) for dim in dims_in(field.type)]
        inline_bytes = small_bytes(type) if in_node else None
        enum = type.definition if isinstance(type, Enum) else None
        return runtime.LEAF.constant(
            dtype=-1 if enum else NUMERIC.index(scalar_of(type)),
            rank=len(extents),
            extents=self.module.table(extents),
            at=field.at,
            owner_at=field.owner_at or 0,
            inline_bytes=-1 if inline_bytes is None else inline_bytes,
            variant_count=len(_readable_variants(enum)) if enum else 0,
            variants=self._variants_of(enum) if enum else NULL,
        )

    def _nesting(self, layout: Layout, record: Record | None = None) -> Iterator[Value]:
        parts = parts_of(layout)
        record = layout.definition if isinstance(layout, Struct) else record
        count, index = -1 if parts is None else len(parts), self._classes[record] if record else 0
        yield runtime.NESTING.constant(parts=count, record=index)
        for part in parts or ():
            yield from self._nesting(part)

    def _variants_of(self, enum: EnumDef) -> Value:
        if enum not in self._variants:
            # It is named first, since its variants may refer to it.
            name = self._variants[enum] = ptr(self.module.symbol(f"variants of {enum.name}"))
            items = list(map(self._variant, _readable_variants(enum)))
            array = f"[{len(items)} x {runtime.VARIANT.type}] [{commas(items)}]"
            self.module.definitions.append(f"{name.name} = private constant {array}\n")
        return self._variants[enum]

    def _variant(self, variant: Variant) -> Value:
        box = box_of(variant)
        lengths = Lengths([field.type for field in box.fields])
        leaves = [self.leaf(field, lengths, in_node=True) for field in box.fields]
        solve = lengths.solver(self.module, variant.enum.sizes, unknown=())
        fields = self.form(self.nesting(Tuple(variant.fields), variant), leaves, lengths, solve)
        return runtime.VARIANT.constant(tag=variant.tag, payload_bytes=box.size, fields=fields)
