"""Blocks, branches and loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from esque.base.scalars import BOOL, I32
from esque.ir import ops
from esque.ir.control import Assert, Call, Fail, If, Loop, Match, Print, Until
from esque.ir.layout import Tuple
from esque.ir.nodes import Instr
from esque.ir.values import Atom, Const, Enum, Var, const, dim_of, scalar_of, shape_of
from esque.unparse import calls, document, operations
from esque.unparse import expressions as ex
from esque.unparse.calls import bind, flat
from esque.unparse.document import NEWLINE, NOWHERE, Doc, Local, Mark, cat, indent, join, scope
from esque.unparse.expressions import Expr, Power
from esque.unparse.legalize import Scan
from esque.unparse.records import Pattern, lambda_
from esque.unparse.variables import Frame, Statement, Step, Variables


@dataclass(frozen=True)
class Body:
    """A written block. If it has a value, that is also its last step."""

    steps: list[Step]
    value: Expr | None
    is_fixed: bool

    @property
    def only_value(self) -> Expr | None:
        return self.value if len(self.steps) == 1 else None

    def is_loose(self, position: int) -> bool:
        """Whether a part of its value leaves its type to be inferred from elsewhere."""
        assert self.value
        part = self.value.operands[position] if self.value.operator == "()" else self.value
        return part.is_loose

    def lines(self) -> Doc:
        return scope(*join([step.doc() for step in self.steps], NEWLINE))

    def braces(self) -> Doc:
        """To go in a group, which keeps a lone value on its line if it fits."""
        gap = document.SPACE if self.only_value else NEWLINE
        return cat("{", indent(gap, self.lines()), gap, "}") if self.steps else "{}"

    def bare(self) -> Doc:
        """For `optional_braces`."""
        if not self.steps:
            return "()"
        return self.lines() if self.only_value else cat(self.lines(), document.TOO_WIDE)


def write_body(
    v: Variables,
    frame: Frame,
    moves: Sequence[tuple[Local, Atom]] = (),
    values: Sequence[Atom] = (),
    build: Callable[[], Expr] | None = None,
    typed: bool = False,
) -> Body:
    """Writes a block that ends by making `moves`, and whose value is `values`.

    `build` makes that value if it is not just one or a tuple. `typed` says that its type is known.
    """
    block = frame.block
    for local, result in moves:
        v.aim(block, result, local)
    for frame.position, instr in enumerate(block.instrs):
        # What a branch or a `for` yields is computed by the lines inside it.
        is_expression = not instr.blocks or (isinstance(instr.op, Loop) and not instr.initial)
        v.origin = document.Source.of(instr, instr.results if is_expression else ())
        if isinstance(instr.op, Fail) and (typed or not values):
            v.effect()
            if values:
                return _ended(v, frame, calls.failure(v, instr, instr.op))
            calls.effect(v, instr, instr.op)
            return _ended(v, frame, None)
        _write(v, instr)
    frame.position, v.origin = len(block.instrs), frame.origin
    changed = {local for local, atom in moves if v.read(atom).local is not local}
    for value in dict.fromkeys(values):
        if isinstance(value, Var) and v.places[value].local in changed:
            v.copy_out(value)
    v.assign_all(moves)
    v.origin = NOWHERE
    if build:
        return _ended(v, frame, build())
    if not values:
        return _ended(v, frame, None)
    if passed := v.take_tuple(values):
        return _ended(v, frame, passed)
    if len(values) > 1:
        return _ended(v, frame, ex.several([v.take(value, typed) for value in values]))
    v.origin = v.origin_of(values[0])
    last = v.take_last(values[0], typed)
    v.origin = NOWHERE if last.local else v.origin
    return _ended(v, frame, last)


def _ended(v: Variables, frame: Frame, value: Expr | None) -> Body:
    if value:
        v.evaluate(value)
    return Body(list(frame.steps), value, frame.is_fixed)


def _write(v: Variables, instr: Instr) -> None:
    match op := instr.op:
        case If() | Match():
            _branch(v, instr)
        case Scan():
            _scan(v, instr, op)
        case Loop() if instr.outputs:
            _tabulate(v, instr)
        case Loop():
            _for(v, instr, op)
        case Until():
            _until(v, instr)
        case Call(function):
            calls.call(v, instr, function)
        case Fail() if instr.results:
            bind(v, instr.results, calls.failure(v, instr, op), is_fixed=True)
        case Assert() | Fail() | Print():
            calls.effect(v, instr, op)
        case ops.Unpack(variant):
            calls.unpack(v, instr, variant)
        case ops.Update() if not any(shape_of(arg.type) for arg in instr.indices):
            operations.update(v, instr, op)
        case ops.Convert() if (
            v.is_shape_parameter(instr.source) and instr.result not in v.def_use.sized
        ):
            v.places[instr.result] = operations.expression(v, instr)  # shorter than a name
        case _:
            bind(v, instr.results, operations.expression(v, instr))


# Branches


def _branch(v: Variables, instr: Instr) -> None:
    assigned = _assigned_results(v, instr)
    subject = v.take(instr.source)
    values = [k for k in range(len(instr.results)) if k not in assigned]
    enum, patterns, bodies = instr.source.type, [], []
    for position, arm in enumerate(instr.blocks):
        with v.frame(arm, repeats=False) as frame:
            if isinstance(enum, Enum):
                pattern = Pattern(v, arm.params)
                head = calls.variant_pattern(pattern, enum.definition.variants[position])
                patterns.append(cat(head, pattern.declaration()))
                pattern.finish()
            moves = [(local, arm.results[k]) for k, local in assigned.items()]
            results = [arm.results[k] for k in values]
            bodies.append(write_body(v, frame, moves, results, typed=True))
    if isinstance(instr.op, If):
        value = _logical(instr, subject, *bodies) or _if(subject, *bodies)
    else:
        arms = (
            scope(head, " => ", ex.optional_braces(b.bare()), ",")
            for head, b in zip(patterns, bodies)
        )
        lines = indent(NEWLINE, *join(arms, NEWLINE))
        value = Expr(cat("match ", subject.at(Power.OR), " {", lines, NEWLINE, "}"), Power.OPEN)
    # The arms share a type, so it is enough that one of them shows each part of it.
    is_loose = any(all(body.is_loose(k) for body in bodies) for k in range(len(values)))
    is_fixed = any(body.is_fixed for body in bodies)
    value = replace(value, is_loose=is_loose)
    changed = {instr.results[k]: local for k, local in assigned.items()}
    bind(v, [instr.results[k] for k in values], value, is_fixed=is_fixed, changed=changed)


def _assigned_results(v: Variables, instr: Instr) -> dict[int, Local]:
    """The results that are best made by changing a variable in the arms."""
    assigned: dict[int, Local] = {}
    claimed: set[Var] = set()
    for position, result in enumerate(instr.results):
        root = v.def_use.branch_root(instr.blocks, position)
        if root is None or root.var in claimed or root.var in v.def_use.sized:
            continue
        local = v.reusable(root.var)
        is_due_there = local is not None and v.targets.get(result) is local
        is_namesake = local is not None and result.name == root.var.name
        if is_due_there or is_namesake or (root.is_updated and v.is_dead(root.var)):
            assigned[position] = v.own(root.var, result)
            v.settle(root.var, assigned[position])
            claimed.add(root.var)
    return assigned


def _logical(instr: Instr, test: Expr, then: Body, other: Body) -> Expr | None:
    if not (then.only_value and other.only_value and len(instr.results) == 1):
        return None
    if_true, if_false = instr.blocks
    if if_false.results == (const(False, BOOL),):
        return ex.binary(test, "&&", then.only_value)
    if if_true.results == (const(True, BOOL),):
        return ex.binary(test, "||", other.only_value)
    return None


def _if(test: Expr, then: Body, other: Body) -> Expr:
    if other.steps and not then.steps:
        test, then, other = ex.prefix("!", test), other, then
    parts: list[Doc] = ["if ", test.at(Power.OR), " ", then.braces()]
    match other.steps:
        case [Statement(origin, value=Expr(branches=branches))] if branches:
            parts += [" else ", Mark(origin, starts_step=True), branches]
        case [_, *_]:
            parts += [" else ", other.braces()]
    return Expr(document.group(*parts), Power.OPEN, branches=cat(*parts))


# Loops


def _for(v: Variables, instr: Instr, op: Loop) -> None:
    body, states, locals_ = instr.body, instr.carried, []
    for start, state, _, result in instr.states:
        heir = Var(state.name or result.name, state.type)
        locals_.append(v.own(start, heir, is_shared=start in v.def_use.last_use[body]))
    steps = _steps(v, instr, op)
    with v.frame(body, repeats=True) as frame:
        counter = _index(v, instr.index)
        for state, local in zip(states, locals_):
            v.settle(state, local)
        written = write_body(v, frame, list(zip(locals_, body.results)))
    declared = document.Declare((counter,) if isinstance(counter, Local) else ())
    v.state("for ", counter, " in ", steps.doc, " ", scope(declared, written.braces()))
    v.is_kernel = True
    v.reassociates |= op.reassociate and bool(states)
    for result, local in zip(instr.results, locals_):
        v.settle(result, local)
        v.restore_name(result, local)


def _steps(v: Variables, instr: Instr, op: Loop) -> Expr:
    steps = operations.span(v, instr.bounds)
    return ex.call(v.library("reverse"), [steps]) if op.reverse else steps


def _index(v: Variables, index: Var) -> Doc:
    if not v.def_use.is_used(index):
        return "_"
    local = v.declare(index)
    local.name = local.name or "i"
    return local


def _tabulate(v: Variables, instr: Instr) -> None:
    body, index, start, type = instr.body, instr.index, instr.start, scalar_of(instr.start.type)
    count = v.sizes([instr.trip_count])
    with v.frame(body, repeats=True) as frame:
        if not v.def_use.is_used(index) or start == Const(0, I32):
            counter = _index(v, index)
        else:
            counter = Local("i")
            step = ex.variable(counter)
            step = step if type == I32 else ex.cast(step, type.name)
            v.let(index, step if dim_of(start).as_int == 0 else ex.binary(v.read(start), "+", step))
        written = write_body(v, frame, values=body.results)
    row = lambda_([counter], [counter] if isinstance(counter, Local) else [], written.bare())
    bind(v, instr.results, ex.call(v.library("tabulate"), [*count, row]), is_fixed=written.is_fixed)


def _scan(v: Variables, instr: Instr, op: Scan) -> None:
    body, initial, steps = instr.body, _state(v, instr.initial), _steps(v, instr, op)

    def state_and_output() -> Expr:
        state = ex.several([v.take(atom, typed=True) for atom in instr.yielded])
        return ex.several([state, _state(v, instr.rows)])

    with v.frame(body, repeats=True) as frame:
        v.def_use.hints[instr.index] = "i"
        pattern = Pattern(v, [*instr.carried, instr.index])
        params = [pattern(flat(instr.carried)), pattern(instr.index.type)]
        written = write_body(v, frame, values=body.results, build=state_and_output)
    step = lambda_(params, pattern.locals, written.bare())
    layout = Tuple((flat(instr.finals), flat(instr.outputs)))
    v.reassociates |= op.reassociate
    bind(v, instr.results, ex.call(v.library("scan_with"), [initial, step, steps]), layout)


def _until(v: Variables, instr: Instr) -> None:
    initial, limit = _state(v, instr.initial), v.take(instr.limit)
    functions, is_fixed = [], False
    for block in instr.blocks:
        with v.frame(block, repeats=True) as frame:
            pattern = Pattern(v, block.params)
            state = pattern(flat(block.params))
            written = write_body(v, frame, values=block.results, typed=True)
        functions.append(lambda_([state], pattern.locals, written.bare()))
        is_fixed |= written.is_fixed
    value = ex.call(v.library("iterate_until"), [initial, *functions, limit])
    bind(v, instr.finals, value, is_fixed=is_fixed)


def _state(v: Variables, atoms: Sequence[Atom]) -> Expr:
    return ex.several([v.take(atom) for atom in atoms])
