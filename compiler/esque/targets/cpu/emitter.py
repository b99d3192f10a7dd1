"""The state of compiling one function, and the walk over its blocks.

Each operation's code comes from a rule, which `@rule` registers in `operations/`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

from esque.base.scalars import I64, Scalar
from esque.errors import NEGATIVE_SIZE
from esque.ir.nodes import Block, Function, Instr, MalformedIR, Op, Origin
from esque.ir.values import Atom, Const, Enum, Size, Type, Var, shape_of
from esque.targets.cpu.code import TRUE, Code, Value, lanes_of, ptr
from esque.targets.cpu.module import ATTRIBUTES, Module
from esque.targets.cpu.storage import register_type
from esque.targets.cpu.values import scalars
from esque.targets.cpu.values.failures import CONTEXT, Failures
from esque.targets.cpu.values.heap import Heap, Ref, State
from esque.targets.cpu.values.sizes import CheckedSizes, Sizes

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


class Emitter:
    def __init__(
        self, module: Module, symbols: Mapping[Function, str], name: str, symbol: str, at: Origin
    ) -> None:
        self.module, self.symbol = module, symbol
        self.symbols = symbols  # of the functions that may be called
        self.has_caller = True
        self.is_shared_out = False  # whether this is already one thread's part of a loop
        # In such a part: the types of the tensors that other parts store into, unless it is alone.
        self.contended: set[Type] = set()
        self.is_alone = TRUE
        self.code = Code()
        self.values: dict[Var, Value] = {}
        self.refs: dict[Atom, Ref] = {}
        self.literals: dict[Atom, list[Const]] = {}  # the elements of each constant tensor
        self.failures = Failures(self.module, self.code, self.place)
        self.sizes = Sizes(self.code, self.values.__getitem__)
        self.checked = CheckedSizes(self.code, self.values.__getitem__, self.failures.require)
        self.heap = Heap(self.failures, self.sizes)
        self._destinations: Mapping[int, Value] = {}  # of the results of the block at hand
        self._debug_scope = module.debug and module.debug.function(name, symbol, at)
        self._named: dict[str, Value] = {}
        self.move_to(at)

    def finish(
        self, returns: str, params: Iterable[str], noinline: bool = True, linkage: str = "internal"
    ) -> None:
        is_huge = self.failures.count > _MOST_OPTIMISED_CHECKS
        attributes = "noinline optnone " if is_huge else "noinline " if noinline else ""
        debug = f" !dbg {self._debug_scope}" if self._debug_scope else ""
        header = f"{linkage} {returns} {self.symbol}({', '.join(params)}) {attributes}{ATTRIBUTES}"
        self.module.definitions.append(self.code.define(header + debug))
        self.module.frame_bytes += self.code.frame_bytes + 8 * len(self.values) + 256

    def place(self) -> Value:
        """Where an error in the instruction at hand is reported."""
        if self.has_caller and not self.origin.is_users:
            return CALLER
        return self.module.place(self.origin)

    def spend(self, work: Value) -> None:
        """Counts roughly how many steps are about to run, to stay interruptible."""
        if self.module.interruptible:
            self.code.call("void", "@esque.spend", CONTEXT, work)

    def require_size(self, size: Value) -> None:
        self.failures.require(self.code.compare("sge", size, 0), NEGATIVE_SIZE, [(size, I64)])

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
        return self.refs[atom]

    def value(self, atom: Atom) -> State:
        return self.scalar(atom) if isinstance(atom.type, Scalar) else self.ref(atom)

    def define(self, var: Var, value: Value) -> None:
        self.values[var] = value
        if self._debug_scope and var.name and isinstance(var.type, Scalar):
            self._describe(var.name, var.type, value)

    def bind(self, variables: Iterable[Var], values: Iterable[State]) -> None:
        for var, value in zip(variables, values, strict=True):
            if isinstance(value, Ref):
                self.refs[var] = value
            else:
                self.define(var, value)

    def allocate(self, var: Var, is_checked: bool = True) -> Ref:
        """Defines a tensor, unfilled, at its place. Its size needs no check if another has it."""
        lengths = [self.checked(dim) for dim in shape_of(var.type) if is_checked]
        if isinstance(var.place, Var):
            ref = self.refs[var.place]
        elif isinstance(var.place, int):
            ref = self.heap.at(self._destinations[var.place])
        elif var.place == "stack":
            ref = self.heap.slot(var.type)
        else:
            ref = self.heap.allocate(var.type, lengths, var.place == "stack_if_fits")
        self.refs[var] = ref
        return ref

    def load(self, type: Type, address: Value, owner: Value) -> State:
        """An element, or a row that lies in `owner`."""
        if isinstance(type, Scalar):
            return scalars.load(self.code, type, address)
        box = self.code.load("ptr", address) if isinstance(type, Enum) else None
        return Ref(box or address, box or owner)

    def put(self, atom: Atom, address: Value) -> None:
        """Writes an element or a row to memory that holds none yet."""
        if isinstance(atom.type, Scalar):
            self.code.store(scalars.to_memory(self.code, self.scalar(atom), atom.type), address)
        elif isinstance(atom.type, Enum):
            self.code.store(self.ref(atom).data, address)
        else:
            self.heap.fill(address, self.ref(atom), atom.type)

    def stand_in(self, type: Type) -> State:
        """A value for code that never runs."""
        if isinstance(type, Scalar):
            return Value(register_type(type), "poison")
        return Ref(ptr("poison"), self.heap.local)

    # Blocks

    def block(self, block: Block, destinations: Mapping[int, Value] = {}) -> list[State]:
        """Compiles a block whose parameters are bound, and returns its results."""
        around, outer, self._destinations = self.origin, self._destinations, destinations
        for instr in block.instrs:
            # Library code that was inlined is blamed on the user's code around it.
            self.move_to(instr.origin if instr.origin.is_users else around)
            if type(instr.op) not in _RULES:
                raise MalformedIR(f"{instr.op} is not in loop form")
            _RULES[type(instr.op)](self, instr.op, instr)
        self.move_to(around)
        self._destinations = outer
        return [self.value(atom) for atom in block.results]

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
            stored = scalars.to_memory(code, value, type)
            code.do(f"store volatile {stored}, {self._named[described]}")
