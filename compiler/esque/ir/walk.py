"""Walking over instructions and the call graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import replace

from esque.base.graphs import components
from esque.ir.builder import Copier
from esque.ir.control import Assert, Call, Fail, Invoke, Loop, Print, Until
from esque.ir.layout import substitute_layout
from esque.ir.nodes import Block, Function, Instr, Signature
from esque.ir.values import Atom, Var, substitute_type, vars_in, vars_in_type

_MAY_HAVE_EFFECTS = Assert, Fail, Invoke, Print


def instrs_in(instrs: Sequence[Instr]) -> Iterator[Instr]:
    """These instructions and those nested in them, each before the ones it holds."""
    pending = list(reversed(instrs))
    while pending:
        instr = pending.pop()
        yield instr
        for block in instr.blocks[::-1]:
            pending += block.instrs[::-1]


def map_blocks(instr: Instr, change: Callable[[Block], Block]) -> Instr:
    """`instr` with each of its blocks changed, or itself if none does."""
    blocks = tuple(map(change, instr.blocks))
    return instr if blocks == instr.blocks else replace(instr, blocks=blocks)


def defined_in(block: Block) -> Iterator[Var]:
    """The parameters and results of a block, its instructions and the blocks nested in them."""
    yield from block.params
    for instr in instrs_in(block.instrs):
        yield from instr.results
        for inner in instr.blocks:
            yield from inner.params


def free_vars(block: Block) -> tuple[Var, ...]:
    """The variables from outside that a block reads, as operands or in types, in order."""
    if block.free is None:
        used = [var for instr in block.instrs for var in _mentioned(instr)]
        used += [var for result in block.results for var in vars_in(result)]
        used += [var for param in block.params for var in vars_in_type(param.type)]
        defined = {*block.params, *(var for instr in block.instrs for var in instr.results)}
        # An operation reads its operands' sizes too.
        used += [dim for var in dict.fromkeys(used) for dim in vars_in_type(var.type)]
        block.free = tuple(var for var in dict.fromkeys(used) if var not in defined)
    return block.free


def _mentioned(instr: Instr) -> list[Var]:
    used = [var for arg in instr.args for var in vars_in(arg)]
    used += [var for result in instr.results for var in vars_in_type(result.type)]
    return used + [var for inner in instr.blocks for var in free_vars(inner)]


def reads(instr: Instr) -> tuple[Var, ...]:
    """The variables that one instruction needs, with those that its blocks capture."""
    return free_vars(Block((), (instr,), ()))


def count_uses(block: Block) -> Counter[Atom]:
    """How often each atom is an operand or a result. Mentions in sizes do not count."""
    uses = Counter(block.results)
    for instr in instrs_in(block.instrs):
        uses.update(instr.args)
        for inner in instr.blocks:
            uses.update(inner.results)
    return uses


def callees(function: Function, rules: bool = False) -> list[Function]:
    ops = (instr.op for instr in instrs_in(function.body.instrs))
    found = [op.function for op in ops if isinstance(op, Invoke)]
    if rules:
        found += [rule for rule in (function.vjp_rule, function.jvp_rule) if rule]
    return list(dict.fromkeys(found))


def call_groups(
    entries: Iterable[Function], rules: bool = False, skipped: Container[Function] = ()
) -> list[list[Function]]:
    """The functions reached from `entries` in mutually recursive groups, callees first."""

    def wanted(functions: Iterable[Function]) -> Iterator[Function]:
        return (function for function in functions if function not in skipped)

    return components(wanted(entries), lambda function: wanted(callees(function, rules)))


def reachable(*entries: Function, rules: bool = False) -> list[Function]:
    """The functions reached from `entries`, callees first."""
    return [function for group in call_groups(entries, rules) for function in group]


def is_recursive(group: Sequence[Function]) -> bool:
    return len(group) > 1 or group[0] in callees(group[0])


def hot_functions(groups: Sequence[Sequence[Function]]) -> set[Function]:
    """The functions that a loop or a recursion may call again and again."""
    hot: set[Function] = set()
    for group in reversed(groups):
        again = group[0] in hot or is_recursive(group)
        pending = [(instr, again) for function in group for instr in function.body.instrs]
        while pending:
            instr, repeats = pending.pop()
            if repeats and isinstance(instr.op, Call):
                hot.add(instr.op.function)
            repeats |= isinstance(instr.op, Loop | Until)
            pending += ((inner, repeats) for block in instr.blocks for inner in block.instrs)
    return hot


class Effects:
    """Tells which instructions must run even if nothing uses their results."""

    def __init__(self) -> None:
        self._of: dict[Function, bool] = {}

    def __call__(self, instr: Instr) -> bool:
        return any(map(self.directly, instrs_in([instr])))

    def directly(self, instr: Instr) -> bool:
        """Leaves the instruction's blocks out."""
        if not isinstance(instr.op, _MAY_HAVE_EFFECTS):
            return False
        if not isinstance(instr.op, Invoke):
            # A `Fail` with no results is there only to fail.
            return not (isinstance(instr.op, Fail) and instr.results)
        return self.of(instr.op.function)

    def of(self, function: Function) -> bool:
        if function.has_effects is not None:
            return function.has_effects
        if function not in self._of:
            for group in call_groups([function], skipped=self._of):
                self._of.update(dict.fromkeys(group, False))
                found = any(self(inner) for member in group for inner in member.body.instrs)
                self._of.update(dict.fromkeys(group, found))
        return self._of[function]


def copy_header(function: Function, copier: Copier) -> Function:
    """A function like `function` with new parameters, which `copier` knows, and no body yet."""
    params, by = copier.fresh(function.params), copier.copies
    signature = function.signature and Signature(
        tuple((name, substitute_layout(item, by)) for name, item in function.signature.params),
        substitute_layout(function.signature.result, by),
    )
    results = tuple(substitute_type(type, by) for type in function.result_types)
    return replace(function, params=params, result_types=results, signature=signature)


def map_functions(
    entries: Sequence[Function], change: Callable[[Function], Block], rules: bool = False
) -> list[Function]:
    """A copy of the program, in which each function's body is `change(copy)`.

    A copy already calls the other copies, and callees are changed before their callers. The new
    body keeps the copy's parameters. Without `rules`, custom rules are dropped.
    """
    originals = reachable(*entries, rules=rules)
    copies: dict[Function, Function] = {}

    class Retarget(Copier):
        def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
            op = instr.op
            if isinstance(op, Invoke):
                op = replace(op, function=copies[op.function])
            return self.copy(instr, op, args)

    copiers = [Retarget() for _ in originals]
    copies.update((old, copy_header(old, copier)) for old, copier in zip(originals, copiers))
    for (old, new), copier in zip(copies.items(), copiers):
        results = copier.splice(old.body, new.params)
        new.body = Block(new.params, tuple(copier.instrs), tuple(results))
        new.vjp_rule = copies[old.vjp_rule] if rules and old.vjp_rule else None
        new.jvp_rule = copies[old.jvp_rule] if rules and old.jvp_rule else None
    for new in copies.values():
        new.body = change(new)
    return [copies[entry] for entry in entries]
