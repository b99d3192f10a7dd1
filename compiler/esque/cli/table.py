"""Tables of numbers, as people and spreadsheets save them.

Anything that could be read in two ways is a ValueError that names the place and the fix. Rows are
numbered by their line in the file, as a spreadsheet numbers them.
"""

from __future__ import annotations

import csv
import io
import math
import re
from typing import Any, NamedTuple

from esque.scalars import BOOL, Scalar
from esque_syntax.source import LINE_END, decode

_SEPARATORS = "\t;|, "  # a comma or a space may be part of a number, so they come last
_NUMBER = re.compile(
    r"[-+]?(?:[0-9][0-9.,' ]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?|[-+]?(?:nan|inf|infinity)"
)
_PLAIN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|[-+]?(?:nan|inf|infinity)")
_GROUPED = re.compile(r"[-+]?[1-9][0-9]{0,2}([.,' ])[0-9]{3}(?:\1[0-9]{3})*")
_WORDS = {"true": "1", "false": "0"}
_MISSING = re.compile(r"n/?a|null|none|[-?]+|#[a-z/0]+[!?]?")
_NEARLY_NUMBER = re.compile(r"\W*[0-9]\S*(?: ?\W+)?")
_LOOKALIKES = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '", "\ufeff\u200b")
_LOOKALIKES |= str.maketrans("\u2018\u201c\u201d\u201e", '\'"""')
_LOOKALIKES |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width ASCII


class Row(NamedTuple):
    number: int
    cells: list[str]  # in lower case
    written: list[str]
    line: str

    def quote(self, column: int) -> str:
        return f"{self.place(column)}: `{self.written[column].strip()[:40]}`"

    def place(self, column: int) -> str:
        return f"row {self.number}, column {column + 1}"


def read(data: bytes, rank: int, element: Scalar | None) -> Any:
    """The table, for a parameter with `rank` axes. A vector may be one row or one column."""
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise ValueError("this is a spreadsheet or an archive, not text: save it as CSV")
    separator, rows = _split(decode(data).text.translate(_LOOKALIKES).rstrip("\x1a"))
    if rank < 2 and separator == ",":
        _refuse_split_decimals(rows)
    rows, columns = _rectangle(rows, separator)
    mark = _decimal_mark(rows, columns, separator)
    numbers = [[_number(row, k, mark, element) for k in columns] for row in rows]
    if rank == 0 and len(rows) == len(columns) == 1:
        return numbers[0][0]
    if rank == 1 and 1 in (len(rows), len(columns)):
        return [number for row in numbers for number in row]
    return numbers


def _refuse_split_decimals(rows: list[Row]) -> None:
    """One column with decimal commas looks just like two columns of integers."""
    texts = {row.number: ",".join(row.cells) for row in rows if not _is_heading(row)}
    if len(texts) > 1 and all(re.fullmatch(r"-?[0-9]+(,[0-9]+)?", t) for t in texts.values()):
        for number, cells, *_ in rows:
            if number in texts and len(cells) == 2:
                text = texts[number]
                raise ValueError(
                    f"row {number} has two columns, but one is needed; if `{text}` has a"
                    " decimal comma, write decimal points, or put `sep=;` on the first line"
                )


def _split(text: str) -> tuple[str, list[Row]]:
    """The separator, and the rows that are not blank or comments."""
    lines = LINE_END.split(text)
    if declared := re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE):
        separator, lines[0] = declared[1], ""
    else:
        numeric = [line for line in lines if re.search(r"[0-9]", line) and not _is_text(line)]
        bare = [re.sub(r'"[^"]*"', "0", line).strip(" ") for line in numeric or lines]
        separator = next((s for s in _SEPARATORS if any(_separates(s, b) for b in bare)), ",")
    if separator == " ":
        lines = [line.strip() for line in lines]
    lines = ["" if re.match(r"\s*(```|#(?![A-Z/0]+[!?]|N/A))", line) else line for line in lines]
    reader = csv.reader(io.StringIO("\n".join(lines)), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for cells in reader:
            row = Row(reader.line_num, list(map(_bare, cells)), cells, lines[reader.line_num - 1])
            if any(row.cells) or row.line.strip() == '""':
                rows.append(row)
    except csv.Error as error:
        raise ValueError(f"row {reader.line_num} is not CSV: {error}") from None
    return separator, rows


def _is_text(line: str) -> bool:
    return any(map(str.isalpha, re.sub(r"(?i)(?<=[0-9.])e|nan|infinity|inf|true|false", "", line)))


def _separates(separator: str, line: str) -> bool:
    return separator in (line.strip() if separator == "\t" else line)


def _bare(cell: str) -> str:
    """Without the `="1.5"` or `'1.5` that makes a spreadsheet keep a number as it is typed."""
    cell = cell.strip().lower()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.strip("'")


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell in _WORDS


def _is_heading(row: Row) -> bool:
    """Words only. A row of missing or mistyped numbers is data, and will be reported."""
    filled = [cell for cell in row.cells if cell]
    spoilt = all(_MISSING.fullmatch(cell) or _NEARLY_NUMBER.fullmatch(cell) for cell in filled)
    return not spoilt and not any(map(_is_number, filled))


def _body_start(rows: list[Row]) -> int:
    """How many rows of title and header there are."""
    cells = ([cell for cell in row.cells if cell] for row in rows)
    first = next((k for k, c in enumerate(cells) if c and all(map(_is_number, c))), len(rows))
    headings = [k for k in range(first) if _is_heading(rows[k])]
    # Under a header, `about 1.5` is a spoilt number and not a second header.
    while len(headings) > 1 and _has_number_in_it(rows[headings[-1]]):
        if rows[headings[-1]].number + 1 < rows[min(first, len(rows) - 1)].number:
            break
        headings.pop()
    return headings[-1] + 1 if headings else 0


def _has_number_in_it(row: Row) -> bool:
    return len(row.cells) == 1 and any(map(_PLAIN.fullmatch, row.cells[0].split()))


def _rectangle(rows: list[Row], separator: str) -> tuple[list[Row], list[int]]:
    """The rows under the title and header, and the columns that have a name or a value."""
    start = _body_start(rows)
    header, body = rows[start - 1].cells if start else [], rows[start:]
    if not body:
        raise ValueError("there are no rows of numbers in it")
    width = len(body[0].cells)
    used = {k for row in body for k, cell in enumerate(row.cells) if cell} or {0}
    if len(body) == 1 and not start:
        used.add(0)
    if len(header) == width > 1:
        if 0 in used and not header[0] and all(header[1:]):
            raise ValueError("column 1 has no name, so it looks like row labels: remove it")
        used.update(k for k, cell in enumerate(header) if cell)
    # Without a header to confirm it, a gap is a column of missing numbers and not a spacer.
    columns = sorted(used) if len(header) == width else list(range(min(used), max(used) + 1))
    for row in body:
        if len(row.cells) <= columns[-1]:
            odd = row if row is not body[0] else next(r for r in body if len(r.cells) > width)
            raise ValueError(
                f"{odd.place(min(len(odd.cells), width))}: the row is ragged, with"
                f" {len(odd.cells)} cell(s) where row {body[0].number} has {width}"
            )
    if start and separator != " ":
        _require_fit(rows[start - 1], body[0], len(columns), separator)
    return body, columns


def _require_fit(header: Row, first: Row, columns: int, separator: str) -> None:
    """Under `x,y`, the row `1,5,2,5` is two numbers with decimal commas, and not four."""
    names = sum(map(bool, header.cells))
    is_prose = f"{separator} " in header.line  # as in `Readings, May 2024`
    is_title = is_prose or names < 2 or header.number + 1 < first.number
    if not is_title and len(header.cells) != len(first.cells) and names != columns:
        commas = "quote numbers that have decimal commas; " * (separator == "," and columns > names)
        raise ValueError(
            f"row {first.number} has {columns} column(s), but the header in row {header.number}"
            f" names {names}: {commas}if that row is a title, start it with `#`"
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
            marks = [c for c in cell if c in ".,"] if _is_number(cell) else []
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
    if mark == "." and element and element.is_float and _PLAIN.fullmatch(cell):
        return float(cell)
    whole, point, fraction = _WORDS.get(cell, cell).partition(mark)
    if grouped := _GROUPED.fullmatch(whole):
        whole = whole.replace(grouped[1], "")
    text = whole + "." * len(point) + fraction
    if not _PLAIN.fullmatch(text):
        raise ValueError(f"{row.quote(column)} is not a number")
    is_exact = len(text) < 30 and text.lstrip("+-").isdigit()
    value = int(text) if is_exact and not (element and element.is_float) else float(text)
    if element is None or element.is_float:
        return value
    allowed = range(2) if element == BOOL else element.range
    if not math.isfinite(float(value)) or value != int(value) or int(value) not in allowed:
        raise ValueError(f"{row.quote(column)} is not a value of {element}")
    return bool(value) if element == BOOL else int(value)
