"""Reference counting at compile time, in the manner of Perceus.

A variable either owns a reference or is a view, which borrows from one that does: its root. A
block releases what it owns after the last instruction that reads it or a view of it, unless that
instruction takes the reference over. A small tensor that is owned has a stack slot to itself.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar

from esque.base.scalars import Scalar
from esque.ir.builder import Builder
from esque.ir.low import Copy, Release, Retain, Unshare
from esque.ir.nodes import Block, Op
from esque.ir.ownership import last_reads
from esque.ir.storage import is_small
from esque.ir.values import Atom, Place, Var

A = TypeVar("A", bound=Atom)
Destination: TypeAlias = tuple[Block, int]  # where a block's result of that number is wanted


class Reference(NamedTuple):
    """What is known of an owned reference."""

    buffer: Var | Destination  # the first value in its memory; updates in place keep it
    unique: bool = False  # nothing else refers to its block, so it may be stored into
    counted: bool | None = True  # False on the stack or in a destination; None if it may be

    @property
    def is_writable(self) -> bool:
        """What is not counted is never shared, since `Retain` copies it."""
        return self.unique or self.counted is False

    def moved_to(self, buffer: Var | Destination, is_home: bool = False) -> Reference:
        """Of a loop's state after some steps, any of which may have moved it to the heap."""
        return Reference(buffer, self.unique, False if is_home else self.counted or None)


@dataclass(slots=True)
class _Scope:
    last_read: dict[Var, int]
    last_needed: dict[Var, int]  # also counting its views
    owned: set[Var]
    now: int = -1
    pending: dict[Var, int] = field(default_factory=dict)  # this instruction's reads, by root


class Ownership(Builder):
    """Emits the operations that give each instruction the references it needs."""

    def __init__(self) -> None:
        super().__init__()
        self.known: dict[Atom, Reference] = {}
        self.is_exiting = False  # whether an entry's last instruction has run
        self._roots: dict[Var, Var] = {}
        self._scope = _Scope({}, {}, set())

    @contextmanager
    def opened(self, block: Block, inherited: Iterable[Var]) -> Iterator[None]:
        """Plan `block` meanwhile. It owns the `inherited` variables of the block around it."""
        last = last_reads(block)
        outer, self._scope = self._scope, _Scope(last, dict(last), set(inherited))
        for var in last:
            self._extend(self._root(var), var)
        with self.scope():
            yield
        self._scope = outer

    def advance(self, reads: Iterable[Var]) -> None:
        """Moves on to the block's next instruction, or to its end."""
        self._scope.now += 1
        self._scope.pending = pending = dict[Var, int]()
        for root in map(self._root, reads):
            pending[root] = pending.get(root, 0) + 1

    def release_dead(self, defined: Iterable[Var] = ()) -> None:
        for var in (*self._scope.pending, *defined):
            if self._dies(var):
                self._scope.owned.remove(var)
                self.release(var)

    def release(self, var: Atom) -> None:
        if (counted := self.known[var].counted) is not False:
            self.define(Release(if_counted=not counted, at_exit=self.is_exiting), [var], [])

    def own(self, var: Var, reference: Reference) -> None:
        self.known[var] = reference
        self._scope.owned.add(var)

    def view(self, var: Var, of: Var) -> None:
        self._roots[var] = root = self._root(of)
        self._extend(root, var)

    def outlived(self, view: Var, of: Var) -> Var | None:
        """The root of `of`, if `view` would still be needed when the root is last read."""
        scope, root = self._scope, self._root(of)
        outlives = scope.now < scope.last_read.get(root, -1) <= scope.last_needed.get(view, -1)
        return root if outlives and root in scope.owned else None

    def is_at(self, atom: Atom, block: Block, k: int) -> bool:
        return atom in self.known and self.known[atom].buffer == (block, k)

    def is_last_use(self, var: Var) -> bool:
        """Whether the instruction at hand may take over the reference that `var` owns."""
        return self._dies(var) and self._scope.pending[var] == 1

    def take(self, atom: A) -> A | Var:
        """A reference for the instruction at hand to consume. A scalar is just itself."""
        if not isinstance(atom, Var) or isinstance(atom.type, Scalar):
            return atom
        is_last = self.is_last_use(atom)
        self._scope.pending[self._root(atom)] -= 1
        if not is_last:
            return self.duplicate(atom)
        self._scope.owned.remove(atom)
        return atom

    def take_unique(self, var: Var, into: Destination | None = None) -> Var:
        """A reference to store into. If that takes a copy, `into` is where to put it."""
        if not self.is_last_use(var):
            self._scope.pending[self._root(var)] -= 1
            return self.copy(var, into)
        if not (known := self.known[self.take(var)]).is_writable:
            var = self._derive(Unshare(), var)
            self.known[var] = known._replace(unique=True)
        return var

    def promote(self, taken: Atom) -> Atom:
        """Trades a reference for one that may outlive the function, or the loop's step."""
        if taken not in self.known or self.known[taken].counted:
            return taken
        new = self._derive(Retain(), taken)
        self.known[new] = Reference(new, self.known[taken].unique)
        self.release(taken)
        return new

    def duplicate(self, var: Var, new: Var | None = None) -> Var:
        if is_small(var.type):
            return self.copy(var, None, new)
        self.may_be_shared(var)
        return self._derive(Retain(), var, new)

    def copy(self, old: Atom, into: Destination | None = None, new: Var | None = None) -> Var:
        new = self._derive(Copy(), old, new)
        self.known[new] = place(new, into)
        return new

    def hand_over(self) -> list[Var]:
        """Gives up what only the blocks of the instruction at hand still need."""
        dying = list(filter(self._dies, self._scope.pending))
        self._scope.owned.difference_update(dying)
        return dying

    def may_be_shared(self, var: Var) -> None:
        root = self._root(var)
        if root in self.known:
            self.known[root] = self.known[root]._replace(unique=False)

    def _derive(self, op: Op, old: Atom, new: Var | None = None) -> Var:
        new = new or Var("", old.type)
        self.define(op, [old], [new])
        self.known[new] = Reference(new)
        return new

    def _root(self, var: Var) -> Var:
        return self._roots.get(var, var)

    def _dies(self, var: Var) -> bool:
        scope = self._scope
        return var in scope.owned and scope.last_needed.get(var, -1) <= scope.now

    def _extend(self, root: Var, view: Var) -> None:
        needed = self._scope.last_needed
        needed[root] = max(needed.get(root, -1), needed.get(view, -1))


def place(var: Var, into: Destination | None, otherwise: Place = "heap") -> Reference:
    """Gives a new tensor its place."""
    var.place = into[1] if into else "stack" if is_small(var.type) else otherwise
    counted = None if var.place == "stack_if_fits" else var.place == "heap"
    return Reference(into or var, True, counted)
