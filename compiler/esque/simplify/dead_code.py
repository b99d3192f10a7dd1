"""Drops what nothing needs: instructions, loop states, branch results and helpers' parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from esque.base.scalars import Scalar
from esque.ir.control import Call, Fail, If, Loop, Match, Until
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Const, Size, Var, vars_in_type
from esque.ir.walk import Effects, reachable

T = TypeVar("T")

# One position in a construct, which lives or dies as a whole: a loop's state or output, a
# branch's result, a helper's result. Its number is that of the result.
Slot = tuple[Instr | Function, int]
Node = Atom | Instr | Slot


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
                liveness.needs[function, k] = result, *vars_in_type(result.type)
        else:
            liveness.keep(function.body.results)
    liveness.solve()
    # Calls are swept against the old parameter lists, so those change last.
    bodies = [liveness.sweep_function(function) for function in functions]
    for function, body in zip(functions, bodies):
        function.size_count = len(set(function.params[: function.size_count]) & set(body.params))
        function.params, function.body = body.params, body
        function.result_types = tuple(result.type for result in body.results)


class _Liveness:
    def __init__(self, effects: Effects, helpers: Collection[Function]) -> None:
        self.effects, self.helpers = effects, helpers
        self.needs: dict[Node, Sequence[Node]] = {}
        # A helper's argument lives when both the call and the parameter do.
        self.needs_with: defaultdict[Node, list[tuple[Node, Atom]]] = defaultdict(list)
        self.pending: list[Node] = []
        self.live: set[Node] = set()

    def keep(self, atoms: Iterable[Atom]) -> None:
        self.pending += atoms

    def scan(self, block: Block) -> bool:
        """Notes what needs what, and tells whether the block has effects."""
        has_effects = False
        for instr in block.instrs:
            must_run = self.effects.directly(instr)
            for inner in instr.blocks:
                must_run |= self.scan(inner)
            if must_run:
                self.pending.append(instr)
                has_effects = True
            if instr.blocks:
                self._link_slots(instr)
            elif isinstance(instr.op, Call) and instr.op.function in self.helpers:
                self._link_helper(instr, instr.op.function)
            else:
                self._link(instr, must_run)
        return has_effects

    def _link(self, instr: Instr, must_run: bool) -> None:
        self.needs[instr] = instr.args
        for result in instr.results:
            self.needs[result] = (instr,)
        if (must_run or len(instr.results) > 1) and not isinstance(instr.op, Fail):
            # These results stay even if they are not needed, so their sizes must too.
            sizes = (var for result in instr.results for var in vars_in_type(result.type))
            self.needs[instr] = *instr.args, *sizes

    def _link_helper(self, instr: Instr, helper: Function) -> None:
        for param, arg in zip(helper.params, instr.args):
            self.needs_with[instr].append((param, arg))
            self.needs_with[param].append((instr, arg))
        for k, result in enumerate(instr.results):
            self.needs[result] = instr, (helper, k)

    def _link_slots(self, instr: Instr) -> None:
        needs = self.needs
        slots: Iterable[Sequence[Atom]]
        if isinstance(instr.op, Loop):
            (body,), needs[instr], initial = instr.blocks, instr.args[:2], instr.args[2:]
            slots = [(out, *initial[k : k + 1]) for k, out in enumerate(body.results)]
            for k, state in enumerate(body.params[1:]):
                needs[state] = ((instr, k),)
        elif isinstance(instr.op, Until):
            step, done = instr.blocks
            needs[instr] = instr.args[0], *done.results
            slots = [(), *zip(instr.args[1:], step.results)]
            for block in instr.blocks:
                for k, state in enumerate(block.params):
                    needs[state] = ((instr, k + 1),)
        else:
            needs[instr], slots = instr.args, zip(*[arm.results for arm in instr.blocks])
        for k, atoms in enumerate(slots):
            needs[instr.results[k]] = instr, (instr, k)
            needs[instr, k] = atoms

    def solve(self) -> None:
        pending, live = self.pending, self.live
        while pending:
            node = pending.pop()
            if type(node) is Size:
                pending += node.dim.symbols()
            elif type(node) is not Const and node not in live:
                live.add(node)
                pending += self.needs.get(node, ())
                if type(node) is Var and type(node.type) is not Scalar:
                    pending += vars_in_type(node.type)
                if node in self.needs_with:
                    pending += [arg for other, arg in self.needs_with[node] if other in live]

    def _slots(self, owner: Instr | Function, items: Sequence[T], first: int = 0) -> tuple[T, ...]:
        return tuple([item for k, item in enumerate(items, first) if (owner, k) in self.live])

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
        if not instr.blocks and type(instr.op) not in (Call, Fail):
            return instr
        op, args, results, blocks = instr.op, instr.args, instr.results, instr.blocks

        def kept(items: Sequence[T], first: int = 0) -> tuple[T, ...]:
            return self._slots(instr, items, first)

        if isinstance(op, (If, Match)):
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
        return instr.with_parts(op, args, results, blocks)
