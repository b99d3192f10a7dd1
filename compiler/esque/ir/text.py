"""CEIR as text, one instruction a line. `esque.unparse` is what writes it as esque source."""

from __future__ import annotations

import dataclasses
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from esque.ir.control import Match
from esque.ir.layout import Variant
from esque.ir.nodes import Block, Function, Instr, Op
from esque.ir.ops import Elementwise, Pick
from esque.ir.storage import Convention
from esque.ir.values import Atom, Const, Enum, Shape, Tensor, Type, Var, const
from esque.ir.walk import reachable


def format_program(*entries: Function) -> str:
    """Every function reached from `entries`, callers first."""
    functions = reachable(*entries)[::-1]
    names = _Names()
    for function in functions:
        names(function)
    return "\n".join(_Writer(names).function(function) for function in functions)


def format_function(function: Function) -> str:
    return _Writer(_Names()).function(function)


def format_op(op: Op | Convention, names: _Names | None = None) -> str:
    if isinstance(op, Elementwise):
        return op.name

    def show(value: object) -> str:
        if isinstance(value, tuple):
            return f"({', '.join(map(show, value))})"
        if isinstance(value, Function) and names:
            return names(value)
        if isinstance(value, Pick):
            return value.name.lower()
        return value.name if isinstance(value, Variant) else str(value)

    assert dataclasses.is_dataclass(op)
    parts = []
    for field in dataclasses.fields(op):
        value = getattr(op, field.name)
        if value is None or isinstance(value, bool):
            parts += [field.name] if value else []
        else:
            parts.append(json.dumps(value) if field.name == "message" else show(value))
    name = re.sub(r"(?<=.)([A-Z])", r"_\1", type(op).__name__).lower()
    return f"{name}<{', '.join(parts)}>" if parts else name


def format_const(atom: Const) -> str:
    """A float gets the fewest digits that read back as the same value of its type."""
    if not atom.type.is_float:
        return json.dumps(atom.value, ensure_ascii=False)
    shortened = (float(f"{atom.value:.{digits}g}") for digits in range(1, 18))
    return repr(next((x for x in shortened if const(x, atom.type) == atom), atom.value))


class _Names:
    """Numbers namesakes in order of first mention, so the text does not depend on history."""

    def __init__(self) -> None:
        self.given: dict[Var | Function, str] = {}
        self.counts: Counter[str] = Counter()

    def __call__(self, item: Var | Function) -> str:
        if item not in self.given:
            count = self.counts[item.name]
            self.counts[item.name] += 1
            self.given[item] = item.name if item.name and not count else f"{item.name}%{count}"
        return self.given[item]


class _Writer:
    def __init__(self, functions: _Names) -> None:
        self.functions = functions
        self.name = _Names()

    def function(self, function: Function) -> str:
        sizes = ", ".join(map(self.name, function.shape_params))
        params = self.bindings(function.params[function.size_count :])
        results = ", ".join(map(self.type, function.result_types))
        results = results if len(function.result_types) == 1 else f"({results})"
        head = f"fn {self.functions(function)}{sizes and f'[{sizes}]'}({params}) -> {results} {{"
        if function.convention:
            head = f"{'entry ' * function.is_entry}{format_op(function.convention)}\n{head}"
        return "\n".join([head, *self.body(function.body, "    "), "}", ""])

    def body(self, block: Block, indent: str) -> Iterator[str]:
        for instr in block.instrs:
            yield from self.instr(instr, indent)
        yield f"{indent}yield {self.atoms(block.results)}".rstrip()

    def instr(self, instr: Instr, indent: str) -> Iterator[str]:
        defined = f"{self.bindings(instr.results)} = " if instr.results else ""
        line = f"{indent}{defined}{format_op(instr.op, self.functions)}({self.atoms(instr.args)})"
        for k, block in enumerate(instr.blocks):
            if isinstance(instr.op, Match) and isinstance(enum := instr.value.type, Enum):
                line += f" {enum.definition.variants[k].name}"
            yield f"{line} {{" + (f" |{self.bindings(block.params)}|" if block.params else "")
            yield from self.body(block, indent + "    ")
            line = indent + "}"
        yield line

    def bindings(self, variables: Iterable[Var]) -> str:
        return ", ".join(
            f"{self.name(var)}: {self.type(var.type)}{self.place(var)}" for var in variables
        )

    def place(self, var: Var) -> str:
        if isinstance(var.place, Var):
            return f" @reuse({self.name(var.place)})"
        if isinstance(var.place, int):
            return f" @result({var.place})"
        return f" @{var.place}" if var.place else ""

    def atoms(self, atoms: Iterable[Atom]) -> str:
        return ", ".join(map(self.atom, atoms))

    def atom(self, atom: Atom) -> str:
        if isinstance(atom, Var):
            return self.name(atom)
        return format_const(atom) if isinstance(atom, Const) else atom.dim.format(self.name)

    def type(self, type: Type) -> str:
        if isinstance(type, Tensor):
            return self.type(type.element) + self.shape(type.shape)
        if isinstance(type, Enum):
            return type.definition.name + self.shape(type.sizes)
        return type.name

    def shape(self, shape: Shape) -> str:
        return f"[{', '.join(dim.format(self.name) for dim in shape)}]" if shape else ""
