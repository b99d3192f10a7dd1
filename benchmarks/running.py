"""The other run-time targets: matrix products, threads and checkpoints."""

import os
import subprocess
import sys
import tempfile
from functools import partial

import numpy as np

import esque
from measure import best_times, isolated, peak_megabytes
from tables import Target, duration, table, times, verdicts, worst
from workloads import LARGEST, Case, Random, check_agreement

PRODUCTS = """
fn plain[T: Float, M, K, N](a: T[M, K], b: T[K, N]) -> T[M, N] = a @ b
fn left[T: Float, M, K, N](a: T[K, M], b: T[K, N]) -> T[M, N] = transpose(a) @ b
fn right[T: Float, M, K, N](a: T[M, K], b: T[N, K]) -> T[M, N] = a @ transpose(b)
"""
SHAPES = [(n, n, n) for n in (64, 128, 256, 512, 1024)] + [(67, 93, 75), (509, 771, 333)]


def product_speeds(m, k, n):
    module, r, speeds = esque.compile(PRODUCTS), Random(), {}
    for make in (r.f32, r.f64):
        a, b = make(m, k), make(k, n)
        at, bt = a.T.copy(), b.T.copy()
        forms = {
            "AB": (partial(module.plain, a, b), partial(np.matmul, a, b)),
            "AᵀB": (partial(module.left, at, b), partial(np.matmul, at.T, b)),
            "ABᵀ": (partial(module.right, a, bt), partial(np.matmul, a, bt.T)),
        }
        for form, (ours, theirs) in forms.items():
            check_agreement(f"{form} at {m, k, n}", ours(), theirs())
            best = best_times({"esque": ours, "NumPy": theirs}, turn=0.02)
            speeds[f"{make.__name__} {form}"] = best["NumPy"] / best["esque"]
    return speeds


def all_product_speeds():
    return {"×".join(map(str, shape)): product_speeds(*shape) for shape in SHAPES}


def products():
    results = isolated(all_product_speeds)
    rows = [[shape, *map(times, row.values())] for shape, row in results.items()]
    each = {f"{form}, {shape}": x for shape, row in results.items() for form, x in row.items()}
    return (
        table(["M×K×N", *next(iter(results.values()))], rows),
        verdicts(worst("Speed against OpenBLAS", each, at_least=0.85)),
    )


LARGE = [
    Case("mlp", LARGEST["mlp"].sizes | {"B": 2048}, "batch 2,048"),
    LARGEST["gmm"],
    LARGEST["kmeans"],
]
SMALL = [
    Case("dot", {"N": 1000}, "1,000"),
    Case("mlp", {"B": 16, "IN": 64, "H": 32, "OUT": 10}, "64-32-10, batch 16"),
    Case("gmm", {"N": 50, "K": 5, "D": 4}, "n 50"),
    Case("kmeans", {"K": 10, "N": 200, "D": 8}, "n 200"),
]


def gradient_times(cases):
    calls = {str(case): case.esque_call() for case in cases}
    for call in calls.values():
        call()
    return best_times(calls, turn=0.03)


def threads():
    runs = {"1": [], "2": []}
    for count in [*runs] * 3:
        runs[count].append(
            isolated(gradient_times, LARGE + SMALL, cores=2, ESQUE_NUM_THREADS=count)
        )
    one, two = ({name: min(t[name] for t in each) for name in each[0]} for each in runs.values())
    gain = {name: one[name] / two[name] for name in one}
    rows = [[name, duration(one[name]), duration(two[name]), times(gain[name])] for name in one]
    large, small = ({str(case): gain[str(case)] for case in cases} for cases in (LARGE, SMALL))
    return table(["Workload", "One thread", "Two threads", "Speed-up"], rows), verdicts(
        worst("Large inputs", large, at_least=1.6), worst("Small inputs", small, at_least=0.95)
    )


# Euler's method for y' = -y², whose solution at time 2 is x / (1 + 2x).
LONG_LOOP = """
fn objective[N](x: f32[N], steps: i32) -> f32 {
    let h = 2.0 / (steps as f32)
    +/iterate_until(x, |y| y .- h .* y .* y, |y| y[0] < 0.0, steps)
}

@grad(x)
fn gradient[N](x: f32[N], steps: i32) -> f32[N] = objective(x, steps)
"""


def long_loop():
    module, x = esque.compile(LONG_LOOP), np.linspace(0.5, 1.5, 1000, dtype=np.float32)
    calls = {name: partial(getattr(module, name), x, 10**6) for name in ("objective", "gradient")}
    # A million roundings in f32 leave about this much error.
    np.testing.assert_allclose(calls["objective"](), (x / (1 + 2 * x)).sum(), rtol=0.01)
    np.testing.assert_allclose(calls["gradient"](), (1 + 2 * x) ** -2, rtol=0.01)
    return best_times(calls)


def long_loop_peak():
    """In a script such as a user would write, which compiles from cold and loads no harness."""
    script = f"""
import esque, numpy
x = numpy.linspace(0.5, 1.5, 1000, dtype="float32")
esque.compile({LONG_LOOP!r}).gradient(x, 10**6)
print(open("/proc/self/status").read())
"""
    with tempfile.TemporaryDirectory() as cache:
        environment = os.environ | {"ESQUE_CACHE_DIR": cache}
        status = subprocess.check_output([sys.executable, "-c", script], env=environment, text=True)
    return peak_megabytes(status)


def checkpoints():
    best, peak = isolated(long_loop), long_loop_peak()
    forward, gradient = best["objective"], best["gradient"]
    what = f"The gradient ({duration(gradient)}) against the forward run ({duration(forward)})"
    return [
        verdicts(
            Target("Peak memory of the process, compiler included", peak, at_most=150, unit=" MB"),
            Target(what, gradient / forward, at_most=6),
        )
    ]
