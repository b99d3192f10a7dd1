"""Liveness of references, and the rule of planned code: one that is consumed is not read again."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from esque.base.scalars import Scalar
from esque.ir.control import Call, If, Loop, Match, Until
from esque.ir.layout import Tuple, leaves
from esque.ir.low import Gemm, Load, Release, Store, Unshare
from esque.ir.nodes import Block, Function, Instr
from esque.ir.ops import Conform, Construct, Reshape, Stack, Unpack, require
from esque.ir.storage import is_small
from esque.ir.values import Atom, Enum, Var
from esque.ir.walk import free_vars


def references(atoms: Iterable[Atom]) -> list[Var]:
    """The tensors and enums among some operands."""
    return [atom for atom in atoms if type(atom) is Var and type(atom.type) is not Scalar]


def mentions(instr: Instr) -> list[Var]:
    """The tensors and enums that `instr` or its blocks read, once for each mention."""
    found = references(instr.args)
    for block in instr.blocks:
        found += references(free_vars(block))
    return found


def last_reads(block: Block) -> dict[Var, int]:
    """The position of each one's last reader. The block's results are read after its end."""
    last = {var: k for k, instr in enumerate(block.instrs) for var in mentions(instr)}
    return last | dict.fromkeys(references(block.results), len(block.instrs))


def updates(instr: Instr) -> Iterable[tuple[Var, Atom]]:
    """Pairs of a result and the operand that it is a new version of."""
    if isinstance(instr.op, Store | Gemm | Reshape | Conform):
        return zip(instr.results, instr.args)
    return zip(instr.finals, instr.initial) if isinstance(instr.op, Loop | Until) else ()


def consumes(instr: Instr) -> Sequence[bool]:
    """For each operand, whether the instruction takes over a reference to it."""
    match instr.op:
        case Release() | Unshare() | Loop() | Until():
            return [True] * len(instr.args)
        case Store() | Gemm():
            _, *others = instr.args
            return [True, *(isinstance(arg.type, Enum) for arg in others)]
        case Stack():
            return [isinstance(arg.type, Enum) for arg in instr.args]
        case Construct(variant):
            inline = [False] * len(variant.enum.sizes + variant.sizes)
            return inline + [not is_small(field) for field in leaves(Tuple(variant.fields))]
        case Call(function):
            return [passing == "owned" for passing in function.planned.params]
    return [False] * len(instr.args)


def verify_ownership(function: Function) -> None:
    passings = zip(function.params, function.planned.params)
    _Verifier().block(function.body, set(), [var for var, how in passings if how == "owned"])


class _Verifier:
    def __init__(self) -> None:
        self.lenders: dict[Atom, Var] = {}  # what each variable needs alive; none if it is static

    def block(self, block: Block, live: set[Var], owned: Sequence[Var] = ()) -> set[Var]:
        """The owned references that are left of `live` after the block."""
        live = set(live)
        self.own(owned, live)
        for instr in block.instrs:
            self.instr(instr, live)
        self.use(block.results, block.results, live)
        return live

    def instr(self, instr: Instr, live: set[Var]) -> None:
        op, args = instr.op, instr.args
        self.use(args, [arg for arg, is_taken in zip(args, consumes(instr)) if is_taken], live)
        if isinstance(op, If | Match):
            self.lend((var for arm in instr.blocks for var in arm.params), *args)
            live.intersection_update(*[self.block(arm, live) for arm in instr.blocks])
        for block in instr.blocks if isinstance(op, Loop | Until) else ():
            left = self.block(block, live, block.params if block is instr.body else ())
            require(live <= left, f"each step consumes {live - left}")
        for var in references(instr.results):
            if isinstance(var.place, Var):
                self.use([], [var.place], live)
            if var.place is None and isinstance(op, Load | Unpack | Reshape | Conform):
                self.lend([var], *references(args))
            elif var.place != "static":
                self.own([var], live)

    def own(self, variables: Iterable[Var], live: set[Var]) -> None:
        for var in references(variables):
            self.lenders[var] = var
            live.add(var)

    def lend(self, views: Iterable[Var], whole: Atom) -> None:
        if whole in self.lenders:
            self.lenders.update(dict.fromkeys(views, self.lenders[whole]))

    def use(self, read: Sequence[Atom], consumed: Sequence[Atom], live: set[Var]) -> None:
        for var in references(read):
            require(var not in self.lenders or self.lenders[var] in live, f"{var} is read too late")
        for var in references(consumed):
            require(var in live, f"{var} is consumed, but not owned")
            live.remove(var)
