"""Building and copying CEIR. Every instruction is checked by its type rule as it is made."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Self

from esque.base.scalars import I32, Scalar
from esque.ir import values
from esque.ir.control import Call, If, Loop, Match
from esque.ir.labels import DerivativeKind
from esque.ir.layout import Variant
from esque.ir.nodes import NOWHERE, Block, Function, Instr, Op, Origin
from esque.ir.ops import Broadcast, Conform, Construct, Elementwise, Index, Pick, Reduce, Unpack
from esque.ir.values import Atom, Enum, Extent, Type, Var, blank, const, dims_in, scalar_of, sizes

# Gives the results of a `match` for a variant, from its contents.
Arm = Callable[[Variant, Sequence[Var]], Iterable[Atom]]


class Builder:
    """Appends instructions, stamped with `origin` and `derivative`, to the innermost open block."""

    def __init__(self, origin: Origin = NOWHERE) -> None:
        self.origin = origin
        self.derivative: DerivativeKind | None = None
        self.instrs: list[Instr] = []

    def inherit(self, source: Instr | Builder) -> Self:
        """Gives what is emitted from now on the `origin` and `derivative` of `source`."""
        self.origin, self.derivative = source.origin, source.derivative
        return self

    @contextmanager
    def scope(self) -> Iterator[list[Instr]]:
        """Collects what is emitted meanwhile, apart from the open block."""
        outer, self.instrs = (self.instrs, self.origin, self.derivative), []
        try:
            yield self.instrs
        finally:
            self.instrs, self.origin, self.derivative = outer

    def block(self, params: Iterable[Var], build: Callable[..., Iterable[Atom]]) -> Block:
        """The block whose results are what `build(*params)` returns."""
        params = tuple(params)
        with self.scope() as instrs:
            results = tuple(build(*params))
        return Block(params, tuple(instrs), results)

    def add(self, instr: Instr) -> None:
        """Every instruction passes through here."""
        self.instrs.append(instr)

    def emit(self, op: Op, args: Iterable[Atom], blocks: Iterable[Block] = ()) -> list[Var]:
        args, blocks = tuple(args), tuple(blocks)
        results = op.new_results(args, blocks)
        self.add(Instr(op, args, tuple(results), blocks, self.origin, self.derivative))
        return results

    def define(
        self, op: Op, args: Iterable[Atom], results: Iterable[Var], blocks: Iterable[Block] = ()
    ) -> None:
        """Emits an instruction whose results already exist, so its type rule is not run."""
        parts = tuple(args), tuple(results), tuple(blocks)
        self.add(Instr(op, *parts, self.origin, self.derivative))

    def one(self, op: Op, *args: Atom) -> Var:
        (result,) = self.emit(op, args)
        return result

    def apply(self, primitive: str, *args: Atom | float) -> Var:
        """An element-wise primitive. Python numbers take the type of the last true operand."""
        like = scalar_of(next(a for a in reversed(args) if not isinstance(a, int | float)).type)
        atoms = (const(a, like) if isinstance(a, int | float) else a for a in args)
        return self.one(Elementwise(primitive), *atoms)

    def call(self, function: Function, args: Iterable[Atom]) -> list[Var]:
        return self.emit(Call(function), args)

    def at(self, whole: Atom, *indices: Atom) -> Atom:
        return self.one(Index((Pick.AT,) * len(indices)), whole, *indices) if indices else whole

    def broadcast(self, value: Atom, dims: Sequence[Extent], axis: int = 0) -> Atom:
        return self.one(Broadcast(axis), value, *sizes(dims)) if dims else value

    def fill(self, value: float, type: Type) -> Atom:
        return self.broadcast(const(value, scalar_of(type)), values.shape_of(type))

    def blank(self, type: Type) -> Atom:
        return self.broadcast(blank(scalar_of(type)), values.shape_of(type))

    def sum_axes(self, value: Atom, count: int, first: int = 0) -> Atom:
        for _ in range(count):
            value = self.one(Reduce("add", first), value)
        return value

    def conform(self, value: Atom, type: Type) -> Atom:
        return value if value.type == type else self.one(Conform(), value, *sizes(dims_in(type)))

    def construct(self, variant: Variant, type: Enum, contents: Iterable[Atom]) -> Var:
        return self.one(Construct(variant), *sizes(type.sizes), *contents)

    def unpack(self, variant: Variant, value: Atom) -> list[Var]:
        """The leaves of the fields of an enum value, without the sizes that it binds."""
        return self.emit(Unpack(variant), [value])[len(variant.sizes) :]

    def unpack_like(self, variant: Variant, value: Atom, fields: Sequence[Atom]) -> list[Atom]:
        """The same, with the sizes that the `fields` of another value of the variant have."""
        return [self.conform(a, b.type) for a, b in zip(self.unpack(variant, value), fields)]

    def branch(
        self, test: Atom, then: Callable[[], Iterable[Atom]], other: Callable[[], Iterable[Atom]]
    ) -> list[Var]:
        return self.emit(If(), [test], [self.block((), then), self.block((), other)])

    def match(self, value: Atom, arm: Arm) -> list[Var]:
        type = value.type
        assert isinstance(type, Enum)

        def block(variant: Variant) -> Block:
            return self.block(variant.bind(type), lambda *contents: arm(variant, contents))

        return self.emit(Match(), [value], map(block, type.definition.variants))

    def loop(
        self,
        count: Extent,
        initial: Sequence[Atom],
        step: Callable[..., Iterable[Atom]],
        op: Loop | None = None,
    ) -> list[Var]:
        """A loop over `0..count` whose block is `step(index, *states)`."""
        params = [Var("i", I32), *(Var("", state.type) for state in initial)]
        bounds = const(0, I32), values.size(count, I32)
        return self.emit(op or Loop(), [*bounds, *initial], [self.block(params, step)])


class CallSite:
    """Gives inlined code its origins: the user's gains a `caller`, and the rest is the call's."""

    def __init__(self, call: Origin) -> None:
        self.call = call
        self._placed: dict[int, Origin] = {}  # by identity, as many instructions share one

    def place(self, origin: Origin) -> Origin:
        if not self.call.is_users:
            return origin
        if not origin.is_users:
            return self.call
        if id(origin) not in self._placed:
            caller = self.place(origin.caller) if origin.caller else self.call
            self._placed[id(origin)] = replace(origin, caller=caller)
        return self._placed[id(origin)]


class Copier(Builder):
    """Copies code with new variables. A pass subclasses it and overrides `rewrite`."""

    def __init__(self, origin: Origin = NOWHERE) -> None:
        super().__init__(origin)
        self.copies: dict[Var, Atom] = {}
        self._site: CallSite | None = None

    def atoms(self, atoms: Iterable[Atom]) -> list[Atom]:
        by = self.copies
        return [by.get(a, a) if type(a) is Var else values.substitute(a, by) for a in atoms]

    def fresh(self, originals: Iterable[Var]) -> tuple[Var, ...]:
        """Defines a copy of each variable. Their types may mention one another."""
        copies = []
        for var in originals:
            self.copies[var] = copy = Var(var.name, var.type)
            copy.labels = var.labels
            copies.append(copy)
        for copy in copies:
            if type(copy.type) is not Scalar:
                copy.type = values.substitute_type(copy.type, self.copies)
        return tuple(copies)

    def bind(self, originals: Iterable[Var], values: Iterable[Atom]) -> None:
        """Replaces each variable by a value, which gains its labels and, if unnamed, its name."""
        for var, value in zip(originals, values, strict=True):
            self.copies[var] = value
            if (var.name or var.labels) and type(value) is Var:
                value.name = value.name or var.name
                if value.labels is not var.labels:
                    value.labels |= var.labels

    def splice(self, block: Block, args: Iterable[Atom]) -> list[Atom]:
        """Copies a block's instructions into the open block, and returns its results."""
        self.bind(block.params, list(args))
        site = self._site
        for instr in block.instrs:
            self.origin = site.place(instr.origin) if site else instr.origin
            self.derivative = instr.derivative
            self.bind(instr.results, self.rewrite(instr, self.atoms(instr.args)))
        return self.atoms(block.results)

    def inline_call(self, body: Block, args: Iterable[Atom]) -> list[Atom]:
        """Like `splice`, for the body of a function that is called at `origin`."""
        outer = self._site, self.origin, self.derivative
        self._site = CallSite(self.origin)
        results = self.splice(body, args)
        self._site, self.origin, self.derivative = outer
        return results

    def copy_block(self, block: Block) -> Block:
        return self.block(self.fresh(block.params), lambda *params: self.splice(block, params))

    def body(self, block: Block) -> Block:
        """A copy of `block` with the same parameters."""
        return self.block(block.params, lambda *params: self.splice(block, params))

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        """Emits what replaces `instr`, given its copied operands, and returns the results."""
        return self.copy(instr, instr.op, args)

    def copy(self, instr: Instr, op: Op, args: Iterable[Atom]) -> tuple[Var, ...]:
        blocks = instr.blocks and tuple([self.copy_block(block) for block in instr.blocks])
        results = self.fresh(instr.results)
        self.add(Instr(op, tuple(args), results, blocks, self.origin, self.derivative))
        return results


def inline(into: Builder, block: Block, args: Iterable[Atom]) -> list[Atom]:
    """Emits a copy of `block`, applied to `args`, and returns its results."""
    copier = Copier()
    results = copier.splice(block, args)
    for instr in copier.instrs:
        into.add(instr)
    return results


def enclose(name: str, block: Block, captured: Sequence[Var]) -> Function:
    """A function of `captured` and then the block's parameters, whose body is a copy of it."""
    copier = Copier()
    params = copier.fresh([*captured, *block.params])
    results = tuple(copier.splice(block, params[len(captured) :]))
    function = Function(name, params, tuple(result.type for result in results))
    function.body = Block(params, tuple(copier.instrs), results)
    return function
