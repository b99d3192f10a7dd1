"""The programs in `cases/` say what they expect: `#! CODE...` ends each line with diagnostics."""

import re
from pathlib import Path

import pytest

from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque.frontend.inputs.sources import PRELUDE
from esque.frontend.types import Invalid, Unknown, parts, tree
from esque_syntax import ast
from esque_syntax.render import render
from support.checking import diagnostics

CASES = sorted(Path(__file__).with_name("cases").glob("*.esq"))
DB = Database()


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_a_program_gets_the_diagnostics_that_it_expects(path):
    text = path.read_text("utf-8")
    expected = sorted(
        (number, code)
        for number, line in enumerate(text.split("\n"), 1)
        for code in re.findall(r"[EW]\d{4}", line.partition("#!")[2])
    )
    found = diagnostics(text, DB, str(path))
    placed = {d: (DB.source(d.file).position(d.span.start)[0] + 1, d.code) for d in found}
    surprises = [render(d, DB.source) for d, at in placed.items() if at not in expected]
    assert sorted(placed.values()) == expected, "\n".join(surprises)


@pytest.mark.parametrize("path", sorted(Path(PRELUDE).glob("*.esq")), ids=lambda path: path.stem)
def test_the_prelude_checks(path):
    assert with_big_stack(DB.diagnostics, str(path)) == ()


@pytest.mark.parametrize("path", [p for p in CASES if "accepted" in p.stem], ids=lambda p: p.stem)
def test_an_accepted_program_has_nothing_left_to_infer(path):
    for declaration in DB.declarations(str(path)):
        for body in with_big_stack(DB.checked, declaration.ref).bodies.values():
            for node in ast.walk(body):
                assert not isinstance(node, tree.Invalid)
                if isinstance(node, tree.Typed):
                    assert not any(isinstance(p, Unknown | Invalid) for p in parts(node.type))
