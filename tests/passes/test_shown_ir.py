"""The IR in the manual and in the passes' docstrings is what the passes really make."""

import re

import pytest

from esque.passes import manager
from esque.passes.context import Pass
from passes.examples import ROOT, in_docstrings, in_manual, quotes, real

MANUAL = list(in_manual())


@pytest.mark.parametrize("shown", MANUAL, ids=str)
def test_the_manual_shows_real_ir(shown):
    text = real(shown.source, shown.name)[shown.when]
    assert shown.text.strip(), "run tests/passes/examples.py"
    assert quotes(shown.text, text), f"run tests/passes/examples.py, for it is now\n{text}"


@pytest.mark.parametrize("shown", list(in_docstrings()), ids=str)
def test_a_docstring_quotes_an_example_of_the_manual(shown):
    texts = [real(m.source, m.name)[shown.when] for m in MANUAL if m.name == shown.name]
    assert any(quotes(shown.text, text) for text in texts), "\n".join(texts)


def test_the_manual_s_new_pass_passes_its_test(monkeypatch):
    page = (ROOT / "docs/internals/optimizer.md").read_text("utf-8")
    code, entry, test = re.findall(r"^```python\n(.*?)^```", page, re.M | re.S)
    names = {"Pass": Pass}
    exec(code + test, names)
    monkeypatch.setitem(manager.PHASES, "loops", [eval(entry, names), *manager.PHASES["loops"]])
    names["test_a_loop_of_one_step_is_its_body"]()


def test_an_excerpt_keeps_its_order():
    assert quotes("  a(1)\n...\n c(...)", "a(1)\nb(2)\nc(3)")
    assert not quotes("a(1)\nc(3)", "a(1)\nb(2)\nc(3)")
    assert not quotes("c(3) ... a(1)", "a(1)\nb(2)\nc(3)")
