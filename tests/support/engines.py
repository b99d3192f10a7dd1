"""Calls a function on scalars and arrays, in the interpreter or as native code."""

from functools import cache, partial

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.ir import interpret
from support.programs import Program, flat_arguments

ENGINES = ("interpreted", "native")


@cache
def function(engine, source, *types):
    """The function `f` in `source`. It returns one value, or a list for a tuple."""
    program = Program(text=source)
    entry = program.entry("f", types)
    if engine == "native":
        from esque.passes import Options
        from esque.runtime import jit

        (built,) = with_big_stack(pipeline.optimized, program.db, Options(), entry)
        run = with_big_stack(jit.load, built).call
    else:
        (built,) = with_big_stack(pipeline.differentiated, program.db, entry)
        run = partial(interpret.run, built)

    def call(*args):
        results = run(flat_arguments(built, args))
        return results[0] if len(results) == 1 else results

    return call
