"""The rarer ways to say things, each of which the front end treats apart."""

from fuzz.generator import production
from fuzz.typed import CONDITION, DATA, FLOAT, FLOATS, INDEX, NUMBERS, PAIR, REAL, TREE, Type


@production(NUMBERS, (0, 1))
def custom_fold(g, type):
    rows = g.expr(type.with_axis(type.rank, f"{g.dim()}+1"))
    if type.element == FLOAT and g.chance(0.2):
        return f"//(1.0 .+ 0.1 .* sin({rows}))"
    folds = ["add/", "(|a, b| a / 2 + b) / ", "(|a, b| b - a) / 1 / ", "add/3/", "+/[axis=-1] "]
    return f"{g.pick(*folds)}({rows})"


@production(DATA)
def patterns(g, type):
    scrutinee = f"({g.leaf(INDEX)} + 'a', {g.expr(CONDITION)})"
    arms = f"('a', _) => {g.expr(type)}, (0x62, true) => {g.leaf(type)}, (_, _) => {g.expr(type)}"
    return f"match {scrutinee} {{ {arms} }}"


@production(FLOATS, (0, 1))
def destructuring(g, type):
    vector = REAL.of("N")
    pair, tree = g.expr(Type(PAIR)), g.expr(Type(TREE))
    with g.bound(vector, REAL, vector) as (v, by, leaf):
        body = f"{g.expr(type)} .* {by} .+ {v} @ {leaf}"
    arms = f"(Pair({v}, {by}, _), Leaf({leaf})) => {body}, _ => {g.leaf(type)}"
    return f"match ({pair}, {tree}) {{ {arms} }}"


@production(NUMBERS)
def named_lambda(g, type):
    name = g.name("θ")
    function = g.lambda_([type], type)
    return f"{{ let {name} = {function}; /* used /* twice */ */ {name}({g.expr(type)}) |> {name} }}"


@production(FLOATS, (1, 2))
def named_function(g, type):
    g.declare("fn squash[P: Differentiable](p: P) -> P = tanh(p) .* p")
    return f"{g.expr(type)} |> map({g.pick('squash', 'sigmoid', 'std.sin')})"


@production(NUMBERS, (1, 2))
def checked_size(g, type):
    """A size that only the running program can see is the right one."""
    n, dim = g.name("n"), type.shape[0]
    rows = g.pick(f"[0..{n}]", f"[..{n}]", f"[{dim} - {n}..]", f"[1..={n}]")
    whole = type.resized(0, f"{dim}+1") if "=" in rows else type
    return f"let {n} = max({dim}, 0) in {g.expr(whole)}{rows} as {type}"


@production(NUMBERS, (0, 1), prints=False)
def mutual_recursion(g, type):
    g.declare(
        "fn ping[P](f: fn(P) -> P, p: P, n: i32) -> P = if n < 1 { p } else { pong(f, f(p), n) }\n"
        "fn pong[P](f: fn(P) -> P, p: P, n: i32) -> P = f(ping(f, p, n - 2))"
    )
    return f"ping({g.lambda_([type], type)}, {g.expr(type)}, {g.leaf(INDEX)} % 4)"


@production(FLOATS, weight=0.5)
def stop_gradient(g, type):
    return f"stop_gradient({g.expr(type)}) .* {g.expr(type)}"


@production(FLOATS, weight=0.5)
def mixed_precision(g, type):
    return f"sin({g.expr(type)} as double) as f64"
