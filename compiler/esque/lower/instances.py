"""The parameters of the function that answers a request.

Those are, in order: the sizes of any lifted axes, the shape parameters, the caller's variables that
the type and function arguments mention (first those that are never negative), and the leaves of
the declared parameters. The results are the leaves of the result, then of each `&mut` parameter.
"""

from __future__ import annotations

from functools import partial

from esque.base.dims import Dim
from esque.base.scalars import I64, Scalar
from esque.frontend import types
from esque.frontend.types import Param, Symbol, TypeParam
from esque.ir.builder import Copier
from esque.ir.layout import Layout, Tuple, fields, leaf_names, leaves, stacked, substitute_layout
from esque.ir.nodes import Function, Signature
from esque.ir.values import Var
from esque.lower.frame import Frame
from esque.lower.unit import Request, Unit
from esque.lower.values import Closure, Value, unflatten


class Instance:
    """New parameters for a request, and a frame in which the signature's names are bound."""

    def __init__(self, unit: Unit, request: Request) -> None:
        self.asked = request
        self.frame = f = Frame(unit, request.ref)
        self.declared = [p for p in f.signature.params if not isinstance(p.type, types.Fn)]
        self.params: list[Var] = []
        self.request = self._bind_generics(request)  # the same one, in terms of `params`
        self.size_count = len(f.sizes)
        self.has_captures = len(self.params) > self.size_count
        self.layouts: list[Layout] = []
        self.args: list[Value] = []
        self._bind_params()
        self.result = stacked(f.layout(f.signature.result), self.request.shape)

    def _bind_generics(self, request: Request) -> Request:
        f, hidden = self.frame, request.hidden()
        symbols = [g for g in f.signature.generics if isinstance(g, Symbol)]
        own = [Var(symbol.name, I64) for symbol in symbols]
        lifted = [Var(name, I64) for name in _axis_names(len(request.shape), bool(own))]
        copier = Copier()
        copier.copies.update((var, own[k]) for var, k in hidden.shared.items())
        self.params += [*lifted, *own, *copier.fresh(hidden.sizes)]
        f.sizes.update(self.params)
        self.params += copier.fresh(hidden.others)

        given = tuple(substitute_layout(layout, copier.copies) for layout in request.types)
        closures = tuple(
            Closure(c.function, tuple(v for v in copier.atoms(c.captured) if isinstance(v, Var)))
            for c in request.closures
        )
        f.values.update(zip(symbols, own))
        f.types.update(zip((g for g in f.signature.generics if isinstance(g, TypeParam)), given))
        takers = (p.symbol for p in f.signature.params if isinstance(p.type, types.Fn))
        f.closures.update((symbol, partial(Closure, *c)) for symbol, c in zip(takers, closures))
        dims, shape = tuple(map(Dim.of, own)), tuple(map(Dim.of, lifted))
        return Request(request.ref, given, dims, closures, request.lifting, shape, f.sizes)

    def _bind_params(self) -> None:
        f, (lifting, shape) = self.frame, (self.request.lifting, self.request.shape)
        ranks = lifting.ranks if lifting else (0,) * len(self.declared)
        # Any parameter's type may mention a scalar one, so those come to exist first.
        scalars: dict[Param, Var] = {}
        for param, rank in zip(self.declared, ranks):
            plain = not rank and isinstance(param.type, Scalar | TypeParam)
            if plain and isinstance(type := f.layout(param.type), Scalar):
                f.values[param.symbol] = scalars[param] = Var(param.name, type)
        for param, rank in zip(self.declared, ranks):
            layout = stacked(f.layout(param.type), shape[len(shape) - rank :])
            names = leaf_names(layout, param.name)
            new = [scalars[param]] if param in scalars else list(map(Var, names, leaves(layout)))
            self.params += new
            self.layouts.append(layout)
            self.args.append(unflatten(layout, new))
            f.bind(param.symbol, param.type, self.args[-1], param.by_ref)

    def declare(self) -> Function:
        """The function, as yet without a body."""
        f = self.frame
        written = [layout for p, layout in zip(self.declared, self.layouts) if p.by_ref]
        result = Tuple((self.result, *written)) if written else self.result
        params, results = tuple(self.params), tuple(leaves(result))
        function = Function(f.ref.name, params, results, self.size_count, f.origin)
        function.in_library = f.origin.in_library
        if not self.has_captures:
            named = zip((param.name for param in self.declared), self.layouts)
            function.signature = Signature(tuple(named), result)
        if self._is_spelt_by_a_library_call():
            function.library_name = f.ref.name
        attributes = f.signature.attributes
        if attributes & {"inline", "noinline"}:
            function.inline = "noinline" not in attributes
        function.checkpoint = "checkpoint" in attributes
        function.shifts_by_max = "shifts_by_max" in attributes
        return function

    def _is_spelt_by_a_library_call(self) -> bool:
        """Whether `name(leaves…)` would infer these generics, given the type of a float result."""
        f = self.frame
        inferable = {part for param in self.declared for part in types.parts(param.type)}
        inferable |= {g for g, t in f.types.items() if isinstance(t, Scalar) and t.is_float}
        generics = (g if isinstance(g, TypeParam) else Dim.of(g) for g in f.signature.generics)
        return (
            f.origin.in_library
            and not f.ref.name.startswith("_")
            and not self.request.closures
            and all(generic in inferable for generic in generics)
            and not any(param.by_ref for param in self.declared)
            and all(fields(layout) is None for layout in (*self.layouts, self.result))
        )


def _axis_names(rank: int, beside_others: bool) -> list[str]:
    if beside_others:
        return ["B"] if rank == 1 else [f"B{k}" for k in range(rank)]
    return ["M", "N"][-rank:] if rank in (1, 2) else [f"N{k}" for k in range(rank)]
