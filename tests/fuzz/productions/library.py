"""The prelude's solvers, random numbers, orderings and layers."""

from fuzz.generator import production
from fuzz.productions.tensors import indices
from fuzz.typed import BOOL, FLOATS, INDEX, NUMBERS, REAL


def _dominant(g, dim):
    """A matrix whose diagonal outweighs the rest, so that solving is stable."""
    return f"(sin({g.expr(REAL.of(dim, dim))}) ./ (({dim} + 1) as f64) .+ 2.0 .* eye({dim}))"


@production(FLOATS, (1, 2), 1.5)
def solver(g, type):
    dim, a = type.shape[0], g.name()
    forms = [
        "solve({a}, {b})",
        "solve(reverse({a}), {b})",  # which needs pivots
        "solve_triangular({a}, {b}, true)",
        "solve_triangular({a}, {b}, false)",
        "solve_triangular(cholesky({a}), {b})",
        "cholesky({a} @ transpose({a})) @ {b}",
    ]
    return f"let {a} = {_dominant(g, dim)} in {g.pick(*forms).format(a=a, b=g.expr(type))}"


@production(FLOATS)
def random_numbers(g, type):
    seed = g.pick("7", g.leaf(INDEX), f"split_seed({g.leaf(INDEX)} as i64, {g.leaf(INDEX)})")
    drawn = f"{g.pick('uniform', 'normal')}({', '.join([seed, *(type.shape or ['1'])])})"
    noise, value = g.name(), g.expr(type)
    used = g.pick(f"{value} .* {noise}", f"select({noise} .< 0.4, 0.0, {value})")
    return f"let {noise}: {type} = {drawn}{'' if type.rank else '[0]'} in {used}"


@production(NUMBERS, (0, 1), 1.5)
def ordering(g, type):
    """The keys are not rounded, so that every build finds the same order."""
    dim = g.dim()
    keys, rows = g.input(type.of(dim)), g.expr(type.with_axis(0, dim))
    if type.rank and g.chance(0.4):
        return f"{g.expr(type)}[argsort({g.input(type)})]"
    return f"{rows}[{g.pick('argmax', 'argmin')}({keys})]"


@production(NUMBERS, (1, 2))
def one_hot(g, type):
    dim = type.shape[-1]
    at = indices(g, type.shape[0], dim) if type.rank == 2 else g.index(dim)
    return f"{g.expr(type)} .* one_hot({at}, {dim})"


@production(FLOATS, (0,), 2)
def loss(g, type):
    batch, classes = g.dim(), g.dim()
    forms = [
        lambda: f"cross_entropy({g.expr(type.of(batch, classes))}, {indices(g, batch, classes)})",
        lambda: f"cross_entropy({g.expr(type.of(classes))}, {g.index(classes)})",
        lambda: f"mean({g.expr(type.of(f'{batch}+1', *g.shape(1)))})",
    ]
    return g.pick(*forms)()


@production(NUMBERS, (3,), 3)
def strided_convolution(g, type):
    (outputs, *plane), inputs = type.shape, g.dim()
    size, stride, padding = g.pick((3, 1, 1), (3, 2, 1), (2, 2, 0), (1, 1, 0), (5, 1, 2), (3, 1, 0))
    spare = size - stride - 2 * padding
    image = g.expr(type.of(inputs, *(f"{stride}*({dim})+{max(spare, 0)}" for dim in plane)))
    filters = g.leaf(type.of(outputs, inputs, str(size), str(size)))
    return f"conv2d({image}, {filters}, {g.leaf(type.of(outputs))}, {stride}, {padding}) as {type}"


@production(NUMBERS, (2, 3))
def pooling(g, type):
    (*channels, height, width), (size, stride) = type.shape, g.pick((2, 2), (3, 2), (2, 1), (3, 3))
    plane = (f"{stride}*({dim})+{size - stride}" for dim in (height, width))
    image = g.pick("{}", "relu({})").format(g.input(type.of(*channels, *plane)))
    return f"max_pool2d({image}, {size}, {stride}) as {type}"


@production(NUMBERS)
def filled(g, type):
    ones = f"ones({', '.join(type.shape)})" if type.rank else "1"
    return f"{g.pick(ones, f'zeros_like({g.leaf(type)})')} .+ {g.expr(type)}"


@production([BOOL])
def classification(g, type):
    return f"{g.pick('is_nan', 'is_finite')}(sqrt({g.input(type.holding('f64'))}))"
