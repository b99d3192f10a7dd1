"""Loop fission: one loop stacks some values for all steps, and a second does the rest."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from esque.ir.builder import Copier
from esque.ir.control import Assert, Loop
from esque.ir.low import Gemm, Load
from esque.ir.nodes import Instr, State
from esque.ir.values import Atom, Var, shape_of, tensor, vars_in, vars_in_type
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import (
    definitions_in,
    element_is_number,
    fails_itself,
    is_scalar_load,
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
        self.body, self.definitions = loop.body, definitions_in(loop.body.instrs)
        self.slots = {state.carried: state for state in loop.states}
        self.first: set[Instr] = set()
        self.first_states: set[Var] = set()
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
            elif state := self.slots.get(var):
                if var not in self.first_states:
                    self.first_states.add(var)
                    pending += vars_in(state.yielded) + vars_in(state.initial)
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

    def _results(self, early: bool) -> tuple[list[State], dict[Var, Atom]]:
        """The states and the rows of the first loop, or of the second."""
        states = [state for var, state in self.slots.items() if self._is_early(var) == early]
        rows = zip(self.loop.outputs, self.loop.rows)
        return states, {output: row for output, row in rows if self._is_early(row) == early}

    def _second(self) -> tuple[list[Instr], list[Var]]:
        """The second loop's instructions, and what the first stacks for it."""
        states, rows = self._results(early=False)
        results = [*(state.yielded for state in states), *rows.values()]
        needed = dict.fromkeys(var for result in results for var in vars_in(result))
        instrs = []
        for instr in reversed(self.body.instrs):
            again = self._is_free(instr) and any(result in needed for result in instr.results)
            if instr not in self.first or again:
                instrs.append(instr)
                needed.update(self.summaries[instr].reads)
        made = {result for instr in instrs for result in instr.results}
        return instrs[::-1], [v for v in needed if self._is_early(v) and v not in made]

    def _is_early(self, atom: Atom) -> bool:
        if not isinstance(atom, Var):
            return False
        return self.definitions.get(atom) in self.first or atom in self.first_states

    def _is_free(self, instr: Instr) -> bool:
        """Whether it is a load that the second loop can as well do again."""
        outside = self.summaries[self.loop].reads
        regular = all(v in outside or v is self.loop.index for v in self.summaries[instr].reads)
        if not is_scalar_load(instr) or instr.result in self.stacked:
            return False
        return regular and instr.tensor not in self.loop.initial

    def is_possible(self) -> bool:
        """Only the order of failed checks may change, and stacking may not copy a large state."""
        instrs, crossing = self._second()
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
            return self._is_fresh(self.slots[atom].yielded, {atom, *seen})
        made = self.definitions.get(atom)
        if made and isinstance(made.op, Gemm):
            return self._is_fresh(made.tensor, seen)
        if made is None or not isinstance(made.op, Loop):
            return made is not None and not self.summaries[made].consumes
        return all(self._is_fresh(s.initial, seen) for s in made.states if s.final is atom)

    def split(self) -> tuple[Instr, Instr]:
        loop, (instrs, crossing) = self.loop, self._second()
        stacks = {Var(var.name, tensor(var.type, [loop.trip_count])): var for var in crossing}
        states, rows = self._results(early=True)
        early = [instr for instr in self.body.instrs if instr in self.first]
        first = loop.rebuilt(early, states, rows | stacks)
        loads = [loop.with_parts(Load(), [stack, loop.index], [v]) for stack, v in stacks.items()]
        second = loop.rebuilt(loads + instrs, *self._results(early=False))
        body = _RowReader(stacks, loop.index).copy_block(second.body)
        return first, replace(second, blocks=(prune(body),))


class _RowReader(Copier):
    """Reads the elements of a stacked value straight from its stack."""

    def __init__(self, stacks: dict[Var, Var], index: Var) -> None:
        super().__init__()
        self.rows: dict[Atom, list[Atom]] = {row: [stack, index] for stack, row in stacks.items()}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Load) and instr.tensor in self.rows:
            args = self.atoms([*self.rows[instr.tensor], *instr.indices])
        return super().rewrite(instr, args)
