"""Escape analysis: which values' memory is later stored into, and which may outlive its scope."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator

from esque.base.graphs import reachable
from esque.ir.control import Call, If, Loop, Match, Until
from esque.ir.low import Gemm, Store
from esque.ir.nodes import Function, Instr
from esque.ir.ops import Construct, Unpack
from esque.ir.ownership import references, updates
from esque.ir.values import Atom, Var
from esque.ir.walk import instrs_in


class Escapes:
    """Of one function. It knows its callees only by their conventions."""

    def __init__(self, function: Function) -> None:
        self._sources = defaultdict[Var, list[Var]](list)
        mutated, escaping = list[Atom](), list(function.body.results)
        for instr in instrs_in(function.body.instrs):
            if not (instr.blocks or references(instr.results) or isinstance(instr.op, Call)):
                continue
            for heir, source in _flows(instr):
                self._sources[heir] += references([source])
            match instr.op:
                case Store() | Gemm():
                    mutated.append(instr.tensor)
                case Construct():
                    escaping += instr.args
                case Loop() | Until():
                    escaping += instr.yielded
                case Call(callee):
                    passed = list(zip(instr.args, callee.planned.params))
                    mutated += (arg for arg, passing in passed if passing == "owned")
                    escaping += (arg for arg, passing in passed if passing != "borrowed")
        self.mutated = self._with_sources(mutated)
        # These may outlive their function, or the step of a loop that made them.
        self.escaping = self._with_sources(escaping)

    def _with_sources(self, atoms: Iterable[Atom]) -> set[Var]:
        return set(reachable(references(atoms), self._sources.__getitem__))


def _flows(instr: Instr) -> Iterator[tuple[Var, Atom]]:
    """Pairs of a variable and a value whose memory it may inherit."""
    yield from updates(instr)
    match instr.op:
        case If() | Match():
            for arm in instr.blocks:
                yield from zip(instr.results, arm.results)
                yield from ((field, instr.value) for field in arm.params)
        case Loop() | Until():
            yield from zip(instr.carried, instr.initial)
        case Unpack():
            yield from ((field, instr.value) for field in instr.results)
