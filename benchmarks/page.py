"""Puts figures into docs/performance.md, between its markers, and draws its chart."""

import os
import platform
import re
import subprocess
from importlib.metadata import version
from pathlib import Path

DOCS = Path(__file__).parent.parent / "docs"
PAGE = DOCS / "performance.md"
CHART = DOCS / "images" / "performance.png"
MARKS = {"JAX": ("o", "#0072b2"), "PyTorch": ("s", "#d55e00"), "C": ("D", "#555555")}


def with_section(text, name, body):
    start, end = f"<!-- {name} -->", "<!-- end -->"
    before, found, rest = text.partition(start)
    if not found or end not in rest:
        raise ValueError(f"{PAGE.name} needs a line {start} and, after it, a line {end}")
    return f"{before}{start}\n\n{body}\n\n{rest[rest.index(end) :]}"


def write(name, body):
    PAGE.write_text(with_section(PAGE.read_text("utf-8"), name, body), "utf-8")


def hardware():
    cpu = Path("/proc/cpuinfo").read_text()
    model = re.search(r"model name\s*: (.*)", cpu)
    vectors = [name for name in ("avx512f", "avx2", "asimd") if f" {name} " in cpu]
    compiler = subprocess.check_output(["cc", "--version"], text=True).splitlines()[0]
    packages = ", ".join(f"{p} {version(p)}" for p in ("llvmlite", "numpy", "jax", "torch"))
    return (
        f"Measured on {model[1] if model else platform.machine()}"
        f" ({', '.join([f'{len(os.sched_getaffinity(0))} cores', *vectors[:1]])}),"
        f" with a load average of {os.getloadavg()[0]:.1f} at the start.\n"
        f"Python {platform.python_version()}, {packages}; {compiler}."
    )


def draw(results):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 1.5 + 0.3 * len(results)), layout="constrained")
    axes = figure.subplots()
    for side, (marker, colour) in MARKS.items():
        ratios = [t[side] / t["esque"] for t in results.values()]
        axes.scatter(ratios, list(results), marker=marker, color=colour, label=side, zorder=3)
    axes.axvline(1, color="black", linewidth=1.2, label="esque")
    axes.set_xscale("log")
    axes.xaxis.set_major_formatter("{x:g}×")
    axes.set_xlabel(
        "Time for a gradient on one core, against esque's. Right of the line is slower."
    )
    axes.invert_yaxis()
    axes.grid(color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=4, frameon=False)
    figure.savefig(CHART, dpi=130)
