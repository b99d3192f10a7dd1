import random
import re
from pathlib import Path

import pytest

from esque_syntax import parse_file
from esque_syntax.formatter import format_source

SAMPLE = (Path(__file__).parent / "sample.esq").read_text(encoding="utf-8")

CASES = {
    "fn f [ N ] ( a:f32 [N] , )->f32=+/ ( a.*a )/2": (
        "fn f[N](a: f32[N],) -> f32 = +/(a .* a) / 2\n"
    ),
    "const A=- - x@y const B=- //v": "const A = --x @ y\nconst B = - //v\n",
    "const A=g(| a,b |a -b,||1,& mut c)": "const A = g(|a, b| a - b, || 1, &mut c)\n",
    "const A=+/ [ axis = 0 ]m+max/v+a/b": "const A = +/[axis=0] m + max/v + a / b\n",
    "const A=a[ i+1 , .. , 1 .. 2*  n ]": "const A = a[i+1, .., 1..2 * n]\n",
    "fn f(){\n\n\tlet a=g\n\n\n(a)\n-a\n-  a\n\n}": (
        "fn f() {\n    let a = g\n\n    (a)\n    -a\n        - a\n}\n"
    ),
    "\n\n  # a  \n\n\nconst A=/* b */1# c\n# d": "# a\n\nconst A = /* b */ 1 # c\n# d\n",
    "\ufefffn f(){\r\nx\r\n}": "\ufefffn f() {\r\n    x\r\n}\r\n",
    "fn f()\n{\nif a\n{\n1\n}\nelse\n{\n2\n}\n}": (
        "fn f()\n{\n    if a\n    {\n        1\n    }\n    else\n    {\n        2\n    }\n}\n"
    ),
    " \n": "",
}


@pytest.mark.parametrize(("text", "formatted"), CASES.items())
def test_formats(text, formatted):
    assert format_source(text) == formatted
    assert format_source(formatted) == formatted


def test_a_file_with_syntax_errors_is_left_alone():
    text = "fn  a( )->i32=1\nfn b( = 2"
    assert format_source(text) == text


@pytest.mark.parametrize("seed", range(5))
def test_layout_is_recovered_whatever_the_indentation(seed):
    rng = random.Random(seed)
    assert parse_file(SAMPLE).diagnostics == []
    line_start = r"(?m)^ *(?=\S)(?!over two lines)"  # the inside of a comment is never touched
    scrambled = re.sub(line_start, lambda _: rng.choice(["", " ", "\t", " " * 9]), SAMPLE)
    assert format_source(scrambled) == SAMPLE
