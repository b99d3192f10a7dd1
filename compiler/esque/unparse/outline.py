"""The file as a whole: which functions and types it declares, and their names."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator

from esque.base.graphs import reachable
from esque.base.numbering import Numbering
from esque.base.scalars import Scalar
from esque.frontend.resolve.builtins import BUILTINS
from esque.ir.control import Call, Print
from esque.ir.layout import EnumDef, Layout, Records, Struct, StructDef, Tuple, Variant
from esque.ir.nodes import Block, Function, Signature
from esque.ir.ops import Construct
from esque.ir.values import Enum, Tensor, Type, Var, dims_in
from esque.ir.walk import Effects, call_groups, callees, instrs_in, is_recursive
from esque.unparse.def_use import Carried, accumulators
from esque.unparse.legalize import legalize
from esque.unparse.names import UNUSABLE, identifier

Definition = StructDef | EnumDef
Mention = Scalar | Definition | Function


class Outline:
    def __init__(
        self, entry: Function, is_declared: Callable[[Function], bool], avoided: Collection[str]
    ) -> None:
        self.entry = entry
        self.effects = Effects()
        self.bodies: dict[Function, Block] = {}  # callers first
        self._library = {*BUILTINS, "outer"}
        self._find_functions()
        self.declared = {f for f in self.bodies if f is not entry and is_declared(f)}
        self.carried: Carried = {}
        for group in call_groups([entry]):
            for function in group * (1 + is_recursive(group)):  # again, now that calls are known
                if function in self.bodies and not self.keeps_signature(function):
                    body = self.bodies[function]
                    self.carried[function] = accumulators(function, body, self.carried)
        self.io = _io_functions(entry)

        self._mentions: dict[Definition | Function, list[Mention]] = {}
        self.definitions: list[Definition] = []  # each after those that it holds
        for function, body in self.bodies.items():
            self._note(function, self._mentioned_by(function, body))
        self.type_parameters = self._find_type_parameters()

        self.names: dict[Definition | Function, str] = {}
        self.taken: set[str] = set()
        self._choose_names()
        self.taken.update(avoided)

    def is_printed(self, function: Function) -> bool:
        """Otherwise a call of it is written by its name in the library."""
        name = function.library_name
        if function is self.entry or not name or name.startswith("_"):
            return True
        values = function.params[function.size_count :]
        # Beside an enum, a scalar may need converting to each leaf's type, which a call cannot say.
        if {Enum, Scalar} <= {type(value.type) for value in values}:
            return True
        return not set(function.shape_params) <= shown_sizes(v.type for v in values)

    def keeps_signature(self, function: Function) -> bool:
        """Otherwise it takes and returns flat values."""
        return function is self.entry or function in self.declared

    def signature(self, function: Function) -> Signature:
        if self.keeps_signature(function) and function.signature:
            return function.signature
        carried = self.carried.get(function, {})
        results = tuple(type for k, type in enumerate(function.result_types) if k not in carried)
        params = tuple((var.name, var.type) for var in function.params[function.size_count :])
        return Signature(params, results[0] if len(results) == 1 else Tuple(results))

    def library(self, name: str, is_called: bool = True) -> str:
        """A name from the library. A call sees past variables, but not past the entry."""
        is_hidden = name == self.names[self.entry] or (not is_called and name in self._parameters)
        return f"std.{name}" if is_hidden else name

    def variant_name(self, variant: Variant, is_qualified: bool = True) -> str:
        name = self._variant_names[variant]
        if is_qualified and (self._meanings[name] > 1 or not name[0].isupper()):
            return f"{self.names[variant.enum]}.{name}"
        return name

    def _find_functions(self) -> None:
        pending = [self.entry]
        while pending:
            function = pending.pop()
            if not self.is_printed(function):
                self._library.add(function.library_name or "")
            elif function not in self.bodies:
                self.bodies[function] = legalize(function, self.effects)
                ops = [instr.op for instr in instrs_in(self.bodies[function].instrs)]
                pending += [op.function for op in reversed(ops) if isinstance(op, Call)]

    def _mentioned_by(self, function: Function, body: Block) -> Iterator[Mention]:
        signature = self.signature(function)
        # The leaves come first, to put type parameters in the order of their first use.
        layouts: list[Layout] = [param.type for param in function.params]
        layouts += [*(layout for _, layout in signature.params), signature.result]
        for instr in instrs_in(body.instrs):
            layouts += [atom.type for atom in instr.args + instr.results]
            if isinstance(instr.op, Call) and self.is_printed(instr.op.function):
                yield instr.op.function
            elif isinstance(instr.op, Construct):
                yield instr.op.variant.enum
        yield from _named_in(layouts)

    def _note(self, item: Definition | Function, mentions: Iterable[Mention]) -> None:
        self._mentions[item] = list(dict.fromkeys(mentions))
        for other in self._mentions[item]:
            if isinstance(other, StructDef) and other not in self._mentions:
                self._note(other, _named_in(layout for _, layout in other.fields))
            elif isinstance(other, EnumDef) and other not in self._mentions:
                self._note(other, _named_in(f for v in other.variants for f in v.fields))
        if not isinstance(item, Function):
            self.definitions.append(item)

    def _find_type_parameters(self) -> dict[Definition | Function, list[Scalar]]:
        """Whatever mentions `T`, or anything that does, is generic in it."""
        users: dict[object, list[Definition | Function]] = {}
        for item, mentions in self._mentions.items():
            for other in mentions:
                users.setdefault(other, []).append(item)
        found: dict[Definition | Function, list[Scalar]] = {item: [] for item in self._mentions}
        for parameter in (used for used in users if isinstance(used, Scalar) and not used.bits):
            for item in reachable(users[parameter], lambda user: users.get(user, ())):
                found[item].append(parameter)
        return found

    def _choose_names(self) -> None:
        entry, numbering = self.entry, Numbering()
        self._parameters = {name for name, _ in self.signature(entry).params}
        self._parameters.update(var.name for var in entry.shape_params)
        self.names[entry] = identifier(entry.name) or "entry"
        self.taken |= {self.names[entry], "main", *(p.name for p in self.type_parameters[entry])}
        for item in [*self.definitions, *list(self.bodies)[1:]]:
            name = identifier(item.name.lstrip("_")) or "helper"
            rivals = self.taken, self._library, UNUSABLE, self._parameters
            self.names[item] = numbering.distinct(name, *rivals)
            self.taken.add(self.names[item])

        self._variant_names: dict[Variant, str] = {}
        for enum in (item for item in self.definitions if isinstance(item, EnumDef)):
            siblings: set[str] = set()
            for variant in enum.variants:
                name = identifier(variant.name) or "Case"
                self._variant_names[variant] = numbering.distinct(name, siblings)
                siblings.add(self._variant_names[variant])
        variants = self._variant_names.values()
        self._meanings = Counter([*self.taken, *self._library, *self._parameters, *variants])
        self.taken.update(variants)


def shown_sizes(types: Iterable[Type]) -> set[Var | None]:
    """The size variables that the checker can read straight off values of these types."""
    return {dim.as_symbol for type in types for dim in dims_in(type)}


def _named_in(layouts: Iterable[Layout]) -> Iterator[Scalar | Definition]:
    for layout in layouts:
        match layout:
            case Tuple(items):
                yield from _named_in(items)
            case Records(element) | Tensor(element):
                yield from _named_in([element])
            case Struct(definition) | Enum(definition):
                yield definition
            case Scalar():
                yield layout


def _io_functions(entry: Function) -> set[Function]:
    found: set[Function] = set()
    for group in call_groups([entry]):
        prints = any(isinstance(i.op, Print) for f in group for i in instrs_in(f.body.instrs))
        if prints or any(callee in found for f in group for callee in callees(f)):
            found.update(group)
    return found
