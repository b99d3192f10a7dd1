"""Every row of the table of primitives has its code, and the pieces agree with each other."""

import numpy as np
import pytest

from esque.autodiff.partials import PARTIALS
from esque.base.primitives import COMPARISONS, PRIMITIVES
from esque.base.scalars import BOOL, F32, F64, I32, U8
from esque.ir.data import dtype_of
from esque.ir.interpret.primitives import EVALUATE
from esque.targets.cpu import mathlib
from support.engines import function

ON_FLOATS = [n for n, p in PRIMITIVES.items() if "float" in p.takes and n not in COMPARISONS]
SLOPED = [name for name in ON_FLOATS if not PRIMITIVES[name].is_flat]
POINTS = [-2.6, -1.3, -0.7, -0.21, 0.17, 0.43, 0.8, 1.1, 1.9, 3.4]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def applied(name, a, b):
    """The source of a use, on as many of the two operands as it takes."""
    primitive = PRIMITIVES[name]
    first = {None: [], I32: ["1"], BOOL: [f"({a} as f64) .< ({b} as f64)"]}[primitive.first]
    operands = [*first, a, b][: primitive.arity]
    if primitive.operator and not primitive.doc:
        return f"{a} .{primitive.operator} {b}" if primitive.arity == 2 else primitive.operator + a
    return f"{name}({', '.join(operands)})"


def pairs(values, scalar):
    values = np.array(values).astype(dtype_of(scalar))
    return [grid.ravel() for grid in np.meshgrid(values, values)]


@pytest.mark.parametrize("name", PRIMITIVES)
def test_no_piece_is_missing(name):
    primitive = PRIMITIVES[name]
    has_slopes = len(PARTIALS.get(name, ())) == (primitive.arity if name in SLOPED else 0)
    has = {
        "its value in ceir/interpret/primitives.py": name in EVALUATE,
        "a rule for each operand in autodiff/partials.py, or none if flat": has_slopes,
        "its code in llvm/mathlib/": name in mathlib.FUNCTIONS or not primitive.is_transcendental,
    }
    if missing := [piece for piece, is_there in has.items() if not is_there]:
        pytest.fail(f"`{name}` needs {', and '.join(missing)}", pytrace=False)


def test_no_piece_is_left_over():
    assert {*EVALUATE, *PARTIALS, *mathlib.FUNCTIONS} - PRIMITIVES.keys() == set()


@pytest.mark.parametrize("name", PRIMITIVES)
def test_machine_code_agrees_with_the_interpreter(name):
    scalars = [s for s in (F32, F64, I32, U8, BOOL) if s.kind in PRIMITIVES[name].takes]
    params = ", ".join(f"a_{s}: {s}[N], b_{s}: {s}[N]" for s in scalars)
    types = "".join(f"{BOOL if name in COMPARISONS else s}[N], " for s in scalars)
    uses = "".join(applied(name, f"a_{s}", f"b_{s}") + ", " for s in scalars)
    source = f"fn f[N]({params}) -> ({types}i32) = ({uses}0)"
    values = {"float": POINTS, "bool": [0, 1] * 5}
    integers = [-(2**31) + 1, -77, -8, -1, 1, 2, 3, 9, 40, 2**31 - 1]
    arguments = [array for s in scalars for array in pairs(values.get(s.kind, integers), s)]
    expected = function("interpreted", source)(*arguments)
    try:
        native = function("native", source)
    except Exception as error:
        raise AssertionError(f"`{name}` needs its code in llvm/scalars.py or mathlib/") from error
    for scalar, found, wanted in zip(scalars, native(*arguments), expected):
        slack = 8 * np.finfo(dtype_of(scalar)).eps if scalar.is_float else 0
        np.testing.assert_allclose(1.0 * found, 1.0 * wanted, slack, slack, err_msg=str(scalar))


def slopes(name):
    """Its value, then its slope in each operand in reverse mode, and again in forward mode."""
    source = f"""
    fn f[N](a: f64[N], b: f64[N]) -> f64[5, N] {{
        let in_a = |a| {applied(name, "a", "b")}
        let in_b = |b| {applied(name, "a", "b")}
        let d = ones(N)
        [in_a(a), vjp(in_a, a, d).1, vjp(in_b, b, d).1, jvp(in_a, a, d).1, jvp(in_b, b, d).1]
    }}"""
    return function("interpreted", source)


@pytest.mark.parametrize("name", sorted(set(ON_FLOATS) - {"stop_gradient"}))
def test_slopes_agree_with_finite_differences(name):
    f, (a, b), step = slopes(name), pairs(POINTS, F64), 1e-6
    b = b + 0.013  # clear of ties
    differences = [f(a + step, b) - f(a - step, b), f(a, b + step) - f(a, b - step)]
    expected = np.array([difference[0] for difference in differences] * 2) / (2 * step)
    is_defined = np.isfinite(expected).all(axis=0)
    assert is_defined.any()
    np.testing.assert_allclose(
        f(a, b)[1:, is_defined], expected[:, is_defined], 1e-5, 1e-8,
        err_msg=f"the rule for `{name}` in autodiff/partials.py is wrong",
    )  # fmt: skip


@pytest.mark.parametrize("name", [name for name in SLOPED if not PRIMITIVES[name].is_singular])
def test_slopes_are_finite_unless_the_table_says_otherwise(name):
    found = slopes(name)(*pairs([-1, 0, 0.5, 1], F64))
    assert np.isfinite(found[:, np.isfinite(found[0])]).all(), f'mark `{name}` slope="singular"'
