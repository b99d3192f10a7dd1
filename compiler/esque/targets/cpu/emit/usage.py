"""What ownership needs to know in advance: where tensors and enums are read, and which change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from esque.base.scalars import Scalar
from esque.ir.control import Call, If, Loop, Match, Until
from esque.ir.low import For, Gemm, Load, Store
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Conform, Construct, Reshape, Unpack
from esque.ir.values import Atom, Var, shape_of
from esque.ir.walk import free_vars, instrs_in, is_recursive
from esque.targets.cpu.storage import is_plain, is_small


def references(atoms: Iterable[Atom]) -> list[Var]:
    """The tensors and enums among some operands."""
    return [atom for atom in atoms if isinstance(atom, Var) and not isinstance(atom.type, Scalar)]


def sources(instr: Instr) -> Sequence[Atom]:
    """For each leading result of `instr`, the operand whose memory it may take over."""
    if isinstance(instr.op, Store | Gemm | Reshape | Conform):
        return instr.args[:1]
    return instr.args[2:] if isinstance(instr.op, Loop) else ()


def overwritable(instr: Instr) -> Iterator[tuple[Var, Var]]:
    """Pairs of a loop's output and a like vector that each step reads only its own element of."""
    if not isinstance(instr.op, For) or len(instr.results) == len(instr.op.roles):
        return
    (body,), own, others = instr.blocks, dict[Var, None](), set(references(instr.args))
    for inner in instrs_in(body.instrs):
        others.update(inner.results, *((*b.params, *references(b.results)) for b in inner.blocks))
        if isinstance(inner.op, Load) and inner.args[1:] == body.params[:1]:
            own.update(dict.fromkeys(references(inner.args)))
        else:
            others.update(references(inner.args))
    others.update(body.params, references(body.results))
    for output in instr.results[len(instr.op.roles) :]:
        if len(shape_of(output.type)) == 1 and is_plain(output.type) and not is_small(output.type):
            yield from (
                (output, var) for var in own if var not in others and var.type == output.type
            )


def mentions(instr: Instr) -> list[Var]:
    """The tensors and enums that `instr` or its blocks read, once for each mention."""
    captured = (var for block in instr.blocks for var in references(free_vars(block)))
    return [*references(instr.args), *captured]


def last_reads(block: Block) -> dict[Var, int]:
    """The position of each one's last reader. The block's results are read after its end."""
    last = {var: k for k, instr in enumerate(block.instrs) for var in mentions(instr)}
    return last | dict.fromkeys(references(block.results), len(block.instrs))


def predecessors(block: Block) -> dict[Var, Var]:
    """For each result that may take over some memory, the operand that alone hands it on."""
    last, found = last_reads(block), dict[Var, Var]()
    for k, instr in enumerate(block.instrs):
        reads = Counter(mentions(instr))
        for new, old in (*zip(instr.results, sources(instr)), *overwritable(instr)):
            if isinstance(old, Var) and last.get(old) == k and reads[old] == 1:
                found[new] = old
    return found


def stores_in_place(body: Block) -> bool:
    """Whether each tensor state of a loop is the same memory after a step as before it."""
    origins = _origins(body)
    states = zip(body.params[1:], body.results)
    return all(origins.get(new, new) is old for old, new in states if references([old]))


def _origins(block: Block) -> dict[Atom, Atom]:
    """For what the block makes by updates that copy nothing: the value it started from."""
    last, origins = last_reads(block), dict[Atom, Atom]()
    for k, instr in enumerate(block.instrs):
        olds: Sequence[Atom | None] = sources(instr)
        if isinstance(instr.op, Reshape | Conform):
            continue
        if isinstance(instr.op, Loop) and not stores_in_place(instr.blocks[0]):
            continue
        if isinstance(instr.op, If):
            arms = [(_origins(arm), arm.results) for arm in instr.blocks]
            starts = ([found.get(atom, atom) for atom in results] for found, results in arms)
            olds = [a if a is b else None for a, b in zip(*starts)]
        reads = Counter[Atom](mentions(instr))
        for new, old in zip(instr.results, olds):
            is_last = isinstance(old, Var) and last.get(old) == k
            if old and is_last and (isinstance(instr.op, If) or reads[old] == 1):
                origins[new] = origins.get(old, old)
    return origins


class Usage:
    def __init__(self, groups: Sequence[Sequence[Function]]) -> None:
        # Values whose memory something goes on to store into, if it may.
        self.changed = _Fate(groups, _stored_into).values
        # Values that may outlive their function, or the step of a loop that made them.
        self.kept = _Fate(groups, self._held_on_to, lambda f: f.body.results).values

    def _held_on_to(self, instr: Instr) -> Iterable[Atom]:
        match instr.op:
            case Construct():
                return instr.args
            case Call(function):
                return (a for a, param in zip(instr.args, function.params) if param in self.changed)
            case Loop():
                return instr.blocks[0].results[: len(instr.args) - 2]
            case Until():
                return instr.blocks[0].results
        return ()


def _stored_into(instr: Instr) -> Iterable[Atom]:
    return instr.args[:1] if isinstance(instr.op, Store | Gemm) else ()


class _Fate:
    """Some operands, and every value whose memory may become one of them."""

    def __init__(
        self,
        groups: Sequence[Sequence[Function]],
        of_instr: Callable[[Instr], Iterable[Atom]],
        of_function: Callable[[Function], Iterable[Atom]] = lambda _: (),
    ) -> None:
        self.values: set[Var] = set()
        self._of_instr = of_instr
        for group in groups:
            before = -1
            while before != len(self.values):
                before = len(self.values)
                for function in group:
                    self.values.update(references(of_function(function)))
                    self._mark(function.body)
                if not is_recursive(group):
                    break

    def _mark(self, block: Block) -> None:
        for instr in reversed(block.instrs):
            op, args = instr.op, instr.args
            self.values.update(references(self._of_instr(instr)))
            self._flow(sources(instr), instr.results)
            for inner in instr.blocks:
                if isinstance(op, If | Match):
                    self._flow(inner.results, instr.results)
                self._mark(inner)
                if isinstance(op, Match):
                    self._flow(args * len(inner.params), inner.params)
            if isinstance(op, Loop):
                self._flow(args[2:], instr.blocks[0].params[1:])
            elif isinstance(op, Until):
                self._flow(args[1:], instr.blocks[0].params)
                self._flow(args, instr.results)
            elif isinstance(op, Call):
                self._flow(args, op.function.params)
            elif isinstance(op, Unpack):
                self._flow(args * len(instr.results), instr.results)

    def _flow(self, origins: Sequence[Atom], heirs: Sequence[Var]) -> None:
        self.values.update(references(a for a, heir in zip(origins, heirs) if heir in self.values))
