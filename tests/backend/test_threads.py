"""Threads change no result and no error, and survive other callers and `fork`."""

import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from unittest.mock import PropertyMock

import numpy as np
import pytest

from esque.errors import RunError
from esque.targets.cpu import blocking
from esque.targets.cpu.operations import threads
from esque.targets.target import Target
from support.native import compiled
from support.programs import Program

SOURCE = """
@value_and_grad(w, b)
fn f[N, D, H](w: f32[D, H], b: f32[H], x: f32[N, D]) -> (f32, f32[D, H], f32[H]) =
    +/map(x @ w, |row| logsumexp(tanh(row .+ b)))

fn pick[N](x: f32[N], k: i32[N]) -> f32[N] = map(k, |i| iterate(40, x[i / i * i], |v| sin(v)))

fn depth(n: i32) -> i32 = if n == 0 { 0 } else { depth(n - 1) / 2 + n }
fn depths[N](k: i32[N]) -> i32[N] = map(k, depth)
"""
CHANCE = np.random.default_rng(0)
ARGS = [CHANCE.normal(size=shape).astype(np.float32) for shape in [(32, 70), (70,), (9001, 32)]]


def bits():
    return [np.asarray(result).tobytes() for result in compiled(SOURCE)(*ARGS)]


def test_results_do_not_depend_on_the_number_of_threads(monkeypatch):
    outcomes = []
    for count in ("1", "2", "7", "nonsense"):
        monkeypatch.setenv("ESQUE_NUM_THREADS", count)
        outcomes.append(bits())
    assert outcomes == outcomes[:1] * 4
    w, b, x = (arg.astype(float) for arg in ARGS)
    hidden = np.tanh(x @ w + b)
    totals = np.exp(hidden).sum(1, keepdims=True)
    slopes = np.exp(hidden) / totals * (1 - hidden**2)
    expected = [np.log(totals).sum(), x.T @ slopes, slopes.sum(0)]
    for found, wanted in zip(compiled(SOURCE)(*ARGS), expected):
        np.testing.assert_allclose(found, wanted, rtol=1e-4, atol=1e-4)


def test_the_first_error_is_the_one_reported():
    pick, x = compiled(SOURCE, "pick"), np.zeros(20_000)
    for first in range(500, 20_000, 1500):
        k = np.ones(20_000, np.int32)
        k[first:] = -np.arange(first, 20_000)
        with pytest.raises(RunError, match=f"index -{first} is out of bounds"):
            pick(x, k)
    assert not pick(x, np.ones(20_000, np.int32)).any()


def test_workers_recurse_deeply():
    k = np.zeros(50_000, np.int32)
    k[::2000] = 100_000
    assert set(compiled(SOURCE, "depths")(k)) == {0, 199_998}


def test_concurrent_callers():
    expected = bits()
    with ThreadPoolExecutor(12) as pool:
        assert list(pool.map(lambda _: bits(), range(36))) == [expected] * 36


def child_threads(cap):
    """How many threads a forked child has after one call, if the call's result is right."""
    expected = bits()
    with warnings.catch_warnings(action="ignore"):  # forking with threads is the point
        child = os.fork()
    if not child:
        os.environ["ESQUE_NUM_THREADS"] = cap
        os._exit(len(os.listdir("/proc/self/task")) if bits() == expected else 0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@pytest.mark.skipif(not os.path.exists("/proc/self/task"), reason="it counts threads in /proc")
def test_a_forked_child_starts_its_own_workers():
    assert child_threads("1") == 1
    assert child_threads("2") == min(2, len(os.sched_getaffinity(0)))


@pytest.mark.parametrize("name", ["gradients/forms.esq", "kernels/updates.esq"])
def test_programs_cut_into_the_smallest_chunks_and_blocks(name, monkeypatch, capfd):
    monkeypatch.setattr(Target, "chunk_work", PropertyMock(return_value=1))
    monkeypatch.setattr(threads, "_WORK_FOR_A_PRIVATE_BYTE", 1)
    monkeypatch.setattr(blocking, "_BLOCK", 1)
    monkeypatch.setattr(blocking, "_STEPS_TO_SPILL_A_CELL", 0)
    Program(Path(__file__).parents[1] / "programs" / name).check_native(capfd)


@pytest.mark.parametrize("bound", ["K", "min(K as i32, K as i32 + c)"])
def test_inner_sums_leave_other_threads_cells_alone(bound):
    f = compiled(f"""
    @reassociate kernel f[R, C, K](x: f64[K, R], w: f64[C, K]) -> f64[R, C] {{
        let mut out: f64[R, C] = zeros(R, C)
        for c in 0..C {{ for k in 0..{bound} {{ for r in 0..R {{
            out[r, c] += x[k, r] * x[k, r] + w[c, k]
        }} }} }}
        out
    }}""")
    x, w = np.ones((20_000, 8)), np.ones((64, 20_000))
    for _ in range(60):
        assert (f(x, w) == 40_000).all()
