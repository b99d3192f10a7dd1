"""Counts what a function and its gradient cost as their sizes grow, and compares the two."""

from contextlib import suppress
from itertools import product

import numpy as np

from esque.ir.storage import holds_enums
from esque.ir.walk import call_groups, is_recursive
from fuzz import builds
from fuzz.outcomes import TooSlow, arguments, failed

_TENFOLD = ((3, 30, 300, 3000), (7, 70, 700))
_GROWING = (lambda n: (n, 4), lambda n: (4, n), lambda n: (n, n))
_MOST_OPERATIONS = 5_000_000  # of the function
# A gradient may cost `_MULTIPLE` times as much as its function. A larger multiple may grow only as
# far as other branches and fuller vectors explain, where a quadratic term would make it tenfold.
_MULTIPLE, _GROWTH = 8, 3
_PER_ELEMENT = 8  # about the operations of a loop that only copies
_FRAME_BYTES = 4096  # about what a function keeps on the stack, where it is not counted


class _Failed(Exception):
    """A call ended early, in a run-time error."""


def compare(function, gradient):
    """Raises an error if the gradient's cost outgrows the function's. Counts the comparisons."""
    if _moves_enums(function):
        return 0
    compared = 0
    for sizes_for, lengths in product(_GROWING, _TENFOLD):
        first, *later = map(sizes_for, lengths)
        with suppress(TooSlow, _Failed):
            found = _multiples(function, gradient, first, allowed=1000)
            for sizes in later:
                allowed = np.maximum(_MULTIPLE, _GROWTH * np.minimum(found, 1000))
                found = _multiples(function, gradient, sizes, allowed[0])
                for what, multiple, most in zip(("operations", "memory"), found, allowed):
                    assert multiple <= most, f"at {sizes}, over {most:.0f} × the function's {what}"
                compared += 1
    return compared


def _multiples(function, gradient, sizes, allowed):
    """Of operations and of memory. Counting stops past `allowed`."""
    args, plain = _arguments(function, sizes), builds.as_costed(function)
    results, operations = plain.run(args, _MOST_OPERATIONS)
    if failed(results):
        raise _Failed
    # However little of an argument is read, all of its gradient is written.
    elements = sum(map(np.size, [*args, *results]))
    operations += _PER_ELEMENT * elements
    memory = plain.peak_bytes(args) + 8 * elements + _FRAME_BYTES
    if _repeats(function):  # then the way back may need a value for each operation
        memory += operations
    args = _arguments(gradient.code.entry, sizes)
    try:
        results, spent = gradient.run(args, int(allowed * operations))
    except TooSlow:
        return np.array([np.inf, 0])
    if failed(results):
        raise _Failed
    return np.array([spent / operations, gradient.peak_bytes(args) / memory])


def _arguments(function, sizes):
    """The scalars stay as they are, so that most branches and counts do."""
    grown, first = arguments(function, sizes, _MOST_OPERATIONS // 20), arguments(function, (3, 3))
    return [*sizes, *(a if np.ndim(a) else b for a, b in zip(grown[2:], first[2:]))]


def _repeats(function):
    return builds.loops_in(function) or any(map(is_recursive, call_groups([function])))


def _moves_enums(function):
    """Assigning an enum takes one step, and its adjoint adds every number inside."""
    states = (atom for loop in builds.loops_in(function) for atom in loop.args)
    return any(holds_enums(state.type) for state in states)
