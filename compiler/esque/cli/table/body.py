"""Which rows and columns of a sheet are its data. What may be data is never skipped."""

from __future__ import annotations

import re
from typing import NamedTuple

from esque.cli.table.rows import PLAIN, Row, Sheet, is_number

_MISSING = re.compile(r"n/?a|null|none|[-?]+|#[a-z/0]+[!?]?")
# These also appear in titles, so they count only in a row that is as wide as the data.
_MISSING_TOO = re.compile(
    r"""[.*/\u2014\u2026]+ | _ | \.[a-z] | \\n | <na> | [nk][./]\ ?[ad]\.? | err(:[0-9]+)? | \#\S+
    | missing | unknown | undefined | nil | tbd
    | [-+]?(\u221e | nan\(\w+\) | [0-9]+[.,][0-9]+\ \S+)""",
    re.VERBOSE,
)
_NEARLY_NUMBER = re.compile(r"\W*[0-9]\S*(?: ?\W+)?")
_WRITE_NAN = "write a number, or `nan`"


class Body(NamedTuple):
    headings: list[Row]  # titles, and last the header
    rows: list[Row]
    columns: list[int]


def find(sheet: Sheet) -> Body:
    start = _body_start(sheet.rows)
    headings, rows = sheet.rows[:start], sheet.rows[start:]
    if not rows:
        raise ValueError("there are no rows of numbers in it")
    body = Body(headings, rows, _columns(headings, rows))
    _refuse_error_cells(sheet.comments, body)
    _refuse_row_labels(body)
    if headings:
        _refuse_missing_first_values(body)
    if headings and sheet.separator != " ":
        _require_fit(headings[-1], rows[0], len(body.columns), sheet.separator)
    return body


def is_heading(row: Row) -> bool:
    """Words only. A row of missing or mistyped numbers is data, and will be reported."""
    return not all(map(_is_spoilt, row.filled)) and not any(map(is_number, row.filled))


def _is_spoilt(cell: str) -> bool:
    return bool(_MISSING.fullmatch(cell) or _NEARLY_NUMBER.fullmatch(cell))


def _may_be_data(cells: list[str]) -> bool:
    return all(not c or is_number(c) or _is_spoilt(c) or _MISSING_TOO.fullmatch(c) for c in cells)


def _body_start(rows: list[Row]) -> int:
    """How many rows of title and header there are."""
    cells = (row.filled for row in rows)
    first = next((k for k, c in enumerate(cells) if c and all(map(is_number, c))), len(rows))
    headings = [k for k in range(first) if is_heading(rows[k])]
    # Under a header, `about 1.5` is a spoilt number and not a second header.
    while len(headings) > 1 and _has_number_in_it(rows[headings[-1]]):
        if rows[headings[-1]].number + 1 < rows[min(first, len(rows) - 1)].number:
            break
        headings.pop()
    return headings[-1] + 1 if headings else 0


def _has_number_in_it(row: Row) -> bool:
    return len(row.cells) == 1 and any(map(PLAIN.fullmatch, row.cells[0].split()))


def _columns(headings: list[Row], rows: list[Row]) -> list[int]:
    """Those that have a name or a value."""
    header, width = headings[-1].cells if headings else [], len(rows[0].cells)
    used = {k for row in rows for k, cell in enumerate(row.cells) if cell} or {0}
    if len(rows) == 1 and not headings:
        used.add(0)
    if len(header) == width > 1:
        if 0 in used and header[0] in ("", "unnamed: 0") and all(header[1:]):
            raise ValueError("column 1 has no name, so it looks like row labels: remove it")
        used.update(k for k, cell in enumerate(header) if cell)
    # Without a header to confirm it, a gap is a column of missing numbers and not a spacer.
    columns = sorted(used) if len(header) == width else list(range(min(used), max(used) + 1))
    for row in rows:
        if len(row.cells) <= columns[-1]:
            odd = row if row is not rows[0] else next(r for r in rows if len(r.cells) > width)
            raise ValueError(
                f"{odd.place(min(len(odd.cells), width))}: the row is ragged, with"
                f" {len(odd.cells)} cell(s) where row {rows[0].number} has {width}"
            )
    return columns


def _refuse_error_cells(comments: list[Row], body: Body) -> None:
    """A spreadsheet's `#N/A` or `#VALUE!`, in any language, begins as a comment does."""
    top = body.headings[-1].number if body.headings else 0
    numbers = {row.number for row in comments}
    for row in comments:
        is_alone = not numbers & {row.number - 1, row.number + 1}
        if row.number > top and _starts_with_error(row, body.rows[0], is_alone):
            raise ValueError(
                f"{row.quote(0)} looks like a spreadsheet's error: {_WRITE_NAN};"
                " if the row is a comment, put a space after `#`"
            )


def _starts_with_error(row: Row, first: Row, is_alone: bool) -> bool:
    cell, is_as_wide = row.written[0].strip(), len(row.cells) == len(first.cells)
    is_capitals = cell.isupper()
    if re.fullmatch(r"#[^\s!]+[!?]|#N/A.*", cell) or (is_capitals and re.match(r"#\w.*[!?]", cell)):
        return True
    if re.fullmatch(r"#{3,}", cell):  # a column that was too narrow, unless it frames a comment
        return is_as_wide and (len(row.cells) > 1 or is_alone) and _may_be_data(row.cells[1:])
    if not is_as_wide or not re.fullmatch(r"#[^\W\d][\w/.-]+", cell):
        return False
    is_error_name = is_capitals or row.cells[0] in ("#error", "#fehler", "#n/a", "#na", "#nv")
    is_among_numbers = row.number > first.number and len(row.filled) > 1
    if _may_be_data(row.cells[1:]):
        return is_error_name or is_among_numbers
    return is_error_name and is_among_numbers


def _refuse_row_labels(body: Body) -> None:
    """R and pandas number the rows, in a first column that has no name."""
    first, width = body.rows[0], len(body.columns)
    header = body.headings[-1] if body.headings else None
    labels = [row.cells[0] for row in body.rows]
    if width < 2 or (header and len(header.filled) == width) or len(set(labels)) < len(labels):
        return
    are_integers = all(label.isdecimal() for label in labels)
    are_quoted = all(row.starts_quoted and row.line.count('"') == 2 for row in body.rows)
    is_one_name_short = (
        header is not None
        and len(header.cells) == len(header.filled) == width - 1
        and header.number + 1 == first.number
        and (header.starts_quoted or not any(" " in name for name in header.cells))
    )
    if header and is_one_name_short and are_integers:
        counts = any(labels == [str(k + base) for k in range(len(labels))] for base in (0, 1))
        is_typeset = header.starts_quoted or header.line.startswith(" ")
        has_fractions = not all(cell.lstrip("-").isdecimal() for cell in first.filled)
        are_labels = counts or are_quoted or (width > 2 and (is_typeset or has_fractions))
    else:
        are_labels = are_quoted and (are_integers or is_one_name_short)
    if are_labels:
        title = f"; if row {header.number} is a title, start it with `# `" if header else ""
        raise ValueError(
            f"{first.quote(0)} looks like a row label, as its column has no name:"
            f" remove the column, or name it{title}"
        )


def _refuse_missing_first_values(body: Body) -> None:
    """A word for a missing value, in the first row of data, looks like a header."""
    width = len(body.rows[0].cells)
    *above, last = body.headings
    for row in above:
        if len(row.cells) == width and any(map(is_number, row.cells)) and _may_be_data(row.cells):
            raise ValueError(
                f"{last.quote(last.cells.index(last.filled[0]))} is not a number, and row"
                f" {row.number} above it has numbers: {_WRITE_NAN}, or start titles with `# `"
            )
    if len(last.cells) == width and (
        _may_be_data(last.cells) or (above and _may_be_under_its_header(last, above[-1]))
    ):
        raise ValueError(
            f"{last.quote(last.cells.index(last.filled[0]))} may be a missing value or a header:"
            f" {_WRITE_NAN}, or start the row with `# `"
        )


def _may_be_under_its_header(row: Row, above: Row) -> bool:
    """One word in every column, unless it is a unit or a short name, or follows a title."""
    word, *others = set(row.filled)
    if others or above.number + 1 < row.number or len(above.filled) != len(row.filled):
        return False
    is_short = len(word) <= 3 if len(row.filled) > 1 else len(word) <= 2 < len(above.filled[0])
    is_symbol = is_short and word not in ("nd", "nr", "nv", "ka", "xx", "xxx")
    is_unit = word[0] + word[-1] in ("()", "[]") or not word.strip("=:-")
    return not (is_symbol or is_unit or (len(above.filled) == 1 and " " in above.filled[0]))


def _require_fit(header: Row, first: Row, columns: int, separator: str) -> None:
    """Under `x,y`, the row `1,5,2,5` is two numbers with decimal commas, and not four."""
    names = len(header.filled)
    is_prose = f"{separator} " in header.line  # as in `Readings, May 2024`
    is_title = is_prose or names < 2 or header.number + 1 < first.number
    if not is_title and len(header.cells) != len(first.cells) and names != columns:
        commas = "quote numbers that have decimal commas; " * (separator == "," and columns > names)
        raise ValueError(
            f"row {first.number} has {columns} column(s), but the header in row {header.number}"
            f" names {names}: {commas}if that row is a title, start it with `# `"
        )
