"""Every code has a page, every page's examples do what it says, and each message is kept.

After changing a message on purpose, run this with UPDATE_SNAPSHOTS=1 and read the diff.
"""

import os
import re
from pathlib import Path

import pytest

import esque
import esque_syntax
from esque import explain
from esque.frontend.database import Database
from esque_syntax.diagnostics import apply_edits
from support.checking import diagnostics, rendered

SNAPSHOTS = Path(__file__).with_name("messages.txt")
CODES = list(explain.titles())
DB = Database()


def examples(code, kind):
    return re.findall(rf"^```{kind}\n(.*?)^```", explain.explain(code), re.DOTALL | re.MULTILINE)


def found_in(text):
    return diagnostics(text, DB, "model.esq")


def test_every_code_has_a_page_and_every_page_a_code():
    folders = (Path(package.__file__).parent for package in (esque, esque_syntax))
    source = "".join(f.read_text("utf-8") for folder in folders for f in folder.rglob("*.py"))
    assert set(re.findall(r'"([EW]\d{4})"', source)) == set(CODES)


def test_an_unknown_code_has_no_page():
    assert explain.explain("E9999") is None
    assert explain.explain("../prelude/shapes") is None


@pytest.mark.parametrize("code", CODES)
def test_a_page_has_a_wrong_and_a_right_example(code):
    assert explain.explain(code).startswith(f"# {code}: ")
    wrong, right = examples(code, "esque error"), examples(code, "esque")
    assert wrong
    assert right
    for text in wrong:
        codes = {found.code for found in found_in(text)}
        # What is left after a syntax error may be wrong in its own right.
        assert code in codes if code.startswith("E01") else codes == {code}
    for text in right:
        assert found_in(text) == ()


@pytest.mark.parametrize("code", CODES)
def test_a_fix_removes_its_diagnostic(code):
    for text in examples(code, "esque error"):
        before = found_in(text)
        for fix in (fix for found in before for fix in found.fixes[:1]):
            after = found_in(apply_edits(text, fix.edits))
            assert [found.code for found in after].count(code) < len(before), fix.title


def test_the_messages_are_as_they_were():
    wrong = (text for code in CODES for text in examples(code, "esque error"))
    now = "\n\n".join(rendered(text, DB, "model.esq") for text in wrong) + "\n"
    now = now.replace(Database.normal("model.esq"), "model.esq")
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOTS.write_text(now, "utf-8")
    assert now == SNAPSHOTS.read_text("utf-8")
