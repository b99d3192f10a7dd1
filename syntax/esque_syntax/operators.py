"""Groups a flat run of infix operators by precedence."""

from __future__ import annotations

from esque_syntax import ast, problems
from esque_syntax.diagnostics import Diagnostic, Edit, Fix
from esque_syntax.source import Span

# Other languages' operators parse, so that the message can show the call to write instead.
_FUNCTION_FOR = {
    **dict.fromkeys(["**", ".**", "^", ".^"], "pow"),
    **{"&": "bit_and", "<<": "shift_left", ">>": "shift_right"},
}
_LEVELS: list[tuple[str, type[ast.Node]]] = [  # loosest first
    ("|>", ast.Pipe),
    ("||", ast.Logic),
    ("&&", ast.Logic),
    ("&", ast.Error),
    ("== != < <= > >= .== .!= .< .<= .> .>=", ast.Compare),
    (".. ..=", ast.Range),
    ("<< >>", ast.Error),
    ("+ - .+ .-", ast.Sum),
    ("* / % .* ./ .%", ast.Product),
    ("@", ast.MatMul),
    ("** .** ^ .^", ast.Error),
]
_LEVEL_OF = {op: level for level, (ops, _) in enumerate(_LEVELS) for op in ops.split()}


def group(operands: list[ast.Expr], ops: list[ast.Op]) -> ast.Expr:
    if not ops:
        return operands[0]
    loosest = min(_LEVEL_OF[op.text] for op in ops)
    cuts = [i for i, op in enumerate(ops) if _LEVEL_OF[op.text] == loosest]
    bounds = zip([-1, *cuts], [*cuts, len(ops)])
    parts = [group(operands[a + 1 : b + 1], ops[a + 1 : b]) for a, b in bounds]
    ops = [ops[i] for i in cuts]
    span, node = parts[0].span.to(parts[-1].span), _LEVELS[loosest][1]
    if issubclass(node, ast.Pipe | ast.Logic | ast.Sum | ast.Product | ast.MatMul):
        return node(span, parts, ops)
    if len(ops) == 1 and issubclass(node, ast.Compare | ast.Range):
        return node(span, parts[0], ops[0], parts[1])
    explain = {ast.Compare: _chained_comparison, ast.Range: _chained_range}.get(node, _not_ours)
    found = problems.current.get()
    (found.report_if_new if node is ast.Range else found.report)(explain(parts, ops))
    return ast.Error(span, parts)


def _text(node: ast.Node) -> str:
    return node.span.of(problems.current.get().source.text)


def _chained_comparison(parts: list[ast.Expr], ops: list[ast.Op]) -> Diagnostic:
    message = "comparisons do not chain"
    if any(op.text.startswith(".") for op in ops):
        return Diagnostic("E0103", message, ops[1].span, help="write `bit_and(a .< b, b .< c)`")
    edits = [Edit(Span(p.span.end, p.span.end), f" && {_text(p)}") for p in parts[1:-1]]
    help = f"join them with `&&`: `a {ops[0].text} b && b {ops[1].text} c`"
    fix = Fix("Join with `&&`", tuple(edits))
    return Diagnostic("E0103", message, ops[1].span, help=help, fixes=(fix,))


def _chained_range(parts: list[ast.Expr], ops: list[ast.Op]) -> Diagnostic:
    help = "for every second element, write `tabulate(N / 2, |i| a[2 * i])`"
    return Diagnostic("E0105", "a range has no step", ops[1].span, help=help)


def _not_ours(parts: list[ast.Expr], ops: list[ast.Op]) -> Diagnostic:
    at = len(ops) - 1 if _FUNCTION_FOR[ops[0].text] == "pow" else 0  # powers group from the right
    left, op, right = parts[at], ops[at], parts[at + 1]
    function = _FUNCTION_FOR[op.text]
    while function == "pow" and isinstance(left, ast.Unary) and left.op.text == "-":
        left = left.operand  # `-x ** 2` is `-(x ** 2)` wherever `**` exists
    a, b = (e.inner if isinstance(e, ast.Paren) else e for e in (left, right))
    call = f"{function}({_text(a)}, {_text(b)})"
    help = f"write `{call if len(call) <= 50 and call.isprintable() else function + '(a, b)'}`"
    help += {"^": "; exclusive or is `bit_xor`", "&": ", or `&&` for two bools"}.get(op.text, "")
    text, start = problems.current.get().source.text, left.span.start
    edits = (
        Edit(Span(start, a.span.start), " " * text[start - 1].isalnum() + f"{function}("),
        Edit(Span(a.span.end, b.span.start), ", "),
        Edit(Span(b.span.end, right.span.end), ")"),
    )
    # C and Python group `a & b == c` differently.
    is_ambiguous = isinstance(left, ast.Compare) != isinstance(right, ast.Compare)
    fixes = () if is_ambiguous else (Fix(f"Use `{function}`", edits),)
    message = f"esque has no `{op.text}` operator"
    return Diagnostic("E0104", message, op.span, help=help, fixes=fixes)
