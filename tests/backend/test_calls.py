"""Calls from Python: the direct path, deep values, errors and the cache."""

import sys
import threading
import tracemalloc

import numpy as np
import pytest

import esque
from esque.api.records import class_of
from esque.errors import RunError
from esque.ir.data import EnumValue, flatten
from esque.runtime import cache
from support.native import compiled

SOURCE = """
fn f[N](x: f32[N], pair: (f32[N + 1], u8), flip: bool, y: f64) -> (f32[N], (i8, unit), f64) =
    (x .+ pair.0[0..N], (10 / pair.1 as i8, nothing()), if flip { -y } else { y })
fn nothing() -> unit { 0; }

fn depth(n: i32) -> i32 = if n == 0 { 0 } else { depth(n - 1) + 1 }
fn endless(n: i32) -> i32 = endless(n + 1)
fn divide(a: i32, b: i32) -> (i32, i32) = (a / b, a % b)

enum Rose[D] { Tip(string, bool, f32[D], u8[3]), Fork[K](Rose[D][K]), Link(f64, Rose[D]) }
fn wrap[D](rose: Rose[D], like: f32[D]) -> Rose[D] = Fork([rose, Link(0.5, rose)])
"""
X, LONGER = np.ones(2, np.float32), np.ones(3, np.float32)
GOOD = X, (LONGER, 5), True, 2


def direct():
    return compiled(SOURCE).native.fast_call(lambda *args, **keywords: "slow")


def test_the_direct_path():
    total, (quotient, nothing), y = direct()(*GOOD)
    assert (list(total), quotient, nothing, y) == ([2, 2], 2, None, -2)
    assert (total.flags.owndata, quotient.dtype, y.dtype) == (True, np.int8, np.float64)
    assert direct()(X, (LONGER, np.uint8(5)), np.False_, np.float64(2))[2] == 2


@pytest.mark.parametrize(
    ("position", "value"),
    [
        *((0, x) for x in ([1, 1], LONGER, LONGER[::2], X[None], np.ones(2), X.astype(">f4"))),
        (0, np.frombuffer(bytes(9), np.float32, offset=1)),
        (0, np.ma.array(X)),
        *((1, (LONGER, n)) for n in (256, -1, 1 << 70, 1.0, True, np.int8(1))),
        *((1, pair) for pair in ((X, 5), (LONGER,), [LONGER, 5])),
        (2, 1),
        (3, "2"),
    ],
)
def test_anything_else_takes_the_slow_path(position, value):
    assert direct()(*GOOD[:position], value, *GOOD[position + 1 :]) == "slow"


def test_so_do_keywords_and_wrong_counts():
    assert direct()(*GOOD[:3], y=2) == direct()(*GOOD[:3]) == direct()(*GOOD, 1) == "slow"


def test_calls_keep_no_python_objects():
    f, before = direct(), sys.getrefcount(X.dtype)
    tracemalloc.start()
    try:
        for _ in range(5000):
            f(*GOOD)
            try:  # noqa: SIM105
                f(X, (LONGER, 0), True, 2)
            except RunError:
                pass
        assert tracemalloc.get_traced_memory()[0] < 20_000
    finally:
        tracemalloc.stop()
    after = sys.getrefcount(X.dtype)
    assert after == before


def test_integer_division():
    divide = compiled(SOURCE, "divide")
    assert divide(-(1 << 31), -1) == [-(1 << 31), 0]
    assert divide(-7, 2) == [-3, -1]
    with pytest.raises(RunError, match=r":8:\d+: integer division of -7 by zero"):
        divide(-7, 0)


def test_recursion_on_a_thread_with_a_small_stack():
    depth, endless, outcomes = compiled(SOURCE, "depth"), compiled(SOURCE, "endless"), []

    def run():
        with pytest.raises(RunError, match=r":7:\d+: stack overflow"):
            endless(0)
        outcomes.append(depth(1_000_000))

    usual = threading.stack_size(1 << 18)
    try:
        thread = threading.Thread(target=run)
        thread.start()
    finally:
        threading.stack_size(usual)
    thread.join()
    assert outcomes == [1_000_000]


def test_deep_and_shared_enums_cross_both_ways():
    rose = EnumValue(0, ["θ\0", True, X, np.arange(3, dtype=np.uint8)])
    for k in range(20_000):
        rose = EnumValue(2, [float(k), rose])
    (fork,) = compiled(SOURCE, "wrap").native.call([2, rose, X])
    count, (first, second) = fork.contents
    assert count == 2
    assert second.contents[1] is first
    assert list(map(str, flatten([first]))) == list(map(str, flatten([rose])))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("ESQUE_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_the_cache_answers_by_key(folder):
    assert cache.cached("a", lambda: b"first") == cache.cached("a", lambda: b"again") == b"first"
    assert cache.cached("b", lambda: b"other") == b"other"


@pytest.mark.parametrize("damage", [lambda d: b"", lambda d: d[:-1], lambda d: d[:-1] + b"?"])
def test_a_damaged_file_is_rebuilt(folder, damage):
    cache.cached("a", lambda: b"first")
    (file,) = folder.glob("*/*")
    file.write_bytes(damage(file.read_bytes()))
    assert cache.cached("a", lambda: b"again") == cache.cached("a", lambda: b"third") == b"again"


def test_a_cache_that_cannot_be_written_is_ignored(folder):
    folder.write_text("not a folder")
    assert cache.cached("a", lambda: b"first") == b"first"


def test_the_cache_is_bounded(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 1 << 19)
    for k in range(300):
        cache.cached(str(k), lambda: bytes(10_000))
    assert 0 < sum(file.stat().st_size for file in folder.glob("*/*")) <= 1 << 19


def test_the_direct_path_solves_for_sizes():
    native = compiled("fn f[N](x: f32[2 * N + 3]) -> i64 = N").native
    f = native.fast_call(lambda _: "slow")
    assert [f(np.ones(n, np.float32)) for n in (1, 3, 6, 7)] == ["slow", 0, "slow", 2]


RECORDS = """
struct Pair[N] { w: f32[N], rest: (i8, unit) }
enum Bush[N] { Bud, Twig(Pair[N], f64[2], bool), Knot(Bush[N], Bush[N + 1]), Word(string) }
fn total[N](bush: Bush[N]) -> f32 = match bush {
    Twig(p, small, on) => if on { +/p.w + p.rest.0 as f32 + small[1] as f32 } else { 0.0 },
    Knot(a, b) => total(a) + total(b),
    _ => 0.5,
}
fn f[N](p: Pair[N], bush: Bush[N]) -> Pair[N] = Pair(p.w .* total(bush), p.rest)
"""


def test_the_direct_path_takes_records():
    f = compiled(RECORDS).native.fast_call(lambda *_: "slow", class_of)
    m = esque.compile(RECORDS)
    pair = m.Pair(X, (3, ()))

    def twig(w, small=(0.0, 10.0)):
        return m.Twig(m.Pair(w, (1, ())), np.array(small), True)

    assert f(pair, m.Knot(m.Knot(twig(X), m.Bud()), twig(LONGER))) == m.Pair(27.5 * X, (3, None))
    deep = m.Bud()
    for _ in range(10_000):
        deep = m.Knot(deep, m.Bud())
    shared = m.Bud()
    for _ in range(60):
        shared = m.Knot(shared, shared)
    unset = object.__new__(m.Bud)
    for odd in (m.Knot(twig(X), twig(X)), twig(X, [1.0]), m.Word(""), pair, deep, shared, unset):
        assert f(pair, odd) == "slow"
    assert f(tuple(pair), m.Bud()) == "slow"
