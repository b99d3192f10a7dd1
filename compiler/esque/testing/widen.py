"""A copy of a program that finite differences can judge.

It computes in f64 throughout. What makes a derivative differ from the slope on purpose is left out
(`stop_gradient`, and the rules that are allowed to be inexact), so that the rest is still checked.
"""

from __future__ import annotations

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from esque.base.scalars import F32, F64, Scalar
from esque.ir.builder import Copier
from esque.ir.control import Invoke
from esque.ir.layout import EnumDef, Layout, Tuple, leaves
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Construct, Convert, Elementwise, Unpack
from esque.ir.values import Atom, Const, Enum, Tensor, Type, Var, substitute_type
from esque.ir.walk import reachable


def widen(entry: Function, dropped_rules: Container[Function], keeps_stops: bool) -> Function:
    functions: dict[Function, Function] = {}
    enums: dict[EnumDef, EnumDef] = {}
    copiers = {old: _Widener(functions, enums, keeps_stops) for old in reachable(entry, rules=True)}
    for old, copier in copiers.items():
        params = copier.fresh(old.params)
        results = tuple(copier.type(substitute_type(t, copier.copies)) for t in old.result_types)
        functions[old] = replace(old, params=params, result_types=results, signature=None)
    for old, copier in copiers.items():
        new = functions[old]
        values = copier.splice(old.body, new.params)
        new.body = Block(new.params, tuple(copier.instrs), tuple(values))
        new.vjp_rule, new.jvp_rule = (
            functions[rule] if rule and rule not in dropped_rules else None
            for rule in (old.vjp_rule, old.jvp_rule)
        )
    return functions[entry]


class _Widener(Copier):
    def __init__(
        self, functions: dict[Function, Function], enums: dict[EnumDef, EnumDef], keeps_stops: bool
    ) -> None:
        super().__init__()
        self.functions, self.enums, self.keeps_stops = functions, enums, keeps_stops

    def type(self, type: Type) -> Type:
        if isinstance(type, Tensor):
            return Tensor(self._element(type.element), type.shape)
        return self._element(type)

    def _element(self, element: Scalar | Enum) -> Scalar | Enum:
        if isinstance(element, Enum):
            return Enum(self._enum(element.definition), element.sizes)
        return F64 if element == F32 else element

    def _enum(self, old: EnumDef) -> EnumDef:
        if old not in self.enums:
            new = self.enums[old] = EnumDef(old.name, old.sizes)
            for variant in old.variants:
                fields: Iterable[Layout] = map(self.type, leaves(Tuple(variant.fields)))
                new.add(variant.name, fields, variant.sizes)
        return self.enums[old]

    def fresh(self, originals: Iterable[Var]) -> tuple[Var, ...]:
        copies = super().fresh(originals)
        for copy in copies:
            copy.type = self.type(copy.type)
        return copies

    def atoms(self, atoms: Iterable[Atom]) -> list[Atom]:
        copies = super().atoms(atoms)
        return [
            Const(a.value, F64) if isinstance(a, Const) and a.type == F32 else a for a in copies
        ]

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if op == Elementwise("stop_gradient") and not self.keeps_stops:
            return args
        if isinstance(op, Invoke):
            op = replace(op, function=self.functions[op.function])
        elif isinstance(op, Construct | Unpack):
            op = replace(op, variant=self._enum(op.variant.enum).variants[op.variant.tag])
        elif op == Convert(F32):
            op = Convert(F64)
        return self.copy(instr, op, args)
