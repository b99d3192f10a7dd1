"""Rewrites that make a fresh derivative read, and run, as one written by hand."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from esque.ir.builder import Copier
from esque.ir.control import Call, If, Loop, Match
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Broadcast, Pick, Update, row_of
from esque.ir.values import Atom, Const, Var, dim_of, shape_of
from esque.ir.walk import Effects, count_uses, instrs_in
from esque.simplify import Simplifier, prune

T = TypeVar("T")


def clean_up(body: Block, primals: Mapping[Function, Function], effects: Effects) -> Block:
    """`body` has just been simplified. `primals` gives the function behind each forward half."""
    body = prune(body, effects)
    cleaner = _Cleaner(body, primals, effects)
    has_work = any(cleaner.plain_callee(i) or _row_chains(i) for i in instrs_in(body.instrs))
    return prune(cleaner.body(body), effects) if has_work else body


class _Cleaner(Simplifier):
    def __init__(self, body: Block, primals: Mapping[Function, Function], effects: Effects) -> None:
        super().__init__(effects)
        self.primals, self.uses = primals, count_uses(body)

    def plain_callee(self, instr: Instr) -> Function | None:
        """The function to call in place of its forward half, if nothing reads the residuals."""
        primal = self.primals.get(instr.op.function) if isinstance(instr.op, Call) else None
        residuals = instr.results[len(primal.result_types) :] if primal else ()
        return None if any(self.uses[residual] for residual in residuals) else primal

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if primal := self.plain_callee(instr):
            count = len(primal.result_types)
            plain = instr.with_parts(Call(primal), instr.args, instr.results[:count])
            return [*super().rewrite(plain, args), *instr.results[count:]]
        for k, chain in _row_chains(instr).items():
            start, stop, *initial = args
            filler = self.operand_of(initial[k], Broadcast())
            all_rows = dim_of(start).as_int == 0 and shape_of(initial[k].type)[0] == dim_of(stop)
            if isinstance(filler, Const) and filler.value == 0 and all_rows:
                loop = self._with_output(instr, k, chain)
                *rest, stacked = self.rewrite(loop, [start, stop, *_without(initial, k)])
                return [*rest[:k], stacked, *rest[k:]]
        return super().rewrite(instr, args)

    def _with_output(self, loop: Instr, k: int, chain: set[Var]) -> Instr:
        """The loop in which each step makes its own row of state `k`, as in `tabulate`."""
        rows, carried = _Rows(chain).inherit(loop), list[Atom](loop.carried)
        carried[k] = rows.fill(0, row_of(carried[k].type))
        results = rows.splice(loop.body, [loop.index, *carried])
        params = loop.index, *_without(loop.carried, k)
        step = Block(params, tuple(rows.instrs), (*_without(results, k), results[k]))
        self.uses.update(count_uses(step))
        op = loop.op if len(carried) > 1 else Loop()
        args = *loop.bounds, *_without(loop.initial, k)
        return loop.with_parts(op, args, [*_without(loop.results, k), loop.results[k]], [step])


def _without(items: Sequence[T], k: int) -> list[T]:
    return [*items[:k], *items[k + 1 :]]


def _row_chains(instr: Instr) -> dict[int, set[Var]]:
    """By position, the states of a derivative's loop that it fills a row at a time."""
    states = instr.carried if isinstance(instr.op, Loop) and instr.derivative else ()
    tensors = (k for k, state in enumerate(states) if shape_of(state.type))
    return {k: chain for k in tensors if (chain := _row_chain(instr, k))}


def _row_chain(loop: Instr, k: int) -> set[Var] | None:
    """The versions of state `k`, if all that a step does with it is add to the step's own row."""
    chain = {loop.carried[k]}

    def only_at(atoms: Sequence[Atom], positions: Iterable[int]) -> bool:
        return [j for j, atom in enumerate(atoms) if atom in chain] == list(positions)

    def follow(block: Block) -> bool:
        for instr in block.instrs:
            op = instr.op
            if isinstance(op, Loop):
                states = [j for j, initial in enumerate(instr.initial) if initial in chain]
                chain.update(instr.carried[j] for j in states)
                if not (follow(instr.body) and only_at(instr.body.results, states)):
                    return False
                chain.update(instr.results[j] for j in states)
            elif not chain.isdisjoint(instr.args):
                own_row = isinstance(op, Update) and op.add and op.picks[0] is Pick.AT
                if not (own_row and only_at(instr.args, [0]) and instr.indices[0] is loop.index):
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

    return chain if follow(loop.body) and only_at(loop.body.results, [k]) else None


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
        if not isinstance(instr.op, Update) or instr.tensor not in self.chain:
            return self.copy(instr, instr.op, args)
        row, value, _, *where = args
        if set(picks := instr.op.picks[1:]) <= {Pick.ALL}:
            return [self.apply("add", row, value)]
        return [self.one(Update(picks, add=True), row, value, *where)]
