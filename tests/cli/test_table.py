import math

import pytest

from esque.base.scalars import BOOL, F32, F64, I64, U8
from esque.cli import table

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
        "#TIME,VALUE\n1.5,-2\n#9,9\n#TODO\n# NV,1\n3.25,1400\n",
        "#rate,100\n1.5,-2\n#####\n3.25,1400\n",
        "Readings\n********\n1.5,-2\n3.25,1400\n",
        "Readings\n1.5 -2\n3.25 1400\n",
        "x,y\ndeg,deg\n1.5,-2\n3.25,1400\n",
        "ratio,mass\n-,grams\n1.5,-2\n3.25,1400\n",
        "Site,North\nYear,2024\na,b\n1.5,-2\n3.25,1400\n",
        "|a|b|\n|:-:|:-:|\n|1.5|-2|\n|3.25|1400|\n",
        '"a" "b"\n1.5 -2\n3.25 1400\n',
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


@pytest.mark.parametrize(
    "above", ["Daily readings\nvalue", "Readings\ny", "y\n(grams)", "%", "#####\n# y\n#####", "#y"]
)
def test_what_stands_above_one_column(above):
    assert table.read(f"{above}\n1.5\n2\n".encode(), 1, F64) == [1.5, 2]


@pytest.mark.parametrize("above", ["id a b", '"id" "a" "b"', "Two words\n", "One", "# a b"])
def test_a_first_column_that_counts_may_be_data(above):
    assert table.read(f"{above}\n1 5 6\n2 7 8".encode(), 2, I64) == [[1, 5, 6], [2, 7, 8]]


@pytest.mark.parametrize(
    ("text", "notes"),
    [
        ("sep=;\n1;2\n", []),
        (
            "Mass, May\n# by hand\na,b,\n1,2,\n\n,,\n3,4,\n",
            [
                "skipped the header rows 1, 3: `Mass, May`, `a,b,`",
                "skipped the comment row 2: `# by hand`",
                "skipped the blank rows 5, 6",
                "skipped the empty column 3",
            ],
        ),
        ("1\n\n" * 8, ["skipped the blank rows 2, 4, 6, 8, 10 and 3 more"]),
        ("\x1b[my\n1", ["skipped the header row 1: `?[my`"]),
        ("0,1\n1.5,2.5\n", ["read row 1 as data: remove `0,1` if it is a header"]),
    ],
)
def test_says_what_it_skipped(text, notes):
    said = []
    table.read(text.encode(), 2, F64, said.append)
    assert said == notes


@pytest.mark.parametrize(
    "error",
    ["#NV", "#WERT!", "#¿NOMBRE?", "#Н/Д", "#HIÁNYZIK", "#Num!", "#Error", "#DIV/0!", "#####"],
)
@pytest.mark.parametrize(
    ("text", "row"),
    [("a;b\n1,5;2,5\n@;3,5\n4,5;5,5", 3), ("@,@\n1,2", 1), ("y\n@\n1.5", 2), ("1 2\n@ 3\n", 2)],
)
def test_an_error_cell_is_not_a_comment(error, text, row):
    with pytest.raises(ValueError) as raised:
        table.read(text.replace("@", error).encode(), 2, F64)
    assert f"row {row}, column 1: `{error}`" in str(raised.value) and "`nan`" in str(raised.value)


@pytest.mark.parametrize(
    "word",
    [".", "..", "*", "—", "n.a.", "k.A.", "<NA>", "\\N", "Err:502", "missing", "fehlt", "tbd"],
)
@pytest.mark.parametrize(
    "text", ["y\n@\n1.5\n2.5", "y\n@\n@\n2.5", "a;b\n@;@\n1;2", "a,b\n@,1\n1,2"]
)
def test_a_missing_first_value_is_not_a_header(word, text):
    with pytest.raises(ValueError) as raised:
        table.read(text.replace("@", word).encode(), 2, F64)
    assert f"column 1: `{word}`" in str(raised.value) and "`nan`" in str(raised.value)


@pytest.mark.parametrize(
    "text",
    [
        '"a" "b"\n"1" 1.5 2.5\n"2" 3.5 4.5',
        '"x"\n"7" 1.5\n"3" 3.5',
        '"x"\n"1.1";1,5\n"1.2";3,5',
        '"1" 1.5 2.5\n"2" 3.5 4.5',
        "a b\n1 1 2\n2 3 4",
        "a b\n7 1.5 2.5\n3 3.5 4.5",
        "x\n1\t1.5\n2\t3.5",
        "   a  b\n4  1  2\n9  3  4",
        "Unnamed: 0,a\n0,1.5\n1,2.5",
    ],
)
def test_row_labels_are_not_a_column(text):
    with pytest.raises(ValueError, match="row label"):
        table.read(text.encode(), 2, F64)


@pytest.mark.parametrize(
    ("text", "numbers", "is_noted"),
    [
        ("1,5\n2,5", [[1, 5], [2, 5]], False),
        ("1.25,5\n2.345,5", [[1.25, 5], [2.345, 5]], False),
        ("1, 500\n2, 500", [[1, 500], [2, 500]], False),
        ("x,y\n1.234,5\n2.345,5", [[1.234, 5], [2.345, 5]], False),
        ("1.234,5\n345,5", [[1.234, 5], [345, 5]], True),
        ("price\n7,5\n2,5", [[7, 5], [2, 5]], True),
        ('"1 234",5\n"2 345",5', [[1234, 5], [2345, 5]], False),
        ("1'234.5,2\n1,2'345.5", [[1234.5, 2], [1, 2345.5]], False),
        ("sep=;\n1 234,5\n2.345,5", [[1234.5], [2345.5]], False),
    ],
)
def test_a_comma_in_a_matrix(text, numbers, is_noted):
    said = []
    assert table.read(text.encode(), 2, F64, said.append) == numbers
    assert any("decimal comma" in note for note in said) == is_noted


def test_element_types():
    assert table.read(b"9007199254740993.0,1e3", 1, I64) == [9007199254740993, 1000]
    assert table.read(b"3.4028235e38,-inf", 1, F32) == [3.4028235e38, -math.inf]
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
        (".\n1.5\n", 1, F64, "row 1, column 1: `.` may be a missing value or a header"),
        ('"a\n1,2\n3,4\n"b",c\n5,6', 2, F64, "row 1 opens a quote"),
        ("a;b\n1;2\n#NV;x", 2, F64, "row 3, column 1: `#NV`"),
        ("weight\nND\n1.5", 1, F64, "row 2, column 1: `ND`"),
        ("1.5 kg\n2\n", 1, F64, "row 1, column 1: `1.5 kg`"),
        ("a,b\n1,NA\nfoo,bar\n3,4", 2, F64, "row 3, column 1: `foo` is not a number"),
        ("1,2\n#broken,3\n", 2, F64, "row 2, column 1: `#broken`"),
        ("x, y\n1,5, 2,5\n3,5, 4,5", 2, F64, "row 2: `1,5, 2,5` may have decimal commas"),
        ("1 234,5\n2 345,5", 2, F64, "row 1: `1 234,5` has grouped digits"),
        ("a,b\n999,5\n7,2\u00a0345", 2, F64, "row 3: `7,2 345` has grouped digits"),
        ("1.234.567,5\n2.345.678,5", 2, F64, "has grouped digits"),
        ("1'234,5\n2'345,5", 2, F64, "has grouped digits"),
        ("1.234,5\n345,5", 1, F64, "if `1.234,5` has a decimal comma"),
        ("1,5 234,5\n", 1, F64, "may have decimal commas"),
        ("1,1e50", 1, F32, "column 2: `1e50` is too large for f32"),
        ("-1e999", 1, None, "`-1e999` is too large for f64"),
        ("1.0000000000000000001", 1, I64, "not a value of i64"),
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
