"""Clocks, and fresh processes held to some cores."""

import ctypes
import importlib
import multiprocessing
import os
import pkgutil
import time
import timeit
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from unittest.mock import patch

ROUNDS = 5
SAMPLE_SECONDS = 0.001
# A side whose calls are this slow in all gets no further turn.
PATIENCE_SECONDS = 2.0


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def best_times(calls, turn=0.06):
    """The least time of each call. They take turns, so that all meet the same load."""
    best = {name: seconds(call) for name, call in calls.items()}
    for done in range(ROUNDS):
        for name, call in calls.items():
            if best[name] * done > PATIENCE_SECONDS:
                continue
            timer, end = timeit.Timer(call), time.perf_counter() + turn
            while time.perf_counter() < end:
                count = int(SAMPLE_SECONDS / best[name]) + 1
                best[name] = min(best[name], timer.timeit(count) / count)
    return best


def peak_megabytes(status=None):
    """Not `ru_maxrss`, which a process inherits from its parent."""
    status = status or Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6


def time_and_memory(call):
    """Its time, and the most memory that it adds to the process."""
    ctypes.CDLL(None).malloc_trim(0)  # or it could hide in memory freed earlier
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = peak_megabytes()
    return seconds(call), peak_megabytes() - before


def import_compiler():
    """Imports now what esque would import on first use."""
    import esque

    for module in pkgutil.walk_packages(esque.__path__, "esque."):
        if module.name not in ("esque.torch", "esque.__main__"):
            importlib.import_module(module.name)


def isolated(function, *arguments, cores=1, **environment):
    """Calls `function` in a new process, in which every library sees only so many cores."""
    allowed = os.sched_getaffinity(0)
    pools = ("ESQUE", "OMP", "MKL", "OPENBLAS")
    threads = {f"{pool}_NUM_THREADS": str(cores) for pool in pools}
    os.sched_setaffinity(0, sorted(allowed)[-cores:])
    try:
        with (
            patch.dict(os.environ, threads | environment),
            ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool,
        ):
            return pool.submit(function, *arguments).result()
    finally:
        os.sched_setaffinity(0, allowed)
