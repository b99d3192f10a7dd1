"""Compiling a loop's body for a group of consecutive steps, one in each lane of a vector.

Inner loops carry vectors. Both arms of a branch run, each masked to its own lanes. Tensors are only
read or stored into in place, so nothing is counted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from esque.base.dims import Dim
from esque.base.primitives import COMPARISONS
from esque.base.scalars import I32, I64, Scalar
from esque.ir.control import If
from esque.ir.low import For, Load, Store
from esque.ir.nodes import Block, Instr, MalformedIR
from esque.ir.ops import Convert, Elementwise
from esque.ir.values import Atom, Extent, Size, Var, dim_of, scalar_of, shape_of, substitute_dim
from esque.targets.cpu.code import Value, i64, lanes_of
from esque.targets.cpu.emitter import Emitter, flatten, is_users, regroup, stand_in, variable
from esque.targets.cpu.loops.blocking import run_in_blocks
from esque.targets.cpu.loops.costs import size_of
from esque.targets.cpu.loops.states import State
from esque.targets.cpu.storage import element_bytes, memory_type
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.heap import Ref
from esque.targets.cpu.values.sizes import Sizes
from esque.targets.cpu.vectors.lanes import Cells, LaneSizes, alike, counting, fold, identity

# An arm of more instructions than this is skipped when no lane takes it.
_CHEAP_ARM = 12


@dataclass(frozen=True, slots=True)
class Group:
    """A value that does not vary stays a scalar."""

    e: Emitter
    varying: set[Var]
    index: Var
    first: Value  # the index in the first lane
    width: int
    mask: Value | None

    def step(self, body: Block, states: Sequence[State], outputs: Sequence[Value]) -> list[State]:
        code = self.e.code
        index = code.binary("add nsw", code.splat(self.first, self.width), counting(self.width))
        results = self.block(body, [index, *states])
        for atom, value, data in zip(body.results[len(states) :], results[len(states) :], outputs):
            assert isinstance(value, Value)
            scalar = scalar_of(atom.type)
            self.cells(scalar, code.offset(data, self.first, memory_type(scalar)), i64(1)).store(
                value
            )
        return self.fitted(body.params[1:], results)

    def block(self, block: Block, args: Sequence[State]) -> list[State]:
        e, around = self.e, self.e.origin
        self.bind(block.params, args)
        for instr in block.instrs:
            e.move_to(instr.origin if is_users(instr.origin) else around)
            self.bind(instr.results, self.instr(instr))
        e.move_to(around)
        for instr in block.instrs:
            for var in instr.results[len(instr.op.roles) :] if isinstance(instr.op, For) else ():
                e.heap.release(e.ref(var))
        return [self.value(atom) for atom in block.results]

    def bind(self, variables: Sequence[Var], values: Sequence[State]) -> None:
        for var, value in zip(variables, self.fitted(variables, values)):
            if isinstance(value, Ref):
                self.e.owners.borrow(var, value)
            else:
                self.e.define(var, value)

    def fitted(self, variables: Sequence[Var], values: Sequence[State]) -> list[State]:
        """The values as vectors, where the variables that they are for vary."""
        return [
            self.e.code.splat(v, self.width) if isinstance(v, Value) and var in self.varying else v
            for var, v in zip(variables, values)
        ]

    def value(self, atom: Atom) -> State:
        return self.scalar(atom) if isinstance(atom.type, Scalar) else self.e.ref(atom)

    def scalar(self, atom: Atom) -> Value:
        if isinstance(atom, Size) and self.varies(atom.dim):
            return scalars.convert(self.e.code, self.evaluate(atom.dim), I64, atom.type)
        return self.e.scalar(atom)

    def varies(self, dim: Extent) -> bool:
        return not self.varying.isdisjoint(dim.symbols())

    def evaluate(self, dim: Extent) -> Value:
        return LaneSizes(self.e.code, self.e.values.__getitem__)(dim)

    def instr(self, instr: Instr) -> Sequence[State]:
        e, code, args = self.e, self.e.code, instr.args
        match instr.op:
            case Elementwise(name) if name in COMPARISONS and (test := self.edge(name, *args)):
                return [test]
            case Elementwise(name):
                operands, scalar = alike(code, *map(self.scalar, args)), scalar_of(args[-1].type)
                if name in ("div", "rem") and scalar.is_integer:  # an idle lane may hold zero
                    operands[1] = scalars.nonzero(code, operands[1])
                return [scalars.apply(e.module, code, name, scalar, operands)]
            case Convert(to):
                return [scalars.convert(code, self.scalar(args[0]), scalar_of(args[0].type), to)]
            case Load():
                return [self.locate(variable(args[0]), args[1:]).load()]
            case Store(add):
                cells, value = self.locate(variable(args[0]), args[2:]), self.scalar(args[1])
                if add:
                    self.add(cells, code.splat(value, self.width))
                else:
                    cells.store(value)
                return [e.ref(args[0])]
            case If():
                return self.branch(instr)
            case For() as op:
                return self.loop(op, instr)
        raise MalformedIR(f"{instr.op} cannot run in the lanes of a vector")

    def edge(self, comparison: str, a: Atom, b: Atom) -> Value | None:
        """Compares the index with what all lanes share, without a vector of 64-bit integers."""
        if (
            a.type != I64
            or self.index not in (a, b)
            or self.varies(dim_of(b if a is self.index else a))
        ):
            return None
        code, limit = self.e.code, self.e.scalar(b if a is self.index else a)
        lane = code.intrinsic("ssub.sat", limit, self.first)
        lane = code.extreme("smin", code.extreme("smax", lane, i64(-1)), i64(self.width))
        sides = [
            counting(self.width, "i32"),
            code.splat(code.cast("trunc", lane, "i32"), self.width),
        ]
        return scalars.apply(
            self.e.module, code, comparison, I32, sides[:: 1 if a is self.index else -1]
        )

    def cells(self, scalar: Scalar, address: Value, stride: Value | None) -> Cells:
        return Cells(self.e.code, scalar, self.width, self.mask, address, stride)

    def locate(self, whole: Var, indices: Sequence[Atom]) -> Cells:
        e, code, scalar = self.e, self.e.code, scalar_of(whole.type)
        flat: Extent = Dim.constant(0)
        for index, length in zip(indices, shape_of(whole.type), strict=True):
            flat = flat * length + dim_of(index)
        if whole in self.varying:  # each cell is a vector, with an element for each lane
            flat = flat * self.width
            stride: Extent | None = None if self.varies(flat) else Dim.constant(1)
        else:
            stride = substitute_dim(flat, {self.index: Size(Dim.of(self.index) + 1, I64)}) - flat
            others = self.varying.intersection(flat.symbols()) - {self.index}
            stride = None if others or self.varies(stride) else stride
        if stride is None:
            offset = self.evaluate(flat)
            if whole in self.varying:
                offset = code.binary("add", offset, counting(self.width))
        else:
            at_first = Sizes(code, lambda var: self.first if var is self.index else e.values[var])
            offset = at_first(flat)
        address = e.heap.element(e.ref(whole).data, whole.type, offset)
        return self.cells(scalar, address, None if stride is None else e.sizes(stride))

    def add(self, cells: Cells, *terms: Value) -> None:
        e, code, scalar = self.e, self.e.code, cells.scalar

        def total(*values: Value) -> Value:
            return reduce(lambda *pair: scalars.apply(e.module, code, "add", scalar, pair), values)

        if cells.stride != i64(0):
            cells.store(total(cells.load(), *terms))
            return
        value = total(*terms)
        if self.mask:
            value = code.select(self.mask, value, identity("add", scalar, self.width))
        code.store(total(cells.load(), fold(code, "add", scalar, value)), cells.address)

    def branch(self, instr: Instr) -> list[State]:
        code, test = self.e.code, self.scalar(instr.args[0])
        tensors: list[list[Ref]] = []

        def arm(lanes: Group, block: Block) -> list[Value]:
            results = self.fitted(instr.results, lanes.block(block, ()))
            tensors.append([result for result in results if isinstance(result, Ref)])
            return [result for result in results if isinstance(result, Value)]

        def masked(block: Block, taken: Value) -> list[Value]:
            mask = code.binary("and", self.mask, taken) if self.mask else taken
            lanes = replace(self, mask=mask)
            if self.is_cheap(block):
                return arm(lanes, block)
            scalar_results = [var for var in instr.results if isinstance(var.type, Scalar)]
            unused = self.fitted(scalar_results, [stand_in(self.e, v.type) for v in scalar_results])
            idle = [Value(value.type, "zeroinitializer") for value in flatten(unused)]
            any_lane = code.intrinsic("vector.reduce.or", mask, returns="i1")
            return code.choose(any_lane, [lambda: arm(lanes, block), lambda: idle])

        then, other = instr.blocks
        if lanes_of(test.type) == 1:
            merged = code.choose(test, [lambda: arm(self, then), lambda: arm(self, other)])
        else:
            sides = masked(then, test), masked(other, code.binary("xor", test, 1))
            merged = [code.select(test, a, b) for a, b in zip(*sides)]
        if any(a.data != b.data for a, b in zip(*tensors)):
            raise MalformedIR("a branch in a vector loop chooses between tensors")
        values, refs = iter(merged), iter(tensors[0])
        return [next(values) if isinstance(v.type, Scalar) else next(refs) for v in instr.results]

    def is_cheap(self, block: Block) -> bool:
        """Whether it is safe, and no great waste, to run an arm that no lane takes."""
        return size_of(block) <= _CHEAP_ARM and all(
            not any(isinstance(arg, Size) for arg in instr.args)
            if isinstance(instr.op, Elementwise | Convert)
            else isinstance(instr.op, Load) and self.is_masked(instr)
            for instr in block.instrs
        )

    def is_masked(self, load: Instr) -> bool:
        last = dim_of(load.args[-1])
        dims = [dim_of(arg) for arg in load.args[1:]]
        is_plain = all(isinstance(f, Var) for dim in dims for fs, _ in dim.terms for f in fs)
        return is_plain and self.varies(last) and not any(map(self.varies, dims[:-1]))

    def loop(self, op: For, instr: Instr) -> list[State]:
        e, code, (body,) = self.e, self.e.code, instr.blocks
        count, params = e.scalar(instr.args[1]), body.params[1:]
        stacked = instr.results[len(params) :]
        cell_count = e.sizes.product([code.extreme("smax", count, i64(0)), i64(self.width)])
        outputs = [e.heap.scratch(cell_count, element_bytes(var.type)) for var in stacked]

        def steps(start: Value, stop: Value, states: Sequence[State]) -> list[State]:
            def one(done: Value, parts: list[Value]) -> list[Value]:
                index = (
                    code.binary("sub", code.binary("sub", count, 1), done) if op.reverse else done
                )
                results = self.block(body, [index, *regroup(states, parts)])
                for var, ref, value in zip(stacked, outputs, flatten(results[len(params) :])):
                    at = e.heap.element(ref.data, var.type, code.binary("mul", index, self.width))
                    replace(self, mask=None).cells(scalar_of(var.type), at, i64(1)).store(value)
                return flatten(self.fitted(params, results))

            return regroup(states, code.loop(start, stop, flatten(states), one))

        initial = self.fitted(params, [self.value(atom) for atom in instr.args[2:]])
        return [*run_in_blocks(e, op, instr, i64(0), count, initial, steps), *outputs]
