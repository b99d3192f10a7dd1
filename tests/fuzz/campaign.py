"""Holds random programs to the compiler's promises, and prints shrunk copies of those that fail."""

import argparse
import os
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from fuzz import promises
from fuzz.marks import shrunk
from fuzz.samples import sample
from fuzz.worker import Worker, fault_in

# One program in so many is held to each of the more expensive promises.
_ONE_IN = {
    "native-gradient": 2,
    "native-second": 10,
    "large": 3,
    "unoptimised": 3,
    "cost": 2,
    "modes": 3,
    "printed": 3,
    "formatted": 3,
}
_PROGRAMS_FOR_A_WORKER = 300  # its database remembers every one


def smallest(sample, promise, fault, find=fault_in):
    def still_fails(marked):
        found = find(sample._replace(marked=marked), promise)
        return found and found.kind == fault.kind

    tries = 10 if fault.kind == "hang" else 150
    return sample._replace(marked=shrunk(sample.marked, still_fails, tries))


def _chosen(program, options):
    """One draw serves all promises, so that those that can share a build are chosen together."""
    draw = random.Random(f"promises {program.seed}").random()
    for promise in promises.applicable(program):
        one_in = 1 if options.thorough else _ONE_IN.get(promise, 1)
        one_in = options.valgrind if promise == "executable" else one_in
        if one_in and draw * one_in < 1:
            yield promise


def _hold(program, chosen, worker):
    """Reports the first promise that a program breaks, and returns a tally."""
    tally = Counter(["programs"])
    for promise in chosen:
        fault = worker.fault_in(program, promise)
        tally += worker.tally
        # A promise counts only if something was compared.
        tally[promise] += promise == "checks" or any(map(worker.tally.get, promises.AGREEMENTS))
        if fault:
            print(f"# Seed {program.seed} breaks `{promise}`: {fault.kind}", flush=True)
            if promise != "checks":
                program = smallest(program, promise, fault, worker.fault_in)
            fault = worker.fault_in(program, promise) or fault
            print(program.text() + fault.details, flush=True)
            return tally + Counter(["failed"])
    return tally


def _options():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int)
    parser.add_argument(
        "--thorough", action="store_true", help="hold every program to the expensive promises too"
    )
    parser.add_argument(
        "--valgrind",
        type=int,
        metavar="N",
        help="build one program in N as an executable, and run it under valgrind",
    )
    options = parser.parse_args()
    if options.valgrind and not shutil.which("valgrind"):
        parser.error("valgrind is not installed")
    return options


def main():
    options, covered, tally = _options(), Counter(), Counter()
    with closing(Worker()) as worker, suppress(KeyboardInterrupt):
        for seed in range(options.first, options.first + options.count):
            program = sample(seed)
            tally += _hold(program, _chosen(program, options), worker)
            covered += program.covered
            if tally["programs"] % _PROGRAMS_FOR_A_WORKER == 0:
                worker.close()
    print(f"{tally.pop('programs', 0)} programs, {tally['failed']} failed.")
    print(f"Comparisons: {dict(tally.most_common())}\nConstructs: {dict(covered.most_common())}")
    return tally["failed"]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(ESQUE_VERIFY="1", ESQUE_CACHE_DIR=cache)
        sys.exit(bool(main()))
