"""A table's text as rows of cells. A row's number is its line, as in a spreadsheet."""

from __future__ import annotations

import csv
import io
import re
from typing import NamedTuple

from esque_syntax.source import LINE_END

_SEPARATORS = "\t;|, "  # a comma or a space may be part of a number, so they come last
_NUMBER = re.compile(
    r"[-+]?(?:[0-9][0-9.,' ]*|[.,][0-9]+)(?:e[-+]?[0-9]+)?|[-+]?(?:nan|inf|infinity)"
)
PLAIN = re.compile(r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[-+]?[0-9]+)?|[-+]?(?:nan|inf|infinity)")
_SWALLOWED = re.compile(r"\n *[-+.]*[0-9][-+0-9.,;|e \t]*\n")
WORDS = {"true": "1", "false": "0"}
_LOOKALIKES = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '", "\ufeff\u200b")
_LOOKALIKES |= str.maketrans("\u2018\u201c\u201d\u201e", '\'"""')
_LOOKALIKES |= {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)}  # full-width ASCII


class Row(NamedTuple):
    number: int
    cells: list[str]  # in lower case
    written: list[str]
    line: str

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def starts_quoted(self) -> bool:
        return self.line.lstrip().startswith('"')

    def quote(self, column: int) -> str:
        return f"{self.place(column)}: {excerpt(self.written[column])}"

    def place(self, column: int) -> str:
        return f"row {self.number}, column {column + 1}"


class Sheet(NamedTuple):
    separator: str
    rows: list[Row]
    comments: list[Row]
    blanks: list[Row]


def excerpt(text: str) -> str:
    start = text.strip()[:41]
    shown = "".join(c if c.isprintable() else " " if c.isspace() else "?" for c in start)
    return f"`{shown[:40]}{'...' * (len(shown) > 40)}`"


def is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell)) or cell in WORDS


def split(text: str) -> Sheet:
    lines = LINE_END.split(text.translate(_LOOKALIKES).rstrip("\x1a"))
    declared = re.fullmatch(r'"?sep=(.)"?[,;\s]*', lines[0], re.IGNORECASE)
    comments = {k: line for k, line in enumerate(lines, 1) if re.match(r"\s*(```|#)", line)}
    left_out = {*comments, *([1] if declared else [])}
    lines = ["" if k in left_out else line for k, line in enumerate(lines, 1)]
    separator = declared[1] if declared else _separator(lines)
    sheet = Sheet(separator, [], [], [])
    for number, line in comments.items():
        cells = line.split(separator.strip(" ") or None)
        sheet.comments.append(Row(number, list(map(_bare, cells)), cells, line))
    tidy = "\n".join(map(str.strip, lines) if separator == " " else lines)
    reader = csv.reader(io.StringIO(tidy), delimiter=separator, skipinitialspace=True)
    last = 0
    try:
        for cells in reader:
            row = Row(reader.line_num, list(map(_bare, cells)), cells, lines[reader.line_num - 1])
            if row.number > last + 2 and any(map(_SWALLOWED.search, cells)):
                raise ValueError(f"row {last + 1} opens a quote that takes in numbers: close it")
            last = row.number
            if any(row.cells) or row.line.strip() == '""':
                sheet.rows.append(row)
            elif row.number not in left_out:
                sheet.blanks.append(row)
    except csv.Error as error:
        raise ValueError(f"row {reader.line_num} is not CSV: {error}") from None
    return sheet


def _separator(lines: list[str]) -> str:
    numeric = [line for line in lines if re.search(r"[0-9]", line) and not _is_text(line)]
    bare = [re.sub(r'"[^"]*"', "0", line).strip(" ") for line in numeric or lines]
    return next((s for s in _SEPARATORS if any(_separates(s, b) for b in bare)), ",")


def _is_text(line: str) -> bool:
    return any(map(str.isalpha, re.sub(r"(?i)(?<=[0-9.])e|nan|infinity|inf|true|false", "", line)))


def _separates(separator: str, line: str) -> bool:
    return separator in (line.strip() if separator == "\t" else line)


def _bare(cell: str) -> str:
    """Without the `="1.5"` or `'1.5` that makes a spreadsheet keep a number as it is typed."""
    cell = cell.strip().lower()
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.strip("'")
