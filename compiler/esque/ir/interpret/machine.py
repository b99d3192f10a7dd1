"""Runs blocks, branches, loops and calls, and gives run-time errors their place."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TextIO, TypeAlias

import numpy as np

from esque import errors
from esque.base.scalars import I64, Scalar
from esque.errors import RunError
from esque.ir.control import Assert, Call, Fail, If, Loop, Match, Print, Until
from esque.ir.data import EnumValue, Value, dtype_of, nodes_in
from esque.ir.interpret.primitives import Fault
from esque.ir.interpret.rules import checked_shape, checked_size, count, rule_for
from esque.ir.interpret.versions import settled
from esque.ir.nodes import Block, Function, Instr, Origin
from esque.ir.ops import Conform, Unpack
from esque.ir.values import Atom, Const, Enum, Extent, Tensor, Type, Var, dims_in, shape_of

Frame: TypeAlias = dict[Var, Value]

_DEEPEST_CALL = 100_000


@dataclass
class Work:
    """Scalar operations done and elements moved. An update costs only the part that it changes."""

    total: int = 0


class Machine:
    def __init__(self, stream: TextIO, work: Work) -> None:
        self.stream = stream
        self.work = work
        # For each call in progress, the nearest place in the user's code.
        self.call_sites: list[Origin] = []

    def run(self, function: Function, args: Sequence[Value]) -> list[Value]:
        if len(args) != len(function.params):
            raise TypeError(f"{function} takes {len(function.params)} values, not {len(args)}")
        values = [_typed(arg, param.type) for arg, param in zip(args, function.params)]
        _type_enums(values, [param.type for param in function.params])
        entry = Instr(Call(function), (), (), origin=function.origin)
        try:
            results = self.call(entry, function, values)
        except Fault as fault:
            raise located(str(fault), function.origin) from None
        return [_owned(result) for result in self.finish(results)]

    def finish(self, results: list[Value]) -> list[Value]:
        return results

    def place(self, origin: Origin) -> Origin:
        """Where to tell the user that something happened."""
        return origin if origin.is_users or not self.call_sites else self.call_sites[-1]

    def call(self, instr: Instr, function: Function, args: list[Value]) -> list[Value]:
        for size in args[: function.size_count]:
            checked_size(size)
        if len(self.call_sites) > _DEEPEST_CALL:
            raise Fault(errors.STACK_OVERFLOW)
        self.call_sites.append(self.place(instr.origin))
        results = self.block(function.body, args, {})
        self.call_sites.pop()
        return results

    def block(self, block: Block, args: Sequence[Value], frame: Frame) -> list[Value]:
        frame.update(zip(block.params, args))
        for instr in block.instrs:
            try:
                frame.update(zip(instr.results, self.step(instr, frame)))
            except Fault as fault:
                raise located(str(fault), self.place(instr.origin)) from None
            except (RecursionError, MemoryError) as error:
                is_memory = isinstance(error, MemoryError)
                wording = errors.OUT_OF_MEMORY if is_memory else errors.STACK_OVERFLOW
                raise located(errors.worded(wording), self.place(instr.origin)) from None
        return [_value_of(atom, frame) for atom in block.results]

    def step(self, instr: Instr, frame: Frame) -> Sequence[Value]:
        args = [_value_of(atom, frame) for atom in instr.args]
        self.work.total += 1
        op = instr.op
        if not isinstance(op, _CONTROL):
            return [self.apply(instr, args)]
        match op, args:
            case Call(function), _:
                return self.call(instr, function, args)
            case If(), [holds]:
                return self.block(instr.blocks[0 if holds else 1], (), frame)
            case Match(), [value]:
                return self.block(instr.blocks[value.tag], value.contents, frame)
            case Loop() as loop, _:
                return self.loop(instr, loop, args, frame)
            case Until(), _:
                return self.until(instr, args, frame)
            case Unpack(variant), [value]:
                if value.tag != variant.tag:
                    found = variant.enum.variants[value.tag].name
                    raise Fault(errors.WRONG_VARIANT, variant.name, found)
                return list(value.contents)
            case Conform(), [value, *sizes]:
                for dim, expected in zip(dims_in(instr.value.type), sizes):
                    if (actual := _size(dim, I64, frame)) != expected:
                        raise Fault(errors.WRONG_SIZE, expected, actual)
                return [value]
            case Print(float_format), [value]:
                self.write(value, float_format)
            case Assert(), [holds, *_] if holds:
                pass
            case (Assert(message), [_, *shown]) | (Fail(message), shown):
                raise Fault(message, *[self.show(value, "%g") for value in shown])
        return []

    def apply(self, instr: Instr, args: list[Value]) -> Value:
        rule = rule_for(instr.op)
        if not rule.takes_versions:
            args = [settled(arg) for arg in args]
        result = rule.evaluate(instr.op, *args)
        self.work.total += max(0, rule.cost(result, *args) - 1)
        return result[()] if isinstance(result, np.ndarray) and not result.ndim else result

    def loop(self, instr: Instr, op: Loop, args: list[Value], frame: Frame) -> list[Value]:
        start, stop, *states = args
        indices = range(int(start), int(stop))
        outputs = [self.allocate(var.type, frame) for var in instr.outputs]
        for index in reversed(indices) if op.reverse else indices:
            results = self.block(instr.body, [type(start)(index), *states], frame)
            states = results[: len(states)]
            self.work.total += 1
            for output, row in zip(outputs, results[len(states) :]):
                self.store(output, index - indices.start, row)
        return states + outputs

    def until(self, instr: Instr, args: list[Value], frame: Frame) -> list[Value]:
        (limit, *states), (step, test), steps = args, instr.blocks, 0
        while steps < limit:
            states, steps = self.block(step, states, frame), steps + 1
            self.work.total += 1
            if self.block(test, states, frame)[0]:
                break
        return [type(limit)(steps), *states]

    def allocate(self, type: Type, frame: Frame) -> Value:
        sizes = [_size(dim, I64, frame) for dim in shape_of(type)]
        return np.empty(checked_shape(sizes, dtype_of(type)), dtype_of(type))

    def store(self, output: Value, index: int, row: Value) -> None:
        self.work.total += count(row)
        output[index] = settled(row)

    def write(self, value: Value, float_format: str) -> None:
        self.stream.write(self.show(value, float_format))

    def show(self, value: Value, float_format: str) -> str:
        if isinstance(value, np.floating):
            return float_format % value
        return str(value).lower() if isinstance(value, np.bool_) else str(value)


_CONTROL = (Call, If, Match, Loop, Until, Unpack, Conform, Print, Assert, Fail)


def located(message: str, origin: Origin) -> RunError:
    return RunError(message, origin.file, origin.line, origin.column)


def _value_of(atom: Atom, frame: Frame) -> Value:
    if isinstance(atom, Var):
        return frame[atom]
    value = atom.value if isinstance(atom, Const) else _size(atom.dim, atom.type, frame)
    return value if isinstance(value, str) else _maker(atom.type)(value)


@cache
def _maker(scalar: Scalar) -> Callable[[int | float], Value]:
    make: Callable[[int | float], Value] = dtype_of(scalar).type
    return make


def _size(dim: Extent, type: Scalar, frame: Frame) -> int:
    try:
        value = dim.evaluate(frame)
    except ZeroDivisionError:
        raise Fault(errors.SIZE_DIVIDED_BY_ZERO) from None
    for holder in (I64, type):
        if value not in holder.range:
            raise Fault(errors.SIZE_OVERFLOW, holder)
    return value


def _typed(value: Value, type: Type) -> Value:
    """An argument, which may be a Python number or list, as the machine holds it."""
    if isinstance(value, EnumValue | str):
        return value
    array = np.asarray(value, dtype_of(type))
    return array if isinstance(type, Tensor) else array[()]


def _type_enums(values: list[Value], types: list[Type]) -> None:
    """Replaces the enums among `values` by copies whose contents are all `_typed`."""
    nodes = nodes_in(values)
    copies = {node: EnumValue(node.tag) for node in nodes}
    known: dict[EnumValue, Enum] = {}

    def copy(value: Value, type: Type) -> Value:
        value, element = _typed(value, type), type.element if isinstance(type, Tensor) else type
        if not isinstance(element, Enum):
            return value
        if isinstance(value, EnumValue):
            known[value] = element
            return copies[value]
        return np.array([copy(item, element) for item in value.flat], object).reshape(value.shape)

    values[:] = map(copy, values, types)
    for node in reversed(nodes):
        contents = known[node].definition.variants[node.tag].bind(known[node])
        copies[node].contents = tuple(copy(v, var.type) for v, var in zip(node.contents, contents))


def _owned(value: Value) -> Value:
    value = settled(value)
    return value.copy() if isinstance(value, np.ndarray) else value
