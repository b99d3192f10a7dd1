"""Which values of a vector loop differ from lane to lane, and how many lanes it should have."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from esque.base.scalars import Scalar
from esque.ir.control import If
from esque.ir.low import For, Load, Store
from esque.ir.nodes import Block, Instr
from esque.ir.values import Atom, Var, scalar_of, shape_of, vars_in
from esque.ir.walk import instrs_in
from esque.targets.cpu.loops.costs import size_of
from esque.targets.target import Target

# In instructions. The lighter a body is, the more vectors it is worth running at a time.
_LIGHT, _HEAVY = 16, 80
BAND = 4  # rows that go through an inner vector loop together


def varying_in(body: Block) -> set[Var]:
    """The scalars that vary, and the tensors that each lane has its own of."""
    found = {param for param in body.params if isinstance(param.type, Scalar)}

    def varies(atoms: Iterable[Atom]) -> bool:
        return any(var in found for atom in atoms for var in vars_in(atom))

    def spread(instr: Instr) -> Iterable[Var]:
        if isinstance(instr.op, For):
            (inner,), states = instr.blocks, len(instr.op.roles)
            yield from instr.results[states:]
            for flow in zip(inner.params[1:], instr.results, instr.args[2:], inner.results):
                if varies(flow) or (instr.op.vector and isinstance(flow[0].type, Scalar)):
                    yield from flow[:2]
        elif isinstance(instr.op, If):
            for result, *arms in zip(instr.results, *(arm.results for arm in instr.blocks)):
                if isinstance(result.type, Scalar) and varies([*instr.args, *arms]):
                    yield result
        elif not isinstance(instr.op, Store) and varies(instr.args):
            yield from instr.results

    before = -1
    while before != len(found):
        before = len(found)
        for instr in instrs_in(body.instrs):
            found.update(spread(instr))
    return found


class Widths(NamedTuple):
    register: int  # the lanes of one vector register
    main: int  # of the unmasked loop; 0 if the masked one does all the steps


def widths_for(body: Block, varying: set[Var], target: Target) -> Widths:
    instrs = list(instrs_in(body.instrs))
    register = target.lanes(_widest_bits(body, instrs, varying))
    inner = [instr.blocks[0] for instr in instrs if isinstance(instr.op, For)]
    size = size_of(body)
    if any(isinstance(instr.op, For) and instr.op.vector for instr in instrs):
        return Widths(max(register, BAND), 0)
    if size > _HEAVY and target.has_free_masks and not inner:
        return Widths(register, 0)
    # Independent vectors hide the latency of a chain of steps, while there are registers for them.
    chains = max(sum(not shape_of(p.type) for p in loop.params[1:]) for loop in (body, *inner))
    if not chains or size > _HEAVY * (4 if inner else 1):
        return Widths(register, register)
    together = 4 if size <= _HEAVY and max(map(size_of, inner or [body])) <= _LIGHT else 2
    while together > 1 and chains * together > target.vector_registers // 2:
        together //= 2
    return Widths(register, register * together)


def _widest_bits(body: Block, instrs: Sequence[Instr], varying: set[Var]) -> int:
    """Of the data. Indices and other integers in passing may take two registers."""
    stored = [*body.results, *(i.args[1] for i in instrs if isinstance(i.op, Store))]
    computed = [
        var
        for instr in instrs
        for var in instr.results
        if var in varying and (isinstance(instr.op, Load) or scalar_of(var.type).is_float)
    ]
    data = [scalar_of(atom.type) for atom in (*stored, *computed)]
    floats = [scalar.bits for scalar in data if scalar.is_float]
    return max(floats or [32, *(scalar.bits for scalar in data)])
