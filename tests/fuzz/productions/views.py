"""Tensors that only rearrange or choose among others, of which a loop reads a little at a time."""

from fuzz.generator import production
from fuzz.marks import marked
from fuzz.typed import CONDITION, INDEX, NUMBERS


def _view(g, type, depth):
    def of(source=type):
        return _view(g, source, depth - 1)

    if not depth:
        return g.input(type)
    dim, other = type.shape[0], g.dim()
    flat = "*".join(f"({dim})" for dim in type.shape)
    forms = [
        lambda: f"reverse({of()})",
        lambda: f"if {g.leaf(CONDITION)} {{ {of()} }} else {{ {of()} }}",
        lambda: f"match {g.leaf(INDEX)} {{ 0 => {of()}, _ => {of()} }}",
        lambda: f"{of(type.resized(0, f'{dim}+2'))}[1..{dim} + 1]",
        lambda: f"reshape({of(type.of(flat))}, {', '.join(type.shape)})",
    ]
    if type.rank == 1:
        forms += [lambda: f"{of(type.of(dim, other))}[.., {g.index(other)}]"]
        forms += [lambda: f"{of(type.of(other, dim))}[{g.index(other)}]"]
    else:
        forms += [lambda: f"transpose({of(type.of(*type.shape[::-1]))})"]
        forms += [lambda: f"broadcast({of(type.row)}, 0, {dim})"]
    return marked(type, g.input(type), f"({g.pick(*forms)()})")


@production(NUMBERS, (0, 1), 4)
def indexed_view(g, type):
    dim, scalar = (*type.shape, g.dim())[0], type.of()
    whole = type.of(*g.pick([dim], [dim], [dim, g.dim()], [g.dim(), dim]))
    before = g.name()
    with g.bound(INDEX, below=[dim]) as (i,):
        view, name = _view(g, whole, g.pick(1, 1, 2)), g.name()
        at = ", ".join(map(g.index, whole.shape))
        read = g.pick(f"{view}[{at}]", f"(let {name} = {view} in {name}[{at}])")
        term = f"{read} * {g.expr(scalar)}"
    loop = g.pick(
        f"tabulate({dim}, |{i}| {term})",
        f"scan({g.leaf(scalar)}, |{before}, {i}| {before} / 2 + {term}, 0..{dim})",
    )
    return loop if type.rank else f"+/{loop}"
