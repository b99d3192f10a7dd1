"""The rewrites that make a function ready to be differentiated."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from esque.ir.builder import Copier
from esque.ir.control import Call
from esque.ir.nodes import Function, Instr, Op
from esque.ir.ops import Conform, Index, Pick
from esque.ir.values import Atom, Type, Var, shape_of
from esque.simplify import Simplifier


class Inliner(Copier):
    """Inlines the calls that are `wanted`."""

    def __init__(self, wanted: Callable[[Instr, Function, Sequence[Atom]], bool]) -> None:
        super().__init__()
        self.wanted = wanted
        self.views: set[Atom] = set()  # the copies that are parts of other tensors

    def add(self, instr: Instr) -> None:
        if isinstance(instr.op, Index):
            self.views.update(instr.results)
        super().add(instr)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if isinstance(op, Conform):  # inlining may have shown its sizes to be equal
            return [self.conform(args[0], op.infer(args, ())[0])]
        if not isinstance(op, Call) or not self.wanted(instr, op.function, args):
            return self.copy(instr, op, args)
        body = op.function.body
        if op.function.in_library:  # its parameters' names would mean nothing to the user
            self.copies.update(zip(body.params, args))
            results = self.inline_call(replace(body, params=()), ())
        else:
            results = self.inline_call(body, args)
        for result, named in zip(results, instr.results):
            renamed = named.name or op.function.in_library
            if renamed and isinstance(result, Var) and result not in args:
                result.name = named.name
        return results


class Sharer(Simplifier):
    """Computes a repeated expression once, so that it is saved once. It folds no arithmetic."""

    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        return None


class RowMerger(Copier):
    """Reads `m[i][j]` as `m[i, j]`, whose adjoint needs no row of zeros."""

    def __init__(self, volatile: Callable[[Atom], bool]) -> None:
        super().__init__()
        self.volatile = volatile
        self.rows: dict[Atom, tuple[Atom, Index, list[Atom]]] = {}

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if not isinstance(op, Index) or any(shape_of(arg.type) for arg in args[1:]):
            return self.copy(instr, op, args)
        whole = instr.args[0]
        # Reading a volatile tensor later than the source does could keep it past its update.
        if whole in self.rows and not self.volatile(self.rows[whole][0]):
            whole, outer, operands = self.rows[whole]
            op, args = Index(outer.picks + op.picks), operands + args[1:]
        if set(op.picks) == {Pick.AT}:
            self.rows[instr.results[0]] = whole, op, args
        return self.copy(instr, op, args)
