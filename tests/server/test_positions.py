"""The line index and the position encodings, against the plain way of computing them."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from esque_lsp.shell.positions import Positions, edited
from esque_syntax.source import Source, Span

TEXTS = st.text("a\r\né😀\u2028", max_size=12)


@settings(derandomize=True, max_examples=500, deadline=None)
@given(TEXTS, TEXTS, TEXTS, TEXTS)
def test_an_edit_keeps_the_line_index_right(before, old, new, after):
    span = Span(len(before), len(before + old))
    found = edited(Source("", before + old + after), span, new)
    assert found.text == before + new + after
    assert found.line_starts == Source("", found.text).line_starts


@pytest.mark.parametrize(("encoding", "column"), [("utf-8", 7), ("utf-16", 4), ("utf-32", 3)])
def test_columns(encoding, column):
    positions = Positions(Source("", "é\r\naé😀b"), encoding)
    position = positions.position(6)
    assert (position.line, position.character) == (1, column)
    assert positions.offset(position) == 6
    position.character -= 1  # inside the emoji, or in UTF-32 before it
    assert positions.offset(position) == 5
