"""Mutable variables and the statements that change them."""

from fuzz.generator import production
from fuzz.marks import marked
from fuzz.productions.tensors import neighbour
from fuzz.typed import CONDITION, DATA, INDEX, NUMBERS


@production(DATA, (0, 1, 2), 8)
def mutation(g, type):
    types = [type, type.of(*g.shape())][: g.pick(1, 2) if type.element in NUMBERS else 1]
    starts = [_start(g, each) for each in types]
    with g.bound(*types, closure=False) as names:
        g.mutable = list(zip(names, types))
        if g.chance(0.5):  # variables that are only written allow the most rearranging
            g.scope = g.scope[: -len(names)]
        body = statements(g, 2)
    lets = "".join(f"let mut {n}: {t} = {s}; " for n, t, s in zip(names, types, starts))
    return f"{{ {lets}{body}{' .+ '.join([names[0], *(f'sum({n})' for n in names[1:])])} }}"


@production(NUMBERS, (1, 2), 7)
def aliasing(g, type):
    """Variables that start as one tensor, and go on copying, swapping and updating it."""
    value = g.pick(f"{g.expr(type)} .+ 1", g.expr(type))
    with g.bound(type, type, type, closure=False) as (start, *names):
        g.mutable = [(name, type) for name in names]
        body = "".join(_shuffle(g, 2, type) for _ in range(g.pick(1, 2, 3)))
    lets = "".join(f"let mut {name} = {start}; " for name in names)
    result = g.pick("{0} .+ 2 .* {1}", "{0} .* {1} .- {2}", "{0}", "{1} .+ {2}").format(
        *names, start
    )
    return f"{{ let {start} = {value}; {lets}{body}{result} }}"


def _shuffle(g, depth, type):
    (a, _), (b, _) = g.random.sample(g.mutable, 2)
    row, kept = g.index(type.shape[0]), g.name()

    def inner():
        return "".join(_shuffle(g, depth - 1, type) for _ in range(g.pick(1, 2)))

    simple = [
        lambda: f"({a}, {b}) = ({b}, {g.pick(a, a, b, g.leaf(type))})",
        lambda: f"{a} = {g.pick(b, g.leaf(type), f'{b} ./ 2', f'reverse({b})')}",
        lambda: f"{a}[{row}] {g.pick('=', '.+=')} {g.pick(a, b)}[{g.index(type.shape[0])}]",
        lambda: f"{a} .+= {g.pick(b, g.leaf(type))}",
        lambda: _assignment(g, 0, a, type),
    ]
    compound = [
        lambda: loops(g, [g.pick(type.shape[0], "3", "5")], inner),
        lambda: loops(g, type.shape[:1], inner),
        lambda: f"if {g.leaf(CONDITION)} {{ {inner()}}}",
        lambda: f"let {kept} = {a}[{row}]; {inner()}{g.pick(a, b)} .+= {kept}",
        lambda: _borrow(g, 0, a, type),
    ]
    g.fuel -= 0.5
    return marked("statement", "", f"{g.pick(*simple, *compound * depth)()}; ")


def _start(g, type):
    if type.element in NUMBERS and g.chance(0.4):
        return f"zeros({', '.join(type.shape)})" if type.rank else "0"
    return g.expr(type)


def statements(g, depth):
    written = []
    for _ in range(g.pick(1, 1, 2, 3) if g.fuel > 0 else 1):
        kinds = (
            [_loop] * 3 + [_nest] * 4 + [_assignment, _condition, _snapshot, _borrow, _relaxation]
        )
        write = g.pick(*kinds) if depth > 0 else g.pick(*[_assignment] * 7, _condition)
        g.covered[f"{write.__name__[1:]} statement"] += 1
        g.fuel -= 0.5
        written.append(marked("statement", "", f"{write(g, depth - 1, *g.pick(*g.mutable))}; "))
    return "".join(written)


def _steps(g, dim):
    outer = [i for i, below in g.indices if below == dim]
    forms = [*[f"0..{dim}"] * 6, f"reverse(0..{dim})", f"1..{dim}", f"0..{dim} - 1", f"k..{dim}"]
    triangles = [form.format(i) for i in outer for form in ("0..{}", "0..={}", f"{{}} + 1..{dim}")]
    return g.pick(*forms, *triangles)


def loops(g, dims, write_body):
    if not dims:
        return write_body()
    steps = _steps(g, dims[0])
    with g.bound(INDEX, below=dims, closure=False) as (i,):
        if steps == f"0..{dims[0]}" and g.chance(0.1):
            wide, type = g.name("j"), g.pick("i64", "u64", "u32", "u16")
            body = f"let {i} = {wide} as i32; {loops(g, dims[1:], write_body)}"
            return f"for {wide} in 0..({dims[0]}) as {type} {{ {body}}}"
        return f"for {i} in {steps} {{ {loops(g, dims[1:], write_body)}}}"


def _loop(g, depth, name, type):
    return loops(g, [g.pick(*type.shape, g.dim())], lambda: statements(g, depth))


def _nest(g, depth, name, type):
    """One loop for each axis, and perhaps one more, in any order."""
    dims = [*type.shape, g.dim()][: max(1, type.rank + g.pick(0, 1))]
    return loops(g, g.random.sample(dims, len(dims)), lambda: statements(g, 0))


def _relaxation(g, depth, name, type):
    """A stencil that reads the tensor that it writes."""
    if type.element not in NUMBERS or not type.rank:
        return _assignment(g, depth, name, type)

    def body():
        indices = [i for i, _ in g.indices[-type.rank :]]
        near = f"{neighbour(g, name, type, indices)} / 2"
        return f"{name}[{', '.join(indices)}] = {near} + {_read_only(g, type.of())} "

    return loops(g, type.shape, body)


def _condition(g, depth, name, type):
    otherwise = f" else {{ {statements(g, depth)}}}" if g.chance(0.3) else ""
    return f"if {_read_only(g, CONDITION)} {{ {statements(g, depth)}}}{otherwise}"


def _snapshot(g, depth, name, type):
    with g.bound(type, closure=False) as (old,):
        return f"{{ let {old} = {name}; {statements(g, depth)}{name} = {g.step(type, old)}; }}"


def _borrow(g, depth, name, type):
    def body():
        g.mutable = [("a", type)]
        return statements(g, depth)

    helper, attribute = g.name("change"), g.pick("", "@noinline ")
    passed = g.function(helper, [("a", type), ("i", INDEX)], "unit", body, attribute)
    declared, _ = g.declarations.popitem()
    g.declare(declared.replace("(a: ", "(a: &mut ", 1))
    return f"{helper}[N, M](&mut {name}, {g.leaf(INDEX)}{passed})"


def _assignment(g, depth, name, type):
    picks, kept = [], []
    for dim in type.shape:
        looped = any(below == dim for _, below in g.indices)
        picks.append(g.index(dim) if g.chance(0.9 if looped else 0.4) else "..")
        kept += [dim] * (picks[-1] == "..")
    while picks[-1:] == [".."]:
        picks.pop()
    place, part = f"{name}[{', '.join(picks)}]" if picks else name, type.of(*kept)
    value = _read_only(g, part)
    if type.element not in NUMBERS:
        return f"{place} = {value}"
    if g.chance(0.1):
        return f"{place} = {g.pick('max', 'min')}({place}, {value})"
    if g.chance(0.04):
        return f"{place} ./= {f'2.0 .+ sin({value})' if type.element == 'f64' else 3}"
    if g.chance(0.4):
        value = f"{value} .* {g.leaf(part)}"
    if type.element == "f64" and name in dict(g.scope) and g.chance(0.6):
        value = f"sin({value})"
    return f"{place} {g.pick('=', '=', '.+=', '.+=', '.+=', '.-=', '.*=')} {value}"


def _read_only(g, type):
    mutable, g.mutable = g.mutable, []
    text = g.expr(type)
    g.mutable = mutable
    return text
