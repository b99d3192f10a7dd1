"""Each mix of modes, up to third order, against finite differences of the order below."""

import itertools
import re
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from esque import pipeline
from esque.autodiff import forward
from esque.autodiff.reverse import adjoints
from esque.base.stack import with_big_stack
from esque.ir import control, interpret, ops
from esque.ir.nodes import Op
from support.programs import Program

SOURCE = (Path(__file__).parent / "functions.esq").read_text("utf-8")
NAMES = re.findall(r"^(?:fn|kernel) (\w+)\(x: f64\[4\]\) -> f64 ", SOURCE, re.MULTILINE)

AT = np.array([0.31, 0.57, 0.93, 1.19])
DIRECTIONS = [[0.7, -0.4, 0.9, 0.3], [-0.2, 0.8, 0.5, -0.6], [0.4, 0.6, -0.7, 0.9]]
# In the order applied: "rf" is forward over reverse.
MODES = ["".join(mix) for order in (1, 2, 3) for mix in itertools.product("rf", repeat=order)]


def named(name, modes):
    return f"{name}_{modes}" if modes else name


def directional(name, modes):
    """The derivative along one more direction, which is again from `f64[4]` to `f64`."""
    inner, along = named(name, modes[:-1]), DIRECTIONS[len(modes) - 1]
    body = f"grad({inner}, x) @ {along}" if modes[-1] == "r" else f"jvp({inner}, x, {along}).1"
    return f"fn {named(name, modes)}(x: f64[4]) -> f64 = {body}\n"


@cache
def program():
    return Program(text=SOURCE + "".join(directional(n, m) for n in NAMES for m in MODES))


def interpreted(of, *names):
    functions = with_big_stack(pipeline.differentiated, of.db, *map(of.entry, names))
    return [lambda x, f=f: interpret.run(f, [x])[0] for f in functions]


def difference(f, along, step=1e-4):
    along = step * np.array(along)
    near, far = f(AT + along) - f(AT - along), f(AT + 2 * along) - f(AT - 2 * along)
    return (8 * near - far) / (12 * step)


@pytest.mark.parametrize("name", NAMES)
def test_every_mix_of_modes_matches_finite_differences(name):
    mixes = ["", *MODES]
    f = dict(zip(mixes, interpreted(program(), *(named(name, modes) for modes in mixes))))
    expected = [difference(f["f" * order], DIRECTIONS[order]) for order in range(3)]
    assert expected[0] != 0
    for modes in MODES:
        assert f[modes](AT) == pytest.approx(expected[len(modes) - 1], rel=1e-6, abs=1e-8), modes


@pytest.mark.parametrize("name", NAMES)
def test_printed_and_native_derivatives_agree_with_the_interpreter(name):
    from esque.passes import Options
    from esque.runtime import jit

    of = program()
    for derivative in (named(name, modes) for modes in ("r", "f", "rr")):
        expected = pytest.approx(interpreted(of, derivative)[0](AT), rel=1e-10)
        text = with_big_stack(pipeline.gradient_source, of.db, of.entry(derivative)).text
        assert interpreted(Program(text=text), derivative)[0](AT) == expected, text
        (optimized,) = with_big_stack(pipeline.optimized, of.db, Options(), of.entry(derivative))
        assert with_big_stack(jit.load, optimized).call([AT])[0] == expected, derivative


def test_every_operation_has_a_rule_in_both_modes():
    defined = {
        kind
        for module in (ops, control)
        for kind in vars(module).values()
        if isinstance(kind, type) and issubclass(kind, Op) and kind.__module__ == module.__name__
    }
    # These have no float result that depends on an operand, or are gone before a sweep.
    without_slope = {ops.Range, control.Fail, control.Assert, control.Print}
    replaced = {control.Invoke, control.Derivative, control.Vjp, control.Jvp}
    # The sweeps treat these themselves, and `functions.esq` holds them to account.
    structural = {control.If, control.Match, control.Loop, control.Until, control.Call, ops.Unpack}
    plain = defined - without_slope - replaced - structural
    assert plain == set(adjoints.RULES)
    assert plain == {*forward.LINEAR, ops.Elementwise, ops.Reduce, ops.MatMul}
