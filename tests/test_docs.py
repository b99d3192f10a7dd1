"""The manual's examples check, give the results that they show, and point at what exists."""

import re
from pathlib import Path

import pytest

from support.checking import codes, rendered
from support.programs import Program

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
FOLDERS = ("syntax", "compiler", "server", "tests", "benchmarks", "docs", "examples")
SOURCES = [path.as_posix() for folder in FOLDERS for path in (ROOT / folder).rglob("*")]
BLOCKS = [
    pytest.param(block[1], block[2], id=f"{page.name}:{text.count(chr(10), 0, block.start()) + 1}")
    for page in PAGES
    for text in [page.read_text("utf-8")]
    for block in re.finditer(r"^```esque( .*?)?\n(.*?)^```", text, re.MULTILINE | re.DOTALL)
]


@pytest.mark.parametrize(("fence", "text"), BLOCKS)
def test_example(fence, text):
    """A wrong one names each diagnostic that it gets, as in `esque error E0302`."""
    if fence:
        assert codes(text) and fence.split() == ["error", *codes(text)], rendered(text)
    else:
        Program(text=text).check_interpreted()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text("utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8").lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings], target


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_source_files_that_a_page_names_exist(page):
    named = re.findall(r"`([\w/]+\.(?:py|ll|lark))`", page.read_text("utf-8"))
    assert [name for name in named if not any(s.endswith(f"/{name}") for s in SOURCES)] == []
