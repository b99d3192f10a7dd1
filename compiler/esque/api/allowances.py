"""Keeps the lints quiet about text that the compiler wrote."""

from __future__ import annotations

from esque.frontend.database import Database
from esque.frontend.infer.signatures.attributes import LINTS
from esque.frontend.inputs.sources import parsed
from esque_syntax.diagnostics import Edit, apply_edits
from esque_syntax.source import Span

_PATH = "<printed>"


def with_allowances(text: str) -> str:
    """A printed derivative, with `@allow` on each function that needs it.

    Its source has had the warning or has allowed it, or else the trap is only in the spelling.
    """
    db = Database()
    db.set_text(_PATH, text)
    allowed: dict[int, set[str]] = {}
    for found in db.diagnostics(_PATH):
        home = db.declaration_at(_PATH, found.span.start)
        if found.code in LINTS and home and (node := parsed(db, home.ref).node):
            allowed.setdefault(home.place(node.span).start, set()).add(LINTS[found.code])
    lines = ((at, f"@allow({', '.join(sorted(names))})\n") for at, names in allowed.items())
    return apply_edits(text, (Edit(Span(at, at), line) for at, line in lines))
