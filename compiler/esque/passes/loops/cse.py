"""Shares whole loops that compute the same values, as a replayed forward sweep often does.

Each value gets a number from its operation and its operands' numbers. A loop's index and states are
numbered by their depth, so that the bodies of sibling loops can be compared.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from esque.base.dims import Dim
from esque.ir.builder import Copier
from esque.ir.control import Call, Fail, If, Loop
from esque.ir.low import Allocate, Gemm, Load
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Broadcast, Unpack
from esque.ir.values import Atom, Const, Var, shape_of
from esque.ir.walk import instrs_in
from esque.passes.context import Context
from esque.simplify import prune


class _Number:
    """Stands for all values with one key. It can be a symbol of a dimension."""

    __slots__ = ("name", "order", "states")

    def __init__(self, order: int, states: int) -> None:
        self.name, self.order = "", order
        self.states = states  # a bit for each depth of loop whose states it depends on


def share(function: Function, context: Context) -> None:
    if sum(isinstance(instr.op, Loop | Gemm) for instr in instrs_in(function.body.instrs)) > 1:
        function.body = prune(ValueNumbering().body(function.body), context.effects)


class ValueNumbering(Copier):
    def __init__(self) -> None:
        super().__init__()
        self.by_key: dict[Hashable, _Number] = {}
        self.numbers: dict[Atom, _Number] = {}
        self.known: dict[_Number, Var] = {}  # in scope
        self.steps: list[tuple[Var, _Number]] = []  # the indices of the open loops

    def intern(self, tag: Hashable, parts: Iterable[_Number] = (), states: int = 0) -> _Number:
        key = (tag, *parts)
        if key not in self.by_key:
            for part in key[1:]:
                assert isinstance(part, _Number)
                states |= part.states
            self.by_key[key] = _Number(len(self.by_key), states)
        return self.by_key[key]

    def number(self, atom: Atom) -> _Number:
        if atom not in self.numbers:
            if isinstance(atom, Var | Const):
                self.numbers[atom] = self.intern(atom)
            else:
                dim = atom.dim.map(lambda var: Dim.of(self.number(var)))
                self.numbers[atom] = self.intern((dim, atom.type), dim.symbols())
        return self.numbers[atom]

    @contextmanager
    def scope(self) -> Iterator[list[Instr]]:
        count = len(self.known)
        with super().scope() as instrs:
            yield instrs
        while len(self.known) > count:
            self.known.popitem()

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        operands = [*map(self.number, args)]
        if isinstance(instr.op, Loop):
            results, numbers = self._loop(instr, args, operands)
        else:
            results = self.copy(instr, instr.op, args)
            if isinstance(instr.op, Call | Fail | Unpack) or (instr.blocks and instr.op != If()):
                return results
            arms = self.instrs[-1].blocks
            numbers = [
                self.intern(
                    instr.op,
                    [*operands, *(self.number(arm.results[k]) for arm in arms)],
                )
                for k in range(len(results))
            ]
        return [self._shared(instr, *pair) for pair in zip(results, numbers)]

    def _shared(self, instr: Instr, result: Var, number: _Number) -> Atom:
        self.numbers[result] = number
        if isinstance(instr.op, Allocate | Broadcast):
            return result
        earlier = self.known.get(number)
        if earlier is None and instr.blocks and self.steps and not shape_of(result.type):
            index, step = self.steps[-1]
            if stack := self.known.get(self.intern("stack", [step, number])):
                earlier = self.one(Load(), stack, index)
                self.numbers[earlier] = number
        if earlier is None:
            self.known[number] = result
        return earlier if earlier and earlier.type == result.type else result

    def _loop(
        self, instr: Instr, args: list[Atom], operands: list[_Number]
    ) -> tuple[Sequence[Var], list[_Number]]:
        (body,), depth, states = instr.blocks, len(self.steps), len(args) - 2
        index, *params = self.fresh(body.params)
        step = self.numbers[index] = self.intern(("index", depth), operands[:2])
        for k, param in enumerate(params):
            self.numbers[param] = self.intern(("state", depth, k), operands, 1 << depth)
        self.steps.append((index, step))
        block = self.block([index, *params], lambda *inputs: self.splice(body, inputs))
        self.steps.pop()
        results = self.fresh(instr.results)
        self.define(instr.op, args, results, [block])
        values = [*map(self.number, block.results)]
        whole = self.intern(instr.op, [*operands, *values[:states]])
        numbers = [self.intern(("last", k), [whole]) for k in range(states)]
        for value in values[states:]:
            numbers.append(self.intern("stack", [whole if value.states >> depth else step, value]))
        for number in numbers:
            number.states &= (1 << depth) - 1
        return results, numbers
