"""Exhaustiveness of a `match`, by Maranget's algorithm, with a value that it misses."""

from __future__ import annotations

from esque.base.scalars import BOOL, Scalar
from esque.base.wording import listed
from esque.frontend.context import Context
from esque.frontend.infer.core.definitions import definition
from esque.frontend.types import Enum, Named, tree
from esque.frontend.types.solver import NUMERIC, sorts
from esque_syntax.diagnostics import Fix
from esque_syntax.source import Span

Row = list[tree.Pattern | None]  # None fits anything

# The search can be exponential. Past this much work it is left to the check at run time.
_MOST_WORK = 200_000


def check_exhaustive(cx: Context, match: tree.Match) -> None:
    rows: list[Row] = [[arm.pattern] for arm in match.arms if arm.guard is None]
    if not _Search(cx, numbers_fit=False).missing(rows, 1):
        return
    span = Span(match.span.start, match.subject.span.end)
    missing = [row[0] for row in _Search(cx, numbers_fit=True).missing(rows, 1)]
    type = cx.solver.final(match.subject.type)
    if not missing or (match.arms and sorts(type) <= NUMERIC | {"string"}):
        message, help = "this `match` does not cover every value", "add a last arm, `_ => ...`"
        label = "any other is a run-time error"
        cx.report("W0301", message, span, label, help, fixes=[_adding(cx, match, ["_"])])
        return
    is_guarded = len(rows) < len(match.arms)
    help = "an arm with an `if` does not count, since it may not be taken" if is_guarded else ""
    message = f"this `match` does not cover {listed(missing)}"
    cx.report("E0314", message, span, help=help, fixes=[_adding(cx, match, missing)])


def _adding(cx: Context, match: tree.Match, patterns: list[str]) -> Fix:
    closer = Span(0, cx.source.text.rfind("}", 0, match.span.end))
    last = match.arms[-1].span if match.arms else closer
    line = cx.source.text[: last.start].rpartition("\n")[2]
    separator = f",\n{line}" if line.isspace() else ", " if match.arms else " "
    text = "".join(f'{separator}{pattern} => fail("not handled")' for pattern in patterns)
    return Fix.replace("Add the missing arms", Span(last.end, last.end), text)


class _Search:
    def __init__(self, cx: Context, numbers_fit: bool) -> None:
        self.cx = cx
        self.numbers_fit = numbers_fit  # whether a number's pattern counts as covering them all
        self.work = 0

    def missing(self, rows: list[Row], width: int) -> list[list[str]]:
        """Some rows of values that no row of patterns fits."""
        self.work += len(rows) * width
        if not rows:
            return [["_"] * width]
        if self.work > _MOST_WORK or any(not any(map(self._head, row)) for row in rows):
            return []
        heads = [self._head(row[0]) for row in rows]
        others = [row[1:] for row, head in zip(rows, heads) if head is None]
        by_case: dict[object, list[Row]] = {}
        for row, head in zip(rows, heads):
            if head is not None:
                by_case.setdefault(head[0], []).append([*head[1], *row[1:]])
        example = next((row[0] for row, head in zip(rows, heads) if head), None)
        if example is None or not (cases := self._cases(example, len(by_case))):
            return [["_", *rest] for rest in self.missing(others, width - 1)]
        found = []
        for key, name, arity in cases:
            fitting = by_case.get(key, []) + [[None] * arity + row for row in others]
            for values in self.missing(fitting, arity + width - 1)[:5]:
                inside = f"({', '.join(values[:arity])})" if arity else ""
                found.append([name + inside, *values[arity:]])
        return found

    def _head(self, pattern: tree.Pattern | None) -> tuple[object, list[tree.Pattern]] | None:
        if isinstance(pattern, tree.VariantPattern):
            return pattern.variant, pattern.items
        if isinstance(pattern, tree.TuplePattern):
            return 0, pattern.items
        if isinstance(pattern, tree.Literal):
            is_tested = isinstance(pattern.value, bool) or not self.numbers_fit
            return (pattern.value, []) if is_tested else None
        return None

    def _cases(self, example: tree.Pattern, written: int) -> list[tuple[object, str, int]]:
        """Every case of a pattern's type, as key, name and arity; none if there are too many."""
        type = self.cx.solver.final(example.type)
        if isinstance(example, tree.TuplePattern):
            return [(0, type.ref.name if isinstance(type, Named) else "", len(example.items))]
        if isinstance(type, Named) and isinstance(enum := definition(self.cx.db, type.ref), Enum):
            return [(key, v.name, len(v.fields)) for key, v in enumerate(enum.variants)]
        if isinstance(type, Scalar) and type.is_integer and written == 1 << type.bits:
            return [(value, str(value), 0) for value in type.range]
        return [(True, "true", 0), (False, "false", 0)] if type == BOOL else []
