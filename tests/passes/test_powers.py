"""Constant powers that are taken by multiplying keep the manual's bound, and C's special values."""

import numpy as np
import pytest

from esque.ir.ops import Elementwise
from support.loop_form import Optimized

EXPONENTS = [k / 2 for k in range(-6, 9) if k]


@pytest.mark.parametrize("type", ["f32", "f64"])
def test_within_five_units_in_the_last_place(type):
    powers = ", ".join(f"pow(x, {exponent})" for exponent in EXPONENTS)
    f = Optimized(f"fn f[N](x: {type}[N]) -> {type}[N, 14] = map(x, |x| [{powers}])")
    assert not any(i.op == Elementwise("pow") for i in f.instrs)
    dtype, chance = np.dtype(type.replace("f", "float")), np.random.default_rng(0)
    anything = np.frombuffer(chance.bytes(40_000 * dtype.itemsize), dtype)
    x = np.concatenate(
        [[0, -0.0, np.inf, -np.inf], anything[np.isfinite(anything)], chance.uniform(0, 4, 40_000)]
    ).astype(dtype)
    (found,) = f.native.call([len(x), x])
    with np.errstate(all="ignore"):
        exact = x.astype(np.longdouble)[:, None] ** np.array(EXPONENTS, np.longdouble)
        rounded = exact.astype(dtype)
        near = np.abs(found - exact) <= 5 * np.abs(np.spacing(rounded))
    assert (near | (found == rounded) | (np.isnan(found) & np.isnan(rounded))).all()
    assert not (np.signbit(found) != np.signbit(rounded))[~np.isnan(rounded)].any()
