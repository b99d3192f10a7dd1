"""One function at one choice of type arguments: its conversions and its machine code."""

from __future__ import annotations

import io
import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from esque import pipeline
from esque.api.definitions import Definitions
from esque.api.pack import Packing, packer
from esque.api.program import Program
from esque.api.sizes import Fact, Slot, solve
from esque.api.unpack import unpacker
from esque.base.dims import Dim
from esque.base.forking import delaying_forks
from esque.base.stack import with_big_stack
from esque.errors import RunError
from esque.frontend import types
from esque.frontend.types import Signature, Symbol, Tensor, Tuple, TypeParam
from esque.ir.data import flatten
from esque_syntax.caching import cached_property

if TYPE_CHECKING:
    from esque.runtime.jit import Native

R = TypeVar("R")


def at_any_depth(convert: Callable[..., R], *args: Any) -> R:
    """For work that recurses over a tree. Most are shallow, and need no large stack."""
    try:
        return convert(*args)
    except RecursionError:
        return with_big_stack(convert, *args)


class Instance:
    def __init__(
        self, program: Program, definitions: Definitions, entry: pipeline.Entry, declared: Signature
    ) -> None:
        self.program, self.entry, self.name = program, entry, declared.ref.name
        type_params = (g for g in declared.generics if isinstance(g, TypeParam))
        chosen: types.Arguments = dict(zip(type_params, entry.types))
        self.shape_params = [g for g in declared.generics if isinstance(g, Symbol)]
        self.types = [types.substitute(param.type, chosen) for param in declared.params]
        self.result = types.substitute(declared.result, chosen)
        names = (param.name for param in declared.params)
        self._packers = [packer(definitions, type, name) for type, name in zip(self.types, names)]
        whole = Tuple((*self.types, self.result))
        self.has_records = any(isinstance(part, types.Named) for part in types.parts(whole))
        sizes = types.symbols_in(Tuple(tuple(self.types)))
        self._size_slots = [
            Slot(p.name, (Dim.of(p.symbol),), "") if p.symbol in sizes else None
            for p in declared.params
        ]
        # `Nil` has no size to show, and it is harmless to call that 0 if no tensor is made of it.
        made = [s for t in types.parts(self.result) if isinstance(t, Tensor) for s in t.dims]
        self._optional = set(sizes) - {symbol for dim in made for symbol in dim.symbols()}
        self._solve = lru_cache(64)(self._solve_afresh)
        self.unpack = unpacker(definitions, self.result)
        self._native: Native | None = None
        self._compiling = threading.Lock()

    @cached_property
    def native(self) -> Native:
        with delaying_forks(), self._compiling:
            self._native = self._native or self.program.compile(self.entry)
            return self._native

    @cached_property
    def _direct(self) -> Callable[..., Any] | None:
        make = self.native.flat_call if self.has_records else self.native.fast_call
        return make(lambda *_: NotImplemented)

    def call(self, flat: list[Any]) -> Any:
        """The result, by the native entry point for plain values if that takes these."""
        if self._direct:
            result = self._direct(*flat[len(self.shape_params) :])
            if result is not NotImplemented:
                return self.unpack(result or ()) if self.has_records else result
        return self.unpack(self.native.call(flat))

    def pack(self, values: Sequence[Any], given: Mapping[Symbol, int]) -> list[Any]:
        """The flat arguments, shape parameters first."""
        flat, packing = at_any_depth(self._pack, values, given)
        sizes = self._solve(tuple(packing.facts), tuple(given.items()))
        if packing.guessed:
            flat, _ = at_any_depth(self._pack, values, sizes)
        return [sizes[symbol] for symbol in self.shape_params] + flat

    def call_watching_nans(self, flat: list[Any]) -> Any:
        """If a result is not finite, raise a RunError at the expression where that began."""
        results = self.native.call(flat)
        arrays = (np.asarray(value) for value in flatten(results))
        if any(array.dtype.kind == "f" and not np.isfinite(array).all() for array in arrays):
            with delaying_forks():
                from esque.ir import interpret

            (function,) = self.program.ask(pipeline.differentiated, self.entry)
            with np.errstate(all="ignore"):
                interpret.run(function, flat, stream=io.StringIO(), debug_nans=True)
            # Fused and reordered arithmetic can overflow where the interpreter's does not.
            at, cause = function.origin, "only optimised code gives it, so rounding is the cause"
            raise RunError(f"the result is not finite: {cause}", at.file, at.line, at.column)
        return self.unpack(results)

    def _pack(
        self, values: Sequence[Any], sizes: Mapping[Symbol, int]
    ) -> tuple[list[Any], Packing]:
        flat: list[Any] = []
        packing = Packing(sizes)
        for pack, slot, value in zip(self._packers, self._size_slots, values):
            pack(value, flat, packing)
            if slot:
                packing.facts[slot, (int(flat[-1]),)] = None
        packing.finish()
        return flat, packing

    def _solve_afresh(
        self, facts: tuple[Fact, ...], given: tuple[tuple[Symbol, int], ...]
    ) -> dict[Symbol, int]:
        sizes = solve(facts, dict(given))
        axes = (dim for slot, shape in facts for dim in slot.dims[: len(shape)])
        shown = {symbol for dim in axes for symbol in dim.symbols()}
        for symbol in self.shape_params:
            if symbol not in sizes and (symbol in shown or symbol not in self._optional):
                how = f"pass it by name, as {symbol.name}=..."
                raise TypeError(f"the arguments do not decide the size `{symbol.name}`: {how}")
            sizes.setdefault(symbol, 0)
        return sizes
