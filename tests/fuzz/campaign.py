"""Holds random programs to the compiler's promises, and prints shrunk copies of those that fail.

python tests/fuzz/campaign.py FIRST_SEED COUNT [--thorough-every N]
"""

import argparse
import multiprocessing
import os
import signal
import sys
import tempfile
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parent.parent))

from esque.stack import with_big_stack
from fuzz import promises
from fuzz.marks import shrunk
from fuzz.outcomes import TooSlow
from fuzz.samples import sample

_MOST_SECONDS = 30  # of processor time, for one promise
_ALWAYS = ("checks", "native", "native-gradient")


class Fault(NamedTuple):
    kind: str  # a shrunk program must keep it
    details: str


def fault_in(sample, promise):
    try:
        with_big_stack(promises.PROMISES[promise], sample)
    except TooSlow:
        promises.tally["cut short by its cost"] += 1
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1].name
        details = "".join(traceback.format_exception(error, limit=-4))
        return Fault(f"{type(error).__name__} in {place}", details)
    return None


def _timed(sample, promise):
    signal.setitimer(signal.ITIMER_PROF, _MOST_SECONDS)
    promises.tally.clear()
    return fault_in(sample, promise), promises.tally


class Worker:
    """Checks promises in another process, so that a crash or a hang is a fault like any other."""

    def __init__(self):
        self.pool, self.tally = None, Counter()

    def fault_in(self, sample, promise):
        self.pool = self.pool or ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        try:
            fault, self.tally = self.pool.submit(_timed, sample, promise).result()
        except BrokenProcessPool:
            self.pool = None
            return Fault("crash", "The process crashed or ran out of time.")
        return fault

    def close(self):
        if self.pool:
            self.pool.shutdown()
        self.pool = None


def smallest(sample, promise, fault, find=fault_in):
    def still_fails(marked):
        found = find(sample._replace(marked=marked), promise)
        return found and found.kind == fault.kind

    return sample._replace(marked=shrunk(sample.marked, still_fails))


def _hold(program, is_thorough, worker):
    """Reports the first promise that a program breaks, and returns a tally."""
    tally = Counter(["programs"])
    for promise in promises.applicable(program):
        if not is_thorough and promise not in _ALWAYS:
            continue
        fault = worker.fault_in(program, promise)
        tally += worker.tally + Counter([promise])
        if fault:
            print(f"# Seed {program.seed} breaks `{promise}`: {fault.kind}", flush=True)
            if promise != "checks":
                program = smallest(program, promise, fault, worker.fault_in)
            fault = worker.fault_in(program, promise) or fault
            print(program.text() + fault.details, flush=True)
            return tally + Counter(["failed"])
    return tally


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("first", type=int)
    parser.add_argument("count", type=int)
    parser.add_argument(
        "--thorough-every",
        type=int,
        default=1,
        metavar="N",
        help="check native code for every program, and the other promises for one in N",
    )
    options = parser.parse_args()
    covered, tally = Counter(), Counter()
    with closing(Worker()) as worker, suppress(KeyboardInterrupt):
        for seed in range(options.first, options.first + options.count):
            program = sample(seed)
            tally += _hold(program, seed % options.thorough_every == 0, worker)
            covered += program.covered
    print(f"{tally.pop('programs', 0)} programs, {tally['failed']} failed.")
    print(f"Comparisons: {dict(tally.most_common())}\nConstructs: {dict(covered.most_common())}")
    return tally["failed"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(ESQUE_VERIFY="1", ESQUE_CACHE_DIR=cache)
        sys.exit(bool(main()))
