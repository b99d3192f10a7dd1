"""The float functions on their own, against mpmath, with and without fused multiply-add."""

import ctypes
import itertools
import re
from functools import cache

import mpmath
import numpy as np
import pytest
import scipy.special

from esque.base.primitives import PRIMITIVES
from esque.base.scalars import F32, F64
from esque.targets.cpu import mathlib
from esque.targets.cpu.code import vector_of
from support.llvm_text import CPUS, Compiled

SAMPLES = 1500
UNARY = sorted(set(mathlib.MAX_ULP) - {"pow"})
both_types = pytest.mark.parametrize("scalar", [F32, F64], ids=str)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

LOOP = """
define void @apply(i64 %n, ptr noalias %first, ptr noalias %last, ptr noalias %out) {{
entry:
  br label %loop
loop:
  %i = phi i64 [0, %entry], [%next, %loop]
  %x.at = getelementptr {first}, ptr %first, i64 %i
  %y.at = getelementptr {type}, ptr %last, i64 %i
  %out.at = getelementptr {type}, ptr %out, i64 %i
  %x = load {first}, ptr %x.at, align 4
  %y = load {type}, ptr %y.at, align 4
  %result = call {type} {symbol}({arguments})
  store {type} %result, ptr %out.at, align 4
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %n
  br i1 %more, label %loop, label %done
done:
  ret void
}}
"""


def dtype_of(scalar):
    return np.dtype(f"float{scalar.bits}")


@cache
def compiled(name, scalar, cpu, lanes):
    type = vector_of("float" if scalar is F32 else "double", lanes)
    first = "i32" if name == "polygamma" else type
    binary = PRIMITIVES[name].arity == 2
    arguments = f"{first} %x, " * binary + f"{type} %y"
    symbol = mathlib.symbol(name, scalar, lanes)
    text = LOOP.format(type=type, first=first, symbol=symbol, arguments=arguments)
    text += mathlib.definitions([(name, scalar, lanes)], CPUS[cpu].fma)
    return Compiled(text, CPUS[cpu], ["apply"])


def apply(name, scalar, cpu, *arrays):
    """The function's values, which must not depend on how many lanes compute them."""
    found = apply_in_lanes(name, scalar, cpu, 1, arrays)
    if name in mathlib.VECTOR:
        np.testing.assert_array_equal(apply_in_lanes(name, scalar, cpu, 8, arrays), found)
    return found


def apply_in_lanes(name, scalar, cpu, lanes, arrays):
    count = len(arrays[0])
    arrays = [np.pad(array, (0, -count % lanes)) for array in arrays]
    out = np.empty(len(arrays[0]), dtype_of(scalar))
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, *[ctypes.c_void_p] * 3)
    function = signature(compiled(name, scalar, cpu, lanes).addresses["apply"])
    function(len(out) // lanes, arrays[0].ctypes.data, arrays[-1].ctypes.data, out.ctypes.data)
    return out[:count]


def any_floats(random, dtype, count):
    """Finite floats of every sign and exponent."""
    values = np.frombuffer(random.bytes(count * dtype.itemsize), dtype)
    return np.where(np.isfinite(values), values, 1).astype(dtype)


def near_quarter_turns(dtype):
    """For each exponent, the float that comes about closest to a multiple of π/2."""
    info, found = np.finfo(dtype), []
    digits = info.nmant + 1
    with mpmath.workprec(1500):
        for exponent in range(-digits, info.maxexp - digits):
            # The denominators of a continued fraction are the best multipliers.
            rest, before, best = mpmath.frac(mpmath.ldexp(2 / mpmath.pi, exponent)), 0, 1
            while (following := int(1 / rest) * best + before) < 2**digits:
                rest, before, best = mpmath.frac(1 / rest), best, following
            found.append(np.ldexp(float(best), exponent))
    return found


def inputs(name, dtype, count=SAMPLES):
    random, info = np.random.default_rng(0), np.finfo(dtype)
    top, bottom = np.log(info.max), np.log(info.smallest_subnormal)
    parts = [
        any_floats(random, dtype, count),
        random.uniform(-1.5, 1.5, count),
        random.uniform(-7, 7, count),
        random.uniform(bottom - 2, top + 1, count // 2),
        random.choice([-1, 1], count) * 2 ** random.uniform(-60, 60, count),
        1 + random.normal(size=count // 4) * 1e-4,
        info.smallest_subnormal * random.integers(1, 1000, 50),
        [info.max, -info.max, info.tiny, top, np.nextafter(top, dtype.type(0))],
        near_quarter_turns(dtype) if name in ("sin", "cos") else [],
    ]
    x = np.concatenate(parts).astype(dtype)
    x = {"log": abs(x), "log1p": np.where(x > -1, x, -x)}.get(name, x)
    return x.clip(-1e4, 1e4) if name in ("exp", "expm1", "tanh", "erf", "ndtr") else x


def pow_inputs(dtype, count=SAMPLES):
    """Bases of every size, with exponents that spread the results over the whole range."""
    random, info = np.random.default_rng(0), np.finfo(dtype)
    x = np.concatenate([abs(any_floats(random, dtype, count)), random.uniform(0.5, 2, 2 * count)])
    x = np.concatenate([x, 1 + random.normal(size=count) * 1e-4]).astype(dtype)
    x = x[(x != 1) & (x != 0)]
    logs = random.uniform(np.log(info.smallest_subnormal) - 2, np.log(info.max) + 1, len(x))
    return x, (logs / np.log(x)).astype(dtype)


def assert_within_bound(name, scalar, *arrays):
    info = np.finfo(dtype_of(scalar))
    with mpmath.workprec(120):
        function = getattr(mpmath, {"pow": "power", "ndtr": "ncdf"}.get(name, name))
        exact = [function(*map(mpmath.mpf, row)) for row in zip(*(a.tolist() for a in arrays))]
        rounded = np.array([float(value) for value in exact]).astype(info.dtype)
        ulps = np.spacing(np.minimum(abs(rounded), info.max / 1.5)).astype(float)
        residues = [float((e - float(r)) / u) for e, r, u in zip(exact, rounded, ulps.tolist())]
    for cpu in CPUS:
        found = apply(name, scalar, cpu, *arrays)
        errors = abs((found.astype(float) - rounded) / ulps - residues)
        errors[np.isinf(rounded) & (found == rounded)] = 0
        worst = np.argmax(errors)
        assert errors[worst] <= mathlib.MAX_ULP[name], (cpu, [a[worst] for a in arrays])


@both_types
@pytest.mark.parametrize("name", UNARY)
def test_error_bound(name, scalar):
    assert_within_bound(name, scalar, inputs(name, dtype_of(scalar)))


@both_types
def test_error_bound_of_pow(scalar):
    assert_within_bound("pow", scalar, *pow_inputs(dtype_of(scalar)))


@both_types
def test_exact_powers_are_exact(scalar):
    cases = [(x, y, x**y) for x in range(-40, 41) for y in range(30) if abs(x**y) < 2**24]
    cases += [(x * x, 0.5, x) for x in range(2000)] + [(2, y, 2.0**y) for y in range(-149, 128)]
    x, y, expected = np.array(cases, dtype_of(scalar)).T.copy()
    for cpu in CPUS:
        np.testing.assert_array_equal(apply("pow", scalar, cpu, x, y), expected)


@both_types
@pytest.mark.parametrize("name", sorted(mathlib.FUNCTIONS.keys() - {"polygamma"}))
def test_special_values(name, scalar):
    info = np.finfo(dtype_of(scalar))
    sizes = [0.0, info.smallest_subnormal, 0.5, 1, 2, 3, 2**23 + 1, 1e30, info.max, np.inf, np.nan]
    values = [sign * float(size) for size in sizes for sign in (1, -1)]
    binary = {"pow": np.float_power, "atan2": np.arctan2, "rem": np.fmod, "hypot": np.hypot}
    special = {"erf": scipy.special.erf, "ndtr": np.vectorize(normal_cdf)}
    others = {"lgamma": np.vectorize(log_gamma), **special, **binary}
    arrays = np.array(
        list(itertools.product(values, repeat=1 + (name in binary))), info.dtype
    ).T.copy()
    expected = (others.get(name) or getattr(np, name))(*arrays.astype(float)).astype(info.dtype)
    for cpu in CPUS:
        found = apply(name, scalar, cpu, *arrays)
        np.testing.assert_allclose(found, expected, rtol=4 * info.eps, atol=0)
        assert (np.signbit(found) == np.signbit(expected))[~np.isnan(expected)].all()


def normal_cdf(x):
    return x if np.isnan(x) else float(mpmath.ncdf(np.clip(x, -50, 50)))


def log_gamma(x):
    if np.isinf(x) or (x <= 0 and x == np.floor(x)):
        return np.inf
    return float(mpmath.loggamma(x).real)


@both_types
@pytest.mark.parametrize("order", [0, 1, 2, 3, 7])
def test_polygamma(order, scalar):
    x = np.array([1e-3, 0.3, 1, 2.5, 14.9, 40, 1e4, -1e-3, -0.25, -3.7, -100.1], dtype_of(scalar))
    expected = [float(mpmath.polygamma(order, value)) for value in x.tolist()]
    found = apply("polygamma", scalar, "host", np.full(len(x), order, np.int32), x)
    np.testing.assert_allclose(found, expected, rtol=50 * np.finfo(x.dtype).eps)


def test_polygamma_at_its_limits():
    x = np.array([0, -2, np.inf, np.nan])
    limits = {
        0: [-np.inf, np.nan, np.inf, np.nan],
        1: [np.inf, np.inf, 0, np.nan],
        -1: [np.nan] * 4,
    }
    for order, expected in limits.items():
        found = apply("polygamma", F64, "host", np.full(len(x), order, np.int32), x)
        np.testing.assert_array_equal(found, expected)


@both_types
@pytest.mark.parametrize("name", mathlib.MAX_ULP)
def test_loops_vectorise(name, scalar):
    for cpu in set(CPUS) - {"sse2"}:
        assert re.search(r"store <\d+ x", str(compiled(name, scalar, cpu, 1).optimised)), cpu


def test_all_definitions_share_a_module():
    everything = itertools.product(mathlib.FUNCTIONS, (F32, F64), [1])
    module = Compiled(mathlib.definitions(everything, False), CPUS["host"], []).optimised
    assert all(function.is_declaration for function in module.functions)
