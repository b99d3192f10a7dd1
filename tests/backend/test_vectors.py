"""Vector loops against the interpreter, at every length around the widths, for several CPUs."""

import numpy as np
import pytest

from esque.base.dims import Dim
from esque.base.scalars import F32, I64
from esque.ir import interpret
from esque.ir.builder import Builder
from esque.ir.low import For, Load, Store, Vectorization
from esque.ir.nodes import Function
from esque.ir.values import Tensor, Var, const, size
from esque.ir.walk import instrs_in
from esque.runtime import jit, machine
from esque.targets.target import Target
from support.native import loop_form, planned
from support.programs import flat_arguments

# The result type and the body of `f(x: f32[N], k: i32[N], m: f64[N, 3])`.
BODIES = {
    "reductions": ("(f32, f32, i32, f64)", "(+/x, max/x, min/k, */(m[.., 0] .* 0.01 .+ 1.0))"),
    "mixed types": ("(bool[N], u8[N], f64[N])", "(x .> 0.0, k as u8, (k as f64) .* m[.., 2])"),
    "math": ("f32[N]", "tanh(x) .+ exp(x) .* sin(x) .+ atan2(x, 2.0)"),
    "integers": ("i32[N]", "shift_left(k, 3) ./ 7 .+ k .% 3 .+ sign(k) .+ (x .* 1e10) as i32"),
    "backwards": ("f32[N]", "reverse(x) .- x"),
    "stencil": (
        "f32[N]",
        "tabulate(N, |i| if i == 0 { x[0] } else if i < N - 1 { x[i+1] - x[i-1] } else { 0.0 })",
    ),
    "an expensive branch": ("f32", "+/map(x, |v| if v > 1.0 { log(v) + exp(x[0]) } else { v })"),
    "inner loop": ("f32[N]", "map(x, |t| fold(0.0, |s, c| 0.5 * s * sin(t) + c, x))"),
    "saved steps": (
        "f32[N]",
        "grad(|c| +/map(x, |t| fold(0.0, |s, v| 0.5 * sin(s * t) + v, c)), x)",
    ),
}
LENGTHS = [0, 1, 2, 3, 7, 8, 9, 15, 16, 17, 33, 64, 71]


def check(name, length, lengths):
    result, body = BODIES[name]
    source = f"(x: f32[N], k: i32[N], m: f64[N, 3]) -> {result} = {body}"
    entry = loop_form(f"const N = {length}\nfn f{source}" if length else f"fn f[N]{source}", "f")
    native, chance = jit.load(entry), np.random.default_rng(0)
    for n in lengths:
        args = [chance.normal(size=n), chance.integers(n or 1, size=n), chance.normal(size=(n, 3))]
        flat = flat_arguments(entry, args)
        for found, expected in zip(native.call(flat), interpret.run(entry, flat), strict=True):
            np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-4)
        assert native.usage(flat).leaked == 0
    return entry


@pytest.mark.parametrize("name", BODIES)
def test_any_length(name):
    loops = [i.op for i in instrs_in(check(name, None, LENGTHS).body.instrs)]
    assert any(op.vector for op in loops if isinstance(op, For))


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize("length", [14, 65])
def test_known_lengths(name, length):
    check(name, length, [length])


@pytest.mark.parametrize("name", BODIES)
@pytest.mark.parametrize(("cpu", "features"), [("x86-64", ""), ("x86-64-v3", "+avx2,+fma")])
def test_narrower_vectors(name, cpu, features, monkeypatch):
    host = machine.host()
    if host.vector_bits < 256 or not host.is_x86:
        pytest.skip("this CPU cannot run that code")
    monkeypatch.setattr(machine, "host", lambda: Target.of_cpu(host.triple, cpu, features))
    check(name, None, [0, 3, 8, 37])


@pytest.mark.parametrize("stride", [-5, -3, -1, 0, 1, 2, 4, 5, "a parameter", "looked up"])
def test_loads_and_stores_at_any_stride(stride):
    """`a[place(i)] += x[place(i)]`."""
    b, cells = Builder(), (Dim.constant(400),)
    n, step, i = (Var(name, I64) for name in ("n", "step", "i"))
    a, x, state = (Var(name, Tensor(F32, cells)) for name in ("a", "x", "state"))
    table = Var("table", Tensor(I64, cells))

    def body(*_):
        by = stride if isinstance(stride, int) else Dim.of(step)
        place = b.one(Load(), table, i) if stride == "looked up" else size(Dim.of(i) * by + 200)
        return [b.one(Store(add=True), state, b.one(Load(), x, place), place)]

    def loop(*_):
        op = For(roles=("add",), vector=Vectorization(8))
        return b.emit(op, [const(0, I64), n, a], [b.block([i, state], body)])

    entry = Function("f", (n, step, a, x, table), (a.type,))
    entry.body = b.block(entry.params, loop)
    native, order = jit.load(planned(entry)), np.random.default_rng(0).permutation(400)
    for count in (0, 1, 16, 37):
        args = [count, 3, np.ones(400), np.arange(400), order]
        np.testing.assert_array_equal(native.call(args), interpret.run(entry, args))
