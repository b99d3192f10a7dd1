"""Where a new tensor goes: where it is wanted in the end, over a dead one, or on the stack."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from esque.ir.nodes import Block
from esque.ir.storage import fits_buffer, is_small
from esque.ir.values import Var, shape_of
from esque.passes.memory.escape import Escapes
from esque.passes.memory.liveness import predecessors, updates
from esque.passes.memory.ownership import Destination, Reference, place

_STACK_SLOTS = 32  # of a frame, for tensors that go on the stack if they fit


class Placement:
    def __init__(self, escapes: Escapes, recursive: bool) -> None:
        self.escapes = escapes
        self._repeats = recursive  # whether the code at hand runs again and again
        self._slots = 4 if recursive else _STACK_SLOTS
        self.overwritten: set[Var] = set()  # values whose memory a later one is destined for
        self._destinations: dict[Var, Destination] = {}
        self._claimed: set[Destination] = set()

    @contextmanager
    def in_loop(self, is_apart: bool) -> Iterator[None]:
        """Vector and threaded loops are apart: their tensors take no slots of this frame."""
        repeats, slots = self._repeats, self._slots
        self._repeats, self._slots = True, _STACK_SLOTS if is_apart else slots
        yield
        self._repeats, self._slots = repeats, slots if is_apart else self._slots

    def reserve(self, block: Block, outputs: Iterable[int]) -> None:
        """Destination passing: each output is built in place, back through the updates before it.

        Only that chain of values may ever be there, since the output may be copied over it.
        """
        if not (outputs := [k for k in outputs if fits_buffer(block.results[k].type)]):
            return
        before = predecessors(block)
        updated = {new for instr in block.instrs for new, _ in updates(instr)}
        local = {var for instr in block.instrs for var in instr.results}
        for k in outputs:
            link = output = block.results[k]
            if is_small(output.type) and output in updated:
                continue  # it is better off in registers until it is finished
            while isinstance(link, Var) and link in local and link not in self._destinations:
                self._destinations[link] = block, k
                if link is not output:
                    self.overwritten.add(link)
                link = before.get(link, link)

    def claim(self, var: Var) -> Destination | None:
        """The destination of `var`, unless a value before it is already there."""
        destination = self._destinations.get(var)
        if destination is None or destination in self._claimed:
            return None
        self._claimed.add(destination)
        return destination

    def allocate(self, var: Var) -> Reference:
        into = self.claim(var)
        is_temporary = self._repeats and var not in self.escapes.escaping and fits_buffer(var.type)
        may_fit = is_temporary and any(dim.as_int is None for dim in shape_of(var.type))
        if into or not (may_fit and self._slots):
            return place(var, into)
        self._slots -= 1
        return place(var, None, "stack_if_fits")

    def suits(self, var: Var, old: Var, known: Reference) -> bool:
        """Whether the memory of `old` is as good a place for `var` as any other."""
        destination = self._destinations.get(var)
        if destination != self._destinations.get(old):
            return False
        if destination:
            return destination in self._claimed
        return bool(known.counted) or var not in self.escapes.escaping
