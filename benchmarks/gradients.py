"""Each workload's gradient against JAX, PyTorch, C and its own function."""

import sys
from statistics import geometric_mean

from measure import best_times
from tables import Target, duration, table, times, verdicts, worst
from workloads import check_agreement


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


def comparison(results, sides, columns):
    rows = [
        [name, *(duration(t[side]) for side in sides), *(times(c[name]) for c in columns.values())]
        for name, t in results.items()
    ]
    means = [times(geometric_mean(column.values())) for column in columns.values()]
    rows.append(["geometric mean", *[""] * len(sides), *means])
    return table(["Workload", *sides, *columns], rows)


def speed_targets(results):
    speedup = speedups(results)
    slowdown = {name: 1 / ratio for name, ratio in speedup.items()}
    yield Target("Speed-up, geometric mean", geometric_mean(speedup.values()), at_least=2)
    yield worst("Time against the faster of JAX and PyTorch", slowdown, at_most=1.15)


def one_core_report(results):
    floor, own = ratios(results, "esque", "C"), ratios(results, "esque", "function")
    columns = {"Speed-up": speedups(results), "Time ÷ C": floor, "Time ÷ function": own}
    targets = [
        *speed_targets(results),
        Target("Time against C, geometric mean", geometric_mean(floor.values()), at_most=1.5),
        worst("Time against its own function", own, at_most=4),
    ]
    if call := ratios(results, "JAX", "esque").get("dot, 8"):
        targets.append(Target("JAX's call on 8 elements against esque's", call, at_least=10))
    return comparison(results, ["esque", "JAX", "PyTorch", "C"], columns), verdicts(*targets)


def two_core_report(results):
    figures = comparison(results, ["esque", "JAX", "PyTorch"], {"Speed-up": speedups(results)})
    return figures, verdicts(*speed_targets(results))
