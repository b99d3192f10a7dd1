"""The ways to compile a random program. Promises that need the same build share it."""

import sys
from contextlib import ExitStack, contextmanager
from functools import cache, lru_cache
from unittest.mock import PropertyMock, patch

from esque import pipeline
from esque.frontend.database import Database
from esque.frontend.types import Ref
from esque.ir.control import Loop, Until
from esque.ir.walk import instrs_in, reachable
from esque.passes import Options, manager
from esque.passes.context import Pass
from esque.passes.loops.recompute import RecomputeViews
from esque.passes.memory import planning
from esque.passes.tensor import outline
from esque.runtime import aot, jit, machine, targets
from esque.targets.target import Target
from fuzz.counting import Counted
from fuzz.samples import files

# With these, small programs already use threads, the matrix kernel, batches and blocked sums.
_EAGER = {
    "chunk_work": PropertyMock(return_value=64),
    "_PART_WORK": 64,
    "_LEAST_WORK": 1,
    "STRIP": 8,
    "_TILE": 4,
    "_SHORT_STRIP": 6,
    "_LEAST_GAIN": 0,
    "_BLOCK": 8,
    "_BRIEF": 64,
}
# With these, they are cut into parts that compile apart. Few are, as that leaves less to fuse.
_OUTLINING = {"LARGE_PROGRAM": 0, "LARGE_BLOCK": 4, "SMALLEST_PART": 2, "SMALL_TENSOR": 4}


@cache
def database():
    """One for all programs, so that the prelude is checked once."""
    return Database()


def checked(text):
    db = database()
    texts = {f"/random/{name}": content for name, content in files(text).items()}
    for path, content in texts.items():
        db.set_text(path, content)
    path = next(iter(texts))
    for found in db.program_diagnostics(path):
        quoted = texts[found.file][found.span.start : found.span.end]
        assert found.severity != "error", f"{found.message}: {quoted}"
    return db, lambda name: pipeline.Entry(Ref(path, name), ())


def differentiated(text, name):
    db, entry = checked(text)
    return pipeline.differentiated(db, entry(name))[0]


@contextmanager
def _thresholds(is_eager):
    # A target that is made under the patches would lack their fields.
    machine.host()
    targets.choose(None, None)
    stages = [
        m for n, m in sys.modules.items() if n.startswith(("esque.passes", "esque.targets.cpu"))
    ]
    with ExitStack() as stack:
        for name, value in _EAGER.items() if is_eager else ():
            holders = [module for module in (*stages, Target) if hasattr(module, name)]
            assert holders, f"the compiler has no threshold {name}"
            for module in holders:
                stack.enter_context(patch.object(module, name, value))
        yield


@lru_cache(3)
def loop_form(text, is_eager, name):
    db, entry = checked(text)
    is_outlined = is_eager and len(text) % 3 == 0
    with _thresholds(is_eager), patch.dict(vars(outline), _OUTLINING if is_outlined else {}):
        return pipeline.optimized(db, Options(64) if is_eager else Options(), entry(name))[0]


@lru_cache(3)
def optimised(text, is_eager, name):
    """As users get it."""
    function = loop_form(text, is_eager, name)
    function.signature = None  # so that it gets no wrappers for Python
    with _thresholds(is_eager):
        return jit.load(function)


@lru_cache(3)
def without_llvm_passes(text, is_eager, name):
    """The same LLVM IR as `optimised`."""
    function = loop_form(text, is_eager, name)
    with _thresholds(is_eager):
        return Counted(function)


@lru_cache(3)
def as_written(function):
    """Each operation is a loop of its own, with no vectors, no threads and no LLVM passes."""
    return _plainly(function, [])


@lru_cache(1)
def as_costed(function):
    """The same, but a view costs nothing, and a tensor that a loop assigns costs a copy."""

    written = {loop.origin for loop in loops_in(function)}

    class FreeViews(RecomputeViews):
        """A `tabulate` takes all of its steps, even if they only copy."""

        def _element(self, loop, *args):
            return None if loop.origin in written else super()._element(loop, *args)

    class Assigned(planning.Escapes):
        def __init__(self, function):
            super().__init__(function)
            self.mutated.update(var for loop in loops_in(function) for var in loop.carried)

    with patch.object(planning, "Escapes", Assigned):
        return _plainly(function, [Pass("free-views", FreeViews.run)])


def loops_in(function):
    instrs = (instr for f in reachable(function) for instr in instrs_in(f.body.instrs))
    return [instr for instr in instrs if isinstance(instr.op, Loop | Until)]


def _plainly(function, loop_passes):
    phases = {name: [p for p in passes if p.required] for name, passes in manager.PHASES.items()}
    phases["loops"] += loop_passes
    with patch.dict(manager.PHASES, phases):
        return Counted(*manager.optimize([function], Options(), machine.host()))


def executable(text, is_eager):
    main = loop_form(text, is_eager, "main")
    with _thresholds(is_eager):
        return aot.Build({"main": main}, "exe", "").linked()


def forget():
    for build in (database, loop_form, optimised, without_llvm_passes, as_written, as_costed):
        build.cache_clear()
