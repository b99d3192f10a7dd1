"""The last pass: tells the back end how each loop may run, by turning it into a `Sweep`."""

from __future__ import annotations

from esque.ceir.control import Loop
from esque.ceir.low import Sweep
from esque.ceir.nodes import Block, Function, Instr
from esque.optimize.states import roles_of
from esque.optimize.traits import Summaries


def schedule(function: Function) -> None:
    function.body = _Scheduler().block(function.body)


class _Scheduler:
    def __init__(self) -> None:
        self.summaries = Summaries()

    def block(self, block: Block) -> Block:
        return Block(block.params, tuple([self.instr(i) for i in block.instrs]), block.results)

    def instr(self, instr: Instr) -> Instr:
        op = instr.op
        if isinstance(op, Loop):
            op = Sweep(op.reverse, op.reassociate, tuple(roles_of(instr, self.summaries)))
        blocks = tuple([self.block(block) for block in instr.blocks])
        return Instr(op, instr.args, instr.results, blocks, instr.origin)
