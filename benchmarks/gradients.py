"""Each workload's gradient against JAX, PyTorch, C and its own function."""

import sys
from statistics import geometric_mean, median

from measure import best_times
from tables import Target, duration, table, times, verdicts, worst
from workloads import check_agreement

# These take little longer than a call from Python, so they are left out of every average.
CALLS = ("dot, 8", "dot, 1,000")


def checked_calls(case, with_c=True):
    """A call of the gradient for each side, once all are seen to agree."""
    import peers.with_c
    import peers.with_jax
    import peers.with_torch

    others = {"JAX": peers.with_jax, "PyTorch": peers.with_torch}
    if with_c:
        others["C"] = peers.with_c
    ours, calls = case.esque_call(), {side: peer.prepare(case) for side, peer in others.items()}
    for side, call in calls.items():
        check_agreement(f"{case}, esque against {side}", ours(), call())
    return {"esque": ours} | calls


def measure(cases, with_c):
    results = {}
    for case in cases:
        print(f"timing {case}", file=sys.stderr, flush=True)
        calls = checked_calls(case, with_c) | {"function": case.esque_call("objective")}
        calls["function"]()
        results[str(case)] = best_times(calls)
    return results


def speedups(results):
    return {name: min(t["JAX"], t["PyTorch"]) / t["esque"] for name, t in results.items()}


def ratios(results, above, below):
    return {name: t[above] / t[below] for name, t in results.items()}


def computing(values):
    return {name: value for name, value in values.items() if name not in CALLS}


def comparison(results, sides, columns):
    def row(name):
        spans = (duration(results[name][side]) for side in sides)
        return [name, *spans, *(times(column[name]) for column in columns.values())]

    def summary(name, average):
        figures = (average(computing(column).values()) for column in columns.values())
        return [f"**{name}**", *[""] * len(sides), *map(times, figures)]

    averages = {"geometric mean": geometric_mean, "median": median, "least": min, "most": max}
    rows = [*map(row, computing(results)), *(summary(*each) for each in averages.items())]
    figures = table(["Workload", *sides, *columns], rows)
    calls = [row(name) for name in CALLS if name in results]
    return f"{figures}\n\n{table(['Call overhead', *sides, *columns], calls)}" if calls else figures


def speed_targets(results):
    speedup = speedups(computing(results))
    slowdown = {name: 1 / ratio for name, ratio in speedup.items()}
    yield Target("Speed-up, geometric mean", geometric_mean(speedup.values()), at_least=2)
    yield worst("Time against the faster of JAX and PyTorch", slowdown, at_most=1.15)


def one_core_report(results):
    floor, own = ratios(results, "esque", "C"), ratios(results, "esque", "function")
    columns = {"Speed-up": speedups(results), "Time ÷ C": floor, "Time ÷ function": own}
    mean_floor = geometric_mean(computing(floor).values())
    targets = [
        *speed_targets(results),
        Target("Time against C, geometric mean", mean_floor, at_most=1.5),
        worst("Time against its own function", own, at_most=4),
    ]
    if call := ratios(results, "JAX", "esque").get("dot, 8"):
        targets.append(Target("JAX's call on 8 elements against esque's", call, at_least=10))
    return comparison(results, ["esque", "JAX", "PyTorch", "C"], columns), verdicts(*targets)


def two_core_report(results):
    figures = comparison(results, ["esque", "JAX", "PyTorch"], {"Speed-up": speedups(results)})
    return figures, verdicts(*speed_targets(results))
