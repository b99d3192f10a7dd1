"""Splits a loop in two: one that stacks some values for all steps, and one that does the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from esque.ir.builder import Copier
from esque.ir.control import Assert, Loop
from esque.ir.low import Load
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Var, shape_of, tensor, vars_in, vars_in_type
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import (
    element_is_number,
    fails_itself,
    is_scalar_load,
    trip_count,
)
from esque.passes.analysis.summaries import Summaries
from esque.simplify import prune


class Fission:
    """The first loop takes all that the wanted values depend on, with the states among it."""

    def __init__(
        self,
        loop: Instr,
        wanted: Iterable[Var],
        summaries: Summaries,
        checked: Instr | None = None,
        stacked: Collection[Var] = (),
    ) -> None:
        """The checks before `checked` go in the first loop too.

        The second loop reads the `stacked` values from the first, even if it could load them again.
        """
        self.loop, self.summaries, self.stacked = loop, summaries, stacked
        (self.body,) = loop.blocks
        self.definitions = {var: instr for instr in self.body.instrs for var in instr.results}
        self.slots = {state: k for k, state in enumerate(self.body.params[1:])}
        self.first: set[Instr] = set()
        self.first_states: set[int] = set()
        self.inputs: dict[Var, None] = {}  # what the first loop reads from outside
        self._include(wanted)
        self._include_checks(checked)

    def _include(self, wanted: Iterable[Var]) -> None:
        pending = list(wanted)
        while pending:
            var = pending.pop()
            if made := self.definitions.get(var):
                if made not in self.first:
                    self.first.add(made)
                    pending += self.summaries[made].reads
            elif (k := self.slots.get(var)) is not None:
                if k not in self.first_states:
                    self.first_states.add(k)
                    pending += vars_in(self.body.results[k]) + vars_in(self.loop.args[2 + k])
            elif var is not self.loop.index:
                self.inputs[var] = None

    def _include_checks(self, checked: Instr | None) -> None:
        """Code stays behind the checks that may protect it."""
        while True:
            places = (k for k, i in enumerate(self.body.instrs) if i in self.first or i is checked)
            earlier = self.body.instrs[: max(places, default=0)]
            checks = [i for i in earlier if self.summaries[i].fails and i not in self.first]
            if not checks:
                return
            self.first.update(checks)
            self._include(var for check in checks for var in self.summaries[check].reads)

    def _second(self) -> tuple[list[Instr], list[int], list[Var]]:
        """The second loop's instructions and results, and what the first stacks for it."""
        states = len(self.slots)
        slots = [
            k
            for k, result in enumerate(self.body.results)
            if (k not in self.first_states if k < states else not self._is_early(result))
        ]
        needed = dict.fromkeys(var for k in slots for var in vars_in(self.body.results[k]))
        instrs = []
        for instr in reversed(self.body.instrs):
            again = self._is_free(instr) and any(result in needed for result in instr.results)
            if instr not in self.first or again:
                instrs.append(instr)
                needed.update(self.summaries[instr].reads)
        made = {result for instr in instrs for result in instr.results}
        return instrs[::-1], slots, [v for v in needed if self._is_early(v) and v not in made]

    def _is_early(self, atom: Atom) -> bool:
        if not isinstance(atom, Var):
            return False
        return self.definitions.get(atom) in self.first or self.slots.get(atom) in self.first_states

    def _is_free(self, instr: Instr) -> bool:
        """Whether it is a load that the second loop can as well do again."""
        outside = self.summaries[self.loop].reads
        regular = all(v in outside or v is self.loop.index for v in self.summaries[instr].reads)
        if not is_scalar_load(instr) or instr.results[0] in self.stacked:
            return False
        return regular and instr.args[0] not in self.loop.args

    def is_possible(self) -> bool:
        """Only the order of failed checks may change, and stacking may not copy a large state."""
        instrs, _, crossing = self._second()
        failing = [i for i in instrs_in([self.loop]) if fails_itself(i)]
        both = all(any(self.summaries[i].fails for i in part) for part in (self.first, instrs))
        if both and not all(isinstance(instr.op, Assert) for instr in failing):
            return False
        outside = self.summaries[self.loop].reads
        regular = all(v in outside for var in crossing for v in vars_in_type(var.type))
        numbers = all(element_is_number(var.type) for var in crossing)
        return regular and numbers and all(map(self._is_fresh, crossing))

    def _is_fresh(self, atom: Atom, seen: Collection[Atom] = ()) -> bool:
        """Whether each step builds this value whole, so that stacking it costs as much again."""
        if not isinstance(atom, Var) or not shape_of(atom.type):
            return True
        if atom in seen:
            return False
        if atom in self.slots:
            return self._is_fresh(self.body.results[self.slots[atom]], {atom, *seen})
        made = self.definitions.get(atom)
        if made is None or not isinstance(made.op, Loop):
            return made is not None and not self.summaries[made].consumes
        slot = made.results.index(atom)
        return slot >= len(made.args) - 2 or self._is_fresh(made.args[2 + slot], seen)

    def split(self) -> tuple[Instr, Instr]:
        instrs, slots, crossing = self._second()
        stacks = {var: Var(var.name, tensor(var.type, [trip_count(self.loop)])) for var in crossing}
        early = [k for k in range(len(self.body.results)) if k not in slots]
        first = self._part([i for i in self.body.instrs if i in self.first], early, stacks)
        reader = _RowReader(stacks)
        second = self._part(instrs, slots, {})
        return first, replace(second, blocks=(reader.read(second.blocks[0]),))

    def _part(self, instrs: list[Instr], slots: list[int], stacks: dict[Var, Var]) -> Instr:
        loop, body = self.loop, self.body
        states = [k for k in slots if k < len(self.slots)]
        block = Block(
            (body.params[0], *(body.params[1 + k] for k in states)),
            tuple(instrs),
            (*(body.results[k] for k in slots), *stacks),
        )
        args = (*loop.args[:2], *(loop.args[2 + k] for k in states))
        results = (*(loop.results[k] for k in slots), *stacks.values())
        return loop.with_parts(loop.op, args, results, (block,))


class _RowReader(Copier):
    """Copies the second loop's body, with each value of the first read from its stack."""

    def __init__(self, stacks: dict[Var, Var]) -> None:
        super().__init__()
        self.stacks = stacks
        self.rows: dict[Atom, tuple[Atom, ...]] = {}

    def read(self, body: Block) -> Block:
        def step(*params: Var) -> list[Atom]:
            for var, stack in self.stacks.items():
                self.copies[var] = row = self.one(Load(), stack, params[0])
                self.rows[row] = stack, params[0]
            return self.splice(body, params)

        return prune(self.block(self.fresh(body.params), step))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Load) and args[0] in self.rows:
            return [self.one(Load(), *self.rows[args[0]], *args[1:])]
        return super().rewrite(instr, args)
