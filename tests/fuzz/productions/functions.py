"""Calls, generics, derivatives, structs and enums."""

from fuzz.generator import listed, mentioned, production
from fuzz.marks import marked
from fuzz.typed import (
    ANYTHING,
    BAG,
    CONDITION,
    COUNT,
    DATA,
    FLOATS,
    INDEX,
    NUMBERS,
    PAIR,
    REAL,
    RECORDS,
    TREE,
    Type,
)

_HINTS = ["", "", "@noinline ", "@noinline ", "@checkpoint ", "@reassociate "]


@production(ANYTHING, weight=4)
def call(g, type):
    fitting = [helper for helper in g.helpers if helper[0] == type]
    if not fitting or g.chance(0.3):
        name = g.name("helper")
        params = [(g.name("p"), g.pick(type, g.type(), INDEX)) for _ in range(g.pick(1, 2, 3))]
        passed = g.function(name, params, type, lambda: _body(g, type), g.pick(*_HINTS))
        fitting = [(type, name, params, passed)]
        g.helpers += fitting
    _, name, params, passed = g.pick(*fitting)
    ways = [g.expr, g.leaf][: g.pick(1, 2) if type.element in NUMBERS else 1]
    arguments = [", ".join(write(has) for _, has in params) for write in ways]
    return " .* ".join(f"{name}[N, M]({each}{passed})" for each in arguments)


def _body(g, type):
    if g.chance(0.6):
        return g.expr(type)
    g.covered["return"] += 1
    dim = g.pick("1", g.dim())
    with g.bound(INDEX, below=[dim]) as (i,):
        leave = f"for {i} in 0..{dim} {{ if {g.expr(CONDITION)} {{ return {g.expr(type)} }} }}; "
    return marked("statement", "", leave) + g.expr(type)


@production(DATA, (0, 1), 2)
def recursion(g, type):
    name, carried = g.name("recurse"), g.pick(type, g.type())

    def body():
        base = g.expr(type)
        deeper = [f"{name}[N, M]({write(carried)}, n - 1$)" for write in (g.expr, g.leaf)]
        with g.bound(type, type) as (a, b):
            second = g.pick(a, deeper[1], f"iterate(2, {a}, |_| {deeper[1]})")
            rest = f"let {a} = {deeper[0]}; let {b} = {second}; {g.step(type, a)}"
        return f"if n <= 0 {{ {base} }} else {{ {g.pick(rest, rest, deeper[0])} }}"

    passed = g.function(name, [("p", carried), ("n", INDEX)], type, body)
    return f"{name}[N, M]({g.expr(carried)}, {g.leaf(INDEX)} % 3{passed})"


@production(NUMBERS, (0, 1), 2)
def divide_and_conquer(g, type):
    """A recursion over ever shorter tensors."""
    name, rows = g.name("divide"), type.with_axis(0, g.pick("4", "6", "N/64+5"))
    parts = g.pick(("v[0..D/2]", "v[D/2..D]"), ("v[1..D]", "v[0..D-2]"), ("v[0..D-1]", "v[1..D]"))
    scalar = "sin({})" if type.element == "f64" else "{}"
    mixed = scalar.format(g.pick("a .* b .+ v[0]", "a .- b", "max(a, b .+ v[D-1]) .* v[1]"))
    g.declare(
        f"fn {name}[D](v: {type.of('D')}) -> {type.of()} = if D < 2 {{ +/v }} else "
        f"{{ let a = {name}({parts[0]}); let b = {name}({parts[1]}); {mixed} }}"
    )
    if type.rank:
        return f"map(transpose({g.expr(rows)}), |v| {name}(v))"
    return f"{name}({g.expr(rows)})"


@production(DATA, (0, 1, 2), prints=False)
def higher_order(g, type):
    g.declare("fn twice[P](f: fn(P) -> P, p: P) -> P = f(f(p))")
    return f"twice({g.lambda_([type], type)}, {g.expr(type)})"


@production(NUMBERS, (1,))
def generic(g, type):
    g.declare("fn blend[T: Numeric, D](a: T[D], b: T[D]) -> T[D] = a .* reverse(b) .+ (+/a) / 3")
    return f"blend({g.expr(type)}, {g.expr(type)})"


@production(FLOATS, (1,))
def custom_rule(g, type):
    g.declare(
        "fn wave[D](v: f64[D], by: f64) -> f64[D] = sin(v) .* by\n"
        "@custom_vjp(wave)\n"
        "fn wave_back[D](v: f64[D], by: f64, y: f64[D], dy: f64[D]) -> (f64[D], f64) =\n"
        "    (dy .* cos(v) .* by, dy @ sin(v))\n"
        "@custom_jvp(wave)\n"
        "fn wave_ahead[D](v: f64[D], by: f64, dv: f64[D], dby: f64) -> f64[D] =\n"
        "    dv .* cos(v) .* by .+ sin(v) .* dby"
    )
    return f"wave({g.expr(type)}, {g.expr(REAL)})"


@production(FLOATS, (0, 1, 2), 3, prints=False)
def derivative(g, type):
    other = REAL.of(*g.shape(1))
    forms = [
        lambda: f"grad({g.lambda_([type], REAL)}, {g.expr(type)})",
        lambda: f"jvp({g.lambda_([other], type)}, {g.expr(other)}, {g.expr(other)}).1",
        lambda: f"vjp({g.lambda_([type], other)}, {g.expr(type)}, {g.expr(other)}).1",
        lambda: _with_extra(g, type),
        lambda: _by_record(g, type),
        lambda: _declared(g, type),
    ]
    if type.rank == 2 and len({*type.shape}) == 1:
        forms += [lambda: f"hessian({g.lambda_([type.row], REAL)}, {g.expr(type.row)})"] * 2
    if type.rank == 2:
        source = type.row
        forms += [
            lambda: f"jacobian({g.lambda_([source], type.without_axis(1))}, {g.expr(source)})"
        ]
    return g.pick(*forms)()


def _with_extra(g, type):
    with g.bound(type) as (x,):
        function = f"|{x}| ({g.expr(REAL)} * sum({x}), {g.expr(type)})"
    both = f"value_and_grad({function}, {g.expr(type)})"
    return f"let ((value, extra), slope) = {both} in value .* slope .+ extra"


def _by_record(g, type):
    record = Type(g.pick(*RECORDS))
    with g.bound(record) as (r,):
        function = f"|{r}| sum(sin({r})) * {g.expr(REAL)}"
    return f"{g.leaf(type)} .* sum(grad({function}, {g.expr(record)}))"


def _declared(g, type):
    """The attributes, on a body that is a random function."""
    inner, name = g.name("inner"), g.name("derived")
    passed = g.function(inner, [("p", type), ("q", type)], type, lambda: g.expr(type))
    call = f"{inner}[N, M](p, q{passed})"
    attribute, result, body, use = g.pick(
        ("@jvp(p = q)", type, call, "{0}{1}"),
        ("@value_and_grad(q, p)", f"(f64, {type}, {type})", f"sum({call} .* p)", "{0}{1}.2"),
        ("@grad(p) @grad(q)", type, f"sum({call} .* q)", "{0}_p{1} .- {0}_q{1}"),
    )
    params = [("p", type), ("q", type), *mentioned(g.inputs, passed).items()]
    g.declare(f"{attribute} fn {name}[N, M]({listed(params)}) -> {result} = {body}")
    return use.format(name, f"[N, M]({g.expr(type)}, {g.leaf(type)}{passed})")


@production([PAIR], (0,), 8)
def pair(g, type):
    g.need(PAIR)
    form = g.pick("Pair({0}, {1}, {2})", "Pair(by: {1}, count: {2}, v: {0})")
    return form.format(g.expr(REAL.of("N")), g.expr(REAL), g.expr(INDEX))


@production([*FLOATS, COUNT], (0,), 1)
def field(g, type):
    return f"{g.expr(Type(PAIR))}.{'count' if type == INDEX else 'by'}"


@production(FLOATS, (0, 1, 2), 4)
def leaves(g, type):
    record = Type(g.pick(*RECORDS), g.shape(1))
    g.fuel += 2  # building a record takes several steps
    return f"{g.expr(type)} .* sum({g.expr(record)})"


@production(RECORDS, (0, 1), 5)
def leaf_by_leaf(g, type):
    return f"sin({g.expr(type)} .* {g.expr(REAL)})"


@production([TREE], (0,), 12)
def node(g, type):
    return f"Node({g.expr(type)}, {g.expr(REAL)}, {g.leaf(type)})"


@production([BAG], (0,), 12)
def bag(g, type):
    g.need(BAG)
    if g.chance(0.5):
        return f"if {g.leaf(CONDITION)} {{ Empty }} else {{ Bags({g.expr(type.of(g.dim()))}) }}"
    return f"Items(tabulate({g.leaf(INDEX)} % 5, {g.lambda_([INDEX], REAL)}))"


@production(FLOATS, (0, 1))
def tree_walk(g, type):
    name = g.name("walk")

    def body():
        with g.bound(REAL.of("N")) as (v,):
            leaf = f"Leaf({v}) => {g.expr(type)} .+ sum({v})"
        with g.bound(REAL, type, type) as (by, a, b):
            walks = f"let {a} = {name}[N, M](l$); let {b} = {name}[N, M](r$)"
            node = f"Node(l, {by}, r) => {{ {walks}; {a} .* {by} .+ {g.step(type, b)} }}"
        return f"match t {{ {leaf}, {node} }}"

    passed = g.function(name, [("t", Type(TREE))], type, body)
    return f"{name}[N, M]({g.expr(Type(TREE))}{passed})"


@production(FLOATS, (0, 1))
def bag_walk(g, type):
    name = g.name("walk")

    def body():
        with g.bound(REAL) as (v,):
            items = f"Items(all) => +/[axis=0] map(all, |{v}| {v} .* {g.expr(type)})"
        with g.bound(type) as (a,):
            step = f"|{a}, i| {name}[N, M](all[i]$) .+ sin({g.step(type, a)})"
        bags = f"Bags[K](all) => fold({g.leaf(type)}, {step}, 0..K)"
        return f"match t {{ Empty => {g.expr(type)}, {items}, {bags} }}"

    passed = g.function(name, [("t", Type(BAG))], type, body)
    return f"{name}[N, M]({g.expr(Type(BAG))}{passed})"
