"""Rewrites that make a fresh derivative read, and run, as one written by hand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from esque.ir.builder import Copier
from esque.ir.control import Call, If, Loop, Match
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Broadcast, Pick, Update, row_of
from esque.ir.values import Atom, Const, Var, dim_of, shape_of
from esque.ir.walk import Effects, count_uses
from esque.simplify import Simplifier, prune

T = TypeVar("T")


def tidy(body: Block, primals: Mapping[Function, Function], effects: Effects) -> Block:
    body = prune(Simplifier(effects).body(body), effects)
    return prune(_Tidier(body, primals, effects).body(body), effects)


class _Tidier(Simplifier):
    def __init__(self, body: Block, primals: Mapping[Function, Function], effects: Effects) -> None:
        super().__init__(effects)
        self.primals, self.uses = primals, count_uses(body)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if isinstance(op, Call) and (primal := self.primals.get(op.function)):
            count = len(primal.result_types)
            if not any(self.uses[residual] for residual in instr.results[count:]):
                plain = Instr(Call(primal), instr.args, instr.results[:count])
                return [*super().rewrite(plain, args), *instr.results[count:]]
        if isinstance(op, Loop) and instr.derivative:
            for k in range(len(args) - 2):
                if self._fills_rows(instr, args, k) and (chain := _row_chain(instr, k)):
                    return self._as_output(instr, args, k, chain)
        return super().rewrite(instr, args)

    def _fills_rows(self, loop: Instr, args: Sequence[Atom], k: int) -> bool:
        """Whether state `k` starts as zeros, with a row for each step."""
        start, stop, initial = dim_of(args[0]), dim_of(args[1]), args[2 + k]
        filler = self.operand_of(initial, Broadcast())
        zeros = isinstance(filler, Const) and filler.value == 0
        return zeros and start.as_int == 0 and shape_of(initial.type)[0] == stop

    def _as_output(self, loop: Instr, args: list[Atom], k: int, chain: set[Var]) -> Sequence[Atom]:
        """Each step makes its own row of state `k`, as in `tabulate`."""
        (body,), rows = loop.blocks, _Rows(chain).inherit(loop)
        params = body.params[: 1 + k] + body.params[2 + k :]
        inputs: list[Atom] = list(body.params)
        inputs[1 + k] = rows.fill(0, row_of(inputs[1 + k].type))
        results = rows.splice(body, inputs)
        step = Block(params, tuple(rows.instrs), _to_end(results, k))
        operands = loop.args[: 2 + k] + loop.args[3 + k :]
        op = loop.op if len(params) > 1 else Loop()
        changed = loop.with_parts(op, operands, _to_end(loop.results, k), (step,))
        self.uses.update(count_uses(step))
        *rest, stacked = self.rewrite(changed, args[: 2 + k] + args[3 + k :])
        return [*rest[:k], stacked, *rest[k:]]


def _to_end(items: Sequence[T], k: int) -> tuple[T, ...]:
    return (*items[:k], *items[k + 1 :], items[k])


def _row_chain(loop: Instr, k: int) -> set[Var] | None:
    """The versions of state `k`, if all that a step does with it is add to the step's own row."""
    index, state = loop.blocks[0].params[0], loop.blocks[0].params[1 + k]
    chain = {state}

    def only_at(atoms: Sequence[Atom], positions: Iterable[int]) -> bool:
        return [j for j, atom in enumerate(atoms) if atom in chain] == list(positions)

    def follow(block: Block) -> bool:
        for instr in block.instrs:
            op, given = instr.op, [j for j, arg in enumerate(instr.args) if arg in chain]
            if isinstance(op, Loop):
                states = [j - 2 for j in given]
                chain.update(instr.blocks[0].params[1 + j] for j in states)
                if not (follow(instr.blocks[0]) and only_at(instr.blocks[0].results, states)):
                    return False
                chain.update(instr.results[j] for j in states)
            elif given:
                own_row = isinstance(op, Update) and op.add and op.picks[0] is Pick.AT
                if not (own_row and given == [0] and instr.args[2] is index):
                    return False
                chain.update(instr.results)
            elif instr.blocks:
                if not all(map(follow, instr.blocks)):
                    return False
                joined = [j for j, atom in enumerate(instr.blocks[0].results) if atom in chain]
                if joined and not isinstance(op, If | Match):
                    return False
                if not all(only_at(arm.results, joined) for arm in instr.blocks):
                    return False
                chain.update(instr.results[j] for j in joined)
        return True

    return chain if follow(loop.blocks[0]) and only_at(loop.blocks[0].results, [k]) else None


class _Rows(Copier):
    """Copies a step with each variable of `chain` cut down to one row."""

    def __init__(self, chain: set[Var]) -> None:
        super().__init__()
        self.chain = chain

    def fresh(self, originals: Iterable[Var]) -> tuple[Var, ...]:
        originals = list(originals)
        copies = super().fresh(originals)
        for var, copy in zip(originals, copies):
            if var in self.chain:
                copy.type, copy.name = row_of(copy.type), ""
        return copies

    def bind(self, originals: Iterable[Var], values: Iterable[Atom]) -> None:
        for var, value in zip(originals, values):  # a row does not inherit the whole's name
            self.copies[var] = value
            if isinstance(value, Var):
                value.labels |= var.labels

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if not isinstance(instr.op, Update) or instr.args[0] not in self.chain:
            return self.copy(instr, instr.op, args)
        row, value, _, *where = args
        if set(picks := instr.op.picks[1:]) <= {Pick.ALL}:
            return [self.apply("add", row, value)]
        return [self.one(Update(picks, add=True), row, value, *where)]
