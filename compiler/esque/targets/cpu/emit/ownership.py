"""Who holds each tensor and enum, decided while a block is compiled.

A variable either holds a reference or is a view, which borrows from one that does: its root. A
block releases what it holds after the last instruction that reads it or a view of it, unless that
instruction takes the reference over. A small tensor that is held has a stack slot to itself.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from esque.ir.nodes import Block
from esque.ir.values import Var
from esque.targets.cpu.emit.usage import Usage, last_reads
from esque.targets.cpu.storage import is_small
from esque.targets.cpu.values.heap import Heap, Ref


@dataclass(slots=True)
class _Scope:
    last_read: dict[Var, int]
    last_needed: dict[Var, int]  # also counting its views
    held: dict[Var, None] = field(default_factory=dict)
    now: int = -1
    unserved: Counter[Var] = field(default_factory=Counter)  # this instruction's reads, by root


class Ownership:
    def __init__(self, heap: Heap, usage: Usage) -> None:
        self.heap = heap
        self.usage = usage
        self.refs: dict[Var, Ref] = {}
        self.overwritten: set[Var] = set()  # values whose memory a later one is destined for
        self._roots: dict[Var, Var] = {}
        self._scope = _Scope({}, {})

    @contextmanager
    def block(self, block: Block, inherited: Iterable[Var] = ()) -> Iterator[None]:
        """Compile `block` meanwhile. It holds the `inherited` variables of the block around it."""
        last = last_reads(block)
        outer, scope = self._scope, _Scope(last, dict(last), dict.fromkeys(inherited))
        self._scope = scope
        for var in last:
            self._extend(self.root(var), var)
        yield
        self._scope = outer

    @contextmanager
    def step(self, reads: Iterable[Var], defines: Iterable[Var] = ()) -> Iterator[None]:
        """Compile the block's next instruction, or its end, meanwhile."""
        scope = self._scope
        scope.now += 1
        scope.unserved = Counter(map(self.root, reads))
        yield
        self.release_unneeded([*scope.unserved, *defines])

    def release_unneeded(self, candidates: Iterable[Var]) -> None:
        for var in candidates:
            if self._dies(var):
                self.heap.release(self._give_up(var))

    def root(self, var: Var) -> Var:
        return self._roots.get(var, var)

    def hold(self, var: Var, ref: Ref) -> None:
        self.refs[var] = ref
        self._roots.pop(var, None)
        self._scope.held[var] = None

    def borrow(self, var: Var, ref: Ref) -> None:
        """For a value that someone else keeps alive for as long as it is in scope."""
        self.refs[var] = ref
        self._roots.pop(var, None)

    def view(self, var: Var, ref: Ref, of: Var, detach: bool = False) -> None:
        """Defines `var` as a part of `of`, or as a copy if it would make an update copy `of`."""
        scope, root = self._scope, self.root(of)
        self.refs[var], self._roots[var] = ref, root
        outlives = scope.now < scope.last_read.get(root, -1) <= scope.last_needed.get(var, -1)
        is_doomed = root in self.usage.changed or root in self.overwritten
        if detach or (outlives and is_doomed and root in scope.held):
            self.hold(var, self._duplicate(var))
        else:
            self._extend(root, var)

    def is_last_use(self, var: Var) -> bool:
        """Whether the instruction at hand may take over the reference that `var` holds."""
        return self._dies(var) and self._scope.unserved[var] == 1

    def take(self, var: Var) -> Ref:
        """A reference for the instruction at hand to hold."""
        ref = self._give_up(var) if self.is_last_use(var) else self._duplicate(var)
        self._scope.unserved[self.root(var)] -= 1
        return ref

    def take_to_keep(self, var: Var) -> Ref:
        return self.heap.keep(self.take(var), var.type)

    def take_to_change(self, var: Var, spare: Ref | None = None) -> Ref:
        """A reference to store into. If that takes a copy, `spare` is where to put it."""
        if self.is_last_use(var):
            return self.heap.unshare(self.take(var), var.type)
        self._scope.unserved[self.root(var)] -= 1
        return self.heap.clone(self.refs[var], var.type, spare)

    def hand_over(self) -> list[Var]:
        """Gives up what only the blocks of the instruction at hand still need."""
        dying = list(filter(self._dies, self._scope.unserved))
        for var in dying:
            self._give_up(var)
        return dying

    def may_be_shared(self, var: Var) -> None:
        root = self.refs[self.root(var)]
        root.unique = root.unique and root.owner == self.heap.fleeting

    def _duplicate(self, var: Var) -> Ref:
        if is_small(var.type):
            return self.heap.clone(self.refs[var], var.type)
        self.may_be_shared(var)
        return self.heap.share(self.refs[var], var.type)

    def _dies(self, var: Var) -> bool:
        scope = self._scope
        return var in scope.held and scope.last_needed.get(var, -1) <= scope.now

    def _give_up(self, var: Var) -> Ref:
        del self._scope.held[var]
        return replace(self.refs[var])

    def _extend(self, root: Var, view: Var) -> None:
        needed = self._scope.last_needed
        needed[root] = max(needed.get(root, -1), needed.get(view, -1))
