"""Native code that reads Python arguments which need no converting, and gives up on any others.

A struct or a variant is a record: an object of a known class, whose one slot holds a tuple of its
fields. An enum's nodes are copied to memory that `%Nodes` keeps track of; their arrays are not.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from esque.base.scalars import Scalar
from esque.ir.layout import EnumDef, Layout, Struct, StructDef, Tuple, Variant
from esque.ir.values import Enum, Extent, Type, Var, scalar_of, shape_of
from esque.targets.cpu.code import NULL, Code, Value, commas, i64, ptr
from esque.targets.cpu.module import Module
from esque.targets.cpu.storage import TAG_OFFSET, box_of, element_bytes, is_plain, small_bytes
from esque.targets.cpu.values.sizes import CheckedSizes

Record = StructDef | Variant

SELF = ptr("%self")  # the function to fall back on, then the class of each record
NODES = ptr("%nodes")


def dtype(scalar: Scalar) -> Value:
    return ptr(f"@python.{scalar}")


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


class Reader:
    """One function's code. Whatever does not fit jumps to its label `slow`."""

    def __init__(
        self, module: Module, records: Sequence[Record], enums: dict[EnumDef, str]
    ) -> None:
        self.module = module
        self.records = records
        self.enums = enums  # the function that reads each one
        self.code = Code()
        self.values: dict[Var, Value] = {}
        self.sizes = CheckedSizes(self.code, self.values.__getitem__, lambda ok, _: self.need(ok))

    def need(self, test: Value) -> None:
        fine = self.code.name("fine")
        self.code.branch(test, fine, "slow")
        self.code.begin(fine)

    def class_of(self, record: Record) -> Value:
        return self.code.call("ptr", "@PyTuple_GetItem", SELF, i64(1 + self.records.index(record)))

    def leaves(self, item: Value, layout: Layout) -> Iterator[Value]:
        code, parts = self.code, parts_of(layout)
        if parts is None:
            yield item
            return
        if isinstance(layout, Struct):
            item = code.call("ptr", "@esque_fields_of", item, self.class_of(layout.definition))
        self.need(code.call("i1", "@esque_is_tuple", item, i64(len(parts))))
        for k, part in enumerate(parts):
            yield from self.leaves(code.call("ptr", "@PyTuple_GetItem", item, i64(k)), part)

    def numbers(self, item: Value, type: Type, slot: Value) -> list[tuple[Extent, Value]]:
        """Stores a scalar or an array's address. Gives each axis's declared and actual size."""
        code, scalar, dims = self.code, scalar_of(type), shape_of(type)
        if not dims:
            size = i64(element_bytes(scalar))
            self.need(code.call("i1", "@esque_read_scalar", item, dtype(scalar), size, slot))
            return []
        rank = Value("i32", str(len(dims)))
        shape = code.call("ptr", "@esque_read_array", item, dtype(scalar), rank, slot)
        self.need(code.compare("ne", shape, NULL))
        return [(dim, code.load("i64", code.offset(shape, 8 * k))) for k, dim in enumerate(dims)]

    def check(self, axes: Iterable[tuple[Extent, Value]]) -> None:
        for dim, size in axes:
            if (expected := self.sizes(dim)) != size:
                self.need(self.code.compare("eq", expected, size))

    def enum(self, item: Value, type: Enum, slot: Value, depth: Value) -> None:
        if type.definition not in self.enums:
            self.enums[type.definition] = self.module.symbol(f"read {type.definition.name}")
            Reader(self.module, self.records, self.enums).define_enum(type.definition)
        sizes = [self.sizes(dim) for dim in type.sizes]
        node = self.code.call("ptr", self.enums[type.definition], SELF, NODES, item, depth, *sizes)
        self.need(self.code.compare("ne", node, NULL))
        self.code.store(node, slot)

    def define_enum(self, enum: EnumDef) -> None:
        code, item, depth = self.code, ptr("%item"), Value("i64", "%depth")
        self.values.update((var, Value("i64", f"%size{k}")) for k, var in enumerate(enum.sizes))
        for variant in _readable_variants(enum):
            fields = code.call("ptr", "@esque_fields_of", item, self.class_of(variant))
            with code.when(code.compare("ne", fields, NULL)):
                code.do(f"ret {self._variant(variant, fields, depth)}")
                code.begin(code.name("never"))
        code.jump("slow")
        code.begin("slow")
        code.do("ret ptr null")
        params = commas([SELF, NODES, item, depth, *(self.values[var] for var in enum.sizes)])
        header = f"internal ptr {self.enums[enum]}({params}) noinline optnone"
        self.module.definitions.append(code.define(header))

    def _variant(self, variant: Variant, fields: Value, depth: Value) -> Value:
        code, box = self.code, box_of(variant)
        node = code.call("ptr", "@esque_new_node", NODES, i64(box.size), depth)
        self.need(code.compare("ne", node, NULL))
        code.store(Value("i32", str(variant.tag)), code.offset(node, TAG_OFFSET))
        for item, field in zip(list(self.leaves(fields, Tuple(variant.fields))), box.fields):
            slot = code.offset(node, field.at)
            if isinstance(field.type, Enum):
                self.enum(item, field.type, slot, code.binary("add", depth, 1))
            elif (size := small_bytes(field.type)) is not None:
                self.check(self.numbers(item, field.type, address := code.slot(8)))
                code.copy(slot, code.load("ptr", address), i64(size))
            else:
                self.check(self.numbers(item, field.type, slot))
            if field.owner_at is not None:
                code.store(self.module.uncounted_block(), code.offset(node, field.owner_at))
        return node
