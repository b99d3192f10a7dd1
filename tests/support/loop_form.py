"""Compares a function in loop form with the interpreter's reading of the unoptimised program."""

import numpy as np

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.errors import RunError
from esque.ir import interpret
from esque.ir.control import Assert
from esque.ir.data import dtype_of
from esque.ir.low import Allocate, For, Gemm
from esque.ir.ops import Broadcast, Reshape, Stack
from esque.ir.text import format_program
from esque.ir.values import Tensor, scalar_of, shape_of
from esque.ir.walk import instrs_in, reachable
from esque.passes import Options
from esque.passes.manager import parse_switches
from esque.runtime import jit
from esque_syntax.caching import cached_property
from support.programs import Program


class Optimized:
    """The function `name` of some source."""

    def __init__(self, source, name="f", switches="", target=None):
        program = Program(text=source)
        options = Options(target=target, switches=parse_switches(switches))
        entry = program.entry(name)
        (self.plain,) = with_big_stack(pipeline.differentiated, program.db, entry)
        (self.function,) = with_big_stack(pipeline.optimized, program.db, options, entry)

    def __repr__(self):
        return with_big_stack(format_program, self.function)

    @cached_property
    def native(self):
        return with_big_stack(jit.load, self.function)

    @cached_property
    def instrs(self):
        return [i for f in reachable(self.function) for i in instrs_in(f.body.instrs)]

    def count(self, kind):
        return sum(isinstance(instr.op, kind) for instr in self.instrs)

    @property
    def loops(self):
        """Those that compute something. One without results only looks for an error to report."""
        return [i for i in self.instrs if isinstance(i.op, For) and i.results]

    @property
    def vector_loops(self):
        return [loop for loop in self.loops if loop.op.vector]

    @property
    def products(self):
        return self.count(Gemm)

    @property
    def checks_in_loops(self):
        return sum(isinstance(i.op, Assert) for loop in self.loops for i in instrs_in([loop]))

    @property
    def temporaries(self):
        """How many tensors are made, other than results and the rows of larger ones."""
        kept = set(self.function.body.results)
        kept.update(r for loop in self.loops for r in loop.rows)
        for instr in reversed(self.instrs):
            if isinstance(instr.op, For):
                kept.update(a for a, r in zip(instr.initial, instr.finals) if r in kept)
            elif isinstance(instr.op, Gemm | Reshape) and instr.results[0] in kept:
                kept.add(instr.args[0])
        made = [i.results[0] for i in self.instrs if isinstance(i.op, Allocate | Broadcast | Stack)]
        made += [out for loop in self.loops for out in loop.outputs]
        return sum(var not in kept for var in made)

    def arguments(self, sizes, seed=0, **given):
        """Random ones. Sizes are taken in turn from `sizes`, and integers are mostly in 0..3."""
        rng, function = np.random.default_rng(seed), self.plain
        known = dict(zip(function.params[: function.size_count], [*sizes] * function.size_count))
        for param in function.params[function.size_count :]:
            shape = [max(dim.evaluate(known), 0) for dim in shape_of(param.type)]
            if param.name in given:
                value = given[param.name]
            elif scalar_of(param.type).is_float:
                value = rng.uniform(-1, 1, shape)
            else:
                value = rng.integers(0, max(min(4, *sizes), 1), shape)
            array = np.asarray(value, dtype_of(param.type))
            known[param] = array if isinstance(param.type, Tensor) else array[()]
        return list(known.values())

    def check(self, args, native=True):
        """Returns the results or the error, on which all ways of running agree."""
        expected = _outcome(interpret.run, self.plain, args)
        _assert_agree(_outcome(interpret.run, self.function, args), expected, "interpreted")
        if native:
            _assert_agree(_outcome(self.native.call, args), expected, "native")
        return expected


def _outcome(run, *args):
    try:
        return run(*args)
    except RunError as error:
        return error


def _assert_agree(found, expected, engine):
    if isinstance(found, RunError) or isinstance(expected, RunError):
        assert str(found) == str(expected), f"{engine}: {found}, expected {expected}"
        return
    for got, wanted in zip(found, expected, strict=True):
        wanted = np.asarray(wanted)
        if wanted.dtype.kind == "f":
            precision = 1e-4 if wanted.dtype == np.float32 else 1e-9
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=1)
            np.testing.assert_allclose(got, wanted, precision, precision * scale, err_msg=engine)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=engine)
        assert np.shape(got) == wanted.shape
