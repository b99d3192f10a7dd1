"""Where a new tensor goes: where it is wanted in the end, over a dead one, or on the stack."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from esque.ir.low import For, Load
from esque.ir.nodes import Block, Instr
from esque.ir.ownership import last_reads, mentions, references, updates
from esque.ir.storage import fits_buffer, is_small
from esque.ir.values import Var, shape_of
from esque.ir.walk import free_vars, instrs_in
from esque.passes.memory.escape import Escapes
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
        before = _predecessors(block)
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


def overwritable(loop: Instr) -> Iterator[tuple[Var, Var]]:
    """Pairs of a loop's output and a like vector that each step reads only its own element of."""
    if not isinstance(loop.op, For):
        return
    vectors = [var for var in loop.outputs if len(shape_of(var.type)) == 1]
    if not (outputs := [v for v in vectors if fits_buffer(v.type) and not is_small(v.type)]):
        return
    own, others = dict[Var, None](), set(references([*loop.initial, *loop.body.results]))
    for instr in instrs_in(loop.body.instrs):
        others.update(*(references(block.results) for block in instr.blocks))
        if isinstance(instr.op, Load) and instr.indices == (loop.index,):
            own.update(dict.fromkeys(references([instr.tensor])))
        else:
            others.update(references(instr.args))
    inputs = [var for var in own if var not in others and var in free_vars(loop.body)]
    yield from ((output, var) for output in outputs for var in inputs if var.type == output.type)


def _predecessors(block: Block) -> dict[Var, Var]:
    """For each result that may take over some memory, the operand that alone hands it on."""
    last, found = last_reads(block), dict[Var, Var]()
    for k, instr in enumerate(block.instrs):
        if pairs := [*updates(instr), *overwritable(instr)]:
            sole = {old for old, n in Counter(mentions(instr)).items() if n == 1 and last[old] == k}
            found.update((new, old) for new, old in pairs if isinstance(old, Var) and old in sole)
    return found
