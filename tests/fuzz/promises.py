"""What the compiler promises of every program. Each promise raises an exception if it is broken."""

import os
import sys
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, lru_cache, partial
from unittest.mock import patch

import numpy as np

from esque import pipeline
from esque.check.types import Ref
from esque.database import Database
from esque.errors import ASSERTION_FAILED
from esque.optimize import PASSES, Options, inline_calls, optimize
from esque.optimize.vectors.schedule import Scheduler
from esque.runtime import aot, jit
from esque_syntax.formatter import format_source
from fuzz import executables
from fuzz.generator import RISKY
from fuzz.outcomes import (
    WITH_NANS,
    WITH_TIES,
    TooSlow,
    arguments,
    distance,
    failed,
    interpreted,
    natively,
    nudged,
    perhaps_heavy,
    redirected,
)
from fuzz.samples import files

# Values of `N` and `M`: tiny, empty, then on either side of a vector's width and of other limits.
_SIZES = [(3, 2), (1, 1), (0, 2), (2, 0), WITH_NANS, (5, 5), (19, 3), (2, 37), (17, 18), (70, 9)]
_LARGE_SIZES = [(17, 18), (40, 33), (130, 11), (67, 131), (300, 270)]
_MOST_LITERALS = 3000  # numbers in the source of an executable, for one call
# With these, small programs already use threads, the matrix kernel, batches and blocked sums.
_EAGER = {
    "_WORTH_THREADS": 0,
    "_CHUNK_WORK": 64,
    "_PART_WORK": 64,
    "_LEAST_WORK": 1,
    "BATCH": 8,
    "_BATCH": 4,
    "_SHORT_BATCH": 6,
    "_LEAST_GAIN": 0,
    "_BLOCK": 8,
    "_BRIEF": 64,
}

tally = Counter()  # how often each kind of comparison was made
AGREEMENTS = ("results agree", "errors agree")


@cache
def database():
    """One for all programs, so that the prelude is checked once."""
    return Database()


def _checked(text):
    db = database()
    texts = {f"/random/{name}": content for name, content in files(text).items()}
    for path, content in texts.items():
        db.set_text(path, content)
    path = next(iter(texts))
    for found in db.program_diagnostics(path):
        quoted = texts[found.file][found.span.start : found.span.end]
        assert found.severity != "error", f"{found.message}: {quoted}"
    return db, lambda name: pipeline.Entry(Ref(path, name), ())


def _function(text, name):
    db, entry = _checked(text)
    return pipeline.differentiated(db, entry(name))[0]


def _sizes(sample, choices):
    """Constant sizes leave only the values to vary."""
    special = [sizes for sizes in choices if sizes in (WITH_NANS, *WITH_TIES)]
    return [(1, 1), *special] if sample.constants else choices


def _agree(sample, name, sizes, found, expected, what, run=interpreted):
    """Outcomes may differ only by an unused value's error, or as far as rounding can move them."""
    apart = distance(found, expected, sample.precision)
    if apart <= 1:
        tally["errors agree" if failed(found) else "results agree"] += 1
    elif failed(expected) and _error_is_unused(sample, name, sizes, found, expected, run):
        tally["an unused error was dropped"] += 1
    elif not (failed(found) or failed(expected)) and _is_unstable(sample, name, sizes, apart, run):
        tally["too sensitive to rounding"] += 1
    else:
        raise AssertionError(f"{what} at sizes {sizes}:\n{found}\nexpected\n{expected}")


def _error_is_unused(sample, name, sizes, found, expected, run):
    """Whether inlining alone drops it, or any element would do in place of a bad index's."""
    if failed(found):
        (inlined,) = inline_calls([_function(sample.text(), name)])
        return str(found) == str(interpreted(inlined, arguments(inlined, sizes)))
    if ASSERTION_FAILED in expected.message:
        return False
    for instead in ("0", "size - 1"):
        mended = RISKY.replace("= i", f"= if 0 <= i && i < size {{ i }} else {{ {instead} }}")
        function = _function(sample.text().replace(RISKY, mended), name)
        results = run(function, arguments(function, sizes))
        if not failed(results) and distance(found, results, sample.precision) > 1:
            return False
    return True


def _is_unstable(sample, name, sizes, apart, run):
    """Whether the reference's own results move about that far, when only rounding changes."""
    single, double = (_function(sample.text(precision), name) for precision in ("f32", "f64"))
    rough, exact = (run(f, arguments(f, sizes)) for f in (single, double))
    is_single = sample.precision == "f32"
    function, usual, by = (single, rough, 3e-7) if is_single else (double, exact, 1e-15)
    args = arguments(function, sizes)
    moved = [
        distance(run(function, nudged(args, by, k)), usual, sample.precision) for k in range(4)
    ]
    between = distance(rough, exact, "f32")
    if is_single or between > 100:
        moved.append(between * (1 if is_single else 1e3))
    return max(moved) * 30 >= min(apart, 1e3 if is_single else 1e6)


@contextmanager
def _thresholds(values):
    stages = [m for n, m in sys.modules.items() if n.startswith(("esque.optimize", "esque.llvm"))]
    with ExitStack() as stack:
        for name, value in values.items():
            holders = [module for module in stages if hasattr(module, name)]
            assert holders, f"the compiler has no threshold {name}"
            for module in holders:
                stack.enter_context(patch.object(module, name, value))
        yield


def _compiled(sample, name):
    return _compiled_text(sample.text(), sample.is_eager, name)


@lru_cache(3)
def _compiled_text(text, is_eager, name):
    with _thresholds(_EAGER if is_eager else {}):
        optimized = _optimized(text, is_eager, name)
        return optimized, _loaded(optimized)


def _optimized(text, is_eager, name):
    db, entry = _checked(text)
    return pipeline.optimized(db, Options(64) if is_eager else Options(), entry(name))[0]


def _loaded(function):
    """Without a signature it gets no wrappers for Python, which nothing here would call."""
    function.signature = None
    return jit.load(function)


def forget():
    database.cache_clear()
    _compiled_text.cache_clear()


def native(name, sample):
    """Optimised code agrees with the interpreter, leaks nothing, and ignores the thread count."""
    function = _function(sample.text(), name)
    optimized, code = _compiled(sample, name)
    too_large = []
    for sizes in _sizes(sample, _SIZES):
        if any(n <= sizes[0] and m <= sizes[1] for n, m in too_large):
            continue
        # Where the compiler sees that a derivative is zero, it stays zero when it meets a NaN.
        if sizes == WITH_NANS and (name != "f" or "derivative" in sample.covered):
            sizes = sizes[::-1]
        args = arguments(function, sizes)
        try:
            expected = interpreted(function, args, 30_000 if sample.constants else 6_000)
        except TooSlow:
            too_large.append(sizes)
            with perhaps_heavy():
                _run(code, args)
            continue
        if max(sizes) in (1, 2, 3):  # the interpreter sees bad loads, which native code may not
            _agree(sample, name, sizes, interpreted(optimized, args), expected, "loop form")
        _agree(sample, name, sizes, _run(code, args), expected, "native code")


def large(sample):
    """At sizes beyond the interpreter, it agrees with loops built without passes or vectors."""
    name = "gradient" if sample.is_differentiable and sample.seed % 3 else "f"
    function, code, plain = _function(sample.text(), name), _compiled(sample, name)[1], {}

    def run_plainly(function, args):
        if function not in plain:
            with (
                patch("esque.optimize.PASSES", PASSES[:1]),
                patch.object(Scheduler, "is_parallel", return_value=False),
            ):
                plain[function] = _loaded(*optimize([function]))
        with perhaps_heavy():
            return natively(plain[function], args)

    run_plainly(function, arguments(function, _SIZES[0]))
    for sizes in _sizes(sample, _LARGE_SIZES):
        args, start = arguments(function, sizes), time.process_time()
        expected = run_plainly(function, args)
        is_slow = time.process_time() - start > 0.005
        _agree(sample, name, sizes, _run(code, args), expected, "native code", run_plainly)
        if is_slow:
            return


def _run(code, args):
    before, outcomes = _bits(args), []
    for threads in "12":
        with patch.dict(os.environ, ESQUE_NUM_THREADS=threads):
            outcomes.append(natively(code, args))
    assert _bits(outcomes[0]) == _bits(outcomes[1]), f"one thread and two differ: {outcomes}"
    assert _bits(args) == before, "an argument was changed"
    with redirected():
        assert failed(outcomes[0]) or not code.usage(args).leaked, "memory leaked"
    tally["one thread and two agree"] += 1
    return outcomes[0]


def _bits(values):
    if failed(values):
        return str(values)
    return [np.where(value != value, np.nan, value).tobytes() for value in map(np.asarray, values)]


def executable(sample):
    """Built ahead of time it prints the same, or fails alike, with no bad access and no leak."""
    sample = sample._replace(ending=executables.shown(sample))
    show, passing, failing = _function(sample.text(), "show"), [], []
    for sizes in _sizes(sample, [sizes for sizes in _SIZES if sizes != WITH_NANS]):
        with suppress(TooSlow):
            args = arguments(show, sizes)
            if sum(map(np.size, args)) < _MOST_LITERALS:
                expected = interpreted(show, args, 30_000 if sample.constants else 10_000)
                (failing if failed(expected) else passing).append((sizes, args, expected))
    if not (calls := passing[-3:] + failing[-1:]):
        raise TooSlow
    main = executables.main(sample, [args for _, args, _ in calls])
    with _thresholds(_EAGER if sample.is_eager else {}):
        text = sample._replace(ending=sample.ending + main).text()
        built = aot.Build({"main": _optimized(text, sample.is_eager, "main")}, "exe", "").linked()
    found = executables.under_valgrind(built)
    for outcome, (sizes, _, expected) in zip(found, calls):
        _agree(sample, "show", sizes, outcome, expected, "the executable")
    assert len(found) == len(calls), "the executable stopped early"
    tally["executables that ended in an error"] += failed(found[-1])


def modes(sample):
    """Reverse mode, forward mode and finite differences agree, to the second order."""
    sample, sizes = sample._replace(precision="f64"), _SIZES[0]
    text = sample.text()
    for lower, names in (("line", ["line_r", "line_f"]), ("line_r", ["line_rr", "line_rf"])):
        function = _function(text, lower)
        args = arguments(function, sizes)
        if failed(value := interpreted(function, args, 10_000)) or not np.isfinite(value[0]):
            return
        reverse, forward = (interpreted(_function(text, name), args) for name in names)
        _agree(sample, names[1], sizes, reverse, forward, "reverse mode against forward mode")
        slope = _slope(function, args[:-1], value[0])
        if slope is None or "stop_gradient" in text:
            continue
        if np.isclose(reverse[0], slope, 1e-4, 1e-6 * (1 + abs(value[0]))):
            tally["finite differences agree"] += 1
        else:
            _agree(sample, names[0], sizes, reverse, [slope], "against finite differences")


def _slope(function, args, value):
    """By finite differences; None where two sides or two steps disagree, as they do at a kink."""
    at = {t: interpreted(function, [*args, t]) for t in (-1e-5, 1e-5, -3e-6, 3e-6)}
    if any(map(failed, at.values())):
        return None
    wide, narrow = ((at[h][0] - at[-h][0]) / (2 * h) for h in (1e-5, 3e-6))
    is_smooth = np.isclose((at[3e-6][0] - value) / 3e-6, narrow, 1e-3, 1e-4)
    return narrow if is_smooth and np.isclose(wide, narrow, 1e-6, 1e-8) else None


def _same_meaning(sample, name, text):
    original, copy = _function(sample.text(), name), _function(text, name)
    for sizes in _sizes(sample, _SIZES[:3]):
        args = arguments(original, sizes)
        if not failed(expected := interpreted(original, args, 10_000)):
            _agree(sample, name, sizes, interpreted(copy, args), expected, "the copy")


def printed(sample):
    """The printed gradient checks, and agrees."""
    db, entry = _checked(sample.text())
    _same_meaning(sample, "gradient", pipeline.gradient_source(db, entry("gradient")).text)


def formatted(sample):
    """Formatting is idempotent, and keeps the meaning."""
    text = format_source(sample.text())
    assert format_source(text) == text, "formatting twice changes the text again"
    _same_meaning(sample, "f", text)


PROMISES = {
    "checks": lambda sample: _checked(sample.text()),
    "native": partial(native, "f"),
    "native-gradient": partial(native, "gradient"),
    "native-second": partial(native, "line_rf"),
    "large": large,
    "executable": executable,
    "modes": modes,
    "printed": printed,
    "formatted": formatted,
}


def applicable(sample):
    if sample.is_differentiable:
        return list(PROMISES)
    return ["checks", "native", *["large"] * (not sample.prints), "executable", "formatted"]
