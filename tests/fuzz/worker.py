"""Checks promises in another process, so that a crash or a hang is a fault like any other."""

import faulthandler
import multiprocessing
import signal
import traceback
from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from esque.base.stack import with_big_stack
from fuzz import outcomes, promises

TOO_HEAVY = "cut short by its cost"


class Fault(NamedTuple):
    kind: str  # a shrunk program must keep it
    details: str


def fault_in(sample, promise):
    try:
        with_big_stack(promises.PROMISES[promise], sample)
    except outcomes.TooSlow:
        promises.tally[TOO_HEAVY] += 1
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1].name
        details = "".join(traceback.format_exception(error, limit=-4))
        return Fault(f"{type(error).__name__} in {place}", details)
    return None


def _serve(pipe, most_seconds):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    faulthandler.enable()
    faulthandler.register(signal.SIGPROF, chain=True)
    outcomes.patience = most_seconds / 20
    with suppress(EOFError):
        while True:
            check, args = pipe.recv()
            signal.setitimer(signal.ITIMER_PROF, most_seconds)
            promises.tally.clear()
            pipe.send((check(*args), promises.tally))


class Worker:
    """The signal that ends its process tells a hang from a crash, and from mere heavy work."""

    def __init__(self, most_seconds=40):
        self.most_seconds = most_seconds  # of processor time, for one promise
        self.process, self.tally = None, Counter()

    def fault_in(self, sample, promise):
        return self.run(fault_in, sample, promise)

    def run(self, check, *args):
        if not self.process:
            self._start()
        self.pipe.send((check, args))
        with suppress(EOFError):
            fault, self.tally = self.pipe.recv()
            return fault
        self.process.join()
        status, self.process, self.tally = self.process.exitcode, None, Counter()
        if status == -signal.SIGVTALRM:
            self.tally[TOO_HEAVY] += 1
            return None
        if status == -signal.SIGPROF:
            return Fault("hang", f"There was no answer in {self.most_seconds} s.")
        return Fault("crash", f"The process ended with status {status}.")

    def _start(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, self.most_seconds))
        self.process.start()
        theirs.close()

    def close(self):
        if self.process:
            self.process.kill()
            self.process.join()
        self.process = None
