"""Program slicing: the scalar code behind a value, which can then run somewhere else."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from esque.ir.control import If, Loop
from esque.ir.nodes import Instr
from esque.ir.values import Atom, Var, vars_in
from esque.ir.walk import instrs_in
from esque.passes.analysis.properties import is_number, is_scalar_arithmetic, is_scalar_load
from esque.passes.analysis.summaries import Summaries


def is_formula(instr: Instr, with_loops: bool = False) -> bool:
    """Whether this only loads and computes scalars, and cannot fail."""
    nests = (If, Loop) if with_loops else If
    return all(
        is_scalar_arithmetic(inner)
        or is_scalar_load(inner)
        or (isinstance(inner.op, nests) and all(is_number(r.type) for r in inner.results))
        for inner in instrs_in([instr])
    )


def backward_slice(
    atoms: Iterable[Atom],
    definitions: Mapping[Var, Instr],
    is_given: Callable[[Var], bool],
    summaries: Summaries,
    limit: int,
    with_loops: bool = False,
) -> list[Instr] | None:
    """The instructions, in order, that make `atoms` from given variables.

    None unless they are all formulas, and at most `limit` of them.
    """
    found: dict[Instr, None] = {}

    def include(var: Var) -> bool:
        nonlocal limit
        made = definitions.get(var)
        if is_given(var) or made in found:
            return True
        if made is None or (limit := limit - summaries[made].size) < 0:
            return False
        if not is_formula(made, with_loops) or not all(map(include, summaries[made].reads)):
            return False
        found[made] = None
        return True

    return list(found) if all(include(var) for atom in atoms for var in vars_in(atom)) else None
