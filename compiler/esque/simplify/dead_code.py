"""Drops what nothing needs: instructions, loop states, branch results and helpers' parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from esque.ceir.control import Call, Fail, If, Loop, Match, Until
from esque.ceir.nodes import Block, Function, Instr
from esque.ceir.values import Atom, Var, vars_in, vars_in_type
from esque.ceir.walk import Effects, reachable

T = TypeVar("T")

# One position in a construct, which lives or dies as a whole: a loop's state or output, a
# branch's result, a helper's result. Its number is that of the result.
Slot = tuple[Instr | Function, int]
Node = Var | Instr | Slot


def prune(block: Block, effects: Effects | None = None) -> Block:
    """`block` without its dead code. The variables that remain are the same ones."""
    liveness = _Liveness(effects or Effects(), ())
    liveness.scan(block)
    liveness.keep(block.results)
    liveness.solve()
    return liveness.sweep(block, block.params, block.results)


def prune_program(entries: Sequence[Function]) -> None:
    """Prunes a differentiated program in place. Generated helpers' signatures shrink too."""
    functions = reachable(*entries)
    helpers = {f for f in functions if not (f.signature or f.library_name or f in entries)}
    liveness = _Liveness(Effects(), helpers)
    for function in functions:
        liveness.scan(function.body)
        if function in helpers:
            for k, result in enumerate(function.body.results):
                liveness.needs[function, k] += _with_type(result)
        else:
            liveness.keep(function.body.results)
    liveness.solve()
    # Calls are swept against the old parameter lists, so those change last.
    bodies = [liveness.sweep_function(function) for function in functions]
    for function, body in zip(functions, bodies):
        function.size_count = len(set(function.params[: function.size_count]) & set(body.params))
        function.params, function.body = body.params, body
        function.result_types = tuple(result.type for result in body.results)


def _with_type(atom: Atom) -> list[Var]:
    return vars_in(atom) + vars_in_type(atom.type)


class _Liveness:
    def __init__(self, effects: Effects, helpers: Collection[Function]) -> None:
        self.effects, self.helpers = effects, helpers
        self.needs: defaultdict[Node, list[Node]] = defaultdict(list)
        # A helper's argument lives when both the call and the parameter do.
        self.needs_with: defaultdict[Node, list[tuple[Node, Atom]]] = defaultdict(list)
        self.pending: list[Node] = []
        self.live: set[Node] = set()

    def keep(self, atoms: Iterable[Atom]) -> None:
        self.pending += [var for atom in atoms for var in vars_in(atom)]

    def scan(self, block: Block, owner: Instr | None = None) -> None:
        for instr in block.instrs:
            if owner:
                self.needs[instr].append(owner)
            if self.effects.directly(instr):
                self.pending.append(instr)
            self._link(instr)
            for inner in instr.blocks:
                self.scan(inner, instr)

    def _link(self, instr: Instr) -> None:
        op, needs = instr.op, self.needs
        always: Sequence[Atom] = instr.args
        slots: list[Sequence[Atom]] = []
        if isinstance(op, If | Match):
            slots = list(zip(*(arm.results for arm in instr.blocks)))
        elif isinstance(op, Loop):
            (body,), always, initial = instr.blocks, instr.args[:2], instr.args[2:]
            slots = [(out, *initial[k : k + 1]) for k, out in enumerate(body.results)]
            for k, state in enumerate(body.params[1:]):
                needs[state].append((instr, k))
        elif isinstance(op, Until):
            step, done = instr.blocks
            always, slots = [instr.args[0], *done.results], [(), *zip(instr.args[1:], step.results)]
            for block in instr.blocks:
                for k, state in enumerate(block.params):
                    needs[state].append((instr, k + 1))
        elif isinstance(op, Call) and op.function in self.helpers:
            always = ()
            for param, arg in zip(op.function.params, instr.args):
                self.needs_with[instr].append((param, arg))
                self.needs_with[param].append((instr, arg))
            for k, result in enumerate(instr.results):
                needs[result].append((op.function, k))
        elif not isinstance(op, Fail):
            # These results all stay while one does, so their sizes must too.
            needs[instr] += [var for result in instr.results for var in vars_in_type(result.type)]
        needs[instr] += [var for atom in always for var in vars_in(atom)]
        for k, atoms in enumerate(slots):
            needs[instr.results[k]].append((instr, k))
            needs[instr, k] += [var for atom in atoms for var in vars_in(atom)]
        for result in instr.results:
            needs[result].append(instr)

    def solve(self) -> None:
        while self.pending:
            node = self.pending.pop()
            if node in self.live:
                continue
            self.live.add(node)
            self.pending += self.needs.get(node, ())
            self.keep(arg for other, arg in self.needs_with.get(node, ()) if other in self.live)
            if isinstance(node, Var):
                self.pending += vars_in_type(node.type)

    def _slots(self, owner: Instr | Function, items: Sequence[T], first: int = 0) -> tuple[T, ...]:
        return tuple(item for k, item in enumerate(items, first) if (owner, k) in self.live)

    def sweep_function(self, function: Function) -> Block:
        body = function.body
        if function not in self.helpers:
            return self.sweep(body, body.params, body.results)
        params = tuple(param for param in body.params if param in self.live)
        return self.sweep(body, params, self._slots(function, body.results))

    def sweep(self, block: Block, params: tuple[Var, ...], results: tuple[Atom, ...]) -> Block:
        return Block(
            params, tuple([self._sweep(i) for i in block.instrs if i in self.live]), results
        )

    def _sweep(self, instr: Instr) -> Instr:
        op, args, results, blocks = instr.op, instr.args, instr.results, instr.blocks

        def kept(items: Sequence[T], first: int = 0) -> tuple[T, ...]:
            return self._slots(instr, items, first)

        if isinstance(op, If | Match):
            results = kept(results)
            blocks = tuple([self.sweep(arm, arm.params, kept(arm.results)) for arm in blocks])
        elif isinstance(op, Loop):
            (body,), args, results = blocks, args[:2] + kept(args[2:]), kept(results)
            blocks = (
                self.sweep(body, body.params[:1] + kept(body.params[1:]), kept(body.results)),
            )
        elif isinstance(op, Until):
            step, done = blocks
            args, results = args[:1] + kept(args[1:], 1), results[:1] + kept(results[1:], 1)
            blocks = (
                self.sweep(step, kept(step.params, 1), kept(step.results, 1)),
                self.sweep(done, kept(done.params, 1), done.results),
            )
        elif isinstance(op, Call) and op.function in self.helpers:
            args = tuple(arg for arg, param in zip(args, op.function.params) if param in self.live)
            results = self._slots(op.function, results)
        elif isinstance(op, Fail):
            results = tuple(result for result in results if result in self.live)
        else:
            return instr
        return Instr(op, args, results, blocks, instr.origin)
