"""The prelude is clean, and docs/library.md describes all of it."""

import runpy
from pathlib import Path

import pytest

from esque.database import Database
from esque.stack import with_big_stack

generator = runpy.run_path(str(Path(__file__).parents[2] / "docs/generate_library.py"))


def test_the_page_is_current():
    assert generator["PAGE"].read_text() == generator["page"](), "run docs/generate_library.py"


def test_every_public_name_is_described():
    entries = [entry for group in generator["GROUPS"] for entry in generator["entries"](group)]
    assert {name for name, _, _ in entries} == set(Database().library())
    assert [name for name, _, doc in entries if doc in ("", *generator["LIFTS"].values())] == []


@pytest.mark.parametrize("path", sorted(generator["PRELUDE"].glob("*.esq")), ids=lambda p: p.stem)
def test_the_prelude_has_no_diagnostics(path):
    assert with_big_stack(Database().diagnostics, str(path)) == ()
