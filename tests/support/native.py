"""Compiles one function of some source text, for tests that look at how native code behaves."""

from functools import cache

import numpy as np

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.ir.values import shape_of
from esque.ir.verify import verify
from esque.ir.walk import call_groups
from esque.passes import Options
from esque.passes.memory.planning import plan_memory
from esque.runtime import aot, jit
from support.programs import Program


def loop_form(source, name):
    program = Program(text=source)
    return with_big_stack(pipeline.optimized, program.db, Options(), program.entry(name))[0]


def planned(entry):
    """Plans the memory of loop form that a test has built by hand."""
    entry.is_entry = True
    for group in call_groups([entry]):
        for function in group:
            plan_memory(function, group)
    verify(entry)
    return entry


class Compiled:
    def __init__(self, source, name):
        self.entry = loop_form(source, name)
        self.native = jit.load(self.entry)

    def __call__(self, *args):
        results = self.native.call(self._flat(args))
        return results[0] if len(results) == 1 else results

    def _flat(self, args):
        count, params = self.entry.size_count, self.entry.params
        axes = (zip(shape_of(p.type), np.shape(arg)) for p, arg in zip(params[count:], args))
        sizes = {dim.as_symbol: length for pairs in axes for dim, length in pairs}
        return [*(sizes[param] for param in params[:count]), *args]

    def usage(self, *args):
        return self.native.usage(self._flat(args))


@cache
def compiled(source, name="f"):
    return Compiled(source, name)


def executable(source, path, **options):
    path.write_bytes(aot.Build({"main": loop_form(source, "main")}, "exe", "", **options).linked())
    path.chmod(0o755)
    return path
