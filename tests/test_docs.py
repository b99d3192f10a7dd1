"""The manual's examples check, give the results that they show, and link to pages that exist."""

import re
from pathlib import Path

import pytest

from support.programs import Program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCKS = [
    pytest.param(block[1], block[2], id=f"{page.name}:{text.count(chr(10), 0, block.start()) + 1}")
    for page in PAGES
    for text in [page.read_text("utf-8")]
    for block in re.finditer(r"^```esque( error)?\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
]


@pytest.mark.parametrize(("wrong", "text"), BLOCKS)
def test_example(wrong, text):
    if wrong:
        with pytest.raises(AssertionError):
            Program(text=text)
    else:
        Program(text=text).check_interpreted()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
