"""Loop nests of the kinds that numerical code has, which the optimiser rearranges most."""

from fuzz.generator import production
from fuzz.marks import marked
from fuzz.productions.kernels import loops
from fuzz.typed import FLOATS, INDEX, NUMBERS


def _factor(g, tensors, indices):
    """An element of a new tensor, with an axis for each of these (index, size) in any order."""
    dims, picks = [], []
    for i, dim in g.random.sample(indices, len(indices)):
        j, other = g.pick(*g.indices)
        bent = [(f"{dim} - 1 - {i}", dim), (f"{i} + 1", f"{dim}+2"), (f"2 * {i}", f"2*({dim})")]
        bent += [(f"{i} + {j}", f"{dim}+{other}"), (g.index(dim), dim)]
        pick, size = g.pick(*bent) if g.chance(0.25) else (i, dim)
        picks, dims = [*picks, pick], [*dims, size]
    tensors.append((g.name(), dims))
    read = tensors[-1][0] + (f"[{', '.join(picks)}]" if picks else "")
    return g.pick(*[read] * 5, f"abs({read})", f"({read} + 1)")


def _term(g, tensors, scalar, kept, summed):
    """A product of two factors, of which at least one has each kept index."""
    sides = [g.pick(0, 1, k % 2, k % 2, k % 2, 2) for k in range(len(kept))]
    factors = [
        _factor(g, tensors, [i for i, s in zip(kept, sides) if s in (side, 2)] + summed)
        for side in (0, 1)
    ]
    return " * ".join(factors + [g.leaf(scalar)] * g.chance(0.2))


def _with_tensors(g, type, tensors, body):
    g.fuel -= len(tensors)
    lets = "".join(f"let {name} = {g.expr(type.of(*dims))}; " for name, dims in tensors)
    return f"{{ {lets}{body} }}"


@production(NUMBERS, (1, 2, 3), 3)
def contraction(g, type):
    tensors, inner = [], [g.dim() for _ in range(g.pick(1, 1, 2))]
    dims = [*type.shape, *inner]
    with g.bound(*[INDEX] * len(dims), below=dims) as names:
        pairs = list(zip(names, dims))
        kept, summed = pairs[: type.rank], pairs[type.rank :]
        body = _term(g, tensors, type.of(), kept, summed)
    for i, dim in summed:
        body = f"+/tabulate({dim}, |{i}| {body})"
    with g.bound(*[INDEX] * type.rank, below=type.shape) as aliases:
        lets = "".join(f"let {alias} = {i}; " for alias, (i, _) in zip(aliases, kept))
        body = f"{{ {lets}({body}) {g.pick('+', '*')} {g.expr(type.of())} }}"
    for i, dim in reversed(kept):
        body = f"tabulate({dim}, |{i}| {body})"
    return _with_tensors(g, type, tensors, body)


@production(NUMBERS, (1, 2, 3), 3)
def accumulation(g, type):
    """A contraction written with `+=`, its loops in any order."""
    tensors, out, dims = [], g.name(), [*type.shape, g.dim()]
    order = g.random.sample(range(len(dims)), len(dims))

    def body():
        pairs = [g.indices[order.index(axis) - len(dims)] for axis in range(len(dims))]
        cell = f"{out}[{', '.join(i for i, _ in pairs[:-1])}]"
        terms = [_term(g, tensors, type.of(), pairs[:-1], pairs[-1:]) for _ in range(g.pick(1, 2))]
        lines = [f"{cell} {g.pick('+=', '+=', '-=')} {term}; " for term in terms]
        return "".join(marked("statement", "", line) for line in lines)

    start = g.pick(g.leaf(type), f"zeros({', '.join(type.shape)})")
    nest = loops(g, [dims[axis] for axis in order], body)
    return _with_tensors(g, type, tensors, f"let mut {out}: {type} = {start}; {nest}; {out}")


@production(NUMBERS, (1, 2), 2)
def all_pairs(g, type):
    """Each pair of points acts on one of the two, or on both."""
    dim, out = type.shape[0], g.name()
    points = type.of(dim, g.pick("2", "3", *type.shape[1:]))
    source = g.expr(points)

    def body():
        (i, _), (j, _) = g.indices[-2:]
        with g.bound(points.row, type.of(), type.row) as (d, r, push):
            g.scope = g.scope[:-1]
            along = d if points.row == type.row else "1"
            lines = f"let {d} = {p}[{i}] .- {p}[{j}]; let {r} = +/({d} .* {d}); "
            lines += f"let {push} = {r} .* {g.expr(type.row)} .* {along}; {out}[{i}] .+= {push}; "
        return lines + marked("statement", "", g.pick("", f"{out}[{j}] .-= {push}; "))

    with g.bound(points) as (p,):
        nest = loops(g, [dim, dim], body)
    zeros = f"zeros({', '.join(type.shape)})"
    return f"{{ let {p} = {source}; let mut {out}: {type} = {zeros}; {nest}; {out} }}"


@production(NUMBERS, (1,), 2)
def nearest(g, type):
    """For each point, a summary of its distances to some centres."""
    row, a, b = type.of(g.dim()), g.name(), g.name()
    points, centres = g.expr(row.with_axis(0, type.shape[0])), g.expr(row.with_axis(0, g.dim()))
    gap = g.pick(f"+/(({a} .- {b}) .* ({a} .- {b}))", f"{a} @ {b}", f"+/abs({a} .- {b})")
    folds = ["min/", "max/", "+/", *["logsumexp"] * (type.element == "f64")]
    return f"map({points}, |{a}| clamp({g.pick(*folds)}(map({centres}, |{b}| {gap})), 0, 99))"


@production(FLOATS, (1, 2), 2)
def recurrence(g, type):
    """The same matrix at every step."""
    width, w, steps = type.shape[-1], g.name(), g.pick(type.shape[0], g.dim())
    state, matrix = type.of(width), g.expr(type.of(width, width))
    with g.bound(state, state) as (h, x):
        mixed = g.pick(f"{w} @ {h}", f"{h} @ {w}", f"{w} @ {x} .+ {h}", f"{w} @ ({h} .* {x})")
        step = f"|{h}, {x}| tanh(0.3 .* ({mixed}) .+ {g.expr(state)})"
    name, steps = ("scan", type.shape[0]) if type.rank == 2 else ("fold", steps)
    rows = g.expr(state.with_axis(0, steps))
    return f"let {w} = {matrix} in {name}({g.leaf(state)}, {step}, {rows})"


@production(NUMBERS, (1, 2), 5)
def stages(g, type):
    """Sibling loops of one length, which read each other's rows in and out of step."""
    outer, lets, dim = g.scope, "", type.shape[0]
    for _ in range(g.pick(2, 3, 4)):
        g.fuel -= 1
        earlier = [name for name, _ in g.scope[len(outer) :]]
        value = _stage(g, type, earlier) if earlier else g.expr(type)
        g.scope = [*g.scope, (g.name(), type)]
        lets += f"let {g.scope[-1][0]} = {marked(type, g.pick(*earlier or [value]), value)}; "
    names = [name for name, _ in g.scope[len(outer) :]]
    g.scope, other = outer, g.pick(*names)
    extra = g.pick(other, other, f"sum({other})", f"{other}[{g.index(dim)}]")
    return f"{{ {lets}{names[-1]} .+ {extra} }}"


def _stage(g, type, earlier):
    dim, out = type.shape[0], g.name()
    with g.bound(INDEX, below=[dim]) as (i,):
        near = g.pick(i, i, f"{dim} - 1 - {i}", f"max({i} - 1, 0)", f"({i} + 1) % ({dim})")
        row = f"{earlier[-1]}[{near}] .* {g.leaf(type.row)} .+ {g.pick(*earlier)}[{i}]"
        row = f"sin({row})" if type.element == "f64" and g.chance(0.6) else row
        written = f"{out}[{g.index(dim)}] {g.pick('=', '.+=')} {row}"
    steps = g.pick(f"0..{dim}", f"0..{dim}", f"reverse(0..{dim})")
    return g.pick(
        f"tabulate({dim}, |{i}| {row})",
        f"scan({g.leaf(type.row)}, |{out}, {i}| {out} ./ 2 .+ {row}, 0..{dim})",
        f"{{ let mut {out} = {g.pick(*earlier)}; for {i} in {steps} {{ {written} }}; {out} }}",
    )
