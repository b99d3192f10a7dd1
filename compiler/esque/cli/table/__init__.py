"""Tables of numbers, as people and spreadsheets save them.

Anything that could be read in two ways is a ValueError that names the place and the fix, and
whatever is skipped is noted.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Any

from esque.base.scalars import BOOL, F32, F64, Scalar
from esque.cli.table.body import Body, find, is_heading
from esque.cli.table.rows import PLAIN, WORDS, Row, Sheet, excerpt, is_number, split
from esque_syntax.source import decode

_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*")
# What may be one number with a decimal comma. Its digits may be grouped by points.
_SPLIT = re.compile(r"-?(?:[0-9]+|[1-9][0-9]{0,2}\.[0-9]{3})(?:,[0-9]+)?")
_UNSAFE_GROUPS = re.compile(r"[0-9] [0-9]{3}\b|[0-9](?:'|\.[0-9]{3}\.)[0-9]{3},[0-9]+(?:,|$)")
_F32_OVERFLOW = 2.0**128 - 2.0**103  # the least that rounds to infinity
_MOST_LISTED = 5


def read(
    data: bytes, rank: int, element: Scalar | None, note: Callable[[str], None] = lambda _: None
) -> Any:
    """The table, for a parameter with `rank` axes. A vector may be one row or one column."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("this is a spreadsheet or an archive, not text: save it as CSV")
    sheet = split(decode(data).text)
    if sheet.separator == ",":
        _refuse_split_decimals(sheet.rows, rank)
    _, rows, columns = body = find(sheet)
    if sheet.separator == ",":
        _refuse_unquoted_groups(rows)
    mark = _decimal_mark(rows, columns, sheet.separator)
    numbers = [[_number(row, k, mark, element) for k in columns] for row in rows]
    for remark in _remarks(sheet, body):
        note(remark)
    if rank == 0 and len(rows) == len(columns) == 1:
        return numbers[0][0]
    if rank == 1 and 1 in (len(rows), len(columns)):
        return [number for row in numbers for number in row]
    return numbers


def _remarks(sheet: Sheet, body: Body) -> Iterator[str]:
    for kind, rows in (("header", body.headings), ("comment", sheet.comments)):
        if rows:
            texts = ", ".join(excerpt(row.line) for row in rows[:_MOST_LISTED])
            yield f"skipped the {_listed(f'{kind} row', [row.number for row in rows])}: {texts}"
    if sheet.blanks:
        yield f"skipped the blank {_listed('row', [row.number for row in sheet.blanks])}"
    first, *others = body.rows
    if empty := [k + 1 for k in range(len(first.cells)) if k not in body.columns]:
        yield f"skipped the empty {_listed('column', empty)}"
    if not body.headings and others and len(first.cells) > 1:
        counts = first.cells == list(map(str, range(len(first.cells))))  # as pandas names columns
        is_quoted = first.line.count('"') == 2 * len(first.cells) and '"' not in others[0].line
        if is_quoted or (counts and "." in others[0].line):
            yield f"read row {first.number} as data: remove {excerpt(first.line)} if it is a header"
    # Plain `1,5` is too common to remark on, unless it is under a single name.
    names = len(body.headings[-1].filled) if body.headings else 0
    is_split = names < 2 and all(_SPLIT.fullmatch(row.line.strip()) for row in body.rows)
    is_suspect = is_split and (names or any("." in row.line for row in body.rows))
    if is_suspect and sheet.separator == "," and len(body.columns) == 2:
        yield (
            f"read {excerpt(first.line)} in row {first.number} as two numbers:"
            " if it has a decimal comma, put `sep=;` on the first line"
        )


def _listed(noun: str, numbers: list[int]) -> str:
    more = f" and {len(numbers) - _MOST_LISTED} more" * (len(numbers) > _MOST_LISTED)
    return f"{noun}{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers[:_MOST_LISTED]))}{more}"


def _refuse_split_decimals(rows: list[Row], rank: int) -> None:
    """Numbers with decimal commas look just like twice as many integers."""
    number = r"-?[0-9]+,[0-9]+"
    data = [row for row in rows if not is_heading(row)]
    if data and all(re.fullmatch(rf"{number}(,? +{number})+", row.line.strip()) for row in data):
        raise ValueError(
            f"row {data[0].number}: {excerpt(data[0].line)} may have decimal commas:"
            " write decimal points, or put semicolons between the numbers"
        )
    texts = (",".join(row.cells) for row in data)
    if rank < 2 and len(data) > 1 and all(map(_SPLIT.fullmatch, texts)):
        for row in data:
            if len(row.cells) == 2:
                raise ValueError(
                    f"row {row.number} has two columns, but one is needed; if {excerpt(row.line)}"
                    " has a decimal comma, write decimal points, or put `sep=;` on the first line"
                )


def _refuse_unquoted_groups(rows: list[Row]) -> None:
    """Those who group digits as in `1 234` also write decimal commas."""
    for row in rows:
        if _UNSAFE_GROUPS.search(re.sub(r'"[^"]*"', '""', row.line.strip())):
            raise ValueError(
                f"row {row.number}: {excerpt(row.line)} has grouped digits, and may have a decimal"
                " comma: if so, put `sep=;` on the first line; if not, remove the grouping"
            )


def _decimal_mark(rows: list[Row], columns: list[int], separator: str) -> str:
    """A point or a comma, for the whole file. `1,234` and `1.234` do not tell which."""
    sure: dict[str, str] = {}
    unsure: dict[str, str] = {}
    has_integers = False
    for row in rows:
        for k in columns:
            cell = row.cells[k]
            if "." in sure and "," not in cell and cell.count(".") < 2:
                continue  # the usual case, with nothing to learn
            marks = [c for c in cell if c in ".,"] if is_number(cell) else []
            has_integers |= not marks
            if marks and len(marks) == marks.count(marks[-1]) > 1:
                sure.setdefault("," if marks[-1] == "." else ".", f"`{cell}` at {row.place(k)}")
            elif marks:
                found = unsure if _GROUPED.fullmatch(cell) else sure
                if marks[-1] not in found:
                    found[marks[-1]] = f"`{cell}` at {row.place(k)}"
    if len(seen := sure or unsure) > 1:
        raise ValueError(f"decimal points and commas are mixed: {seen['.']}, and {seen[',']}")
    if sure or not unsure:
        return next(iter(sure), ".")
    ((mark, example),) = unsure.items()
    if (mark == ",") != (separator == ";") and (mark == "," or has_integers):
        raise ValueError(
            f"{example} may be a decimal or a number of thousands:"
            " save the file with commas between cells, decimal points and no digit grouping"
        )
    return mark


def _number(row: Row, column: int, mark: str, element: Scalar | None) -> Any:
    cell = row.cells[column]
    if not cell:
        raise ValueError(f"{row.place(column)} is empty: write a number, or `nan`")
    text = cell if mark == "." and PLAIN.fullmatch(cell) else _plain(cell, mark)
    if text is None:
        raise ValueError(f"{row.quote(column)} is not a number: write one, or `nan`")
    value = float(text)
    if abs(value) >= _F32_OVERFLOW and "inf" not in text and (math.isinf(value) or element == F32):
        raise ValueError(f"{row.quote(column)} is too large for {element or F64}")
    if element is None:
        return int(text) if len(text) < 30 and text.lstrip("+-").isdigit() else value
    if element.is_float:
        return value
    allowed = range(2) if element == BOOL else element.range
    exact = Decimal(text if value else 0)  # a float would round `9007199254740993.0`
    if not math.isfinite(value) or exact != int(exact) or int(exact) not in allowed:
        raise ValueError(f"{row.quote(column)} is not a value of {element}")
    return bool(exact) if element == BOOL else int(exact)


def _plain(cell: str, mark: str) -> str | None:
    """The number with a decimal point and no digit grouping, if it is one."""
    whole, point, fraction = WORDS.get(cell, cell).partition(mark)
    if grouped := _GROUPED.fullmatch(whole):
        whole = whole.replace(grouped[1], "")
    text = whole + "." * len(point) + fraction
    return text if PLAIN.fullmatch(text) else None
