"""Checks source text, as the faces do."""

from esque.base.stack import with_big_stack
from esque.frontend.database import Database
from esque_syntax.render import render

PATH = "<model>"

# One database for the tests that do not count queries, so that the prelude is read once.
_SHARED = Database()


def diagnostics(text, db=_SHARED, path=PATH):
    db.set_text(path, text)
    return with_big_stack(db.diagnostics, path)


def codes(text):
    return [found.code for found in diagnostics(text)]


def rendered(text, db=_SHARED, path=PATH):
    return "\n".join(render(found, db.source) for found in diagnostics(text, db, path))
