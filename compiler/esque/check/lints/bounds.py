"""Signs that the author of a formula has kept its argument in a safe range."""

from __future__ import annotations

from esque.check import tree
from esque.check.graphs import reachable
from esque.check.lints.dataflow import REARRANGING, Dataflow, follow, library_name, symbols_read
from esque.check.solver import sorts
from esque.check.types import dims_of, element_of
from esque_syntax import ast

_BOUNDED = ("tanh", "sigmoid", "sin", "cos", "clamp", "log_softmax", "layer_norm")
_CHOICES = ("max", "min", "logsumexp", "abs", "relu", "select")


def may_overflow(flow: Dataflow, x: tree.Expr) -> bool:
    """Whether `exp(x)` may: not if `x` is a constant, or has been shifted or bounded."""
    x = flow.value(x)
    if library_name(x) in _BOUNDED or not any(map(symbols_read, ast.walk(x))):
        return False
    left, right = flow.operands(x, "*") or (x, x)
    if isinstance(left, tree.Unary) and flow.are_same(left.operand, right):
        return False
    sides = flow.operands(x, "-")
    if sides and len(dims_of(sides[1].type)) < len(dims_of(x.type)):
        return False

    def arithmetic(node: ast.Node) -> list[ast.Node]:
        if isinstance(node, tree.Use):
            return [definition.value for definition in flow.definitions.get(node.symbol, ())]
        is_opaque = isinstance(node, tree.Call | tree.Builtin | tree.Reduce)
        is_opaque = is_opaque and library_name(node) not in (*REARRANGING, "stop_gradient")
        is_product = isinstance(node, tree.Chain) and node.steps[0].op == "@"
        return [] if is_opaque or is_product else ast.children(node)

    def chooses(node: ast.Node) -> bool:
        name = node.op if isinstance(node, tree.Reduce) else library_name(node)
        return name in _CHOICES or isinstance(node, tree.If)

    # What is subtracted, here or by the function that is called, may be the largest element.
    subtracted: list[ast.Node] = [
        part.operand
        for part in follow(x, arithmetic)
        if isinstance(part, tree.Unary) or (isinstance(part, tree.Step) and part.op == "-")
    ]
    subtracted += x.args[1:] if isinstance(x, tree.Call) else []
    is_capped = chooses(x) and library_name(x) not in ("abs", "relu")
    return not (is_capped or any(map(chooses, reachable(subtracted, arithmetic))))


def is_guarded(flow: Dataflow, node: tree.Expr, inner: tree.Expr) -> bool:
    """Whether it runs only after a comparison of a float that it is computed from."""
    if not (conditions := list(flow.conditions(node))):
        return False
    tested = {
        use.symbol
        for condition in conditions
        for part in ast.walk(flow.value(condition))
        if isinstance(part, tree.Chain) and part.steps[0].op in ("<", "<=", ">", ">=")
        for use in ast.walk(part)
        if isinstance(use, tree.Use) and "float" in sorts(element_of(use.type))
    }
    read = (symbol for root in (node, inner) for n in ast.walk(root) for symbol in symbols_read(n))
    return not tested.isdisjoint(read)
