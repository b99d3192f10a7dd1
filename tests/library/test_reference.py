"""The prelude is clean, and docs/library.md describes all of it."""

import runpy
from pathlib import Path

import pytest

from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque.frontend.interprocedural.zero_gradients import may_hold_floats, summary
from esque.frontend.resolve.names import overloads
from esque.frontend.resolve.targets import Item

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


def test_a_gradient_reaches_every_float_parameter():
    """The warning about zero gradients counts on this, and never looks into the prelude."""
    db, cut = Database(), []
    public = [item.ref for item in db.library().values() if isinstance(item, Item)]
    for ref in (ref for ref in public if not ref.name.startswith("_")):
        for form in (ref, *overloads(db, ref)):
            found = db.signature(form)
            if may_hold_floats(db, found.result):
                pairs = zip(found.params, with_big_stack(summary, db, form))
                cut += [
                    (form.name, p.name) for p, why in pairs if why and may_hold_floats(db, p.type)
                ]
    assert cut == []
