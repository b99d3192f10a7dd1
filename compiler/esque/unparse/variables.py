"""Where each SSA value lives in the printed program: folded into its use, or in a variable.

Every value first gets a `let`. One with no name and one use is taken back out when that use
comes, unless something that it reads has been assigned meanwhile. A mutable variable holds a
series of values, each moving in only when the one before is dead.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from esque.ir.nodes import Block
from esque.ir.values import Atom, Var
from esque.unparse.def_use import DefUse
from esque.unparse.document import NOWHERE, Declare, Doc, Local, Mark, Source, cat, walk, width
from esque.unparse.expressions import Expr, several, variable
from esque.unparse.legalize import name_of
from esque.unparse.names import identifier
from esque.unparse.operands import Operands
from esque.unparse.outline import Outline

LONGEST_FOLD = 72
_COMPOUND = frozenset(dot + operator for dot in ("", ".") for operator in "+-*/%")


@dataclass(eq=False, slots=True)
class Statement:
    """A statement, or the value that ends a block."""

    origin: Source
    text: Doc
    value: Expr | None = None  # if it is nothing but an expression

    def doc(self) -> Doc:
        return cat(Mark(self.origin, starts_step=True), self.text)


@dataclass(eq=False, slots=True)
class Let:
    """Binds one variable, which may yet turn out to be mutable."""

    origin: Source
    local: Local
    value: Expr
    annotation: Doc
    frame: Frame
    time: int
    is_fixed: bool  # it has an effect, or assigns

    def doc(self) -> Doc:
        head = cat("let mut " if self.local.is_mutable else "let ", self.local, self.annotation)
        mark = Mark(self.origin, starts_step=True)
        return cat(mark, head, " = ", self.value.doc, Declare((self.local,)))


Step: TypeAlias = Statement | Let


@dataclass(eq=False)
class Frame:
    """A block that is being written."""

    block: Block
    repeats: bool  # a loop's body or a lambda, so what it reads from outside stays alive
    origin: Source  # of the instruction that holds it
    position: int = -1
    steps: dict[Step, None] = field(default_factory=dict)
    is_fixed: bool = False  # it has an effect, or assigns a variable from outside
    undo: list[tuple[dict[Any, Any], Any, Any]] = field(default_factory=list)

    def last(self) -> Step | None:
        return next(reversed(self.steps), None)


class _Move(NamedTuple):
    local: Local
    value: Expr
    reads: set[Local]  # the other variables in `value`
    origin: Source


class Variables(Operands):
    def __init__(self, outline: Outline, def_use: DefUse) -> None:
        super().__init__(outline)
        self.def_use = def_use
        self.origin = NOWHERE
        self.frames: list[Frame] = []
        self.targets: dict[Var, Local] = {}  # where a value is due by the end of its block
        self.busy: set[Local] = set()  # changed by the expression that is being bound
        self.is_kernel = self.reassociates = False
        self._last_tuple: tuple[Step, tuple[Atom, ...], Expr] | None = None
        self._lets: dict[Var, Let] = {}
        self._occupants: dict[Local, Var] = {}
        self._owners: dict[Local, Frame] = {}
        self._clock = 0
        self._assigned_at: dict[Local, int] = {}
        self._last_effect = self._last_assignment = -1

    @contextmanager
    def frame(self, block: Block, repeats: bool) -> Iterator[Frame]:
        self.frames.append(frame := Frame(block, repeats, self.origin))
        yield frame
        self.frames.pop()
        self.origin = frame.origin
        for table, key, old in reversed(frame.undo):
            table[key] = old

    # Folding

    def foldable(self, atom: Atom) -> Let | None:
        """The `let` that `take` would undo."""
        let = self._movable(atom)
        return let if let and not let.local.name and not let.is_fixed else None

    def _movable(self, atom: Atom) -> Let | None:
        let = self._lets.get(atom) if isinstance(atom, Var) else None
        if let is None or let.frame is not self.frames[-1] or let.local.is_mutable:
            return None
        has_one_use = self.def_use.uses[atom] == 1 and atom not in self.def_use.sized
        if not has_one_use or self._last_effect > let.time:
            return None
        if self._last_assignment > let.time:
            read = (part for part in walk(let.value.doc) if isinstance(part, Local))
            if any(self._assigned_at.get(local, -1) > let.time for local in read):
                return None
        return let

    def keep(self, atom: Atom) -> None:
        """Leaves a value in its `let`."""
        if isinstance(atom, Var) and (let := self._lets.get(atom)):
            let.is_fixed = True

    def take(self, atom: Atom, typed: bool = False, whole: bool = False) -> Expr:
        """An operand, folded if it can be.

        `typed` says that its place tells its type, and `whole` that it may be of any length.
        """
        if let := self.foldable(atom):
            shows_type = typed or not let.value.is_loose or let.value.pinned
            if shows_type and (whole or width(let.value.doc) <= LONGEST_FOLD):
                del let.frame.steps[let]
                return let.value if typed else let.value.firm()
        return self.read(atom) if typed else self.read(atom).firm()

    def take_last(self, atom: Atom, typed: bool) -> Expr:
        """A block's value. If the last statement defines it, it needs no name."""
        let = self._movable(atom)
        if let and let is self.frames[-1].last():
            let.local.name, let.is_fixed = "", False
        return self.take(atom, typed, whole=True)

    def take_tuple(self, atoms: Sequence[Atom]) -> Expr | None:
        """A block's value, if the last statement only takes that very tuple apart."""
        if self._last_tuple is None or len(atoms) < 2:
            return None
        step, parts, value = self._last_tuple
        if step is not self.frames[-1].last() or parts != tuple(atoms) or value.is_loose:
            return None
        del self.frames[-1].steps[step]
        self.origin = step.origin
        return value

    def origin_of(self, atom: Atom, otherwise: Source = NOWHERE) -> Source:
        let = self._lets.get(atom) if isinstance(atom, Var) else None
        return let.origin if let else otherwise

    # Statements

    def state(self, *text: Doc) -> None:
        self.frames[-1].steps[Statement(self.origin, cat(*text))] = None

    def evaluate(self, value: Expr) -> None:
        self.frames[-1].steps[Statement(self.origin, value.doc, value)] = None

    def destructure(self, parts: Sequence[Var], pattern: Doc, value: Expr, names: Declare) -> None:
        step = Statement(self.origin, cat("let ", pattern, " = ", value.doc, names))
        self.frames[-1].steps[step] = None
        self._last_tuple = step, tuple(parts), value

    def copy_out(self, var: Var) -> None:
        """Saves a value from the mutable variable that holds it, which is about to change."""
        copy = Var(f"old_{var.name}" if var.name else "", var.type)
        self._record(self.places, var, variable(self.let(copy, self.places[var])))

    def effect(self) -> None:
        self._last_effect = self._tick()
        for frame in self.frames:
            frame.is_fixed = True

    def declare(self, var: Var) -> Local:
        local = Local(identifier(var.name), hint=identifier(self.def_use.hints.get(var, "")))
        self.places[var] = variable(local)
        self._owners[local] = self.frames[-1]
        self._occupants[local] = var
        return local

    def let(self, var: Var, value: Expr, is_fixed: bool = False) -> Local:
        local, frame = self.declare(var), self.frames[-1]
        annotation = cat(": ", self.types(var.type)) if value.is_loose else ""
        let = Let(self.origin, local, value, annotation, frame, self._tick(), is_fixed)
        self._lets[var], frame.steps[let] = let, None
        return local

    def define(self, var: Var, value: Expr, is_fixed: bool = False) -> None:
        """Puts a new value in the variable where it is due if that is free, or else in a `let`."""
        local = self.free_target(var)
        earlier = self.def_use.previous.get(var)
        if not local and earlier and var.name and earlier.name == var.name:
            local = self.reusable(earlier)
        if local and local not in self.busy:
            self.assign(local, value)
            self.settle(var, local)
        else:
            self.let(var, value, is_fixed)

    def assign(self, local: Local, value: Expr) -> None:
        if value.operator in _COMPOUND and len(value.operands) == 2:
            left, right = value.operands
            if right.local is local and value.operator[-1] in "+*":
                left, right = right, left
            if left.local is local:
                self.update(local, local, value.operator, right)
                return
        self.update(local, local, "", value)

    def update(self, local: Local, part: Doc, operator: str, value: Expr) -> None:
        self.state(part, f" {operator}= ", value.doc)
        self.touch(local)

    def assign_all(self, moves: Sequence[tuple[Local, Atom]]) -> None:
        """Assigns as if all at once."""
        origin, waiting = self.origin, []
        for local, atom in moves:
            if not isinstance(atom, Var) or self.places[atom].local is not local:
                value = self.take(atom, typed=True, whole=True)
                read = {part for part in walk(value.doc) if isinstance(part, Local)}
                source = origin if value.local else self.origin_of(atom, origin)
                waiting.append(_Move(local, value, read - {local}, source))
        while waiting:
            read = set().union(*(move.reads for move in waiting))
            ready = [move for move in waiting if move.local not in read]
            if not ready:
                self.origin = waiting[0].origin
                self.assign_tuple([m.local for m in waiting], several([m.value for m in waiting]))
                break
            for local, value, _, self.origin in ready:
                self.assign(local, value)
            waiting = [move for move in waiting if move.local in read]
        self.origin = origin

    def assign_tuple(self, locals_: Sequence[Local], value: Expr) -> None:
        self.state(several([variable(local) for local in locals_]).doc, " = ", value.doc)
        for local in locals_:
            self.touch(local)

    def touch(self, local: Local) -> None:
        """Notes that a variable changes here."""
        self._assigned_at[local] = self._last_assignment = self._tick()
        for frame in reversed(self.frames):
            if frame is self._owners[local]:
                break
            frame.is_fixed = True

    def _tick(self) -> int:
        self._clock += 1
        return self._clock

    # Mutable variables

    def is_dead(self, var: Var) -> bool:
        """Whether nothing reads `var` after the current instruction."""
        for frame in reversed(self.frames):
            if self.def_use.last_use[frame.block].get(var, -1) > frame.position:
                return False
            if self.def_use.home[var] is frame.block:
                break
            if frame.repeats:
                return False
        return True

    def free_target(self, var: Var) -> Local | None:
        local = self.targets.get(var)
        is_free = local and var not in self.def_use.sized and self.is_dead(self._occupants[local])
        return local if is_free and local not in self.busy else None

    def reusable(self, atom: Atom) -> Local | None:
        """The mutable variable that holds a value, if that value dies here."""
        local = self.places[atom].local if isinstance(atom, Var) else None
        if local and local.is_mutable and self._occupants[local] is atom:
            return local if self.is_dead(self._occupants[local]) else None
        return None

    def own(self, atom: Atom, heir: Var, is_shared: bool = False) -> Local:
        """A mutable variable that holds `atom` and may be changed, which `heir` will take over.

        `is_shared` says that the value is still read while the variable changes.
        """
        local = None if is_shared else self.reusable(atom) or self._made_mutable(atom, heir)
        if local is None:
            origin, self.origin = self.origin, self.origin_of(atom)
            self.origin = self.origin if self.foldable(atom) else origin
            holder = Var(heir.name or name_of(atom), heir.type)
            local = self.let(holder, self.take(atom, typed=True, whole=True))
            self.origin = origin
        local.is_mutable = self.is_kernel = True
        local.name, local.hint = local.name or identifier(heir.name), local.hint or "running"
        self._record(self._occupants, local, heir)
        return local

    def _made_mutable(self, atom: Atom, heir: Var) -> Local | None:
        """The variable of a `let` that can simply become a `let mut`."""
        if not isinstance(atom, Var) or atom not in self._lets or atom in self.def_use.sized:
            return None
        local = self._lets[atom].local
        is_namesake = atom.name == heir.name or not (atom.name and heir.name)
        is_there = self.places[atom].local is local and self._occupants[local] is atom
        is_able = is_there and not self.foldable(atom) and self.is_dead(atom)
        return local if is_namesake and is_able else None

    def settle(self, var: Var, local: Local) -> None:
        """Notes that a mutable variable now holds `var`."""
        self._record(self._occupants, local, var)
        self._record(self.places, var, variable(local))
        if var in self.def_use.sized:
            self.let(var, variable(local))

    def restore_name(self, var: Var, local: Local) -> None:
        """Gives a loop's last state the name that the source has for it."""
        is_continued = var in self.targets or var in self.def_use.continued
        is_renamed = identifier(var.name) not in ("", local.name) and self.def_use.uses[var]
        if is_renamed and not is_continued and var not in self.def_use.sized:
            self.let(var, variable(local))

    def aim(self, block: Block, result: Atom, local: Local) -> None:
        """Asks for a block's result, and the versions that lead to it, to be made in `local`."""
        root = self.def_use.root(result, block)
        is_continued = root is not None and root.var is self._occupants[local]
        version: Atom | None = result
        while isinstance(version, Var) and self.def_use.home[version] is block:
            if version is result or identifier(version.name) in ("", local.name):
                self.targets.setdefault(version, local)
            version = self.def_use.previous.get(version) if is_continued else None

    def _record(self, table: dict[Any, Any], key: Var | Local, value: object) -> None:
        """Changes an entry until the end of the current block."""
        if key in table:
            self.frames[-1].undo.append((table, key, table[key]))
        table[key] = value
