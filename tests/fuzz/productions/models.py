"""Pieces of models and simulations, as their authors write them."""

from fuzz.generator import production
from fuzz.typed import FLOAT, FLOATS, INDEX, NUMBERS, REAL, TREE, Type

# `A` is [m, k], `B` is [k, n], and the result is [m, n].
_MATRIX_BY_MATRIX = """{A} @ {B}
transpose(transpose({B}) @ transpose({A}))
map({A}, |row| row @ {B})
map({A}, |row| transpose({B}) @ row)
map({A}, |row| map(transpose({B}), |column| dot(row, column)))
transpose(map(transpose({B}), |column| {A} @ column))
tabulate({m}, {n}, |i, j| {A}[i] @ {B}[.., j])
tabulate({m}, {n}, |i, j| fold(0, |t, p| t + {A}[i, p] * {B}[p, j], 0..{k}))
tabulate({m}, |i| +/[axis=0] tabulate({k}, |p| {A}[i, p] .* {B}[p]))
+/[axis=0] map(transpose({A}), {B}, |x, y| outer(x, y))
+/(broadcast({A}, 1, {n}) .* transpose({B}))
fold(zeros({m}, {n}), |t, p| t .+ outer({A}[.., p], {B}[p]), 0..{k})
tabulate({m}, |i| let p = min(i + 1, {k}) in {A}[i, 0..p] @ {B}[0..p])
let p = k % ({k} + 1) in {A}[.., p..{k}] @ {B}[p..{k}]
{{ let mut c = zeros({m}, {n}); for i in 0..{m} {{ \
for p in 0..{k} {{ c[i] .+= {A}[i, p] .* {B}[p] }} }}; c }}
{{ let mut c = zeros({m}, {n}); for j in 0..{n} {{ c[.., j] = {A} @ {B}[.., j] }}; c }}
{{ let mut c = ones({m}, {n}); for i in 0..{m} {{ for j in 0..{n} {{ let mut t = 0; \
for p in 0..{k} {{ t += {A}[i, p] * {B}[p, j] }}; c[i, j] = t }} }}; c }}"""
# `B` is [k], and the result is [m].
_MATRIX_BY_VECTOR = """{A} @ {B}
{B} @ transpose({A})
+/({A} .* {B})
dot({A}, {B})
map({A}, |row| row @ {B})
+/[axis=0] map(transpose({A}), {B}, |column, x| x .* column)
reshape({A} @ reshape({B}, {k}, 1), {m})
tabulate({m}, |i| let p = min(i, {k}) in {A}[i, p..{k}] @ {B}[p..{k}])
{{ let mut c = zeros({m}); for p in 0..{k} {{ c .+= {A}[.., p] .* {B}[p] }}; c }}"""


@production(NUMBERS, (1, 2), 6)
def dense_layer(g, type):
    (m, *n), k, a, b = type.shape, g.dim(), g.name(), g.name()
    left, right = g.expr(type.of(m, k)), g.expr(type.of(k, *n))
    right = f"transpose({a})" if n == [m] and g.chance(0.3) else right
    form = g.pick(*(_MATRIX_BY_MATRIX if n else _MATRIX_BY_VECTOR).splitlines())
    product = form.format(A=a, B=b, m=m, n=n and n[0], k=k)
    endings = ["{}", "{}", f"({{}}) .+ {g.leaf(type.of(type.shape[-1]))}", "2 .* ({})"]
    endings += ["tanh({})", "relu(({}) .+ 0.0137)"] * (type.element == FLOAT)
    return f"{{ let {a} = {left}; let {b} = {right}; {g.pick(*endings).format(product)} }}"


@production(FLOATS, (2, 3), 2)
def attention(g, type):
    (*heads, length, width), keys, depth = type.shape, g.dim(), g.dim()
    q, k = g.expr(type.of(*heads, length, depth)), g.leaf(type.of(*heads, keys, depth))
    scores = f"{q} @ transpose({k}) .* 0.3"
    if g.chance(0.4):
        scores = f"select(tabulate({length}, {keys}, |i, j| j <= i), {scores}, -INF)"
    return f"softmax({scores}) @ {g.expr(type.of(*heads, keys, width))}"


@production(FLOATS, (1, 2), 2)
def gated_cell(g, type):
    """One product makes every gate, and slices take them apart."""
    width, inputs, w = type.shape[-1], g.dim(), g.name()
    steps = type.shape[0] if type.rank == 2 else g.dim()
    state, weights = type.of(width), g.expr(type.of(f"3*({width})", f"{width}+{inputs}"))
    a, b, c = (f"z[{n} * ({width})..{n + 1} * ({width})]" for n in range(3))
    cell = f"let z = {w} @ concat(h, x); let next = sigmoid({a}) .* c .+ tanh({b})"
    step = f"|(h, c), x| {{ {cell}; (sigmoid({c}) .* tanh(next), next) }}"
    start, rows = f"({g.leaf(state)}, zeros({width}))", g.expr(type.of(steps, inputs))
    loop = "scan" if type.rank == 2 else "fold"
    return f"let {w} = {weights} in {loop}({start}, {step}, {rows}).{g.pick(0, 0, 1)}"


@production(FLOATS, (0, 1), 2)
def tree_network(g, type):
    """Each node of a tree multiplies by the same matrices."""
    g.need(TREE)
    name, vector = g.name("encode"), REAL.of("N")
    g.declare(
        "fn grow[D](v: f64[D], n: i32) -> Tree[D] = if n <= 0 { Leaf(v) } else "
        "{ Node(grow(sin(v), n - 1), +/v, grow(reverse(v), n - 2)) }"
    )

    def body():
        w, wide = g.input(REAL.of("N", "N")), g.input(REAL.of("N", "2*N"))
        mixed = g.pick(f"{wide} @ concat(a, b)", f"{w} @ a .+ b @ {w}", f"{w} @ (a .* b) .* by")
        children = f"let a = {name}[N, M](l$); let b = {name}[N, M](r$)"
        node = f"{{ {children}; tanh(0.3 .* ({mixed}) .+ {g.expr(vector)}) }}"
        return f"match t {{ Leaf(v) => {g.pick('v', f'{w} @ v')}, Node(l, by, r) => {node} }}"

    passed = g.function(name, [("t", Type(TREE))], vector, body)
    tree = g.pick(f"grow({g.expr(vector)}, {g.pick('k', '3', '4')})", g.leaf(Type(TREE)))
    return f"{g.leaf(type.of(*type.shape, 'N'))} @ {name}[N, M]({tree}{passed})"


@production(NUMBERS, (2,), 3)
def nested_scans(g, type):
    """A table in which each cell depends on the one before and the one above."""
    rows, start = g.expr(type), g.leaf(type.row)
    with g.bound(type.of(), type.of(), type.of()) as (left, above, here):
        forms = [f"({left} + {above}) / 3", f"{left} / 2 - {above} / 3"]
        forms += [f"min({left}, {above} + 1)", f"max({left} - 1, {above})"]
        cell = f"|{left}, ({above}, {here})| {g.pick(*forms)} + {here} * {g.expr(type.of())}"
    return f"scan({start}, |last, row| scan({g.leaf(type.of())}, {cell}, (last, row)), {rows})"


@production(NUMBERS, (1, 2), 3)
def time_steps(g, type):
    """A stencil written with slices, over a grid with a border."""
    grid, u = type.of(*(f"{dim}+2" for dim in type.shape)), g.name()

    def part(*offsets):
        return f"{u}[{', '.join(f'{at}..{dim} + {at}' for at, dim in zip(offsets, type.shape))}]"

    around = " .+ ".join(part(g.below(3), g.below(3)) for _ in range(g.pick(2, 3, 4)))
    update = f"{part(1, 1)} {g.pick('=', '.+=')} ({around}) ./ 5 .* {g.expr(type)}"
    loop = f"for _ in 0..{g.count()} % 7 {{ {update} }}"
    return f"{{ let mut {u} = {g.expr(grid)}; {loop}; {part(1, 1)} }}"


@production(NUMBERS, (1, 2), 3)
def invariant(g, type):
    """A loop whose body makes a tensor that no step changes, perhaps only in some steps."""
    whole = g.pick(type, type.row, type.with_axis(0, g.dim()))
    value = g.expr(whole)
    with g.bound(INDEX, type.row, whole, below=type.shape[:1]) as (i, state, fixed):
        used = f"{fixed}[{', '.join(map(g.index, whole.shape[: whole.rank - type.row.rank]))}]"
        body = (
            f"{{ let {fixed} = {value}; {g.step(type.row, state)} .+ {used.removesuffix('[]')} }}"
        )
        body = g.pick(body, f"if {i} % 3 == 1 {{ {body} }} else {{ {state} }}")
    return f"scan({g.leaf(type.row)}, |{state}, {i}| {body}, 0..{type.shape[0]})"


@production(NUMBERS, (0, 1, 2), 4)
def ties(g, type):
    """Extremes of numbers that nothing has rounded, so that equal ones are equal in every build."""
    best, dim, axis = g.pick("max", "min"), f"{g.dim()}+1", g.below(type.rank + 1)
    x, rows = g.input(type), type.with_axis(0, dim)
    forms = [
        lambda: f"{best}({x}, {g.input(type.of(*type.shape[g.below(2) :]))})",
        lambda: f"{best}({x}, {f'reverse({x})' if type.rank else x})",
        lambda: f"{best}/[axis={axis}] {g.input(type.with_axis(axis, dim))}",
        lambda: f"{best}/[axis=0] concat({g.input(rows)}, {g.input(rows)})",
        lambda: f"{best}/[axis=0] map({g.input(rows)}, |row| {g.pick('abs(row)', f'row .* {x}')})",
        lambda: f"fold({x}, |a, b| {best}(a, b), {g.input(rows)})",
        lambda: f"clamp({x}, {g.input(type)}, {g.input(type.of())})",
    ]
    return f"({g.pick(*forms)()}) .* {g.expr(type)}"


@production(FLOATS, (0, 1), 2)
def signal_filter(g, type):
    length, width, x, w = (*type.shape, g.dim())[0], g.dim(), g.name(), g.name()
    signal, taps = g.leaf(type.of(f"{length}+{width}")), g.leaf(type.of(width))
    with g.bound(INDEX, below=[length]) as (i,):
        forms = [
            f"dot({x}[{i}..{i} + {width}], {w})",
            f"+/tabulate({width}, |j| {x}[{i} + {width} - j] * {w}[j])",
            f"+/tabulate({width}, |j| {x}[{i} + j] * {x}[{i} + j + 1] * {w}[j] * {x}[{i}])",
        ]
        filtered = f"tabulate({length}, |{i}| sin({g.pick(*forms)} + {g.expr(REAL)}))"
    return f"{{ let {x} = {signal}; let {w} = {taps}; {'+/' * (not type.rank)}{filtered} }}"


@production(FLOATS, (1, 2), 2)
def trajectories(g, type):
    """A batch of recurrences on a tiny state."""
    batch, steps = (*type.shape, g.dim())[:2]
    starts, pushes = g.leaf(type.of(batch, "2")), g.expr(type.of(batch, steps))
    with g.bound(REAL.of("2"), REAL) as (p, u):
        force = g.pick(f"sin({p}[0])", f"tanh({g.expr(REAL)})")
        step = f"|{p}, {u}| [{p}[0] + 0.1 * {p}[1], 0.9 * {p}[1] + 0.1 * ({u} - {force})]"
    path = f"scan(start, {step}, us)[.., {g.pick(0, 1)}]"
    each = path if type.rank == 2 else f"+/fold(start, {step}, us)"
    return f"map({starts}, {pushes}, |start, us| {each})"
