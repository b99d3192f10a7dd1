"""Fit a damped oscillation to noisy samples with SciPy's trust-region Newton method.

python examples/interop/scipy_fit.py [PLOT.png]
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from scipy.optimize import minimize

import esque

model = esque.load(Path(__file__).with_name("decay.esq"))

TRUTH = np.array([2.0, 0.35, 3.0, 0.6])
START = np.array([1.0, 0.5, 2.7, 0.0])


def samples():
    t = np.linspace(0, 8, 160)
    return t, model.curve(TRUTH, t) + np.random.default_rng(0).normal(0, 0.1, t.size)


def fit(t, y):
    return minimize(
        model.loss_and_gradient,
        START,
        args=(t, y),
        jac=True,
        hessp=model.hessian_product,
        method="trust-ncg",
        options={"gtol": 1e-8},
    )


def plot(t, y, p, path):
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(t, y, ".", color="0.55", label="samples")
    axes.plot(t, model.curve(START, t), "--", color="tab:orange", label="first guess")
    axes.plot(t, model.curve(p, t), color="tab:blue", label="fit")
    axes.set(xlabel="time", ylabel="displacement", title="A damped oscillation, fitted")
    axes.legend()
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    t, y = samples()
    result = fit(t, y)
    path = sys.argv[1] if len(sys.argv) > 1 else "fit.png"
    plot(t, y, result.x, path)
    print(f"{result.nit} Newton steps found {result.x.round(3)}; the samples came from {TRUTH}")
    print(f"wrote {path}")
