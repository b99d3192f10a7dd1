"""Operations on whole tensors."""

from fuzz.generator import production
from fuzz.typed import DATA, FLOAT, FLOATS, INDEX, NUMBERS


def _wider(g, type):
    axis = g.below(type.rank + 1)
    return axis, type.with_axis(axis, g.dim())


def indices(g, count, below):
    with g.bound(INDEX, below=[count]) as (i,):
        computed = f"tabulate({count}, |{i}| {g.index(below)})"
    return g.pick(computed, f"bit_and({g.input(INDEX.holding('i32').of(count))}, 255) .% ({below})")


@production(NUMBERS, (0, 1, 2), 6)
def reduction(g, type):
    axis, whole = _wider(g, type)
    fold, value = g.pick(*"++++++*-", "max", "min"), g.expr(whole)
    if type.element == FLOAT and fold == "*":
        value = f"cos({value})"
    reduced = f"{fold}/[axis={axis}] ({value})"
    return f"tanh({reduced})" if type.element == FLOAT and fold.isalpha() else reduced


@production(NUMBERS, (0,), 3)
def total(g, type):
    whole = type.of(g.dim(), *g.shape(1))
    return g.pick(f"sum({g.expr(whole)})", f"sum({g.leaf(whole)} .* {g.leaf(whole)})")


@production(DATA, (0, 1, 2), 2)
def indexing(g, type):
    axis, whole = _wider(g, type)
    return f"{g.expr(whole)}[{'.., ' * axis}{g.index(whole.shape[axis])}]"


@production(DATA, (1, 2, 3), 2)
def slicing(g, type):
    axis, spare, start = g.below(type.rank), g.pick("1", "2", "M"), g.name("n")
    dim, first = type.shape[axis], g.pick("0", spare, f"{g.leaf(INDEX)} % ({spare} + 1)")
    whole = g.expr(type.resized(axis, f"{dim}+{spare}"))
    return f"let {start} = {first} in {whole}[{'.., ' * axis}{start}..{start} + {dim}]"


@production(DATA, (1, 2))
def gather(g, type):
    dim = g.dim()
    return f"{g.expr(type.resized(0, dim))}[{indices(g, type.shape[0], dim)}]"


@production(NUMBERS, (1, 2))
def scatter(g, type):
    dim = g.dim()
    places = indices(g, dim, type.shape[0])
    return f"scatter_add({g.expr(type)}, {places}, {g.expr(type.resized(0, dim))})"


@production(NUMBERS, weight=4)
def product(g, type):
    inner, shape = g.dim(), type.shape
    if type.rank == 3:
        left, right = (*shape[:2], inner), (*g.pick((), shape[:1]), inner, shape[2])
    else:
        split = 1 if type.rank == 2 else g.below(type.rank + 1)
        left, right = (*shape[:split], inner), (inner, *shape[split:])
    return f"{g.expr(type.of(*left))} @ {g.expr(type.of(*right))}"


@production(DATA, (2, 3), 3)
def transposition(g, type):
    order = g.random.sample(range(type.rank), type.rank)
    source = type.of(*(type.shape[order.index(axis)] for axis in range(type.rank)))
    return f"transpose({g.expr(source)}, {', '.join(map(str, order))})"


@production(DATA, (1, 2, 3))
def reshaping(g, type):
    flat = ["*".join(f"({dim})" for dim in type.shape)]
    source = g.pick(type.shape[::-1], flat) if type.rank > 1 else (*type.shape, "1")
    return f"reshape({g.expr(type.of(*source))}, {', '.join(type.shape)})"


@production(DATA, (1, 2, 3))
def broadcast(g, type):
    axis = g.below(type.rank)
    return f"broadcast({g.expr(type.without_axis(axis))}, {axis}, {type.shape[axis]})"


@production(DATA, (1, 2, 3), 2)
def joining(g, type):
    dim = type.shape[0]
    if dim in ("1", "2", "3", "4"):
        return f"[{', '.join(g.expr(type.row) for _ in range(int(dim)))}]"
    if "+" in dim and "(" not in dim:
        return "concat({}, {})".format(*(g.expr(type.resized(0, d)) for d in dim.rsplit("+", 1)))
    halves = [f"{g.expr(type)}[({dim})/2..{dim}]", f"{g.expr(type)}[0..({dim})/2]"]
    return g.pick(f"reverse({g.expr(type)})", "concat({}, {})".format(*halves))


@production(NUMBERS, (1, 2), 2)
def library(g, type):
    forms = ["reverse({})", "cumsum({})", "+/[keep] ({})", "max/[keep] ({})", "sort({})"]
    if type.element == FLOAT:
        forms += ["softmax({})", "log_softmax({})", "layer_norm({})"]
    return g.pick(*forms).format(g.expr(type))


@production(NUMBERS, (2,))
def outer(g, type):
    if type.shape[0] == type.shape[1] and g.chance(0.3):
        return f"eye({type.shape[0]}) .* {g.expr(type)}"
    return "outer({}, {})".format(*(g.expr(type.of(dim)) for dim in type.shape))


@production(FLOATS, (0, 1))
def summary(g, type):
    rows = g.expr(type.with_axis(type.rank, g.dim()))
    return g.pick("tanh(logsumexp({}))", "norm({} .+ 0.0137)").format(rows)


@production(NUMBERS, (2, 3))
def convolution(g, type):
    *channels, height, width = type.shape
    p, q, inner = g.pick(1, 2, 3), g.pick(1, 2, 3), [g.dim() for _ in channels]
    if g.chance(0.25) and not channels:
        return f"max_pool2d({g.leaf(type.of(f'2*({height})', f'2*({width})'))})"
    image = g.expr(type.of(*inner, f"{height}+{p - 1}", f"{width}+{q - 1}"))
    return f"conv2d({image}, {g.expr(type.of(*channels, *inner, str(p), str(q)))})"


@production(NUMBERS, (1, 2), 2)
def window(g, type):
    """A correlation, written with affine indices."""
    dim, width, stride, whole = type.shape[0], g.dim(), g.pick(1, 1, 2, 3), g.name()
    source = g.expr(type.resized(0, f"{stride}*({dim})+{width}"))
    with g.bound(INDEX, INDEX, below=[dim, width]) as (i, j):
        at = g.pick(f"{stride} * {i} + {j}", f"{stride} * {i} + {width} - {j}")
        term = f"{whole}[{at}] .* {g.expr(type.row)}"
    rows = f"tabulate({dim}, |{i}| +/[axis=0] tabulate({width}, |{j}| {term}))"
    return f"let {whole} = {source} in {rows}"


@production(NUMBERS, (1, 2), 4)
def stencil(g, type):
    source, whole = g.expr(type), g.name()
    with g.bound(*[INDEX] * type.rank, below=type.shape) as indices:
        terms = [neighbour(g, whole, type, indices) for _ in range(g.pick(1, 2, 3))]
        body = f"{' + '.join(terms)} * {g.expr(type.of())}"
    cells = f"tabulate({', '.join(type.shape)}, |{', '.join(indices)}| {body})"
    return f"let {whole} = {source} in {cells}"


def neighbour(g, whole, type, indices):
    """An element near `indices`, with one of the usual treatments of the edges."""
    axis, by = g.below(type.rank), g.pick(1, 1, 2)
    i, dim = indices[axis], type.shape[axis]
    moved, inside = g.pick((f"{i} - {by}", f"{i} >= {by}"), (f"{i} + {by}", f"{i} + {by} < {dim}"))

    def read(at):
        return f"{whole}[{', '.join([*indices[:axis], at, *indices[axis + 1 :]])}]"

    guarded = f"(if {inside} {{ {read(moved)} }} else {{ {g.pick('0', read(i))} }})"
    wrapped = read(f"({moved} + 2 * ({dim})) % ({dim})")
    return g.pick(guarded, guarded, wrapped, read(f"clamp({moved}, 0, {dim} - 1)"))
