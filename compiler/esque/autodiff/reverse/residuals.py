"""How a reverse block gets the forward values that it needs: saved, or computed again."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir.builder import Builder
from esque.ir.control import Call
from esque.ir.layout import EnumDef, Variant
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Conform, Elementwise, Index, MatMul, Reduce
from esque.ir.values import Atom, Enum, Var, dims_in, size, sizes, substitute_type, vars_in_type
from esque.ir.walk import free_vars, reads


@dataclass(frozen=True)
class Plan:
    """Bridges a block's forward instructions and its reverse ones, which use the same variables."""

    forward: Sequence[Instr]
    backward: Block
    saved: list[Var]  # in order of definition
    replayed: set[Instr]
    needed: set[Var]  # with those from outside the block

    def emit_backward(self, b: Builder, saved: Mapping[Var, Atom]) -> tuple[Atom, ...]:
        """Emits the reverse instructions, after defining again the forward values that they use.

        The variables stay the same ones, so nothing is copied at each level of nesting. The pass
        that takes the finished derivative gives each definition a variable of its own.
        """

        def restore(variables: Iterable[Var]) -> None:
            for var in variables:
                b.define(Conform(), (saved[var], *sizes(dims_in(var.type))), [var])

        computed = {result for instr in self.forward for result in instr.results}
        restore(var for var in self.saved if var not in computed)
        for instr in self.forward:
            if instr in self.replayed:
                b.add(instr)
            else:
                restore(result for result in instr.results if result in saved)
        b.instrs += self.backward.instrs
        return self.backward.results


def plan(
    inputs: Sequence[Var],
    forward: Sequence[Instr],
    backward: Block,
    keep: Callable[[Instr], bool],
    overwritten: Callable[[Var], bool],
) -> Plan:
    """Saves the `inputs` and the results of instructions to `keep`, if needed; replays the rest.

    An instruction that reads an overwritten tensor is kept too, unless that is itself replayed:
    saving the element that was read is cheap, and saving the tensor is not.
    """
    replayable: dict[Instr, Sequence[Var]] = {}
    rebuilt: set[Var] = set()
    for instr in forward:
        if not keep(instr):
            operands = reads(instr)
            if all(var in rebuilt or not overwritten(var) for var in operands):
                replayable[instr] = operands
                rebuilt.update(instr.results)

    needed, replayed, saved = set(free_vars(backward)), set(), []

    def save(variables: Sequence[Var]) -> None:
        for var in reversed(variables):
            if var in needed:
                saved.append(var)
                needed.update(vars_in_type(var.type))

    for instr in reversed(forward):
        if instr not in replayable:
            save(instr.results)
            for var in needed.intersection(instr.results):
                var.name = var.name or _describe(instr)
        elif not needed.isdisjoint(instr.results):
            replayed.add(instr)
            needed.update(replayable[instr])
    save(inputs)
    return Plan(forward, backward, saved[::-1], replayed, needed)


def _describe(instr: Instr) -> str:
    """A name for a saved value that the source leaves unnamed, such as `tanh_h`."""
    op = instr.op
    operand = next((arg.name for arg in instr.args[-1:] if isinstance(arg, Var)), "")
    if isinstance(op, Elementwise):
        return f"{op.name}_{operand}" if operand else ""
    if isinstance(op, Call):
        return f"{op.function.name.removesuffix('_forward')}_value"
    if isinstance(op, Index) and isinstance(whole := instr.tensor, Var) and whole.name:
        return f"{whole.name}_read"
    return {MatMul: "product", Reduce: "reduced"}.get(type(op), "")


def mentions(values: Iterable[Var], variables: Collection[Var]) -> bool:
    return any(var in variables for value in values for var in vars_in_type(value.type))


class Boxes:
    """One function's enum of residuals: those that a tensor or a tuple cannot hold.

    It has a variant for each place that needs one. A variant binds whatever sizes its values
    have beyond the function's shape parameters, so boxes from any branch or step share a type.
    """

    def __init__(self, function: Function) -> None:
        outer = function.shape_params
        self._sizes = {var: Var(var.name, I64) for var in outer}
        name = "".join(part[:1].upper() + part[1:] for part in function.name.split("_"))
        self._enum = EnumDef(f"{name}Saved", tuple(self._sizes.values()))
        self.type = Enum(self._enum, tuple(map(Dim.of, outer)))
        self._empty: Variant | None = None

    def pack(self, b: Builder, name: str, values: Sequence[Var]) -> tuple[Variant, Var]:
        local = (var for value in values for var in vars_in_type(value.type))
        own = {var: Var(var.name.upper() or "K", I64) for var in local if var not in self._sizes}
        if values:
            taken = {variant.name for variant in self._enum.variants}
            name = name if name not in taken else f"{name}{len(taken)}"
            fields = (substitute_type(value.type, self._sizes | own) for value in values)
            variant = self._enum.add(name, fields, own.values())
        else:
            variant = self._empty = self._empty or self._enum.add("Nothing", ())
        box = b.construct(variant, self.type, [*(size(Dim.of(var)) for var in own), *values])
        return variant, box
