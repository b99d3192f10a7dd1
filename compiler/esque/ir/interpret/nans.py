"""Finds where a NaN or infinity in the results or the output began.

Each float travels with its blame: for each element that is not finite, the number of the place
that first made it so. One that is masked or never used takes its blame with it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TextIO

import numpy as np

from esque.ir import ops
from esque.ir.data import Value, nodes_in
from esque.ir.interpret.machine import Frame, Machine, Work, located
from esque.ir.interpret.rules import locate, rule_for
from esque.ir.interpret.versions import part_of, peek, settled, writable
from esque.ir.nodes import Function, Instr, Origin
from esque.ir.text import format_op
from esque.ir.values import Type

# These only move elements, so they move blame the same way.
_MOVES = (ops.Broadcast, ops.Transpose, ops.Reshape, ops.Reverse, ops.Index)
_JOINS = (ops.Concat, ops.Stack)


@dataclass(frozen=True, slots=True)
class _Blamed:
    value: Value
    blame: Value  # 0 where the value is finite


class NanTracer(Machine):
    def __init__(self, stream: TextIO, work: Work) -> None:
        super().__init__(stream, work)
        self.causes: dict[tuple[str, Origin], int] = {}

    def run(self, function: Function, args: Sequence[Value]) -> list[Value]:
        # Only arguments and constants travel without blame.
        self.given = self.cause("an argument or a constant", function.origin)
        return super().run(function, args)

    def cause(self, what: str, origin: Origin) -> int:
        return self.causes.setdefault((what, self.place(origin)), len(self.causes) + 1)

    def finish(self, results: list[Value]) -> list[Value]:
        nodes = nodes_in(map(settled, results))
        for leaf in [*results, *(item for node in nodes for item in node.contents)]:
            self.check(leaf, "the result")
        for node in nodes:
            node.contents = tuple(settled(_bare(item)) for item in node.contents)
        return [_bare(result) for result in results]

    def check(self, leaf: Value, subject: str) -> None:
        value, blame = settled(_bare(leaf)), settled(self.blame_of(leaf))
        if not np.any(blame):
            return
        bad = np.asarray(value)[blame != 0]
        worst = int(np.argmax(np.isnan(bad)))
        what, origin = list(self.causes)[np.asarray(blame)[blame != 0][worst] - 1]
        found = "NaN" if np.isnan(bad[worst]) else "an infinity"
        raise located(f"{subject} holds {found} that began at {what}", origin)

    def write(self, value: Value, float_format: str) -> None:
        self.check(value, "a printed value")
        super().write(value, float_format)

    def apply(self, instr: Instr, args: list[Value]) -> Value:
        if isinstance(instr.op, ops.Construct):
            return super().apply(instr, [_settled(arg) for arg in args])
        result = super().apply(instr, [_bare(arg) for arg in args])
        if not _is_float(result):
            return result
        if isinstance(instr.op, ops.Update):
            return _Blamed(result, self.updated_blame(instr, instr.op, args, result))
        if isinstance(instr.op, _MOVES + _JOINS):
            moved = len(args) if isinstance(instr.op, _JOINS) else 1
            blames = [self.blame_of(arg) for arg in args[:moved]]
            if not rule_for(instr.op).takes_versions:
                blames = [settled(blame) for blame in blames]
            return _Blamed(result, rule_for(instr.op).evaluate(instr.op, *blames, *args[moved:]))
        return _Blamed(result, self.new_blame(instr, peek(result), self.inherited(instr, args)))

    def new_blame(self, instr: Instr, value: Value, inherited: Value) -> Value:
        within = ", in the derivative of this expression" if instr.derivative else ""
        here = self.cause(f"`{format_op(instr.op).split('<')[0]}`{within}", instr.origin)
        return np.where(np.isfinite(value), 0, np.where(inherited, inherited, here))

    def inherited(self, instr: Instr, args: list[Value]) -> Value:
        """For each element of the result, the blame of an operand that went into it."""
        blames = [peek(self.blame_of(arg)) for arg in args]
        match instr.op:
            case ops.Elementwise("select"):
                return np.where(peek(args[0]), blames[1], blames[2])
            case ops.Elementwise() | ops.Convert():
                # An operand that is already NaN is a likelier cause than an infinite one.
                nans = [np.where(np.isnan(peek(_bare(a))), b, 0) for a, b in zip(args, blames)]
                return reduce(lambda first, next: np.where(first, first, next), nans + blames)
            case ops.Reduce(_, axis):
                nans = np.where(np.isnan(peek(_bare(args[0]))), blames[0], 0).max(axis, initial=0)
                return np.where(nans, nans, blames[0].max(axis, initial=0))
            case ops.MatMul():
                left, right = blames
                rows = left.max(-1, initial=0, keepdims=right.ndim > 1)
                axis, keep = -min(right.ndim, 2), left.ndim > 1 and right.ndim > 1
                return np.maximum(rows, right.max(axis, initial=0, keepdims=keep))
        return max(np.max(blame, initial=0) for blame in blames)

    def updated_blame(self, instr: Instr, op: ops.Update, args: list[Value], new: Value) -> Value:
        whole, value, *where = args
        place, part = locate(new, op.picks, where), settled(self.blame_of(value))
        blame = writable(self.blame_of(whole), place)
        if op.add:
            if isinstance(place[0], np.ndarray):
                np.maximum.at(blame.peek(), place, part)
            inherited = np.maximum(part_of(blame, place), part)
            part = self.new_blame(instr, part_of(new, place), inherited)
        blame.peek()[place] = part
        return blame

    def blame_of(self, value: Value) -> Value:
        if isinstance(value, _Blamed):
            return value.blame
        return np.where(np.isfinite(value), 0, self.given) if _is_float(value) else np.int64(0)

    def allocate(self, type: Type, frame: Frame) -> Value:
        array = super().allocate(type, frame)
        return _Blamed(array, np.zeros(array.shape, np.int64)) if _is_float(array) else array

    def store(self, output: Value, index: int, row: Value) -> None:
        super().store(_bare(output), index, _bare(row))
        if isinstance(output, _Blamed):
            output.blame[index] = peek(self.blame_of(row))

    def show(self, value: Value, float_format: str) -> str:
        return super().show(_bare(value), float_format)


def _bare(value: Value) -> Value:
    return value.value if isinstance(value, _Blamed) else value


def _settled(value: Value) -> Value:
    if isinstance(value, _Blamed):
        return _Blamed(settled(value.value), settled(value.blame))
    return value


def _is_float(value: Value) -> bool:
    return isinstance(peek(value), np.ndarray | np.generic) and peek(value).dtype.kind == "f"
