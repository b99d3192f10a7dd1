"""Bindings, branches and the functional loops."""

from fuzz.generator import production
from fuzz.typed import ANYTHING, CONDITION, DATA, INDEX, NUMBERS


@production(ANYTHING, weight=3)
def let(g, type):
    bound = g.type()
    value = g.expr(bound)
    with g.bound(bound, closure=False) as (name,):
        return f"let {name} = {value} in {g.expr(type)}"


@production(NUMBERS, weight=4)
def sharing(g, type):
    """A value with several readers."""
    bound = g.pick(type, type.of(*g.shape()))
    value = g.expr(bound)
    with g.bound(bound, closure=False) as (name,):
        use = name if bound == type else f"sum({name})"
        return f"let {name} = {value} in {g.expr(type)} {g.pick('.+', '.*')} {use}"


@production(ANYTHING, weight=3)
def branch(g, type):
    return f"if {g.expr(CONDITION)} {{ {g.expr(type)} }} else {{ {g.expr(type)} }}"


@production(DATA)
def match_integer(g, type):
    arms = f"0 => {g.expr(type)}, n if n > 2 => {g.expr(type)}, _ => {g.expr(type)}"
    return f"match {g.expr(INDEX)} {{ {arms} }}"


@production(DATA, (1, 2, 3), 7)
def tabulate(g, type):
    return f"tabulate({type.shape[0]}, {g.lambda_([INDEX], type.row, type.shape[:1])})"


@production(DATA, (1, 2, 3), 3)
def map_rows(g, type):
    rows = [g.type(1) for _ in range(g.pick(1, 1, 2))]
    wholes = ", ".join(g.expr(row.with_axis(0, type.shape[0])) for row in rows)
    return f"map({wholes}, {g.lambda_(rows, type.row)})"


def _folding(g, name, state, dim):
    row = g.type(1)
    start, step = g.expr(state), g.lambda_([state, row], state)
    return f"{name}({start}, {step}, {g.expr(row.with_axis(0, dim))})"


@production(DATA, (1, 2), 2)
def scan(g, type):
    return _folding(g, "scan", type.row, type.shape[0])


@production(DATA, (0, 1, 2), 2)
def fold(g, type):
    return _folding(g, "fold", type, g.dim())


@production(DATA, (1, 2), 2)
def scan_with(g, type):
    state = g.pick(g.type(), type.row)
    start = g.expr(state)
    with g.bound(INDEX, state, below=type.shape[:1]) as (i, before):
        step = f"|{before}, {i}| ({g.step(state, before)}, {g.expr(type.row)})"
    return f"scan_with({start}, {step}, 0..{type.shape[0]}).1"


@production(DATA, weight=2)
def iterate(g, type):
    other = g.pick(g.type(1), type)
    start = f"({g.expr(type)}, {g.expr(other)})"
    if other == type and g.chance(0.4):
        start = "(let {0} = {1} in ({0}, {0}))".format(g.name(), g.expr(type))
    with g.bound(type, other) as (a, b):
        second = a if other == type and g.chance(0.5) else g.step(other, b)
        step = f"|({a}, {b})| ({g.step(type, b if other == type else a)}, {second})"
        if g.chance(0.6):
            return f"iterate({g.count()}, {start}, {step}).0"
        done = f"|({a}, {b})| {g.expr(CONDITION)}"
    g.covered["iterate_until"] += 1
    return f"iterate_until({start}, {step}, {done}, {g.count()}).0"


@production(NUMBERS, (0, 1), 2)
def ragged(g, type):
    n, dim = g.name("n"), g.dim()
    length = f"({g.index(dim)}) as i32"
    if g.chance(0.5):
        rows = f"{g.expr(type.with_axis(0, dim))}[{g.pick(f'0..{n}', f'{n}..{dim}')}]"
    else:
        rows = f"tabulate({n}, {g.lambda_([INDEX], type, [dim])})"
    return f"let {n} = {length} in +/[axis=0] ({rows} .* {g.expr(type)})"
