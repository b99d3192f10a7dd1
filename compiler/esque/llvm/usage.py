"""What ownership needs to know in advance: where tensors and enums are read, and which change."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from esque.ceir.control import Call, If, Loop, Match, Until
from esque.ceir.low import Gemm, Store
from esque.ceir.nodes import Block, Function, Instr
from esque.ceir.ops import Conform, Reshape, Unpack
from esque.ceir.values import Atom, Var
from esque.ceir.walk import is_recursive
from esque.scalars import Scalar


def references(atoms: Iterable[Atom]) -> list[Var]:
    """The tensors and enums among some operands."""
    return [atom for atom in atoms if isinstance(atom, Var) and not isinstance(atom.type, Scalar)]


def sources(instr: Instr) -> Sequence[Atom]:
    """For each leading result of `instr`, the operand whose memory it may take over."""
    if isinstance(instr.op, Store | Gemm | Reshape | Conform):
        return instr.args[:1]
    return instr.args[2:] if isinstance(instr.op, Loop) else ()


class Usage:
    def __init__(self, groups: Sequence[Sequence[Function]]) -> None:
        # Values whose memory something goes on to store into, if it may.
        self.changed: set[Var] = set()
        self._captures: dict[Block, list[Var]] = {}
        for group in groups:
            before = -1
            while before != len(self.changed):
                before = len(self.changed)
                for function in group:
                    self._mark(function.body)
                if not is_recursive(group):
                    break

    def reads(self, instr: Instr) -> list[Var]:
        """The tensors and enums that `instr` or its blocks read, once for each mention."""
        captured = (var for block in instr.blocks for var in self._captured(block))
        return [*references(instr.args), *captured]

    def last_reads(self, block: Block) -> dict[Var, int]:
        """The position of each one's last reader. The block's results are read after its end."""
        last = {var: k for k, instr in enumerate(block.instrs) for var in self.reads(instr)}
        return last | dict.fromkeys(references(block.results), len(block.instrs))

    def _captured(self, block: Block) -> list[Var]:
        if block not in self._captures:
            defined = {*block.params, *(var for instr in block.instrs for var in instr.results)}
            self._captures[block] = [var for var in self.last_reads(block) if var not in defined]
        return self._captures[block]

    def _mark(self, block: Block) -> None:
        for instr in reversed(block.instrs):
            op, args = instr.op, instr.args
            self._flow(sources(instr), instr.results)
            for inner in instr.blocks:
                if isinstance(op, If | Match):
                    self._flow(inner.results, instr.results)
                self._mark(inner)
                if isinstance(op, Match):
                    self._flow(args * len(inner.params), inner.params)
            if isinstance(op, Store | Gemm):
                self.changed.update(references(args[:1]))
            elif isinstance(op, Loop):
                self._flow(args[2:], instr.blocks[0].params[1:])
            elif isinstance(op, Until):
                self._flow(args[1:], instr.blocks[0].params)
                self._flow(args, instr.results)
            elif isinstance(op, Call):
                self._flow(args, op.function.params)
            elif isinstance(op, Unpack):
                self._flow(args * len(instr.results), instr.results)

    def _flow(self, origins: Sequence[Atom], heirs: Sequence[Var]) -> None:
        self.changed.update(
            references(a for a, heir in zip(origins, heirs) if heir in self.changed)
        )
