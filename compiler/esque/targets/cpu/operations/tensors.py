"""The rules for scalars and tensors."""

from __future__ import annotations

from collections.abc import Sequence

from esque import errors
from esque.base.scalars import I64, STRING, Scalar
from esque.ir.low import Allocate, Gemm, Load, Store
from esque.ir.nodes import Instr
from esque.ir.ops import Broadcast, Conform, Convert, Elementwise, Reshape, Stack
from esque.ir.values import Const, Enum, Var, dims_in, scalar_of, shape_of
from esque.targets.cpu import gemm, runtime
from esque.targets.cpu.code import Value, i64, known, ptr
from esque.targets.cpu.emitter import Emitter, rule, variable
from esque.targets.cpu.storage import holds_enums, is_small
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT
from esque.targets.cpu.values.heap import Ref
from esque.targets.cpu.vectors.lanes import Cells, stream

_MOST_CONSTANTS = 1 << 17  # in a table made of others; `[a, a]` doubles at every level
# A thread's least share of a matrix product, in multiply-adds of 512 bits.
_PART_WORK = 1 << 17


@rule(Elementwise)
def _elementwise(e: Emitter, op: Elementwise, instr: Instr) -> None:
    args, scalar = [e.scalar(arg) for arg in instr.args], scalar_of(instr.args[-1].type)
    if op.name in ("div", "rem") and scalar.is_integer:
        nonzero = e.code.compare("ne", args[1], 0)
        e.failures.require(nonzero, errors.DIVISION_BY_ZERO, (args[0], scalar))
    e.define(instr.results[0], scalars.apply(e.module, e.code, op.name, scalar, args))


@rule(Convert)
def _convert(e: Emitter, op: Convert, instr: Instr) -> None:
    (arg,) = instr.args
    e.define(instr.results[0], scalars.convert(e.code, e.scalar(arg), scalar_of(arg.type), op.to))


def cell(e: Emitter, whole: Var, data: Value, indices: Sequence[Value]) -> Value:
    """The address of an element or a row."""
    shape = shape_of(whole.type)
    for axis, index in enumerate(indices):
        stride = e.sizes.count(shape[axis + 1 :])
        data = e.heap.element(data, whole.type, e.sizes.product([stride, index]))
    return data


@rule(Load)
def _load(e: Emitter, op: Load, instr: Instr) -> None:
    whole, (result,) = variable(instr.args[0]), instr.results
    ref = e.ref(whole)
    address = cell(e, whole, ref.data, [e.index(arg) for arg in instr.args[1:]])
    if isinstance(result.type, Scalar):
        e.define(result, scalars.load(e.code, result.type, address))
    elif isinstance(result.type, Enum):
        box = e.code.load("ptr", address)
        e.owners.view(result, Ref(box, box), whole)
    else:
        e.owners.view(result, Ref(address, ref.owner), whole)


@rule(Store)
def _store(e: Emitter, op: Store, instr: Instr) -> None:
    (whole, value, *indices), (result,), code = instr.args, instr.results, e.code
    ref = e.take_to_change(whole, result)
    address = cell(e, result, ref.data, [e.index(index) for index in indices])
    if op.add:
        scalar = scalar_of(value.type)
        operands = [scalars.load(code, scalar, address), e.scalar(value)]
        code.store(scalars.apply(e.module, code, "add", scalar, operands), address)
    else:
        if holds_enums(value.type):
            count = e.sizes.count(shape_of(value.type))
            code.call("void", "@esque_release_all", CONTEXT, address, count)
        e.put(value, address)
    e.owners.hold(result, ref)


@rule(Allocate)
def _allocate(e: Emitter, op: Allocate, instr: Instr) -> None:
    e.owners.hold(instr.results[0], e.allocate(instr.results[0]))


@rule(Broadcast)
def _broadcast(e: Emitter, op: Broadcast, instr: Instr) -> None:
    item, (result,), code = instr.args[0], instr.results, e.code
    ref = e.allocate(result)
    new_axes = shape_of(result.type)[: len(instr.args) - 1]
    step = e.sizes.count(shape_of(item.type))

    def write(index: Value) -> None:
        address = e.heap.element(ref.data, result.type, e.sizes.product([index, step]))
        if isinstance(item.type, Enum):
            code.store(e.heap.share(e.ref(item), item.type).data, address)
        else:
            e.put(item, address)

    if isinstance(item, Const) and repr(item.value) in ("0", "0.0", "False"):
        code.clear(ref.data, e.heap.bytes_of(result.type))
    elif isinstance(item.type, Scalar) and item.type != STRING:
        _fill(e, ref.data, e.sizes.count(new_axes), e.scalar(item), item.type)
    else:
        code.each(e.sizes.count(new_axes), write)
    e.owners.hold(result, ref)


def _fill(e: Emitter, data: Value, count: Value, value: Value, scalar: Scalar) -> None:
    width = e.module.target.vector_bits // max(scalar.bits, 32)

    def group(index: Value, mask: Value | None) -> None:
        Cells(e.code, scalar, width, mask, e.heap.element(data, scalar, index), i64(1)).store(value)

    if 1 < (known(count) or 0) <= 4 * width:
        width = known(count) or width
        group(i64(0), None)
    else:
        stream(e.code, count, width, group)


@rule(Stack)
def _stack(e: Emitter, op: Stack, instr: Instr) -> None:
    (result,), items = instr.results, instr.args
    rows = [[item] if isinstance(item, Const) else e.literals.get(item) for item in items]
    if all(rows) and sum(len(row or ()) for row in rows) <= max(len(rows), _MOST_CONSTANTS):
        elements = e.literals[result] = [element for row in rows for element in row or ()]
        table = e.module.table([scalars.stored_constant(e.module, atom) for atom in elements])
        e.owners.borrow(result, Ref(table, e.heap.lasting))
        return
    ref = e.allocate(result)
    for k, item in enumerate(items):
        e.put(item, cell(e, result, ref.data, [i64(k)]))
    e.owners.hold(result, ref)


@rule(Reshape, Conform)
def _retype(e: Emitter, op: Reshape | Conform, instr: Instr) -> None:
    source, (result,) = instr.args[0], instr.results
    if isinstance(op, Conform):
        for dim, atom in zip(dims_in(source.type), instr.args[1:]):
            found = e.checked(dim)
            expected = scalars.convert(e.code, e.scalar(atom), scalar_of(atom.type), I64)
            same = e.code.compare("eq", found, expected)
            e.failures.require(same, errors.WRONG_SIZE, (expected, I64), (found, I64))
    if isinstance(source.type, Scalar):
        e.define(result, e.scalar(source))
        return
    var, ref = variable(source), e.ref(source)
    if e.owners.is_last_use(var) and (is_small(var.type) or not is_small(result.type)):
        e.owners.hold(result, e.owners.take(var))
    else:
        e.owners.view(result, Ref(ref.data, ref.owner), var)


@rule(Gemm)
def _gemm(e: Emitter, op: Gemm, instr: Instr) -> None:
    (c, a, b, *numbers), (result,) = instr.args, instr.results
    m, n, k, c_at, c_row, a_at, a_row, a_column, b_at, b_row, b_column = map(e.index, numbers)
    ref, scalar = e.take_to_change(c, result), scalar_of(result.type)
    e.module.products[scalar] = None
    work = e.code.binary("lshr", e.sizes.product([m, n, k, i64(scalar.bits)]), 9)
    e.spend(work)
    fields = [
        *(ptr(gemm.symbol(scalar)), m, n, k),
        *(e.heap.element(e.ref(a).data, a.type, a_at), a_row, a_column),
        *(e.heap.element(e.ref(b).data, b.type, b_at), b_row, b_column),
        *(e.heap.element(ref.data, c.type, c_at), c_row, i64(int(op.add))),
        *(i64(gemm.SCRATCH_BYTES), e.place()),
    ]
    product = runtime.PRODUCT.on_stack(e.code, fields)
    most_parts = i64(1) if e.is_shared_out else e.code.divide(work, i64(_PART_WORK))
    e.code.call("void", "@esque_multiply", CONTEXT, product, most_parts)
    e.owners.hold(result, ref)
