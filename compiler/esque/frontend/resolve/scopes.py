"""The local names of one declaration, and the symbols that they are bound to."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from esque.frontend.resolve.targets import Binding, BindingKind
from esque.frontend.types import Fn, Symbol, Type
from esque_syntax import ast
from esque_syntax.source import Span


class _Local(NamedTuple):
    binding: Binding
    shadowed: _Local | None


class Scope:
    """Symbols are numbered as they are made, so `clock` tells what was bound before what."""

    def __init__(self, end: int) -> None:
        self.visible: dict[str, _Local] = {}
        self.bindings: dict[Symbol, Binding] = {}  # all so far, visible or not
        self.clock = 0
        self._end = end  # of the innermost block, in the text
        self._bound: list[str] = []
        self._live: list[Symbol] = []
        self._deaths: dict[Symbol, int] = {}  # when each symbol's region ended

    def get(self, name: str) -> Binding | None:
        found = self.visible.get(name)
        return found.binding if found else None

    def function(self, name: str) -> Binding | None:
        """The innermost function of this name: a call skips locals that are not functions."""
        local = self.visible.get(name)
        while local and not isinstance(local.binding.type, Fn):
            local = local.shadowed
        return local.binding if local else None

    def symbol(self, name: str) -> Symbol:
        self.clock += 1
        self._live.append(symbol := Symbol(name, self.clock))
        return symbol

    def bind(self, kind: BindingKind, name: ast.Name, type: Type, start: int | None) -> Binding:
        binding = Binding(kind, self.symbol(name.text), name.span, type)
        binding.scope = Span(name.span.end if start is None else start, self._end)
        self.visible[name.text] = _Local(binding, self.visible.get(name.text))
        self._bound.append(name.text)
        self.bindings[binding.symbol] = binding
        return binding

    def is_shape_parameter(self, symbol: Symbol) -> bool:
        return symbol in self.bindings and self.bindings[symbol].kind == "shape"

    def is_mutable(self, symbol: Symbol) -> bool:
        return symbol in self.bindings and self.bindings[symbol].mutable

    def was_live(self, symbol: Symbol, time: int) -> bool:
        return symbol.order <= time < self._deaths.get(symbol, time + 1)

    @contextmanager
    def block(self, span: Span) -> Iterator[None]:
        """Names bound inside are visible until the end of `span`."""
        count, end, self._end = len(self._bound), self._end, span.end
        yield
        self._end = end
        while len(self._bound) > count:
            name = self._bound.pop()
            if (shadowed := self.visible[name].shadowed) is None:
                del self.visible[name]
            else:
                self.visible[name] = shadowed

    @contextmanager
    def region(self, span: Span) -> Iterator[int]:
        """A block that may run any number of times, so that its sizes mean nothing after it.

        Gives the time at which it starts.
        """
        count = len(self._live)
        with self.block(span):
            yield self.clock
        self.clock += 1
        self._deaths.update(dict.fromkeys(self._live[count:], self.clock))
        del self._live[count:]
