"""The manual states each limit that the compiler has, beside what it limits."""

import re
from pathlib import Path

import pytest

from esque import explain
from esque.frontend.types import limits as checker
from esque_syntax import limits as parser

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text("utf-8")
ROWS = {
    "MAX_FILE_CHARACTERS": "Characters in a file",
    "MAX_DECLARATIONS": "Declarations in a file",
    "MAX_DECLARATION_TOKENS": "Tokens in a declaration",
    "MAX_NUMBER_CHARACTERS": "Characters in a number",
    "MAX_BRACKET_DEPTH": "Brackets inside one another",
    "MAX_TREE_DEPTH": "Levels in the syntax tree",
    "MAX_DECLARATION_ERRORS": "Syntax errors shown for a declaration",
    "MAX_SIZE_WEIGHT": "Terms and factors in one size",
    "MAX_RANK": "Axes of a tensor",
    "MAX_TYPE_PARTS": "Parts of one type, with its structs written out",
    "MAX_SPECIALISATIONS": "Copies of generic functions that one function needs",
    "MAX_CLOSURE_COPIES": "Uses of `let` lambdas at further types, in one function",
    "MAX_DIAGNOSTICS": "Diagnostics shown for a file",
}


@pytest.mark.parametrize(("module", "code"), [(parser, "E0008"), (checker, "E0506")])
def test_the_tables_have_each_limit_and_no_other(module, code):
    names = {name for name in vars(module) if name.startswith("MAX_")} - {"MAX_SIZE"}
    rows = {ROWS[name]: f"{getattr(module, name):,}" for name in names}
    assert dict(re.findall(rf"^\| (.*) \| (.*) \| {code} \|$", PAGE, re.MULTILINE)) == rows
    assert dict(re.findall(r"^\| (.*) \| (\d.*) \|$", explain.explain(code), re.MULTILINE)) == rows
