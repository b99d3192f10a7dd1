"""Finds the folds in a flat `*` and `/` chain, once the checker can say what the names mean.

A fold binds like a prefix operator, tighter than the chain that it was parsed into. So in
`-max/v as i32`, parsed as `(-max) / (v as i32)`, the function comes from the right edge of one
operand and the tensor from the left edge of the next, giving `(-(max/v)) as i32`.
"""

from __future__ import annotations

from collections.abc import Callable

from esque_syntax import ast

Arity = Callable[[ast.Expr, ast.Expr, ast.Expr | None], int]


def group_folds(product: ast.Product, arity: Arity) -> ast.Expr:
    """The chain with its folds made `Fold` nodes; any `Product` left in it is plain arithmetic.

    For each `head / first` or `head / first / second` whose head is a name, a field or in
    parentheses, `arity(head, first, second)` answers 0 for a division, 1 for a fold of `first`, or
    2 for a fold of `second` that starts from `first`. Folds to the right are grouped first.
    """
    operands, ops = [product.operands[-1]], list[ast.Op]()  # both reversed
    for left, op in zip(product.operands[-2::-1], reversed(product.ops)):
        head, count = _right_edge(left), 0
        if op.text == "/" and isinstance(head, ast.Name | ast.Field | ast.Paren):
            first = _left_edge(operands[-1])
            has_second = first is operands[-1] and ops and ops[-1].text == "/"
            count = arity(head, first, _left_edge(operands[-2]) if has_second else None)
        if count == 0:
            operands.append(left)
            ops.append(op)
            continue
        init = None
        if count == 2:
            init, second_op = operands.pop(), ops.pop()
            op = second_op if second_op.options else op
        tensor = _left_edge(operands[-1])
        fold = ast.Fold(head.span.to(tensor.span), head, op, init, tensor)
        operands[-1] = _splice(left, fold, operands[-1])
    if not ops:
        return operands[0]
    return ast.Product(product.span, operands[::-1], ops[::-1])


def _right_edge(expr: ast.Expr) -> ast.Expr:
    while isinstance(expr, ast.MatMul | ast.Unary | ast.Reduce):
        expr = expr.operands[-1] if isinstance(expr, ast.MatMul) else expr.operand
    return expr


def _left_edge(expr: ast.Expr) -> ast.Expr:
    while isinstance(expr, ast.MatMul | ast.Cast):
        expr = expr.operands[0] if isinstance(expr, ast.MatMul) else expr.value
    return expr


def _splice(left: ast.Expr, fold: ast.Expr, right: ast.Expr) -> ast.Expr:
    """Join two operands, with `fold` in place of the edges where they meet."""
    before, before_ops = _factors(left)
    after, after_ops = _factors(right)
    middle = _under_casts(after[0], _under_prefixes(before[-1], fold))
    if not before_ops and not after_ops:
        return middle
    factors = [*before[:-1], middle, *after[1:]]
    return ast.MatMul(left.span.to(right.span), factors, before_ops + after_ops)


def _factors(expr: ast.Expr) -> tuple[list[ast.Expr], list[ast.Op]]:
    return (expr.operands, expr.ops) if isinstance(expr, ast.MatMul) else ([expr], [])


def _under_prefixes(old: ast.Expr, new: ast.Expr) -> ast.Expr:
    if isinstance(old, ast.Unary | ast.Reduce):
        return type(old)(old.span.to(new.span), old.op, _under_prefixes(old.operand, new))
    return new


def _under_casts(old: ast.Expr, new: ast.Expr) -> ast.Expr:
    if isinstance(old, ast.Cast):
        return ast.Cast(new.span.to(old.span), _under_casts(old.value, new), old.op, old.type)
    return new
