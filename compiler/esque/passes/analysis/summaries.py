"""What an instruction reads, updates in place and may do, with all that is nested in it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING

from esque.ir.control import Call, Loop, Until
from esque.ir.low import Gemm, Store
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Conform, Construct, Reshape
from esque.ir.values import Atom, Tensor, Var, vars_in, vars_in_type
from esque.passes.analysis.properties import fails_itself

if TYPE_CHECKING:
    from esque.passes.analysis.dependence import Chain

_LOOPING = Loop, Until, Gemm, Call


def consumed_by(instr: Instr) -> tuple[Atom, ...]:
    """The operands and block results whose memory an instruction may take over and change."""
    op = instr.op
    if isinstance(op, Store | Gemm | Reshape):
        return (instr.tensor,)
    if isinstance(op, Loop):
        return instr.initial + instr.yielded
    operands = instr.args if isinstance(op, Call | Construct | Conform | Until) else ()
    return operands + tuple([result for block in instr.blocks for result in block.results])


def _read_by(atoms: Iterable[Atom]) -> dict[Var, None]:
    return {var: None for atom in atoms for var in vars_in(atom)}


class Summary:
    """What an instruction does, together with everything nested in it."""

    __slots__ = ("chains", "consumes", "fails", "has_loops", "reads", "size")

    def __init__(self, instr: Instr, summaries: Summaries) -> None:
        self.reads = _read_by(instr.args)
        self.consumes = {a for a in consumed_by(instr) if isinstance(a.type, Tensor)}
        self.fails = fails_itself(instr)
        self.has_loops = False  # in its blocks
        self.size = 1
        self.chains: list[Chain] | None = None  # see `chains_of`
        for block in instr.blocks:
            self._include(block, summaries)
        for result in instr.results:
            for var in vars_in_type(result.type):
                if var not in instr.results:
                    self.reads[var] = None
        if self.consumes:
            self.consumes &= self.reads.keys()

    def _include(self, block: Block, summaries: Summaries) -> None:
        reads = _read_by(block.results)
        for instr in reversed(block.instrs):
            inner = summaries[instr]
            for result in instr.results:
                reads.pop(result, None)
            reads.update(inner.reads)
            self.consumes |= inner.consumes
            self.fails |= inner.fails
            self.has_loops |= inner.has_loops or isinstance(instr.op, _LOOPING)
            self.size += inner.size
        for param in block.params:
            reads.pop(param, None)
        self.reads.update(reads)


class Summaries(dict[Instr, Summary]):
    """Works each summary out once, for all the passes that leave the instruction as it is."""

    def __missing__(self, instr: Instr) -> Summary:
        self[instr] = Summary(instr, self)
        return self[instr]
