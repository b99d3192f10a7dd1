"""The IR that the manual and the passes' docstrings show.

`python tests/passes/examples.py` rewrites each block of the manual that is stale.
"""

import contextlib
import io
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque.frontend.types import Ref
from esque.passes import Options
from esque.passes.manager import parse_switches
from esque.targets.target import Target

ROOT = Path(__file__).parents[2]
TARGET = Target.of_cpu("x86_64-unknown-linux-gnu", "x86-64-v3", "+avx2,+fma")

_BLOCK = re.compile(r"^```(?:esque|ceir (before|after)=([\w-]+))\n(.*?)^```", re.M | re.S)
_EXCERPT = re.compile(r"^( *)(Before|After) `([\w-]+)`:\n\n?((?:\1 {4}.*\n)+)", re.M)


class Shown(NamedTuple):
    file: Path
    when: str  # "before" or "after"
    name: str  # of the pass
    text: str
    source: str = ""
    span: tuple[int, int] = (0, 0)

    def __str__(self):
        return f"{self.file.name}-{self.when}-{self.name}"


def in_manual():
    """Each block, with the last program above it."""
    for page in sorted((ROOT / "docs/internals").glob("*.md")):
        source = ""
        for block in _BLOCK.finditer(page.read_text("utf-8")):
            if block[1]:
                yield Shown(page, *block.groups(), source, block.span(3))
            else:
                source = block[3]


def in_docstrings():
    for file in sorted((ROOT / "compiler/esque/passes").rglob("*.py")):
        for _, when, name, text in _EXCERPT.findall(file.read_text("utf-8")):
            yield Shown(file, when.lower(), name, text)


@cache
def _database():
    return Database()


@cache
def real(source, name):
    """The IR around the first run of a pass that changes the function `f`, or what it calls."""
    db, printed = _database(), io.StringIO()
    db.set_text("/example.esq", source)
    assert not [d.message for d in db.program_diagnostics("/example.esq") if d.severity == "error"]
    options = Options(target=TARGET, switches=parse_switches(f"before={name},after={name}"))
    with contextlib.redirect_stderr(printed):
        with_big_stack(pipeline.optimized, db, options, pipeline.Entry(Ref("/example.esq", "f")))
    _, *texts = re.split(r"^# \w+ [\w-]+\n", printed.getvalue(), flags=re.M)
    for before, after in zip(texts[::2], texts[1::2]):
        if before != after:
            return {"before": before.rstrip() + "\n", "after": after.rstrip() + "\n"}
    raise AssertionError(f"`{name}` does not change\n{source}")


def quotes(excerpt, text):
    """Whether `text` has the excerpt's lines, however indented. `...` stands for anything."""
    rest = " ".join(text.split())
    for part in excerpt.split("..."):
        _, found, rest = rest.partition(" ".join(part.split())) if part.strip() else ("", 1, rest)
        if not found:
            return False
    return True


if __name__ == "__main__":
    for shown in reversed(list(in_manual())):
        text = real(shown.source, shown.name)[shown.when]
        if not shown.text.strip() or not quotes(shown.text, text):
            page, (start, end) = shown.file.read_text("utf-8"), shown.span
            shown.file.write_text(page[:start] + text + page[end:], "utf-8")
            print("rewrote", shown)
