"""Snapshots of syntax errors, each beside its source, in mistakes.txt.

To add a case or accept a new message, edit that file and run with UPDATE_SNAPSHOTS=1.
"""

import os
from pathlib import Path

import pytest

from esque_syntax import parse_file
from esque_syntax.diagnostics import apply_edits
from esque_syntax.render import render
from esque_syntax.source import Source

SNAPSHOTS = Path(__file__).parent / "mistakes.txt"
SOURCE, DIAGNOSTICS = "=== source\n", "--- diagnostics\n"


def report(text):
    lines = []
    for diagnostic in parse_file(text, "m.esq").diagnostics:
        lines.append(render(diagnostic, lambda name: Source(name, text)))
        for fix in diagnostic.fixes:
            fixed = apply_edits(text, fix.edits).split("\n")
            changed = [line.strip() for line in fixed if line not in text.split("\n")]
            lines.append(f"fix: {fix.title}: {' '.join(changed)}".rstrip())
    assert lines, text
    return "\n".join(lines) + "\n\n"


def test_messages():
    saved = SNAPSHOTS.read_text(encoding="utf-8")
    sources = [case.split(DIAGNOSTICS)[0] for case in saved.split(SOURCE)[1:]]
    fresh = "".join(SOURCE + text + DIAGNOSTICS + report(text) for text in sources)
    if os.environ.get("UPDATE_SNAPSHOTS"):
        SNAPSHOTS.write_text(fresh, encoding="utf-8")
    else:
        assert fresh.split(SOURCE) == saved.split(SOURCE)


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("-(x + 1) ** 2", "-pow(x + 1, 2)"),
        ("0 < g(x) <= 1", "0 < g(x) && g(x) <= 1"),
        ("a and not b.c", "a && !b.c"),
        ("m[:, 0] * 1. + .5", "m[.., 0] * 1.0 + 0.5"),
        ("a\u00a0−\u00a0b // the gap", "a - b # the gap"),
        ("map(v, lambda x: x)", "map(v, |x| x)"),
        ("g(“a”, 'bc'", 'g("a", "bc")'),
    ],
)
def test_fixes_lead_to_the_program_that_was_meant(wrong, right):
    text = f"const A = {wrong}"
    for _ in range(3):
        text = apply_edits(
            text, [e for d in parse_file(text).diagnostics for e in d.fixes[0].edits]
        )
    assert text == f"const A = {right}"
