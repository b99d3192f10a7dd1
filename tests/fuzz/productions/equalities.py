"""Values that are compared with themselves, and so must be rounded alike wherever they are used.

They are so large that a difference in the last bit changes the result beyond any tolerance.
"""

from fuzz.generator import production
from fuzz.typed import FLOATS, LARGE

# Of large inputs. `x` has the result's shape, and `y` broadcasts to it.
_FORMULAS = """{x} .* {y}
{x} .* {y}
{x} .* 1.1e9
{x} .* {y} .+ {y}
{x} .* 1.1e9 .- {y} .* {y}
-({x} .* {y})
{x} .* {x} .* 0.3
{x} .* {x} .* {x} ./ {y}"""
# `v` is the value, `axis` one of its axes, and `w` the same value by another way.
_COMPARISONS = """softmax({v})
exp(log_softmax({v}))
exp({v} .- max/[axis={axis}, keep] {w})
tanh({v} .- min/[axis={axis}, keep] {w})
({v} .== max/[axis={axis}, keep] {w}) as f64
select({v} .> min/[axis={axis}, keep] {w}, 1.0, 0.0)
tanh({v} .- max({w}, 0.0))
tanh({v} .- abs({w}))
tanh({v} .- {w})
({v} .- {w} .== 0.0) as f64
tanh({v} .- {v}[0])
max({v} .- max/[axis={axis}, keep] {w}, -1.0)
((min/[axis={axis}, keep] {w}) .- {v} .== 0.0) as f64
map({v}, |one| +/[axis=0] map({w}, |other| 1.0 ./ (1.0 .+ abs(one .- other))))
tanh({v} .- scan({w}[0], |best, next| max(best, next), {w}))"""


def _large(g, type):
    if type.rank == 2 and g.chance(0.5):
        x, y = (g.input(type.of(dim), LARGE) for dim in type.shape)
        return g.pick(f"outer({x}, {y})", f"map({x}, |row| {y} .* row)", f"outer({x}, {y}) .* 0.3")
    x, y = (g.input(type.of(*type.shape[k:]), LARGE) for k in (0, g.below(type.rank + 1)))
    return g.pick(*_FORMULAS.splitlines()).format(x=x, y=y)


@production(FLOATS, (1, 2), 5)
def self_comparison(g, type):
    v, dim = g.name(), type.shape[0]
    ways = [f"reverse(reverse({v}))", f"tabulate({dim}, |at| {v}[min(at, {dim} - 1)])"]
    w = g.pick(v, v, v, *ways, f"concat({v}, {v})[0..{dim}]")
    compared = g.pick(*_COMPARISONS.splitlines()).format(v=v, w=w, axis=g.below(type.rank))
    return f"let {v} = {_large(g, type)} in (({compared}) as f64) .* {g.expr(type)}"
