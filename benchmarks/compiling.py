"""The targets for compile time: first calls, `esque check`, and growth with a program's size."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import esque
from measure import best_times, import_compiler, isolated, seconds, time_and_memory
from tables import Target, duration, figure, table, times, verdicts, worst
from workloads import LARGEST, PROGRAMS

# "About ten times", with room for the processor's caches.
LINEAR = 13


def esque_first_call(case):
    import_compiler()
    inputs, modules = case.inputs(), []
    loading = seconds(lambda: modules.append(case.load()))
    arguments = case.arguments(modules[0], inputs)
    return loading + seconds(lambda: modules[0].gradient(*arguments))


def jax_first_call(case):
    from peers import with_jax

    return seconds(with_jax.prepare(case))


def first_calls():
    rows, cold_ratios, warm_ratios = [], {}, {}
    for name, case in LARGEST.items():
        with tempfile.TemporaryDirectory() as cache:
            first = partial(isolated, esque_first_call, case, cores=2, ESQUE_CACHE_DIR=cache)
            cold, warm = first(), first()
        jax = isolated(jax_first_call, case, cores=2)
        cold_ratios[name], warm_ratios[name] = cold / jax, jax / warm
        rows.append([case, *map(duration, (cold, warm, jax)), times(cold / jax), times(jax / warm)])
    heads = ["Workload", "Cold cache", "Warm cache", "JAX", "Cold ÷ JAX", "JAX ÷ warm"]
    return table(heads, rows), verdicts(
        worst("Cold against JAX", cold_ratios, at_most=1),
        worst("JAX against warm", warm_ratios, at_least=5),
    )


def check():
    source = PROGRAMS / "mlp.esq"
    command = [Path(sys.executable).with_name("esque"), "check", source]
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode; a clone may not.
        environment = os.environ | {"PYTHONPYCACHEPREFIX": folder, "PYTHONDONTWRITEBYTECODE": ""}
        run = partial(subprocess.run, command, env=environment, check=True, capture_output=True)
        best = best_times({"check": run}, turn=0.3)["check"]
    what = f"`esque check` on {len(source.read_text().splitlines())} lines, whole process"
    return [verdicts(Target(what, best, at_most=0.25, unit=" s"))]


LAYER = """
fn layer{n}[N](x: f64[N]) -> f64[N] {{
    let y = tanh(x .* {n}.5 .+ 1.0)
    x .+ y ./ (1.0 + +/(y .* y))
}}
"""


def layered_program(count):
    steps = "".join(f"    let x = layer{n}(x)\n" for n in range(count))
    return (
        "".join(LAYER.format(n=n) for n in range(count))
        + f"fn objective[N](x: f64[N]) -> f64 {{\n{steps}    +/x\n}}\n"
        + "@grad(x)\nfn gradient[N](x: f64[N]) -> f64[N] = objective(x)\n"
    )


def compile_cost(count):
    import_compiler()
    x = np.linspace(-1, 1, 10)
    esque.compile(layered_program(1)).gradient(x)  # leaves out what any first program costs
    return time_and_memory(lambda: esque.compile(layered_program(count)).gradient(x))


def run_cost(name, dimension, size):
    tiny, case = (LARGEST[name].resized(**{dimension: n}) for n in (2, size))
    module = case.load()
    module.gradient(*tiny.arguments(module, tiny.inputs()))  # compiles it for all sizes
    call = partial(module.gradient, *case.arguments(module, case.inputs()))
    _, memory = time_and_memory(call)
    return best_times({"gradient": call})["gradient"], memory


def scaling():
    costs = {
        "compiling a gradient, {:,} functions": (compile_cost, 10),
        "running lstm, {:,} steps": (partial(run_cost, "lstm", "T"), 4096),
        "running tree, {:,} leaves": (partial(run_cost, "tree", "N"), 10_000),
    }
    rows, time_ratios, memory_ratios = [], {}, {}
    for label, (cost, size) in costs.items():
        what = label.format(size)
        (time, memory), (more_time, more_memory) = isolated(cost, size), isolated(cost, 10 * size)
        time_ratios[what], memory_ratios[what] = more_time / time, more_memory / memory
        megabytes = (f"{figure(each)} MB" for each in (memory, more_memory))
        rows.append([what, duration(time), duration(more_time), *megabytes])
    return table(["What", "Time", "At ten times", "Memory", "At ten times"], rows), verdicts(
        worst("Growth in time", time_ratios, at_most=LINEAR),
        worst("Growth in memory", memory_ratios, at_most=LINEAR),
    )
