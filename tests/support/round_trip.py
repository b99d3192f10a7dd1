"""Prints a function as esque source, compiles that, and compares the two in the interpreter."""

import io

import numpy as np

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.errors import RunError
from esque.ir import interpret
from esque.ir.data import flatten
from esque.semantics.stages import with_lints_allowed
from esque.unparse import unparse
from support.programs import Program

# By a float's width. Only the order of a sum's terms may differ.
_TOLERANCES = {32: 1e-5, 64: 1e-12}


def differentiated(program, name, given=()):
    return with_big_stack(pipeline.differentiated, program.db, program.entry(name, given))[0]


def reprinted(function, given=()):
    """The function that the printed text defines. The text must check without a warning."""
    text = with_big_stack(with_lints_allowed, unparse(function).text)
    try:
        program = Program(text=text)
        found = with_big_stack(program.db.program_diagnostics, program.path)
        assert not found, [diagnostic.message for diagnostic in found]
    except AssertionError as error:
        raise AssertionError(f"{error}\n\n{text}") from None
    return differentiated(program, function.name, given)


def outcome(function, args, work=None):
    """The flat results, or None after a run-time error."""
    try:
        return flatten(interpret.run(function, args, stream=io.StringIO(), work=work))
    except RunError:
        return None


def assert_agree(function, copy, args):
    work, copy_work = interpret.Work(), interpret.Work()
    expected, found = outcome(function, args, work), outcome(copy, args, copy_work)
    assert (expected is None) == (found is None), f"only one of them failed on {args}"
    for wanted, got in zip(expected or (), found or (), strict=True):
        wanted, got = np.asarray(wanted), np.asarray(got)
        assert (wanted.dtype, wanted.shape) == (got.dtype, got.shape)
        if wanted.dtype.kind == "f":
            tolerance = _TOLERANCES[8 * wanted.itemsize]
            np.testing.assert_allclose(got, wanted, tolerance, tolerance)
        else:
            np.testing.assert_array_equal(got, wanted)
    assert expected is None or copy_work.total <= 3 * work.total + 100, "the copy costs more"
