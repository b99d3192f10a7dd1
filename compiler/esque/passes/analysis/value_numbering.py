"""Value numbering that sees through loops, and so finds whole loops that compute the same values.

Each value gets a number from its operation and its operands' numbers. A loop's induction variable
and states are numbered by their depth, so that the bodies of sibling loops can be compared.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from esque.base.dims import Dim
from esque.ir.control import Assert, Call, Fail, If, Loop
from esque.ir.low import Allocate
from esque.ir.nodes import Instr
from esque.ir.ops import Broadcast, Unpack
from esque.ir.values import Atom, Size, Var, shape_of


@dataclass(eq=False, slots=True)
class Number:
    """Stands for all values with one key. It can be a symbol of a dimension."""

    order: int
    states: int  # a bit for each depth of loop whose states it depends on
    name: str = ""


class ValueNumbers:
    def __init__(self, instrs: Iterable[Instr]) -> None:
        self.by_key: dict[Hashable, Number] = {}
        self.numbers: dict[Atom, Number] = {}
        self.checks: dict[Instr, Number] = {}  # of each `Assert`, with when it runs
        # For a redundant value: the one that dominates it, or an output and the index of its row.
        self.earlier: dict[Var, tuple[Var, ...]] = {}
        self.known: dict[Number, Var] = {}  # in scope
        self.indices: list[Var] = []  # of the open loops
        self._scan(instrs, self._intern("always"))

    def _intern(self, tag: Hashable, *parts: Number, states: int = 0) -> Number:
        if (found := self.by_key.get((tag, parts))) is None:
            for part in parts:
                states |= part.states
            found = self.by_key[tag, parts] = Number(len(self.by_key), states)
        return found

    def of(self, atom: Atom) -> Number:
        if atom not in self.numbers:
            if isinstance(atom, Size):
                dim = atom.dim.map(lambda var: Dim.of(self.of(var)))
                self.numbers[atom] = self._intern((dim, atom.type), *dim.symbols())
            else:
                self.numbers[atom] = self._intern(atom)
        return self.numbers[atom]

    def _scan(self, instrs: Iterable[Instr], when: Number) -> None:
        count = len(self.known)
        for instr in instrs:
            for result, number in zip(instr.results, self._results(instr, when)):
                self.numbers[result] = number
                if not isinstance(instr.op, Allocate | Broadcast):
                    self._look_up(result, number, bool(instr.blocks))
        while len(self.known) > count:
            self.known.popitem()

    def _look_up(self, result: Var, number: Number, is_nest: bool) -> None:
        if (first := self.known.setdefault(number, result)) is not result:
            self.earlier[result] = (first,)
        elif is_nest and self.indices and not shape_of(result.type):
            index = self.indices[-1]
            if output := self.known.get(self._intern("output", self.of(index), number)):
                self.earlier[result] = output, index

    def _results(self, instr: Instr, when: Number) -> list[Number]:
        """Empty if they are equal to nothing else."""
        op, operands = instr.op, [*map(self.of, instr.args)]
        if isinstance(op, Loop):
            return self._loop(instr, operands, when)
        if isinstance(op, Assert):
            self.checks[instr] = self._intern("check", when, self.of(instr.condition))
        for k, block in enumerate(instr.blocks):
            self._scan(block.instrs, self._intern((op, k), when, *operands))
        if isinstance(op, Call | Fail | Unpack) or (instr.blocks and not isinstance(op, If)):
            return []
        return [
            self._intern(op, *operands, *(self.of(arm.results[k]) for arm in instr.blocks))
            for k in range(len(instr.results))
        ]

    def _loop(self, loop: Instr, operands: list[Number], when: Number) -> list[Number]:
        depth = len(self.indices)
        step = self.numbers[loop.index] = self._intern(("index", depth), self.of(loop.stop))
        for k, state in enumerate(loop.carried):
            self.numbers[state] = self._intern(("state", depth, k), *operands, states=1 << depth)
        self.indices.append(loop.index)
        self._scan(loop.body.instrs, self._intern("step", when, step))
        self.indices.pop()
        whole = self._intern(loop.op, *operands, *map(self.of, loop.yielded))
        numbers = [self._intern(("final", k), whole) for k in range(len(loop.initial))]
        for row in map(self.of, loop.rows):
            numbers.append(self._intern("output", whole if row.states >> depth else step, row))
        for number in numbers:
            number.states &= (1 << depth) - 1
        return numbers
