import math

import pytest

from esque.cli import table
from esque.scalars import BOOL, F64, I64, U8

MATRIX = [[1.5, -2.0], [3.25, 1400.0]]


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2\n3.25,1400\n",
        "\ufeff1.5,-2\r\n3.25,1400",
        "1.5,-2\r3.25,1.4E+03\r",
        "a,b\n1.5,-2\n3.25,1400\n",
        "Readings, May 2024\n\nx1,x2\n1.5,-2\n\n3.25,1400\n\n",
        "Readings, site A, May\n1.5,-2\n3.25,1400\n",
        "Year,2024\na,b\n1.5,-2\n3.25,1400\n",
        "Table 1; readings\n1.5,-2\n3.25,1400\n",
        "# a comment, 1\n1.5, -2\n3.25, 1400\n",
        "a;b\n1,5;-2\n3,25;1400\n",
        "1,5;\u22122\n3,25;1.400,00\n",
        "1,5;-2\n3,25;1\u00a0400\n",
        "sep=;\n1,5;-2\n3,25;1400\n",
        '"a","b"\n"1.5","-2"\n"3.25","1,400.0"\n',
        '"1,5","-2"\n"3,25","1400"\n',
        "\u201c1.5\u201d,\u201c-2\u201d\n3.25,1400\n",
        "1.5\t-2\n3.25\t1400\n",
        "  1.5   -2\n 3.25  1400\n",
        "a,,b\n1.5,,-2\n3.25,,1400\n",
        "```csv\n１．５,-2\n3.25,1400\n```\n",
        "1.5,-2,\n,,\n3.25,1400,\n",
        "title,,\n,a,b\n,1.5,-2\n,3.25,1400\n",
        '"two\nlines",b\n1.5,-2\n3.25,1400\n',
    ],
)
def test_reads_like_the_clean_file(text):
    assert table.read(text.encode(), 2, F64) == MATRIX


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "cp1252", "utf-8-sig"])
def test_encodings(encoding):
    assert table.read("größe,é\n1.5,-2\n3.25,1400\n".encode(encoding), 2, F64) == MATRIX


@pytest.mark.parametrize(
    "text", ["1.5,2\n", "1.5\n2\n", "x\n1.5\n2", "1,5;2", "sep=;\n1,5\n2\n", '"1,5"\n"2"\n']
)
def test_a_vector_is_a_row_or_a_column(text):
    assert table.read(text.encode(), 1, F64) == [1.5, 2]


def test_element_types():
    assert table.read(b"9007199254740993,2.0", 1, I64) == [9007199254740993, 2]
    assert table.read(b"TRUE\nfalse\n1", 1, BOOL) == [True, False, True]
    assert table.read(b"y\n7\n", 0, F64) == 7
    nan, infinity = table.read(b"NaN,-inf", 1, F64)
    assert math.isnan(nan) and infinity == -math.inf


@pytest.mark.parametrize(
    ("text", "rank", "element", "message"),
    [
        ("a,b\n1,2\n3,\n", 2, F64, "row 3, column 2 is empty"),
        (",2\n3,4\n", 2, F64, "row 1, column 1 is empty"),
        ("a,b\n1,\n3,\n", 2, F64, "row 2, column 2 is empty"),
        ('1\n""\n2\n', 1, F64, "row 2, column 1 is empty"),
        ("1,2\n\n3\n", 2, F64, "row 3, column 2: the row is ragged"),
        ("1,2\n3,4,5\n", 2, F64, "row 2, column 3: the row is ragged"),
        ("1,x\n3,4\n", 2, F64, "row 1, column 2: `x` is not a number"),
        ("1.o\n2\n", 1, F64, "row 1, column 1: `1.o` is not a number"),
        ("x\nabout 1.5\n2\n", 1, F64, "row 2, column 1"),
        (",1,2\n", 1, F64, "row 1, column 1 is empty"),
        ("NA\n2\n", 1, F64, "row 1, column 1"),
        ("#N/A\n2\n", 1, F64, "row 1, column 1"),
        ("1,2\nTotal,3\n", 2, F64, "row 2, column 1"),
        ("1_0,2\n", 1, F64, "not a number"),
        ('"1,234",2\n', 1, F64, "may be a decimal or a number of thousands"),
        ("1.234;2\n", 1, F64, "may be a decimal or a number of thousands"),
        ("1,5;2.5\n", 1, F64, "mixed"),
        ("1,5\n2,5\n", 1, F64, "decimal comma"),
        ("1,5\n2\n", 1, F64, "decimal comma"),
        (",a\n0,1.5\n1,2.5\n", 2, F64, "row labels"),
        ("1.5,2\n", 1, I64, "`1.5` is not a value of i64"),
        ("1,300\n", 1, U8, "column 2: `300` is not a value of u8"),
        ("x,y\n1,5,2,5\n3,5,4,5\n", 2, F64, "quote numbers that have decimal commas"),
        ("x,y,z\n1,2\n3,4\n", 2, F64, "row 2 has 2 column(s), but the header in row 1 names 3"),
        ("1,2\n3,1O\n", 2, F64, "`1O` is not a number"),
        ("a,b\n", 2, F64, "no rows"),
        ("", 1, F64, "no rows"),
        ("«1»,~2\n3,4\n", 2, F64, "row 1, column 1"),
        ("PK\x03\x04", 2, F64, "save it as CSV"),
    ],
)
def test_refuses_with_the_cause(text, rank, element, message):
    with pytest.raises(ValueError) as error:
        table.read(text.encode(), rank, element)
    assert message in str(error.value)
