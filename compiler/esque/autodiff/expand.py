"""Replaces each `Vjp` and `Jvp` by ordinary code, innermost first.

A function is differentiated only once it holds no derivative itself. Since functions are closed,
one level's perturbation can never be mistaken for another's.
"""

from __future__ import annotations

from collections.abc import Sequence

from esque.autodiff.cleanup import clean_up
from esque.autodiff.context import Context
from esque.autodiff.custom_rules import differentiates
from esque.autodiff.forward import ForwardMode
from esque.autodiff.prepare.steps import prepared
from esque.autodiff.reverse.halves import ReverseMode
from esque.ir.control import Derivative, Vjp
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom
from esque.ir.walk import callees, map_functions
from esque.simplify import Simplifier, simplify


def differentiate(entries: Sequence[Function]) -> list[Function]:
    """A simplified copy of the program, with no derivatives left to take and no custom rules."""
    copies = map_functions(entries, lambda function: function.body, rules=True)
    _Expansion(copies).expand(copies)
    simplify(copies)
    return copies


class _Expansion:
    def __init__(self, entries: Sequence[Function]) -> None:
        self.cx = Context(entries)
        self.reverse, self.forward = ReverseMode(self.cx), ForwardMode(self.cx)
        self._started: set[Function] = set()

    def expand(self, roots: Sequence[Function]) -> None:
        """Expands all that `roots` reach, including the rules that this brings in."""
        pending, seen = list(roots), set(roots)
        while pending:
            function = pending.pop()
            if function not in self._started:
                self._started.add(function)
                if differentiates(function):
                    function.body = self._clean(_Expander(self).body(function.body))
            new = [callee for callee in callees(function) if callee not in seen]
            seen.update(new)
            pending += new

    def derive(self, op: Derivative) -> Block:
        self.expand([op.function])
        root = prepared(op.function, self.cx)
        mode = self.reverse.vjp if isinstance(op, Vjp) else self.forward.jvp
        block = mode(root, op.wrt, op.of)
        while self.cx.derived:
            helper = self.cx.derived.pop()
            # So far it shares variables with its source, and defines some of them twice.
            helper.body = self._clean(Simplifier(self.cx.effects).copy_block(helper.body))
            helper.params = helper.body.params
            helper.result_types = tuple(result.type for result in helper.body.results)
        return block

    def _clean(self, body: Block) -> Block:
        return clean_up(body, self.reverse.primals, self.cx.effects)


class _Expander(Simplifier):
    def __init__(self, expansion: _Expansion) -> None:
        super().__init__(expansion.cx.effects)
        self.expansion = expansion

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        if isinstance(instr.op, Derivative):
            return self.splice(self.expansion.derive(instr.op), args)
        return super().rewrite(instr, args)
