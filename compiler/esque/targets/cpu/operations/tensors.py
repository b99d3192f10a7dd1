"""The rules for scalars and tensors."""

from __future__ import annotations

from collections.abc import Sequence

from esque import errors
from esque.base.scalars import I64, STRING, Scalar
from esque.ir.low import Allocate, Copy, Gemm, Load, Release, Retain, Store, Unshare
from esque.ir.nodes import Instr
from esque.ir.ops import Broadcast, Conform, Convert, Elementwise, Reshape, Stack
from esque.ir.storage import holds_enums
from esque.ir.values import Atom, Const, Enum, dims_in, scalar_of, shape_of
from esque.targets.cpu import runtime
from esque.targets.cpu.code import Value, i64, known
from esque.targets.cpu.emitter import Emitter, rule
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT
from esque.targets.cpu.values.heap import Ref
from esque.targets.cpu.vectors.lanes import Cells, stream

# A thread's least share of a matrix product, in multiply-adds of 512 bits.
_PART_WORK = 1 << 17


@rule(Elementwise)
def _elementwise(e: Emitter, op: Elementwise, instr: Instr) -> None:
    args, scalar = [e.scalar(arg) for arg in instr.args], scalar_of(instr.args[-1].type)
    if op.name in ("div", "rem") and scalar.is_integer:
        nonzero = e.code.compare("ne", args[1], 0)
        e.failures.require(nonzero, errors.DIVISION_BY_ZERO, [(args[0], scalar)])
    e.define(instr.result, scalars.apply(e.module, e.code, op.name, scalar, args))


@rule(Convert)
def _convert(e: Emitter, op: Convert, instr: Instr) -> None:
    (arg,) = instr.args
    e.define(instr.result, scalars.convert(e.code, e.scalar(arg), scalar_of(arg.type), op.to))


def cell(e: Emitter, whole: Atom, data: Value, indices: Sequence[Value]) -> Value:
    """The address of an element or a row."""
    shape, constant = shape_of(whole.type), 0
    for axis, index in enumerate(indices):
        offset = e.sizes.product([*map(e.sizes, shape[axis + 1 :]), index])
        if (number := known(offset)) is None:
            data = e.heap.element(data, whole.type, offset)
        else:
            constant += number
    return e.heap.element(data, whole.type, e.sizes.number(constant))


@rule(Load)
def _load(e: Emitter, op: Load, instr: Instr) -> None:
    ref = e.ref(instr.tensor)
    address = cell(e, instr.tensor, ref.data, [e.index(index) for index in instr.indices])
    e.bind(instr.results, [e.load(instr.result.type, address, ref.owner)])


@rule(Store)
def _store(e: Emitter, op: Store, instr: Instr) -> None:
    value, code = instr.value, e.code
    ref = e.refs[instr.result] = e.ref(instr.tensor)
    address = cell(e, instr.tensor, ref.data, [e.index(index) for index in instr.indices])
    if op.add:
        scalar = scalar_of(value.type)
        operands = [scalars.load(code, scalar, address), e.scalar(value)]
        code.store(scalars.apply(e.module, code, "add", scalar, operands), address)
    else:
        if holds_enums(value.type):
            count = e.sizes.count(shape_of(value.type))
            code.call("void", "@esque_release_all", CONTEXT, address, count)
        e.put(value, address)


@rule(Allocate)
def _allocate(e: Emitter, op: Allocate, instr: Instr) -> None:
    e.allocate(instr.result)


@rule(Copy)
def _copy(e: Emitter, op: Copy, instr: Instr) -> None:
    e.put(instr.value, e.allocate(instr.result, is_checked=False).data)


@rule(Retain, Unshare)
def _share(e: Emitter, op: Retain | Unshare, instr: Instr) -> None:
    change = e.heap.retain if isinstance(op, Retain) else e.heap.unshare
    e.refs[instr.result] = change(e.ref(instr.value), instr.value.type)


@rule(Release)
def _release(e: Emitter, op: Release, instr: Instr) -> None:
    e.heap.release(e.ref(instr.value), op.if_counted, op.at_exit)


@rule(Broadcast)
def _broadcast(e: Emitter, op: Broadcast, instr: Instr) -> None:
    item, result, code = instr.value, instr.result, e.code
    ref = e.allocate(result)
    count = e.sizes.count(shape_of(result.type)[: len(instr.sizes)])
    if isinstance(item, Const) and repr(item.value) in ("0", "0.0", "False"):
        code.clear(ref.data, e.heap.bytes_of(result.type))
    elif isinstance(item.type, Scalar) and item.type != STRING:
        _fill(e, ref.data, count, e.scalar(item), item.type)
    else:
        with code.counting(count) as index:
            offset = e.sizes.product([*map(e.sizes, shape_of(item.type)), index])
            if isinstance(item.type, Enum):
                e.heap.retain(e.ref(item), item.type)
            e.put(item, e.heap.element(ref.data, result.type, offset))


def _fill(e: Emitter, data: Value, count: Value, value: Value, scalar: Scalar) -> None:
    width = e.module.target.vector_bits // max(scalar.bits, 32)

    def group(index: Value, mask: Value | None) -> None:
        Cells(e.code, scalar, width, mask, e.heap.element(data, scalar, index), i64(1)).store(value)

    if 1 < (known(count) or 0) <= 4 * width:
        width = known(count) or width
        group(i64(0), None)
    else:
        stream(e.code, i64(0), count, width, group)


@rule(Stack)
def _stack(e: Emitter, op: Stack, instr: Instr) -> None:
    result, items = instr.result, instr.args
    if result.place == "static":
        rows = [[item] if isinstance(item, Const) else e.literals[item] for item in items]
        elements = e.literals[result] = [element for row in rows for element in row]
        table = e.module.table([scalars.stored_constant(e.module, atom) for atom in elements])
        e.refs[result] = Ref(table, e.heap.static)
        return
    ref = e.allocate(result)
    for k, item in enumerate(items):
        e.put(item, cell(e, result, ref.data, [i64(k)]))


@rule(Reshape, Conform)
def _retype(e: Emitter, op: Reshape | Conform, instr: Instr) -> None:
    source, *sizes = instr.args
    if isinstance(op, Conform):
        for dim, atom in zip(dims_in(source.type), sizes):
            found = e.checked(dim)
            expected = scalars.convert(e.code, e.scalar(atom), scalar_of(atom.type), I64)
            same = e.code.compare("eq", found, expected)
            e.failures.require(same, errors.WRONG_SIZE, [(expected, I64), (found, I64)])
    e.bind(instr.results, [e.value(source)])


@rule(Gemm)
def _gemm(e: Emitter, op: Gemm, instr: Instr) -> None:
    (c, a, b, *numbers), scalar = instr.args, scalar_of(instr.result.type)
    m, n, k, c_at, c_row, a_at, a_row, a_column, b_at, b_row, b_column = map(e.index, numbers)
    ref = e.refs[instr.result] = e.ref(c)
    e.module.products[scalar] = None
    work = e.code.binary("lshr", e.sizes.product([m, n, k, i64(scalar.bits)]), 9)
    e.spend(work)
    fields = [
        *(runtime.kernel(scalar), m, n, k),
        *(e.heap.element(e.ref(a).data, a.type, a_at), a_row, a_column),
        *(e.heap.element(e.ref(b).data, b.type, b_at), b_row, b_column),
        *(e.heap.element(ref.data, c.type, c_at), c_row, i64(int(op.add))),
        e.place(),
    ]
    product = runtime.PRODUCT.on_stack(e.code, fields)
    most_parts = i64(1) if e.is_shared_out else e.code.divide(work, i64(_PART_WORK))
    e.code.call("void", "@esque_multiply", CONTEXT, product, most_parts)
