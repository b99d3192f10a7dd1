"""The verifier: scopes, single definitions and every operation's type rule."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from esque.base.scalars import I64, Scalar
from esque.ir.control import Fail
from esque.ir.layout import Tuple, leaves
from esque.ir.nodes import Block, Function, Instr, MalformedIR
from esque.ir.ops import require, require_types
from esque.ir.ownership import verify_ownership
from esque.ir.text import format_function, format_op
from esque.ir.values import Atom, Var, substitute_type, vars_in, vars_in_type
from esque.ir.walk import reachable


def verify(*entries: Function) -> None:
    """Raises MalformedIR unless everything reached from `entries` is well formed."""
    for function in reachable(*entries, rules=True):
        verify_function(function)


def verify_function(function: Function) -> None:
    try:
        _verify_function(function)
    except MalformedIR as fault:
        raise MalformedIR(f"{fault}, in\n{format_function(function)}") from None


def _verify_function(function: Function) -> None:
    count = function.size_count
    require(function.body.params == function.params, "the body has the function's parameters")
    require_types(function.params[:count], [I64] * count, "the shape parameters")
    require_types(function.body.results, function.result_types, "the results")
    mentioned = {var for type in function.result_types for var in vars_in_type(type)}
    require(mentioned <= set(function.params), "the result types mention only parameters")
    if signature := function.signature:
        declared = Tuple(tuple(layout for _, layout in signature.params))
        require_types(function.params[count:], leaves(declared), "the signature's parameters")
        require_types(function.body.results, leaves(signature.result), "the signature's results")
    _Scopes().block(function.body)
    if function.convention:
        verify_ownership(function)


class _Scopes:
    def __init__(self) -> None:
        self.visible: set[Var] = set()
        self.seen: set[Var] = set()

    def block(self, block: Block) -> None:
        self.define(block.params)
        for instr in block.instrs:
            try:
                self.use(instr.args)
                _verify_types(instr)
            except MalformedIR as fault:
                raise MalformedIR(f"{format_op(instr.op)} {instr.results}: {fault}") from None
            for inner in instr.blocks:
                self.block(inner)
            self.define(instr.results)
        self.use(block.results)
        self.visible.difference_update(block.params, *(instr.results for instr in block.instrs))

    def define(self, new: Sequence[Var]) -> None:
        for var in new:
            require(var not in self.seen, f"{var} is defined twice")
            self.seen.add(var)
        self.visible.update(new)
        dims = [dim for var in new for dim in vars_in_type(var.type)]
        integers = all(isinstance(dim.type, Scalar) and dim.type.is_integer for dim in dims)
        require(integers, "dimensions mention only integers")
        self.use(dims)

    def use(self, atoms: Iterable[Atom]) -> None:
        for atom in atoms:
            for var in vars_in(atom):
                require(var in self.visible, f"{var} is not in scope")


def _verify_types(instr: Instr) -> None:
    if not isinstance(instr.op, Fail):
        expected = instr.op.new_results(instr.args, instr.blocks)
        by = dict(zip(expected, instr.results))
        require_types(instr.results, [substitute_type(v.type, by) for v in expected], "the results")
