"""Compiling a loop's body for a group of consecutive steps, one in each lane of a vector.

Inner loops carry vectors. Both arms of a branch run, each masked to its own lanes. Tensors are only
read or stored into in place, so nothing is counted.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

from esque.base.primitives import COMPARISONS
from esque.base.scalars import I32, I64, Scalar
from esque.ir.control import If
from esque.ir.low import For, Load, Release, Store
from esque.ir.nodes import Block, Instr, MalformedIR
from esque.ir.ops import Convert, Elementwise
from esque.ir.storage import element_bytes
from esque.ir.values import Atom, Extent, Size, Var, dim_of, scalar_of, variable
from esque.passes.analysis.costs import code_size
from esque.passes.analysis.uniformity import Uniformity, address_of
from esque.targets.cpu.blocking import run_in_blocks
from esque.targets.cpu.code import Value, i64, lanes_of
from esque.targets.cpu.emitter import Emitter
from esque.targets.cpu.storage import memory_type
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.heap import Ref, State, flatten, regroup
from esque.targets.cpu.values.sizes import Sizes
from esque.targets.cpu.vectors.lanes import Cells, LaneSizes, alike, counting, fold, identity
from esque.targets.cpu.vectors.reductions import Reductions

# An arm of more instructions than this is skipped when no lane takes it.
_CHEAP_ARM = 12


@dataclass(frozen=True, slots=True)
class Group:
    """A value that does not vary stays a scalar."""

    e: Emitter
    uniformity: Uniformity
    first: Value  # the index in the first lane
    width: int
    mask: Value | None

    def step(self, sums: Reductions, partial: Sequence[Value], *outputs: Value) -> list[Value]:
        """Runs the body, and gives the next partial results of its reductions."""
        code, loop, mask = self.e.code, sums.loop, self.mask
        self.bind(loop.carried, sums.as_states(partial))
        following = sums.among(self.fitted(loop.carried, self.block(loop.body)))
        for row, data in zip(loop.rows, outputs):
            scalar = scalar_of(row.type)
            address = code.offset(data, self.first, memory_type(scalar))
            self.cells(scalar, address, i64(1)).store(self.scalar(row))
        return [code.select(mask, a, b) if mask else a for a, b in zip(following, partial)]

    def block(self, block: Block) -> list[State]:
        e, around = self.e, self.e.origin
        for instr in block.instrs:
            e.move_to(instr.origin if instr.origin.is_users else around)
            self.bind(instr.results, self.instr(instr))
        e.move_to(around)
        for instr in block.instrs:
            for var in instr.outputs if isinstance(instr.op, For) else ():
                e.heap.release(e.ref(var))
        return [self.value(atom) for atom in block.results]

    def bind(self, variables: Sequence[Var], values: Sequence[State]) -> None:
        self.e.bind(variables, self.fitted(variables, values))

    def fitted(self, variables: Sequence[Var], values: Sequence[State]) -> list[State]:
        """The values as vectors, where the variables that they are for vary."""
        code, varying = self.e.code, self.uniformity.varying
        return [
            code.splat(value, self.width) if isinstance(value, Value) and var in varying else value
            for var, value in zip(variables, values)
        ]

    def value(self, atom: Atom) -> State:
        return self.scalar(atom) if isinstance(atom.type, Scalar) else self.e.ref(atom)

    def scalar(self, atom: Atom) -> Value:
        is_formula = isinstance(atom, Size) or atom is self.uniformity.index
        if is_formula and self.uniformity.varies(atom):
            wide = self.evaluate(dim_of(atom))
            return scalars.convert(self.e.code, wide, I64, scalar_of(atom.type))
        return self.e.scalar(atom)

    def evaluate(self, dim: Extent) -> Value:
        """Most bodies use the index only in affine addresses, so its vector is made on demand."""
        code = self.e.code

        def value_of(var: Var) -> Value:
            if var is not self.uniformity.index:
                return self.e.values[var]
            return code.binary("add nsw", code.splat(self.first, self.width), counting(self.width))

        return LaneSizes(code, value_of)(dim)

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
                (source,) = args
                return [scalars.convert(code, self.scalar(source), scalar_of(source.type), to)]
            case Load():
                return [self.locate(instr).load()]
            case Store(add):
                cells, value = self.locate(instr), self.scalar(instr.value)
                if add:
                    self.add(cells, code.splat(value, self.width))
                else:
                    cells.store(value)
                return [e.ref(instr.tensor)]
            case Release():  # of what a loop stacks; `block` frees the lanes' own version of it
                return []
            case If():
                return self.branch(instr)
            case For() as op:
                return self.loop(op, instr)
        raise MalformedIR(f"{instr.op} cannot run in the lanes of a vector")

    def edge(self, comparison: str, a: Atom, b: Atom) -> Value | None:
        """Compares the index with what all lanes share, without a vector of 64-bit integers."""
        index = self.uniformity.index
        other = b if a is index else a
        if a.type != I64 or index not in (a, b) or self.uniformity.varies(other):
            return None
        code, limit = self.e.code, self.e.scalar(other)
        lane = code.intrinsic("ssub.sat", limit, self.first)
        lane = code.extreme("smin", code.extreme("smax", lane, i64(-1)), i64(self.width))
        sides = alike(code, counting(self.width, "i32"), code.cast("trunc", lane, "i32"))
        ordered = sides if a is index else sides[::-1]
        return scalars.apply(self.e.module, code, comparison, I32, ordered)

    def cells(self, scalar: Scalar, address: Value, stride: Value | None) -> Cells:
        widest = self.e.module.target.widest_shuffle
        return Cells(self.e.code, scalar, self.width, self.mask, address, stride, widest)

    def locate(self, access: Instr) -> Cells:
        e, whole, flat = self.e, variable(access.tensor), address_of(access)
        if self.uniformity.varies(whole):  # each cell is a vector, with an element for each lane
            offset, stride = e.sizes(flat * self.width), i64(1)
        elif (step := self.uniformity.stride(flat)) is not None:
            index = self.uniformity.index
            at_first = Sizes(e.code, lambda var: self.first if var is index else e.values[var])
            offset, stride = at_first(flat), e.sizes(step)
        else:
            offset, stride = self.evaluate(flat), None
        address = e.heap.element(e.ref(whole).data, whole.type, offset)
        return self.cells(scalar_of(whole.type), address, stride)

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
        code, test = self.e.code, self.scalar(instr.condition)
        tensors: list[list[Ref]] = []

        def arm(lanes: Group, block: Block) -> list[Value]:
            results = self.fitted(instr.results, lanes.block(block))
            tensors.append([result for result in results if isinstance(result, Ref)])
            return [result for result in results if isinstance(result, Value)]

        def masked(block: Block, taken: Value) -> list[Value]:
            mask = code.binary("and", self.mask, taken) if self.mask else taken
            lanes = replace(self, mask=mask)
            if self.is_cheap(block):
                return arm(lanes, block)
            scalar_results = [var for var in instr.results if isinstance(var.type, Scalar)]
            unused = self.fitted(scalar_results, [self.e.stand_in(v.type) for v in scalar_results])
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
        return code_size(block) <= _CHEAP_ARM and all(
            not any(isinstance(arg, Size) for arg in instr.args)
            if isinstance(instr.op, Elementwise | Convert)
            else isinstance(instr.op, Load) and self.is_masked(instr)
            for instr in block.instrs
        )

    def is_masked(self, load: Instr) -> bool:
        *leading, last = load.indices
        terms = (term for index in load.indices for term in dim_of(index).terms)
        is_plain = all(isinstance(factor, Var) for factors, _ in terms for factor in factors)
        return is_plain and self.uniformity.varies(last) and not self.uniformity.varies(*leading)

    def loop(self, op: For, instr: Instr) -> list[State]:
        e, code = self.e, self.e.code
        count, params, stacked = e.scalar(instr.stop), instr.carried, instr.outputs
        cell_count = e.sizes.product([code.extreme("smax", count, i64(0)), i64(self.width)])
        outputs = [e.heap.scratch(cell_count, element_bytes(var.type)) for var in stacked]
        last = code.binary("sub", count, 1) if op.reverse else None

        def steps(start: Value, stop: Value, states: Sequence[State]) -> list[State]:
            def one(done: Value, parts: list[Value]) -> list[Value]:
                index = code.binary("sub", last, done) if last else done
                self.bind(instr.body.params, [index, *regroup(states, parts)])
                results = self.block(instr.body)
                for var, ref, row in zip(stacked, outputs, instr.rows):
                    value = self.scalar(row)
                    at = e.heap.element(ref.data, var.type, code.binary("mul", index, self.width))
                    replace(self, mask=None).cells(scalar_of(var.type), at, i64(1)).store(value)
                return flatten(self.fitted(params, results))

            return regroup(states, code.loop(start, stop, flatten(states), one))

        initial = self.fitted(params, [self.value(atom) for atom in instr.initial])
        return [*run_in_blocks(e, op, instr, i64(0), count, initial, steps), *outputs]
