"""Makes an addition to a running total an update in place, which loops may sum in any order.

Before `accumulate`:
    %3: f32[M] = add(s, row)
After `accumulate`:
    %3: f32[M] = update<(all), add>(s, row)
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from esque.ir.builder import Copier
from esque.ir.control import Call, If, Loop, Match
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Elementwise, Pick, Update
from esque.ir.values import Atom, Tensor, shape_of
from esque.ir.walk import instrs_in
from esque.passes.context import Context

ADD, ADD_IN_PLACE = Elementwise("add"), Update((Pick.ALL,), add=True)


def accumulate(function: Function, context: Context) -> None:
    instrs = list(instrs_in(function.body.instrs))
    additions = [i for i in instrs if i.op == ADD and shape_of(i.result.type)]
    if not additions:
        return
    # A running total is handed from one use to the next, and nothing else reads it.
    totals: set[Atom] = set() if function.signature else {*function.params}
    for instr in instrs:
        if isinstance(instr.op, Loop):
            totals.update(instr.carried, instr.finals)
        elif isinstance(instr.op, Update | If | Match | Call):
            totals.update(instr.results)
    read_once, copier = read_once_in(function), _InPlace()
    for instr in additions:
        for total, term in (instr.args, instr.args[::-1]):
            if total in totals and total in read_once and total.type == instr.result.type:
                copier.operands.setdefault(instr, (total, term))
                totals.add(instr.result)
    if copier.operands:
        function.body = copier.body(function.body)


class _InPlace(Copier):
    def __init__(self) -> None:
        super().__init__()
        self.operands: dict[Instr, tuple[Atom, Atom]] = {}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if instr not in self.operands:
            return super().rewrite(instr, args)
        total, term = self.atoms(self.operands[instr])
        leading = shape_of(total.type)[: -len(shape_of(term.type)) or None]
        return [self.one(ADD_IN_PLACE, total, self.broadcast(term, leading))]


def read_once_in(function: Function) -> set[Atom]:
    """The tensors that no path through the code uses twice."""
    once: set[Atom] = set()

    def uses_in(block: Block) -> Counter[Atom]:
        """Of the tensors from outside it."""
        uses = Counter(block.results)
        for instr in block.instrs:
            uses.update(instr.args)
            inner: Counter[Atom] = Counter()
            for nested in instr.blocks:
                inner |= uses_in(nested)
            uses.update(inner if isinstance(instr.op, If | Match) else dict.fromkeys(inner, 2))
        for var in (*block.params, *(result for i in block.instrs for result in i.results)):
            once.update([var] * (uses.pop(var, 0) == 1 and isinstance(var.type, Tensor)))
        return Counter({atom: n for atom, n in uses.items() if isinstance(atom.type, Tensor)})

    uses_in(function.body)
    return once
