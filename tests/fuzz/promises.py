"""What the compiler promises of every program. Each promise raises an exception if it is broken."""

import os
from collections import Counter
from contextlib import suppress
from functools import partial
from unittest.mock import patch

import numpy as np

from esque import pipeline
from esque.errors import ASSERTION_FAILED
from esque.passes.tensor.inline import inline_calls
from esque_syntax.formatter import format_source
from fuzz import builds, costs, executables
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

# Values of `N` and `M`: tiny, empty, then on either side of a vector's width and of other limits.
_SIZES = [(3, 2), (1, 1), (0, 2), (2, 0), WITH_NANS, (5, 5), (19, 3), (2, 37), (17, 18), (70, 9)]
_LARGE_SIZES = [(17, 18), (40, 33), (130, 11), (67, 131), (300, 270)]
_TAILS = [(3, 2), (5, 5), (19, 3), (2, 37), (17, 18), (40, 33), (67, 131)]
_MOST_OPERATIONS = 300_000_000  # for one call of native code that counts them
_MOST_LITERALS = 3000  # numbers in the source of an executable, for one call
tally = Counter()  # how often each kind of comparison was made
AGREEMENTS = ("results agree", "errors agree", "costs keep in step")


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
        (inlined,) = inline_calls([builds.differentiated(sample.text(), name)])
        return str(found) == str(interpreted(inlined, arguments(inlined, sizes)))
    if ASSERTION_FAILED in expected.message:
        return False
    for instead in ("0", "size - 1"):
        mended = RISKY.replace("= i", f"= if 0 <= i && i < size {{ i }} else {{ {instead} }}")
        function = builds.differentiated(sample.text().replace(RISKY, mended), name)
        results = run(function, arguments(function, sizes))
        if not failed(results) and distance(found, results, sample.precision) > 1:
            return False
    return True


def _is_unstable(sample, name, sizes, apart, run):
    """Whether the reference's own results move about that far, when only rounding changes."""
    single, double = (
        builds.differentiated(sample.text(precision), name) for precision in ("f32", "f64")
    )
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


def native(name, sample):
    """Optimised code agrees with the interpreter, leaks nothing, and ignores the thread count."""
    function = builds.differentiated(sample.text(), name)
    code = builds.optimised(sample.text(), sample.is_eager, name)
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
            _agree(sample, name, sizes, interpreted(code.entry, args), expected, "loop form")
        _agree(sample, name, sizes, _run(code, args), expected, "native code")


def large(sample):
    """At sizes beyond the interpreter, it agrees with loops built without passes or vectors."""
    name = "gradient" if sample.is_differentiable and sample.seed % 3 else "f"
    reference = builds.as_written(builds.differentiated(sample.text(), name))
    _agree_while_quick(sample, name, reference, _LARGE_SIZES, "native code")


def unoptimised(sample):
    """It agrees with the same LLVM IR, compiled with none of LLVM's optimisations."""
    for name in ["f", *["gradient"] * sample.is_differentiable]:
        reference = builds.without_llvm_passes(sample.text(), sample.is_eager, name)
        with suppress(TooSlow):
            _agree_while_quick(sample, name, reference, _TAILS, "code that LLVM optimised")


def _agree_while_quick(sample, name, reference, growing_sizes, what):
    def run_as_written(function, args):
        return builds.as_written(function).run(args, _MOST_OPERATIONS)[0]

    code = builds.optimised(sample.text(), sample.is_eager, name)
    for sizes in _sizes(sample, growing_sizes):
        args = arguments(code.entry, sizes)
        expected, operations = reference.run(args, _MOST_OPERATIONS)
        _agree(sample, name, sizes, _run(code, args), expected, what, run_as_written)
        if operations > _MOST_OPERATIONS // 30:  # the next sizes would hardly fit
            return


def cost(sample):
    """As sizes grow tenfold, the gradient keeps in step with its function in work and memory."""
    function = builds.differentiated(sample.text(), "f")
    gradient = builds.without_llvm_passes(sample.text(), sample.is_eager, "gradient")
    tally["costs keep in step"] += costs.compare(function, gradient)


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
    show, passing, failing = builds.differentiated(sample.text(), "show"), [], []
    for sizes in _sizes(sample, [sizes for sizes in _SIZES if sizes != WITH_NANS]):
        with suppress(TooSlow):
            args = arguments(show, sizes)
            if sum(map(np.size, args)) < _MOST_LITERALS:
                expected = interpreted(show, args, 30_000 if sample.constants else 10_000)
                (failing if failed(expected) else passing).append((sizes, args, expected))
    if not (calls := passing[-3:] + failing[-1:]):
        raise TooSlow
    main = executables.main(sample, [args for _, args, _ in calls])
    text = sample._replace(ending=sample.ending + main).text()
    found = executables.under_valgrind(builds.executable(text, sample.is_eager))
    for outcome, (sizes, _, expected) in zip(found, calls):
        _agree(sample, "show", sizes, outcome, expected, "the executable")
    assert len(found) == len(calls), "the executable stopped early"
    tally["executables that ended in an error"] += failed(found[-1])


def modes(sample):
    """Reverse mode, forward mode and finite differences agree, to the second order."""
    sample, sizes = sample._replace(precision="f64"), _SIZES[0]
    text = sample.text()
    for lower, names in (("line", ["line_r", "line_f"]), ("line_r", ["line_rr", "line_rf"])):
        function = builds.differentiated(text, lower)
        args = arguments(function, sizes)
        if failed(value := interpreted(function, args, 10_000)) or not np.isfinite(value[0]):
            return
        reverse, forward = (interpreted(builds.differentiated(text, name), args) for name in names)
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
    original, copy = builds.differentiated(sample.text(), name), builds.differentiated(text, name)
    for sizes in _sizes(sample, _SIZES[:3]):
        args = arguments(original, sizes)
        if not failed(expected := interpreted(original, args, 10_000)):
            _agree(sample, name, sizes, interpreted(copy, args), expected, "the copy")


def printed(sample):
    """The printed gradient checks, and agrees."""
    db, entry = builds.checked(sample.text())
    _same_meaning(sample, "gradient", pipeline.gradient_source(db, entry("gradient")).text)


def formatted(sample):
    """Formatting is idempotent, and keeps the meaning."""
    text = format_source(sample.text())
    assert format_source(text) == text, "formatting twice changes the text again"
    _same_meaning(sample, "f", text)


PROMISES = {
    "checks": lambda sample: builds.checked(sample.text()),
    "native": partial(native, "f"),
    "native-gradient": partial(native, "gradient"),
    "native-second": partial(native, "line_rf"),
    "large": large,
    "unoptimised": unoptimised,
    "cost": cost,
    "executable": executable,
    "modes": modes,
    "printed": printed,
    "formatted": formatted,
}


def applicable(sample):
    needs = {
        **dict.fromkeys(
            ["native-gradient", "native-second", "modes", "printed"], sample.is_differentiable
        ),
        **dict.fromkeys(["large", "unoptimised"], not sample.prints),
        "cost": sample.is_differentiable and not sample.constants,
    }
    return [promise for promise in PROMISES if needs.get(promise, True)]
