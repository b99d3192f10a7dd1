"""Random well-typed programs, each defining `f[N, M](x: f64[N], w: f64[M, N], s: f64, k: i32)`.

A program is a function of a list of choices, in which smaller numbers make simpler code, so any
failure can be shrunk by editing that list. Values stay moderate, and indices in bounds unless a
size is zero.
"""

import itertools
from collections import Counter
from contextlib import contextmanager

# A float type is its shape. The other types are these.
INT, BOOL, TREE, PAIR = "i32", "bool", "Tree[N]", "Pair[N]"
DIMS = ["N", "M", "2", "3", "N+1"]
PARAMS = [("x", ("N",)), ("w", ("M", "N")), ("s", ()), ("k", INT)]

PRELUDE = """\
struct Pair[N] { v: f64[N], by: f64, count: i32 }
enum Tree[N] { Leaf(f64[N]), Node(Tree[N], f64, Tree[N]) }
fn twice[P: Differentiable](f: fn(P) -> P, p: P) -> P = f(f(p))
"""

PRODUCTIONS = {}


def production(applies, weight=1):
    """Registers a way to write an expression of the types for which `applies` holds."""

    def register(write):
        PRODUCTIONS[write.__name__] = (applies, weight, write)
        return write

    return register


def is_float(type):
    return isinstance(type, tuple)


def of_rank(*ranks):
    return lambda type: is_float(type) and len(type) in ranks


def anything(type):
    return True


def spelled(type):
    return type if not is_float(type) else f"f64[{', '.join(type)}]" if type else "f64"


class Choices:
    """Replays `recorded`, then draws from `rng`, or takes the simplest choice without one."""

    def __init__(self, rng=None, recorded=()):
        self.rng, self.recorded, self.made = rng, list(recorded), []

    def below(self, count):
        if len(self.made) < len(self.recorded):
            choice = self.recorded[len(self.made)] % count
        else:
            choice = self.rng.randrange(count) if self.rng else 0
        self.made.append(choice)
        return choice


class Generator:
    def __init__(self, choices):
        self.choices = choices
        self.depth = self.pick([2, 3, 3, 4])
        self.covered = Counter()
        self.scope, self.mutable, self.indices = [], [], []
        self.helpers, self.declarations = [], []
        self.fuel = 40  # bounds the size, where `depth` bounds the nesting
        self._numbers = itertools.count()
        self.text = self._program()

    def _program(self):
        self.function("f", PARAMS, (), lambda: f"{self.expr(())} + {self.expr(())}")
        return PRELUDE + "\n".join(self.declarations) + "\n"

    def pick(self, options):
        return options[self.choices.below(len(options))]

    def name(self, stem="v"):
        return f"{stem}{next(self._numbers)}"

    def number(self):
        return f"0.{self.choices.below(89) + 11}_f64"

    def shape(self, most=2):
        return tuple(self.pick(DIMS) for _ in range(self.choices.below(most + 1)))

    def type(self):
        return self.pick([None] * 6 + [INT, PAIR, TREE]) or self.shape()

    @contextmanager
    def bound(self, *types, closure=True):
        """New variables in scope. A closure cannot assign what it captures."""
        outer = self.scope, self.mutable, self.indices
        names = [self.name() for _ in types]
        self.scope = [*self.scope, *zip(names, types)]
        self.mutable = [] if closure else self.mutable
        yield names
        self.scope, self.mutable, self.indices = outer

    def lambda_(self, types, result, ranges=()):
        """`ranges` are the sizes that the leading, integer parameters stay below."""
        with self.bound(*types) as names:
            self.indices = [*self.indices, *zip(names, ranges)]
            params = ", ".join(f"{name}: {spelled(type)}" for name, type in zip(names, types))
            return f"|{params}| {self.tame(result)}"

    def function(self, name, params, result, write_body, attribute=""):
        outer = self.scope, self.mutable, self.indices
        self.scope, self.mutable, self.indices = list(params), [], []
        body = write_body()
        self.scope, self.mutable, self.indices = outer
        listed = ", ".join(f"{name}: {spelled(type)}" for name, type in params)
        head = f"{attribute}kernel {name}[N, M]({listed}) -> {spelled(result)}"
        self.declarations.append(f"{head} {{\n    {body}\n}}")

    def expr(self, type):
        if self.depth == 0 or self.fuel <= 0 or self.choices.below(8) == 0:
            return self.leaf(type)
        names = [
            n for n, (fits, weight, _) in PRODUCTIONS.items() if fits(type) for _ in range(weight)
        ]
        name = self.pick(names)
        self.covered[name] += 1
        self.depth, self.fuel = self.depth - 1, self.fuel - 1
        text = PRODUCTIONS[name][2](self, type)
        self.depth += 1
        return f"({text})"

    def tame(self, type):
        """An expression that cannot grow, however often a loop feeds it back."""
        return f"sin({self.expr(type)})" if is_float(type) else self.expr(type)

    def leaf(self, type):
        """Draws on the newest variables most, so that they are seldom dead."""
        fitting = [name for name, has in reversed(self.scope) if has == type]
        if fitting and self.choices.below(6) < 5:
            return fitting[min(self.choices.below(len(fitting)), self.choices.below(len(fitting)))]
        if type == INT:
            return str(self.choices.below(4))
        if type == BOOL:
            return f"({self.leaf(())} < {self.number()})"
        if type == PAIR:
            return f"Pair({self.leaf(('N',))}, {self.leaf(())}, 1)"
        if type == TREE:
            return f"Leaf({self.leaf(('N',))})"
        if type:
            with self.bound(INT) as (i,):
                self.indices = [*self.indices, (i, type[0])]
                return f"tabulate({type[0]}, |{i}| {self.leaf(type[1:])} .+ sin({i} as f64))"
        tensors = [(name, has) for name, has in reversed(self.scope) if is_float(has) and has]
        if not tensors or self.choices.below(5) == 4:
            return self.number()
        name, shape = self.pick(tensors)
        return f"{name}[{', '.join(self.index(dim, simple=True) for dim in shape)}]"

    def index(self, dim, simple=False):
        exact = [name for name, below in reversed(self.indices) if below == dim]
        if exact and self.choices.below(4) < 3:
            return self.pick([exact[0], self.pick(exact), f"{dim} - 1 - {exact[0]}"])
        return f"{self.leaf(INT) if simple else self.expr(INT)} % ({dim})"

    def count(self):
        return self.pick(["2", "0", "1", "3", f"{self.leaf(INT)} % 4"])


# Arithmetic

_UNARY = """sin(@) tanh(@) -@ cos(@) exp(sin(@)) log(2.0.+cos(@)) sqrt(1.5.+sin(@)) erf(@)
    sigmoid(@) softplus(@) gelu(@) relu(@.-0.37) abs(@.-0.41) pow(sin(@),2.0) pow(1.5.+sin(@),1.7)
    expm1(tanh(@)) atan2(@,1.3) log1p(exp(sin(@))) clamp(@,-0.53,0.61) tan(sin(@)) lgamma(2.0.+sin(@))"""


@production(is_float, 3)
def unary(g, type):
    return g.pick(_UNARY.split()).replace("@", g.expr(type))


@production(is_float, 6)
def binary(g, type):
    sides = [g.expr(type), g.expr(type[g.choices.below(len(type) + 1) :])]
    a, b = g.pick([sides, sides[::-1]])
    forms = ["{} .+ {}", "{} .* {}", "{} .- {}", "{} ./ (2.0 .+ sin({}))", "max({}, 0.3 .+ {})"]
    return g.pick(forms).format(a, b)


@production(is_float)
def select(g, type):
    return f"select({g.expr(type)} .> {g.number()}, {g.expr(type)}, {g.expr(type)})"


@production(lambda type: type == INT, 6)
def integer(g, type):
    a, b = g.expr(INT), g.expr(INT)
    return g.pick([f"({a} + {b}) % 9", f"{a} * {b} % 7", f"{a} / 2", f"min({a}, {b})", f"{a} + N"])


@production(lambda type: type == BOOL, 12)
def condition(g, type):
    form = g.choices.below(4)
    if form == 0:
        return f"{g.expr(())} > {g.number()}"
    if form == 1:
        return f"{g.expr(INT)} % 2 == 0"
    return f"{g.expr(BOOL)} {g.pick(['&&', '||'])} !{g.expr(BOOL)}"


# Tensors


def _with_axis(g, type, dim=None):
    axis = g.choices.below(len(type) + 1)
    return axis, (*type[:axis], dim or g.pick(DIMS), *type[axis:])


@production(of_rank(0, 1, 2), 5)
def reduction(g, type):
    axis, whole = _with_axis(g, type)
    fold = g.pick(["+", "+", "+", "max", "min", "*"])
    return f"tanh(0.3 .* {fold}/[axis={axis}] (sin({g.expr(whole)})))"


@production(of_rank(0, 1, 2), 2)
def indexing(g, type):
    axis, whole = _with_axis(g, type)
    return f"{g.expr(whole)}[{'.., ' * axis}{g.index(whole[axis])}]"


@production(lambda type: is_float(type) and {"N", "2"} & set(type), 2)
def slicing(g, type):
    axis = g.pick([k for k, dim in enumerate(type) if dim in ("N", "2")])
    whole = (*type[:axis], {"N": "N+1", "2": "3"}[type[axis]], *type[axis + 1 :])
    start = g.choices.below(2)
    return f"{g.expr(whole)}[{'.., ' * axis}{start}..{start} + {type[axis]}]"


def _indices(g, count, below):
    with g.bound(INT) as (i,):
        return f"tabulate({count}, |{i}| ({i} * 2 + {g.leaf(INT)}) % ({below}))"


@production(of_rank(1, 2))
def gather(g, type):
    dim = g.pick(DIMS)
    return f"{g.expr((dim, *type[1:]))}[{_indices(g, type[0], dim)}]"


@production(of_rank(1, 2))
def scatter(g, type):
    dim = g.pick(DIMS)
    return f"scatter_add({g.expr(type)}, {_indices(g, dim, type[0])}, {g.expr((dim, *type[1:]))})"


@production(is_float, 3)
def product(g, type):
    inner = g.pick(DIMS)
    if len(type) == 3:
        left, right = (*type[:2], inner), (*g.pick([(), type[:1]]), inner, type[2])
    else:
        split = 1 if len(type) == 2 else g.choices.below(len(type) + 1)
        left, right = (*type[:split], inner), (inner, *type[split:])
    return f"0.2 .* (sin({g.expr(left)}) @ {g.expr(right)})"


@production(of_rank(2, 3), 2)
def rearrange(g, type):
    flipped = g.expr((*type[:-2], type[-1], type[-2]))
    return g.pick([f"transpose({flipped})", f"reshape({flipped}, {', '.join(type)})"])


@production(of_rank(1, 2, 3))
def broadcast(g, type):
    axis = g.choices.below(len(type))
    return f"broadcast({g.expr(type[:axis] + type[axis + 1 :])}, {axis}, {type[axis]})"


@production(lambda type: is_float(type) and type[:1] in (("N+1",), ("3",), ("2",)), 2)
def joining(g, type):
    row = f"[{g.expr(type[1:])}]"
    if type[0] == "2":
        return f"[{g.expr(type[1:])}, {row[1:]}"
    rest = g.expr(({"N+1": "N", "3": "2"}[type[0]], *type[1:]))
    return "concat({}, {})".format(*g.pick([(row, rest), (rest, row)]))


@production(of_rank(1, 2), 2)
def library(g, type):
    forms = [
        "reverse({})",
        "softmax({})",
        "tanh(cumsum({}))",
        "log_softmax({})",
        "+/[keep] sin({})",
    ]
    return g.pick(forms).format(g.expr(type))


# Control


@production(anything, 3)
def let(g, type):
    bound = g.type()
    value = g.expr(bound)
    with g.bound(bound, closure=False) as (name,):
        return f"let {name} = {value} in {g.expr(type)}"


@production(anything, 2)
def branch(g, type):
    return f"if {g.expr(BOOL)} {{ {g.expr(type)} }} else {{ {g.expr(type)} }}"


@production(is_float)
def match_integer(g, type):
    arms = f"0 => {g.expr(type)}, n if n > 2 => {g.expr(type)}, _ => {g.expr(type)}"
    return f"match {g.expr(INT)} {{ {arms} }}"


@production(of_rank(1, 2, 3), 4)
def tabulate(g, type):
    return f"tabulate({type[0]}, {g.lambda_([INT], type[1:], type[:1])})"


@production(of_rank(1, 2, 3), 2)
def map_rows(g, type):
    row = g.shape(1)
    return f"map({g.expr((type[0], *row))}, {g.lambda_([row], type[1:])})"


@production(of_rank(1, 2), 2)
def scan(g, type):
    row, state = g.shape(1), type[1:]
    return f"scan({g.expr(state)}, {g.lambda_([state, row], state)}, {g.expr((type[0], *row))})"


@production(of_rank(1, 2))
def scan_with(g, type):
    state = g.type()
    start = g.expr(state)
    with g.bound(state, INT) as (before, i):
        g.indices = [*g.indices, (i, type[0])]
        step = f"|{before}, {i}| ({g.tame(state) if state != TREE else before}, {g.expr(type[1:])})"
    return f"scan_with({start}, {step}, 0..{type[0]}).1"


@production(of_rank(0, 1, 2), 2)
def fold(g, type):
    dim, row = g.pick(DIMS), g.shape(1)
    return f"fold({g.expr(type)}, {g.lambda_([type, row], type)}, {g.expr((dim, *row))})"


@production(lambda type: type != BOOL, 2)
def iterate(g, type):
    other = g.shape(1)
    start = f"({g.expr(type)}, {g.expr(other)})"
    with g.bound(type, other) as (a, b):
        step = f"|({a}, {b})| ({g.tame(type)}, {g.tame(other)})"
        done = f"|({a}, {b})| {g.expr(BOOL)}"
    if g.choices.below(2):
        g.covered["iterate_until"] += 1
        return f"iterate_until({start}, {step}, {done}, {g.count()}).0"
    return f"iterate({g.count()}, {start}, {step}).0"


@production(of_rank(0))
def ragged(g, type):
    n, dim = g.name("n"), g.pick(DIMS)
    return f"let {n} = {g.index(dim)} in sin(+/sin({g.expr((dim,))}[0..{n}] .* {g.expr(())}))"


# Kernels


@production(of_rank(0, 1, 2), 4)
def mutation(g, type):
    other = g.shape()
    first, second = g.expr(type), g.expr(other)
    with g.bound(type, other, closure=False) as (a, b):
        g.mutable = [(a, type), (b, other)]
        body = _statements(g, 2)
    return f"{{ let mut {a} = {first}; let mut {b} = {second}; {body} {a} .+ sin(sum({b})) }}"


def _statements(g, depth):
    return " ".join(_statement(g, depth) for _ in range(1 + g.choices.below(3)))


def _statement(g, depth):
    kind = g.pick(["assign", "for", "for", "if", "borrow", "swap"] if depth else ["assign"])
    g.covered[f"{kind} statement"] += 1
    name, type = g.pick(g.mutable)
    if kind == "for":
        dim = g.pick([*type, *DIMS[:3]])
        steps = g.pick(
            [f"0..{dim}", f"reverse(0..{dim})", f"1..{dim}", f"{g.index(dim, True)}..{dim}"]
        )
        with g.bound(INT, closure=False) as (i,):
            g.indices = [*g.indices, (i, dim)]
            return f"for {i} in {steps} {{ {_statements(g, depth - 1)} }};"
    if kind == "if":
        return f"if {g.leaf(BOOL)} {{ {_statements(g, depth - 1)} }};"
    if kind == "swap":
        with g.bound(type, closure=False) as (old,):
            return f"{{ let {old} = {name}; {_statements(g, depth - 1)} {name} = sin({name} .+ {old}); }};"
    if kind == "borrow":
        return _borrow(g, name, type)
    picked = type[: len(type) - g.choices.below(len(type) + 1)]
    place = name + (f"[{', '.join(g.index(dim, True) for dim in picked)}]" if picked else "")
    return f"{place} {g.pick(['=', '.+=', '.*=', '.-='])} {_read_only(g, type[len(picked) :])};"


def _read_only(g, type):
    mutable, g.mutable = g.mutable, []
    text = g.tame(type)
    g.mutable = mutable
    return text


def _borrow(g, name, type):
    helper = g.name("change")

    def body():
        g.mutable = [("a", type)]
        return _statements(g, 0)

    g.function(helper, [("a", type), ("i", INT), ("t", ())], "unit", body)
    g.declarations[-1] = g.declarations[-1].replace("(a: ", "(a: &mut ", 1)
    t = g.name("t")
    return f"let {t} = {g.leaf(())}; {helper}[N, M](&mut {name}, {g.leaf(INT)}, {t});"


# Functions and data


@production(anything, 4)
def call(g, type):
    fitting = [helper for helper in g.helpers if helper[2] == type]
    if not fitting or g.choices.below(3) == 2:
        params = [(g.name("p"), g.type()) for _ in range(1 + g.choices.below(3))]
        name, attribute = g.name("helper"), g.pick(["", "", "@noinline ", "@checkpoint "])
        g.function(name, params, type, lambda: g.expr(type), attribute)
        g.helpers.append((name, params, type))
        fitting = g.helpers[-1:]
    name, params, _ = g.pick(fitting)
    calls = [f"{name}[N, M]({', '.join(g.expr(has) for _, has in params)})"]
    if is_float(type) and g.choices.below(2):
        calls.append(f"{name}[N, M]({', '.join(g.leaf(has) for _, has in params)})")
    return " .* ".join(calls)


@production(of_rank(0, 1), 2)
def recursion(g, type):
    name, carried = g.name("recurse"), g.shape()

    def body():
        base = g.expr(type)
        deeper = [f"{name}[N, M]({g.tame(carried)}, n - 1)" for _ in range(2)]
        with g.bound(type, type) as (a, b):
            second = g.pick([a, deeper[1], f"iterate(2, {a}, |t| sin(t .+ {deeper[1]}))"])
            rest = f"let {a} = {deeper[0]}; let {b} = {second}; {a} .* 0.5 .+ {g.tame(type)}"
        return f"if n <= 0 {{ {base} }} else {{ {rest} }}"

    g.function(name, [("p", carried), ("n", INT)], type, body)
    return f"{name}[N, M]({g.expr(carried)}, {g.leaf(INT)} % 3)"


@production(of_rank(0, 1), 2)
def tree_walk(g, type):
    name, shared = g.name("walk"), g.shape()

    def body():
        with g.bound(("N",)) as (v,):
            leaf = f"Leaf({v}) => {g.tame(type)} .+ sum({v})"
        with g.bound((), type, type) as (by, a, b):
            walks = f"let {a} = {name}[N, M](l, p); let {b} = {name}[N, M](r, p)"
            node = f"Node(l, {by}, r) => {{ {walks}; sin({a} .* {by}) .+ {g.tame(type)} }}"
        return f"match t {{ {leaf}, {node} }}"

    g.function(name, [("t", TREE), ("p", shared)], type, body)
    return f"{name}[N, M]({g.expr(TREE)}, {g.expr(shared)})"


@production(lambda type: type == TREE, 12)
def node(g, type):
    return f"Node({g.expr(TREE)}, {g.expr(())}, {g.leaf(TREE)})"


@production(lambda type: type in (PAIR, TREE), 4)
def leaf_by_leaf(g, type):
    return f"sin({g.expr(type)} .* {g.expr(())})"


@production(lambda type: type in (("N",), (), INT))
def field(g, type):
    return f"{g.expr(PAIR)}.{'count' if type == INT else 'v' if type else 'by'}"


@production(of_rank(0, 1, 2))
def higher_order(g, type):
    return f"twice({g.lambda_([type], type)}, {g.expr(type)})"


@production(of_rank(0, 1))
def derivative(g, type):
    if g.choices.below(2):
        return f"tanh(grad({g.lambda_([type], ())}, {g.expr(type)}))"
    source = g.shape(1)
    return f"tanh(jvp({g.lambda_([source], type)}, {g.expr(source)}, {g.expr(source)}).1)"
