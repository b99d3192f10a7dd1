"""The state of compiling one function, and the walk over its blocks.

Each operation's code comes from a rule, which `@rule` registers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, TypeVar

from esque.base.scalars import Scalar
from esque.ir.nodes import Block, Instr, MalformedIR, Op, Origin
from esque.ir.values import Atom, Const, Enum, Size, Tensor, Type, Var, shape_of
from esque.targets.cpu.code import TRUE, Code, Value, lanes_of, ptr
from esque.targets.cpu.emit.ownership import Ownership
from esque.targets.cpu.emit.usage import mentions, predecessors, references, sources
from esque.targets.cpu.module import ATTRIBUTES
from esque.targets.cpu.storage import is_small, register_type
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT, Failures
from esque.targets.cpu.values.heap import Heap, Ref
from esque.targets.cpu.values.sizes import CheckedSizes, Sizes

if TYPE_CHECKING:
    from esque.targets.cpu.program import Program

CALLER = ptr("%caller")  # where the user's code called the library

# Generating optimised code takes time quadratic in a function's run-time checks.
_MOST_OPTIMISED_CHECKS = 250

R = TypeVar("R", bound=Callable[..., None])
_RULES: dict[type[Op], Callable[[Emitter, Any, Instr], None]] = {}


def rule(*ops: type[Op]) -> Callable[[R], R]:
    """Registers `emit(emitter, op, instr)`, which must define the instruction's results."""

    def register(emit: R) -> R:
        _RULES.update(dict.fromkeys(ops, emit))
        return emit

    return register


def is_users(origin: Origin) -> bool:
    return bool(origin.line) and not origin.in_library


class Emitter:
    def __init__(self, program: Program, name: str, origin: Origin, has_caller: bool) -> None:
        self.program = program
        self.module = program.module
        self.symbol = program.module.symbol(name)
        self.has_caller = has_caller
        self.last_of_call: Instr | None = None  # in an entry, the last instruction to run
        self.depth = 0  # how many loops are around the instruction at hand; recursion counts as two
        self.is_shared_out = False  # whether this is already one thread's part of a loop
        # In such a part: the types of the tensors that other parts store into, unless it is alone.
        self.contended: set[Type] = set()
        self.is_alone = TRUE
        self.code = Code()
        self.values: dict[Var, Value] = {}
        self.literals: dict[Atom, list[Const]] = {}  # the elements of each constant tensor
        self.failures = Failures(self.module, self.code, self.place)
        self.sizes = Sizes(self.code, self.values.__getitem__)
        self.checked = CheckedSizes(self.code, self.values.__getitem__, self.failures.require)
        self.heap = Heap(self.failures, self.sizes)
        self.owners = Ownership(self.heap, program.usage)
        # Memory set aside for a variable: the row or the caller's buffer that it will end up in.
        self._destinations: dict[Var, list[Value]] = {}
        self._debug_scope = self.module.debug and self.module.debug.function(
            name, self.symbol, origin
        )
        self._named: dict[str, Value] = {}
        self.origin = origin
        self.move_to(origin)

    def finish(self, returns: str, params: Iterable[str], noinline: bool = True) -> None:
        is_huge = self.failures.count > _MOST_OPTIMISED_CHECKS
        attributes = "noinline optnone " if is_huge else "noinline " if noinline else ""
        debug = f" !dbg {self._debug_scope}" if self._debug_scope else ""
        header = f"internal {returns} {self.symbol}({', '.join(params)}) {attributes}{ATTRIBUTES}"
        self.module.definitions.append(self.code.define(header + debug))
        self.module.frame_bytes += self.code.frame_bytes + 8 * len(self.values) + 256

    def place(self) -> Value:
        """Where an error in the instruction at hand is reported."""
        if self.has_caller and not is_users(self.origin):
            return CALLER
        return self.module.place(self.origin)

    def spend(self, work: Value) -> None:
        """Counts roughly how many steps are about to run, to stay interruptible."""
        if self.module.interruptible:
            self.code.call("void", "@esque.spend", CONTEXT, work)

    # Operands and results

    def scalar(self, atom: Atom) -> Value:
        if isinstance(atom, Var):
            return self.values[atom]
        if isinstance(atom, Const):
            return scalars.constant(self.module, atom)
        return self.checked.operand(atom)

    def index(self, atom: Atom) -> Value:
        """An `i64` operand that is known not to overflow."""
        return self.sizes(atom.dim) if isinstance(atom, Size) else self.scalar(atom)

    def ref(self, atom: Atom) -> Ref:
        return self.owners.refs[variable(atom)]

    def define(self, var: Var, value: Value) -> None:
        self.values[var] = value
        if self._debug_scope and var.name and isinstance(var.type, Scalar):
            self._describe(var.name, var.type, value)

    def take(self, atom: Atom) -> Value | Ref:
        return (
            self.scalar(atom) if isinstance(atom.type, Scalar) else self.owners.take(variable(atom))
        )

    def hold(self, variables: Iterable[Var], values: Iterable[Value | Ref]) -> None:
        for var, value in zip(variables, values, strict=True):
            if isinstance(value, Ref):
                self.owners.hold(var, value)
            else:
                self.define(var, value)

    def destination(self, var: Var) -> Ref | None:
        """The memory set aside for `var`, if nothing has claimed it yet."""
        unclaimed = self._destinations.get(var)
        return self.heap.at(unclaimed.pop()) if unclaimed else None

    def allocate(self, var: Var) -> Ref:
        lengths = [self.checked(dim) for dim in shape_of(var.type)]
        is_brief = self.depth > 0 and var not in self.owners.usage.kept
        return self.destination(var) or self.heap.allocate(var.type, lengths, is_brief)

    def recycle(self, var: Var, dying: Iterable[Var]) -> Ref | None:
        """The memory of one of `dying` for `var`, if that is as good a place as any other."""
        unclaimed = self._destinations.get(var)
        for old in dying:
            ref = self.ref(old)
            if unclaimed is not None:
                fits = not unclaimed and self._destinations.get(old) is unclaimed
            else:
                is_lasting = not ref.fleeting or var not in self.owners.usage.kept
                fits = is_lasting and old not in self._destinations
            if fits and ref.unique and self.owners.is_last_use(old):
                return self.owners.take(old)
        return None

    def take_to_change(self, atom: Atom, heir: Var) -> Ref:
        var = variable(atom)
        spare = None if self.owners.is_last_use(var) else self.destination(heir)
        return self.owners.take_to_change(var, spare)

    def put(self, atom: Atom, address: Value) -> None:
        """Writes an element or a row to memory that holds none yet."""
        if isinstance(atom.type, Scalar):
            self.code.store(scalars.to_memory(self.code, self.scalar(atom), atom.type), address)
        elif isinstance(atom.type, Enum):
            self.code.store(self.owners.take(variable(atom)).data, address)
        else:
            self.heap.fill(address, self.ref(atom), atom.type)

    # Blocks

    @contextmanager
    def block(
        self,
        block: Block,
        bind: Callable[[], None] = lambda: None,
        inherited: Sequence[Var] = (),
        outputs: Iterable[tuple[Atom, Value]] = (),
    ) -> Iterator[None]:
        """Compiles a block after `bind` has defined its parameters, and writes each of `outputs`
        to its address. The `with` body takes the other results; what it leaves is released.
        """
        owners, around, outputs = self.owners, self.origin, list(outputs)
        with owners.block(block, inherited):
            bind()
            owners.release_unneeded([*inherited, *block.params])
            self._set_aside(block, outputs)
            for instr in block.instrs:
                # Library code that was inlined is blamed on the user's code around it.
                self.move_to(instr.origin if is_users(instr.origin) else around)
                with owners.step(mentions(instr), instr.results):
                    self._emit(instr)
                    self.heap.is_ending |= instr is self.last_of_call
            self.move_to(around)
            with owners.step(references(block.results)):
                for atom, address in outputs:
                    self.put(atom, address)
                yield

    def _emit(self, instr: Instr) -> None:
        emit = _RULES.get(type(instr.op))
        if emit is None:
            raise MalformedIR(f"{instr.op} is not in loop form")
        emit(self, instr.op, instr)

    def _set_aside(self, block: Block, outputs: Sequence[tuple[Atom, Value]]) -> None:
        """Has each output built at its address, back through the updates that lead to it.

        Only that line of values may ever be there, since the output may be copied over it.
        """
        built = [(a, at) for a, at in outputs if isinstance(a, Var) and _can_be_placed(a.type)]
        if not built:
            return
        before = predecessors(block)
        updated = {new for instr in block.instrs for new, _ in zip(instr.results, sources(instr))}
        local = {var for instr in block.instrs for var in instr.results}
        for var in local:
            self._destinations.pop(var, None)  # from an earlier copy of this block
        for atom, address in built:
            if is_small(atom.type) and atom in updated:
                continue  # it is better off in registers until it is finished
            unclaimed, link = [address], atom
            while link in local and link not in self._destinations:
                self._destinations[link] = unclaimed
                if link is not atom:
                    self.owners.overwritten.add(link)
                link = before.get(link, link)

    def move_to(self, origin: Origin) -> None:
        self.origin = origin
        if self.module.debug and self._debug_scope:
            self.code.location = f", !dbg {self.module.debug.location(self._debug_scope, origin)}"

    def _describe(self, name: str, type: Scalar, value: Value) -> None:
        """Keeps a named scalar in the frame, where a debugger can always read it."""
        debug, scope, code = self.module.debug, self._debug_scope, self.code
        if debug and scope and type.kind != "string" and lanes_of(value.type) == 1:
            described = debug.variable(scope, name, type)
            if described not in self._named:
                slot = self._named[described] = code.slot(8)
                at = debug.location(scope, self.origin)
                code.lines.append(f"    #dbg_declare({slot}, {described}, !DIExpression(), {at})")
            code.do(
                f"store volatile {scalars.to_memory(code, value, type)}, {self._named[described]}"
            )


def variable(atom: Atom) -> Var:
    """A tensor or enum operand, which can only be a variable."""
    assert isinstance(atom, Var)
    return atom


def _can_be_placed(type: Type) -> bool:
    # A tensor of enums must have a block of its own, which releases its elements.
    return isinstance(type, Tensor) and isinstance(type.element, Scalar)


def flatten(values: Iterable[Value | Ref]) -> list[Value]:
    return [part for v in values for part in ((v.data, v.owner) if isinstance(v, Ref) else (v,))]


def regroup(like: Iterable[Value | Ref], parts: Iterable[Value]) -> list[Value | Ref]:
    """Undoes `flatten`. References get the guarantees of those they are `like`."""
    rest = iter(parts)
    return [
        Ref(next(rest), next(rest), v.unique, v.fleeting) if isinstance(v, Ref) else next(rest)
        for v in like
    ]


def stand_in(emitter: Emitter, type: Type) -> Value | Ref:
    """A value for code that never runs."""
    if isinstance(type, Scalar):
        return Value(register_type(type), "poison")
    owner = emitter.heap.fleeting if is_small(type) else emitter.heap.lasting
    return Ref(ptr("poison"), owner, unique=True, fleeting=is_small(type))
