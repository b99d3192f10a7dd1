"""Between flat values and the tuples and structs of a signature or a variant."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from esque.ir.layout import Layout, Records, Struct, Tuple, fields, leaf_names, leaves
from esque.ir.values import Atom, Var, shape_of
from esque.unparse.document import Declare, Doc, Local, bracketed, cat, join, scope
from esque.unparse.expressions import Expr, Power, call, index, optional_braces, tuple_of
from esque.unparse.names import identifier
from esque.unparse.variables import Variables


def lambda_(params: Sequence[Doc], declared: Sequence[Local], body: Doc) -> Expr:
    head = cat("|", *join(params, ", "), "| ", Declare(tuple(declared)))
    return Expr(scope(head, optional_braces(body)), Power.OPEN, operator="|")


def pack(
    v: Variables,
    layout: Layout,
    values: Iterator[Atom],
    rows: Sequence[Local] = (),
    typed: bool = True,
) -> Expr:
    """Builds a value of a known type from its leaves, or from their rows at `rows`."""
    match layout:
        case Tuple(items):
            return Expr(tuple_of([pack(v, item, values, rows, typed).doc for item in items]))
        case Struct(definition):
            parts = ((name, pack(v, item, values, rows, typed)) for name, item in layout.fields())
            named = [cat(name, ": ", part.doc) for name, part in parts]
            return Expr(cat(v.outline.names[definition], bracketed("(", named, ")")))
        case Records(element, shape):
            atoms = [next(values) for _ in leaves(layout)]
            # The layout's own sizes may be those of a declaration, rather than of this place.
            dims = shape_of(atoms[0].type)[len(rows) :][: len(shape)] if atoms else shape
            indices = [Local("i") for _ in shape]
            row = pack(v, element, iter(atoms), [*rows, *indices])
            counts = [v.sizes([dim])[0] for dim in dims]
            return call(v.library("tabulate"), [*counts, lambda_(indices, indices, row.doc)])
    atom = next(values)
    return index(v.read(atom), rows) if rows else v.take(atom, typed)


def pack_argument(v: Variables, layout: Layout, values: Iterator[Atom]) -> Expr:
    """For a function that may be generic. A struct that is still whole is passed as it is."""
    held = tuple(next(values) for _ in leaves(layout))
    return v.records.get((_kind(layout), held)) or pack(v, layout, iter(held), typed=False)


def _kind(layout: Layout) -> object:
    element = layout.element if isinstance(layout, Records) else layout
    return element.definition if isinstance(element, Struct) else None


class Pattern:
    """Gives each of some flat variables a place in a value that is being taken apart."""

    def __init__(self, v: Variables, variables: Sequence[Var]) -> None:
        self.v = v
        self.rest = iter(variables)
        self.locals: list[Local] = []
        self._sized_fields: list[Var] = []

    def size(self) -> Doc:
        var = next(self.rest)
        self.v.shape_parameters.add(var)
        self.locals.append(local := self.v.declare(var))
        local.name = local.name or "K"
        return local

    def __call__(self, layout: Layout) -> Doc:
        if isinstance(layout, Tuple):
            return tuple_of([self(item) for item in layout.items])
        return self.name(layout, drops_unused=True)

    def name(self, layout: Layout, wish: str = "", drops_unused: bool = False) -> Doc:
        """One variable for a whole value, whose leaves are then its fields."""
        variables = [next(self.rest) for _ in leaves(layout)]
        if drops_unused and not any(map(self.v.def_use.is_used, variables)):
            return "_"
        if isinstance(layout, Tuple | Struct | Records):
            hint = layout.definition.name.lower() if isinstance(layout, Struct) else ""
            paths = leaf_names(layout, "", ".")
            local = Local(identifier(wish) or _common_stem(variables, paths), hint=identifier(hint))
            for path, part, held in _records(layout, iter(variables)):
                self.v.records[_kind(part), held] = Expr(cat(local, path))
            for var, path in zip(variables, paths):
                self.v.places[var] = Expr(cat(local, path))
                self._sized_fields += [var] * (var in self.v.def_use.sized)
        else:
            local = self.v.declare(variables[0])
            local.name = identifier(wish) or local.name
        self.locals.append(local)
        return local

    def declaration(self) -> Declare:
        return Declare(tuple(self.locals))

    def finish(self) -> None:
        """To call once the variables are in scope: a size can mention a variable, but no field."""
        for var in self._sized_fields:
            self.v.let(var, self.v.places[var])


def _records(
    layout: Layout, variables: Iterator[Var], path: str = ""
) -> Iterator[tuple[str, Layout, tuple[Atom, ...]]]:
    """Each struct, or tensor of them, in a value: the way to it, its layout and its leaves."""
    held = tuple(next(variables) for _ in leaves(layout))
    if _kind(layout) and held:
        yield path, layout, held
    rest = iter(held)
    if isinstance(layout, Tuple | Struct):
        for name, item in fields(layout) or ():
            yield from _records(item, rest, f"{path}.{name}")


def _common_stem(variables: Sequence[Var], paths: Sequence[str]) -> str:
    """`layer`, if the leaves are called `layer.w` and `layer.b`."""
    suffixes = (identifier(f"x{path}")[1:] for path in paths)
    stems = {identifier(var.name).removesuffix(end) for var, end in zip(variables, suffixes)}
    return stems.pop() if len(stems) == 1 else ""
