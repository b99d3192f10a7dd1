"""The memoising engine, on its own."""

import sys

import pytest

from esque.base.query import Cancelled, Engine, firewall, query
from esque.base.stack import with_big_stack


class Sheet(Engine):
    def __init__(self, **cells):
        super().__init__()
        self.cells = cells

    def put(self, name, value):
        self.cells[name] = value
        with self.changing():
            self.invalidate(cell, name)


@query
def cell(sheet, name):
    return sheet.cells[name]


@query
def parity(sheet, name):
    return cell(sheet, name) % 2


@query
def chosen(sheet):
    return cell(sheet, "odd" if parity(sheet, "switch") else "even")


@query
def followed(sheet):
    return parity(sheet, cell(sheet, "pointer"))


@firewall
def is_big(sheet):
    return cell(sheet, "switch") > 10


@query
def guarded(sheet):
    return cell(sheet, "odd" if is_big(sheet) else "even")


@query
def circular(sheet):
    return circular(sheet)


def rerun(sheet):
    with sheet.recording() as log:
        value = chosen(sheet)
    return value, [name for name, *_ in log]


def test_a_change_stops_where_it_stops_mattering():
    sheet = Sheet(switch=1, odd="a", even="b")
    assert chosen(sheet) == "a"
    assert rerun(sheet) == ("a", [])
    sheet.put("switch", 3)
    assert rerun(sheet) == ("a", ["cell", "parity"])
    sheet.put("switch", 4)
    assert rerun(sheet) == ("b", ["cell", "parity", "chosen", "cell"])
    sheet.put("odd", "c")
    assert rerun(sheet) == ("b", [])


def test_a_change_is_seen_by_a_query_that_is_asked_later():
    sheet = Sheet(switch=1, odd="a", even="b")
    chosen(sheet)
    sheet.put("switch", 2)
    parity(sheet, "switch")
    sheet.put("odd", "c")
    assert chosen(sheet) == "b"


@pytest.mark.parametrize("steps", range(4))
def test_cancelling_at_any_point_leaves_the_engine_right(steps):
    sheet = Sheet(switch=1, odd="a", even="b")
    chosen(sheet)
    sheet.put("switch", 2)
    sheet.should_cancel = iter([False] * steps + [True]).__next__
    with pytest.raises(Cancelled):
        chosen(sheet)
    sheet.should_cancel = None
    assert chosen(sheet) == "b"


@pytest.mark.parametrize("steps", [0, 1, 2, None])
def test_a_firewall_passes_on_only_a_new_answer_even_if_cancelled(steps):
    sheet = Sheet(switch=1, odd="a", even="b")
    assert guarded(sheet) == "b"
    sheet.put("switch", 2)
    with sheet.recording() as log:
        assert guarded(sheet) == "b"
    assert [name for name, *_ in log] == ["cell", "is_big"]
    sheet.put("switch", 11)
    sheet.put("even", "b")
    if steps is not None:
        sheet.should_cancel = iter([False] * steps + [True]).__next__
        with pytest.raises(Cancelled):
            guarded(sheet)
        sheet.should_cancel = None
    assert guarded(sheet) == "a"
    sheet.put("switch", 3)
    assert guarded(sheet) == "b"


def test_what_is_no_longer_used_is_forgotten():
    sheet = Sheet()
    for count in range(2_000):
        sheet.put(f"cell{count}", count)
        sheet.put("pointer", f"cell{count}")
        assert followed(sheet) == count % 2
    assert len(sheet) < 250


def test_a_query_that_needs_itself_is_a_fault():
    with pytest.raises(RuntimeError, match="needs itself"):
        circular(Sheet())


def test_a_big_stack_gives_room_and_leaves_the_limit_as_it_was():
    def depth(count):
        return count and 1 + depth(count - 1)

    limit = sys.getrecursionlimit()
    assert with_big_stack(depth, 50_000) == 50_000
    with pytest.raises(TypeError):
        with_big_stack(depth, "deep")
    assert sys.getrecursionlimit() == limit
