"""Where tensors and enums are last read, and which results can then take over their memory."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

from esque.ir.control import Loop, Until
from esque.ir.low import For, Gemm, Load, Store
from esque.ir.nodes import Block, Instr
from esque.ir.ops import Conform, Reshape
from esque.ir.ownership import references
from esque.ir.storage import fits_buffer, is_small
from esque.ir.values import Atom, Var, shape_of
from esque.ir.walk import free_vars, instrs_in


def mentions(instr: Instr) -> list[Var]:
    """The tensors and enums that `instr` or its blocks read, once for each mention."""
    found = references(instr.args)
    for block in instr.blocks:
        found += references(free_vars(block))
    return found


def last_reads(block: Block) -> dict[Var, int]:
    """The position of each one's last reader. The block's results are read after its end."""
    last = {var: k for k, instr in enumerate(block.instrs) for var in mentions(instr)}
    return last | dict.fromkeys(references(block.results), len(block.instrs))


def updates(instr: Instr) -> Iterable[tuple[Var, Atom]]:
    """Pairs of a result and the operand that it is a new version of."""
    if isinstance(instr.op, Store | Gemm | Reshape | Conform):
        return zip(instr.results, instr.args)
    return zip(instr.finals, instr.initial) if isinstance(instr.op, Loop | Until) else ()


def overwritable(loop: Instr) -> Iterator[tuple[Var, Var]]:
    """Pairs of a loop's output and a like vector that each step reads only its own element of."""
    if not isinstance(loop.op, For):
        return
    vectors = [var for var in loop.outputs if len(shape_of(var.type)) == 1]
    if not (outputs := [v for v in vectors if fits_buffer(v.type) and not is_small(v.type)]):
        return
    own, others = dict[Var, None](), set(references([*loop.initial, *loop.body.results]))
    for instr in instrs_in(loop.body.instrs):
        others.update(*(references(block.results) for block in instr.blocks))
        if isinstance(instr.op, Load) and instr.indices == (loop.index,):
            own.update(dict.fromkeys(references([instr.tensor])))
        else:
            others.update(references(instr.args))
    inputs = [var for var in own if var not in others and var in free_vars(loop.body)]
    yield from ((output, var) for output in outputs for var in inputs if var.type == output.type)


def predecessors(block: Block) -> dict[Var, Var]:
    """For each result that may take over some memory, the operand that alone hands it on."""
    last, found = last_reads(block), dict[Var, Var]()
    for k, instr in enumerate(block.instrs):
        if pairs := [*updates(instr), *overwritable(instr)]:
            sole = {old for old, n in Counter(mentions(instr)).items() if n == 1 and last[old] == k}
            found.update((new, old) for new, old in pairs if isinstance(old, Var) and old in sole)
    return found
