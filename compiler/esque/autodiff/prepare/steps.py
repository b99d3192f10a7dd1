"""The steps of the preparation. Each returns the body as it is if it has nothing to do."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from esque.autodiff.analysis.coverage import Coverage
from esque.autodiff.context import Context
from esque.autodiff.prepare.inlining import inline_helpers, inline_obstacles, inline_single_calls
from esque.autodiff.prepare.licm import hoist_invariants
from esque.autodiff.prepare.ordering import reads_first
from esque.autodiff.prepare.views import merge_indexing, read_through_views
from esque.ir.nodes import Block, Function, Op
from esque.ir.values import Atom, Type
from esque.ir.walk import call_groups, is_recursive
from esque.simplify import Simplifier, prune

Step = Callable[[Function, Context], Block]


class _CSE(Simplifier):
    def fold(self, op: Op, args: Sequence[Atom], type: Type) -> Atom | None:
        return None


def cse(function: Function, cx: Context) -> Block:
    """Computes a repeated expression once, so that it is saved once. It folds no arithmetic."""
    return _CSE(cx.effects).body(function.body)


def dce(function: Function, cx: Context) -> Block:
    return prune(function.body, cx.effects)


FIRST: Sequence[Step] = inline_helpers, cse, merge_indexing, dce
# These rid repeated code of tensors whose adjoints it could not afford. A round takes the first
# that applies, which may show that less is read of the tensors behind those that it removed.
IN_ROUNDS: Sequence[Step] = inline_obstacles, hoist_invariants, reads_first, read_through_views
AFTER_A_ROUND: Sequence[Step] = dce, cse, dce
_MOST_ROUNDS = 12


def prepared(function: Function, cx: Context) -> Function:
    """A copy to differentiate of a function that reaches no `Vjp` or `Jvp`.

    The function itself and all that it calls are prepared in place, each once.
    """
    _prepare_all(function, cx)
    root = inline_single_calls(function, cx)
    cx.cold.add(root)
    _prepare_all(root, cx)
    return root


def _prepare_all(root: Function, cx: Context) -> None:
    for group in call_groups([root], skipped=cx.groups):
        cx.groups.update(dict.fromkeys(group, frozenset(group if is_recursive(group) else ())))
        for function in group:
            _prepare(function, group, cx)
        heights = [cx.height(instr) for member in group for instr in member.body.instrs]
        cx.heights.update(dict.fromkeys(group, max(heights, default=0)))


def _prepare(function: Function, group: Sequence[Function], cx: Context) -> None:
    def changes(step: Step) -> bool:
        before, function.body = function.body, step(function, cx)
        if function.body is not before:
            cx.aliases.forget(group)
        return function.body is not before

    has_rules, steps = function.vjp_rule and function.jvp_rule, FIRST
    for rounds_left in reversed(range(_MOST_ROUNDS)):
        for step in steps:
            changes(step)
        cx.coverages[function] = Coverage(function, cx.coverage_of, function not in cx.cold)
        if has_rules or not rounds_left or not any(map(changes, IN_ROUNDS)):
            break
        steps = AFTER_A_ROUND
