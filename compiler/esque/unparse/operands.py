"""How constants, sizes and variables are written as operands."""

from __future__ import annotations

from collections.abc import Sequence

from esque.base.scalars import I32, I64, Scalar
from esque.ir.values import Atom, Const, Extent, Size, Var, dim_of, scalar_of
from esque.unparse.expressions import Expr, Power, adapting, cast, literal
from esque.unparse.outline import Outline
from esque.unparse.types import Types, polynomial


class Operands:
    def __init__(self, outline: Outline) -> None:
        self.outline = outline
        self.types = Types(outline, lambda var: self.places[var].doc)
        self.places: dict[Var, Expr] = {}
        # The structs that variables hold, by their definition and their leaves.
        self.records: dict[tuple[object, tuple[Atom, ...]], Expr] = {}
        self.shape_parameters: set[Var] = set()
        self.used_names: set[str] = set()  # of the library, which no variable may then have

    def library(self, name: str, is_called: bool = True) -> str:
        self.used_names.add(name)
        return self.outline.library(name, is_called)

    def read(self, atom: Atom, spaced: bool = True) -> Expr:
        """An operand, without folding anything into it."""
        if isinstance(atom, Const):
            return literal(atom, lambda name: self.library(name, is_called=False))
        if isinstance(atom, Var) and atom not in self.shape_parameters:
            return self.places[atom]
        return self.size(dim_of(atom), scalar_of(atom.type), spaced)

    def is_shape_parameter(self, atom: Atom) -> bool:
        return (atom.dim.as_symbol if isinstance(atom, Size) else atom) in self.shape_parameters

    def size(self, dim: Extent, type: Scalar, spaced: bool = True) -> Expr:
        """A size as a value of an integer type. Shape parameters adapt to it as literals do."""
        if (value := dim.as_int) is not None:
            return self.read(Const(value, type))
        is_narrow = type.kind == "unsigned" or 0 < type.bits < 32
        if is_narrow and dim.as_symbol is None:  # its terms might not fit, though it does
            return cast(self.size(dim, I64).firm(), type.name)
        symbols = dim.symbols()

        def spelled(converted: Sequence[Var]) -> Expr:
            def term(var: Var) -> Expr:
                return cast(self.places[var], type.name) if var in converted else self.places[var]

            if dim.as_symbol is not None:
                return term(dim.as_symbol)
            is_sum = len(dim.terms) > 1 and dim.divisor == 1
            doc = polynomial(dim, lambda var: term(var).doc, spaced)
            return Expr(doc, Power.SUM if is_sum else Power.PRODUCT)

        typed = [var for var in symbols if var not in self.shape_parameters]
        plain = spelled([var for var in typed if var.type != type])
        return plain if typed else adapting(plain, spelled(symbols[:1]), type)

    def sizes(self, dims: Sequence[Extent], spaced: bool = True) -> list[Expr]:
        """Sizes or indices, for a place that takes any integer type."""
        symbols = {var for dim in dims for var in dim.symbols()} - self.shape_parameters
        kinds = {scalar_of(var.type) for var in symbols} or {I32}
        is_small = all(c in I32.range for dim in dims for _, c in dim.terms)
        is_bare = all(dim.as_symbol is not None for dim in dims)
        keeps_type = len(kinds) == 1 and (is_bare or (kinds == {I32} and is_small))
        type = kinds.pop() if keeps_type else I64
        written = [self.size(dim, type, spaced) for dim in dims]
        return written if is_small else [size.firm() for size in written]
