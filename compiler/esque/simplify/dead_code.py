"""Drops what nothing needs: instructions, loop states, branch results and helpers' parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from typing import TypeVar

from esque.base.scalars import Scalar
from esque.ir.control import Call, Fail, If, Loop, Match, Until
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Const, Size, Var, vars_in_type
from esque.ir.walk import Effects, reachable, reads

T = TypeVar("T")
_SHRINKABLE = If, Match, Loop, Until, Fail

# What may be live: a value, an instruction, or the result of a helper that has some number.
Node = Atom | Instr | tuple[Function, int]


def prune(block: Block, effects: Effects | None = None, clean: Container[Instr] = ()) -> Block:
    """`block` without its dead code. Whatever loses nothing stays the same object.

    `clean` are nests with one result, no effects and no dead code, which need no looking into.
    """
    liveness = _Liveness(effects or Effects(), (), clean)
    liveness.scan(block)
    liveness.pending += block.results
    liveness.solve()
    return liveness.pruned(block, block.params, block.results)


def prune_program(entries: Sequence[Function]) -> None:
    """Prunes a differentiated program in place. Generated helpers' signatures shrink too."""
    functions = reachable(*entries)
    helpers = {f for f in functions if not (f.signature or f.library_name or f in entries)}
    liveness = _Liveness(Effects(), helpers, ())
    for function in functions:
        liveness.scan(function.body)
        if function in helpers:
            for k, result in enumerate(function.body.results):
                liveness.needs[function, k] = result, *vars_in_type(result.type)
        else:
            liveness.pending += function.body.results
    liveness.solve()
    # Calls are pruned against the old parameter lists, so those change last.
    bodies = [liveness.pruned_body(function) for function in functions]
    for function, body in zip(functions, bodies):
        function.size_count = len(set(function.shape_params) & set(body.params))
        function.params, function.body = body.params, body
        function.result_types = tuple(result.type for result in body.results)


class _Liveness:
    def __init__(
        self, effects: Effects, helpers: Collection[Function], clean: Container[Instr]
    ) -> None:
        self.effects, self.helpers, self.clean = effects, helpers, clean
        self.needs: dict[Node, Sequence[Node]] = {}
        # A helper's argument lives when both the call and the parameter do.
        self.needs_with: defaultdict[Node, list[tuple[Node, Atom]]] = defaultdict(list)
        self.pending: list[Node] = []
        self.live: set[Node] = set()

    def scan(self, block: Block) -> bool:
        """Notes what needs what, and tells whether the block has effects."""
        has_effects = False
        for instr in block.instrs:
            if instr in self.clean:
                self.needs[instr], self.needs[instr.result] = reads(instr), (instr,)
                continue
            must_run = self.effects.directly(instr)
            for inner in instr.blocks:
                must_run |= self.scan(inner)
            if must_run:
                self.pending.append(instr)
                has_effects = True
            if instr.blocks:
                self._link_blocks(instr)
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

    def _link_blocks(self, instr: Instr) -> None:
        """Each result lives or dies on its own, with all that stands for it in the blocks."""
        needs, blocks = self.needs, instr.blocks
        if isinstance(instr.op, Loop):
            needs[instr] = *instr.bounds, instr.index
        elif isinstance(instr.op, Until):
            (steps, *_), (_, done) = instr.results, blocks
            needs[instr], needs[steps] = (instr.limit, steps, *done.results), (instr,)
        else:
            needs[instr] = instr.args
            for result, *values in zip(instr.results, *[arm.results for arm in blocks]):
                needs[result] = instr, *values
            return
        for output, row in zip(instr.outputs, instr.rows):
            needs[output] = instr, row
        for k, (initial, carried, yielded, final) in enumerate(instr.states):
            params = [carried, *(done.params[k] for done in blocks[1:])]
            needs[final] = instr, initial, yielded, *params
            needs.update(dict.fromkeys(params, (final,)))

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

    def _kept(self, items: Iterable[T], nodes: Iterable[Node]) -> tuple[T, ...]:
        return tuple([item for item, node in zip(items, nodes) if node in self.live])

    def _returned(self, helper: Function, items: Sequence[T]) -> tuple[T, ...]:
        return self._kept(items, [(helper, k) for k in range(len(items))])

    def pruned_body(self, function: Function) -> Block:
        body = function.body
        if function not in self.helpers:
            return self.pruned(body, body.params, body.results)
        params = self._kept(body.params, body.params)
        return self.pruned(body, params, self._returned(function, body.results))

    def pruned(self, block: Block, params: tuple[Var, ...], results: tuple[Atom, ...]) -> Block:
        parts = params, tuple([self._pruned(i) for i in block.instrs if i in self.live]), results
        return block if parts == (block.params, block.instrs, block.results) else Block(*parts)

    def _pruned(self, instr: Instr) -> Instr:
        op, args, blocks, kept = instr.op, instr.args, instr.blocks, self._kept
        if isinstance(op, Call) and op.function in self.helpers:
            results = self._returned(op.function, instr.results)
            return instr.with_parts(op, kept(args, op.function.params), results)
        if not isinstance(op, _SHRINKABLE) or instr in self.clean:
            return instr
        if isinstance(op, Loop | Until):
            step, *tests = blocks
            args = instr.bounds + kept(instr.initial, instr.finals)
            ends = [kept(step.results, instr.finals + instr.outputs), *(t.results for t in tests)]
            new = [self.pruned(b, kept(b.params, b.params), end) for b, end in zip(blocks, ends)]
        else:
            new = [self.pruned(b, b.params, kept(b.results, instr.results)) for b in blocks]
        parts = args, kept(instr.results, instr.results), tuple(new)
        is_same = parts == (instr.args, instr.results, blocks)
        return instr if is_same else instr.with_parts(op, *parts)
