"""esque as a guest in someone's process: their forks, their recursion, their arrays."""

import ctypes
import os
import sys
import warnings
from collections import deque

import numpy as np
import pytest

import esque
from esque.runtime import c, loader, machine
from support.command import spawn, succeeds, write

SOURCE = """
struct Batch[N, M] { rows: f32[N, M], gain: f32 }
enum Data[N, M] { Nothing, Rows(f32[N, M]) }
fn total[N, M](x: f32[N, M]) -> f32 = sum(x)
fn generic[T: Float, N, M](x: T[N, M]) -> T = sum(x)
fn scaled[N, M](x: Batch[N, M]) -> f32 = x.gain * sum(x.rows)
fn inside[N, M](x: Data[N, M]) -> f32 = match x { Nothing => 0, Rows(r) => sum(r) }
fn same(x: f32) -> f32 = x
"""


@pytest.fixture(scope="module")
def m():
    return esque.compile(SOURCE)


FORK = """
import faulthandler, functools, os, sys, threading
import esque

@functools.cache
def m():
    return esque.compile("fn f(x: f64) -> f64 = 3.0 * x\\nfn g(x: f64) -> f64 = x + 1.0")

stop_in, reached, go_on = sys.argv[1:], threading.Event(), threading.Event()

def pause(frame, event, argument):
    where = [frame.f_globals.get("__name__"), frame.f_code.co_name]
    if where == stop_in and not reached.is_set():
        reached.set()
        go_on.wait()

threading.setprofile(pause)
threading.Thread(target=lambda: m().f(1.0)).start()
assert reached.wait(200)
threading.setprofile(None)
# Without a fork that waits, the other thread is still paused when the child begins.
threading.Timer(0.2, go_on.set).start()
if os.fork() == 0:
    faulthandler.dump_traceback_later(100, exit=True)
    print(m().f(2.0), m().g(2.0), flush=True)
    os._exit(0)
os.wait()
print(m().f(3.0))
"""


@pytest.mark.parametrize(
    "place",
    [
        "esque.api.module <module>",
        "esque.runtime.loader <module>",
        "esque.pipeline prepared",
        "esque.runtime.machine _generate",
        "tempfile mkstemp",
    ],
)
def test_a_fork_while_another_thread_compiles(place, tmp_path):
    cold = os.environ | {"ESQUE_CACHE_DIR": str(tmp_path)}
    ran = spawn(sys.executable, "-W", "ignore", "-c", FORK, *place.split(), env=cold)
    assert ran == (0, "6.0 3.0\n9.0\n", "")


def test_the_hosts_recursion_is_limited_while_the_compiler_works():
    script = """
import sys, threading
from esque.base.stack import with_big_stack

def depth(n):
    try:
        return depth(n + 1) if n < 50_000 else n
    except RecursionError:
        return n

def work():
    began.set()
    ended.wait()
    print(depth(0))

began, ended, usual = threading.Event(), threading.Event(), depth(0)
threading.Thread(target=with_big_stack, args=[work]).start()
began.wait()
print(depth(0) == usual, sys.getrecursionlimit(), flush=True)
sys.setrecursionlimit(500)
ended.set()
"""
    assert succeeds(spawn(sys.executable, "-c", script)) == "True 1000\n50000\n"


@pytest.fixture(scope="module")
def quota():
    """The run-time library's reader, with files of our own in place of the system's."""
    library = loader.link(c.object_file(machine.host()), ["esque_cpu_quota"], [])
    signature = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p, ctypes.c_char_p)
    yield signature(library["esque_cpu_quota"])


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has control groups")
@pytest.mark.parametrize(
    ("groups", "files", "cpus"),
    [
        ("0::/a b/c", {"a b/c/cpu.max": "250000 100000", "a b/cpu.max": "max 100000"}, 3),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "20000 10000"}, 2),
        ("0::/a", {"a/cpu.max": "max 100000", "other/cpu.max": "100000 100000"}, 64),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        (None, {"cpu.max": "400000 100000"}, 4),
        (
            "5:cpuset:/x\n4:cpu,cpuacct:/job\n3:cpuacct:/x\n0::/x",
            {
                "cpu/job/cpu.cfs_quota_us": "150000",
                "cpu/job/cpu.cfs_period_us": "50000",
                "cpu/x/cpu.cfs_quota_us": "1000",
                "cpu/cpu.cfs_quota_us": "-1",
            },
            3,
        ),
        ("1:cpu:/docker/outside", {"cpu/cpu.cfs_quota_us": "200000"}, 2),
    ],
)
def test_the_quota_is_the_least_of_the_own_group_and_those_above(
    quota, tmp_path, groups, files, cpus
):
    if groups:
        write(tmp_path / "groups", groups + "\n")
    for name, text in files.items():
        write(tmp_path / name, text + "\n")
    assert min(quota(bytes(tmp_path / "groups"), bytes(tmp_path)), 64) == cpus


class Stored:
    """Like a variable of a netCDF file."""

    def __array__(self, dtype=None, copy=None):
        return np.ma.array([1.0, 2.0], mask=[False, True])


@pytest.mark.parametrize(
    "rows",
    [
        np.ma.array([[1.0, 2.0]], mask=[[False, True]]),
        [np.ones(2), np.ma.array([1.0, 2.0], mask=[False, True])],
        deque([(1.0, np.ma.masked)]),
        [Stored()],
    ],
)
def test_a_mask_is_never_dropped(m, rows):
    for function, value in (
        (m.total, rows),
        (m.generic, rows),
        (m.scaled, m.Batch(rows, 1)),
        (m.inside, m.Rows(rows)),
    ):
        with pytest.raises(ValueError, match=r"`x.*` has masked elements"):
            function(value)


def test_a_mask_that_hides_nothing(m):
    assert m.total([np.ma.array([1.0, 2.0], mask=False)] * 2) == 6


def test_deep_nesting_is_not_called_ragged(m):
    endless = []
    endless += [endless, endless]
    with pytest.raises(ValueError, match="nested more than 64 deep"):
        m.total(endless)


def test_a_number_that_overflows_f32_is_warned_of(m):
    assert (m.same(1.0), m.scaled(m.Batch(np.float32([[1]]), 1.0))) == (1, 1)  # now in native code
    for function, value in (
        (m.same, 1e50),
        (m.same, np.float64(1e50)),
        (m.same, 10**50),
        (m.total, [[1, 1e50]]),
        (m.scaled, m.Batch(np.float32([[1]]), 1e50)),
    ):
        with pytest.warns(RuntimeWarning, match="`x.*` holds 1.*too large for f32") as caught:
            assert function(value) == np.inf
        assert [warning.filename for warning in caught] == [__file__]
    with warnings.catch_warnings(action="error"):
        assert m.same(-np.inf) == m.total([[-np.inf, 1]]) == -np.inf
        assert np.isnan(m.same(np.nan)) and m.same(3.4028235e38) == np.finfo(np.float32).max
