"""Forward mode: a copy of the code in which each active value has a tangent beside it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace

from esque.autodiff.analysis.activity import Activity, Dependences
from esque.autodiff.analysis.dataflow import MARK, mask
from esque.autodiff.context import Context
from esque.autodiff.custom_rules import apply_rule
from esque.autodiff.partials import PARTIALS, Site, through_reduction
from esque.ir import ops
from esque.ir.builder import Copier
from esque.ir.control import Call, If, Loop, Match, Until
from esque.ir.layout import Variant
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Atom, Enum, Var, is_differentiable, label_derivative, shape_of

# These are linear in their operands that hold floats, so a tangent takes the same path.
LINEAR = (
    *(ops.Convert, ops.Broadcast, ops.Transpose, ops.Reshape, ops.Conform, ops.Reverse),
    *(ops.Concat, ops.Stack, ops.Index, ops.Update, ops.Construct),
)

Positions = tuple[int, ...]


class ForwardMode:
    def __init__(self, cx: Context) -> None:
        self.cx = cx
        self.dependences = Dependences("jvp_rule")
        self._made: dict[tuple[Function, Positions, Positions, bool], Function] = {}

    def jvp(self, function: Function, wrt: Positions, of: Positions) -> Block:
        """(*parameters, *tangents) -> (*results, *their tangents)."""
        params = function.params + tuple(_new_tangent(function.params[k]) for k in wrt)
        return _Tangents(self, function, wrt, of, guarded=False).function(params)

    def helper(self, function: Function, wrt: Positions, of: Positions, guarded: bool) -> Function:
        key = function, wrt, of, guarded
        if key not in self._made:
            params = function.params + tuple(_new_tangent(function.params[k]) for k in wrt)
            types = function.result_types + tuple(function.result_types[k] for k in of)
            helper = function.variant("_jvp", params, types)
            helper.checkpoint, helper.derivative = function.checkpoint, function.derivative
            self._made[key] = helper
            helper.body = _Tangents(self, function, wrt, of, guarded).function(params)
            self.cx.derived.append(helper)
        return self._made[key]


def _tangent_name(value: Var) -> str:
    return f"{value.name}_dot" if value.name else ""


def _new_tangent(value: Var) -> Var:
    return Var(_tangent_name(value), value.type)


class _Tangents(Copier):
    """Tangents are filed under the original variables; one with no entry is zero."""

    def __init__(
        self, mode: ForwardMode, source: Function, wrt: Positions, of: Positions, guarded: bool
    ) -> None:
        super().__init__(source.origin)
        self.mode, self.source, self.wrt, self.of, self.guarded = mode, source, wrt, of, guarded
        self.active = Activity(mode.dependences[source], mask(wrt), mask(of))
        self.tangents: dict[Atom, Atom] = {}

    def function(self, params: Sequence[Var]) -> Block:
        body = self.source.body
        self._file([body.params[k] for k in self.wrt], params[len(body.params) :])

        def build(*_: Var) -> list[Atom]:
            results = self.splice(body, body.params)
            return results + [self._tangent(body.results[k]) for k in self.of]

        return self.block(params, build)

    def _file(self, values: Iterable[Var], tangents: Iterable[Atom]) -> None:
        for value, tangent in zip(values, tangents, strict=True):
            self.tangents[value] = tangent
            label_derivative(value, tangent, "tangent")
            if isinstance(tangent, Var) and not tangent.name:
                tangent.name = _tangent_name(value)

    def _tangent(self, value: Atom) -> Atom:
        return self.tangents.get(value) or self.mode.cx.spaces.zeros(self, *self.atoms([value]))

    def _is_guarded(self, value: Atom) -> bool:
        return self.guarded or bool(self.active.graph.sources[value] & MARK)

    def rewrite(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        op = instr.op
        if not any(map(self.active, instr.results)):
            return self.copy(instr, op, args)
        if isinstance(op, If | Match):
            return self._branch(instr, args)
        if isinstance(op, Loop | Until):
            return self._loop(instr, args)
        if isinstance(op, Call) and not op.function.jvp_rule:
            return self._call(instr, op.function, args)
        results = self.copy(instr, op, args)
        self.derivative = "tangent"
        if isinstance(op, Call) and op.function.jvp_rule:
            self._custom(instr, op.function.jvp_rule, args)
        elif isinstance(op, ops.Unpack):
            self._open(instr.source, op.variant, instr.results)
        else:
            self._file(instr.results, [self._plain(instr, args, *results)])
        return results

    def _plain(self, instr: Instr, args: list[Atom], y: Var) -> Atom:
        op, singular = instr.op, instr in self.active.graph.singular
        if isinstance(op, LINEAR):
            return self._linear(instr, args)
        sites = {
            k: Site(self, args, y, self.tangents[arg], singular, self._is_guarded(arg))
            for k, arg in enumerate(instr.args)
            if arg in self.tangents
        }
        if isinstance(op, ops.Reduce):
            return self.sum_axes(through_reduction(sites[0], op), 1, op.axis)
        parts: list[Atom]
        if isinstance(op, ops.MatMul):
            parts = [self.one(op, *args[:k], site.d, *args[k + 1 :]) for k, site in sites.items()]
        elif op == ops.Elementwise("select"):
            test, *choices = instr.args
            parts = [self.one(op, *self.atoms([test]), *map(self._tangent, choices))]
        else:
            assert isinstance(op, ops.Elementwise)
            rules = PARTIALS[op.name]
            parts = [rule(site) for k, site in sites.items() if (rule := rules[k])]
        total = self.apply("add", *parts) if len(parts) > 1 else parts[0]
        shape = shape_of(y.type)
        return self.broadcast(total, shape[: len(shape) - len(shape_of(total.type))])

    def _linear(self, instr: Instr, args: list[Atom]) -> Atom:
        op = instr.op
        if isinstance(op, ops.Update) and op.add and instr.value not in self.tangents:
            return self.tangents[instr.tensor]
        moves = [is_differentiable(arg.type) for arg in args]
        if isinstance(op, ops.Construct):  # a tangent has zeros in its integer fields too
            sizes = len(op.variant.enum.sizes) + len(op.variant.sizes)
            moves = [k >= sizes for k in range(len(args))]
        tangents = (self._tangent(a) if move else b for a, b, move in zip(instr.args, args, moves))
        return self.one(op, *tangents)

    def _open(self, value: Atom, variant: Variant, contents: Sequence[Var]) -> None:
        fields = contents[len(variant.sizes) :]
        parts = self.unpack_like(variant, self.tangents[value], self.atoms(fields))
        for field, part in zip(fields, parts):
            if self.active(field):
                self._file([field], [part])

    def _custom(self, instr: Instr, rule: Function, args: list[Atom]) -> None:
        inputs = [arg for arg in instr.args if is_differentiable(arg.type)]
        outputs = [result for result in instr.results if is_differentiable(result.type)]
        wanted = [k for k, result in enumerate(outputs) if self.active(result)]
        seeds, guarded = list(map(self._tangent, inputs)), any(map(self._is_guarded, inputs))
        tangents = apply_rule(self, rule, args, seeds, wanted, guarded)
        self._file([outputs[k] for k in wanted], tangents)

    def _call(self, instr: Instr, callee: Function, args: list[Atom]) -> Sequence[Atom]:
        graph = self.mode.dependences[callee]
        of = tuple(k for k, result in enumerate(instr.results) if self.active(result))
        reaches = [graph.sinks[param] & mask(of) for param in callee.params]
        wrt = tuple(k for k, arg in enumerate(instr.args) if arg in self.tangents and reaches[k])
        guarded = any(self._is_guarded(instr.args[k]) for k in wrt)
        helper = self.mode.helper(callee, wrt, of, guarded)
        results = self.call(helper, args + [self.tangents[instr.args[k]] for k in wrt])
        return self._part(instr, results)

    def _part(self, instr: Instr, results: Sequence[Var]) -> Sequence[Var]:
        """Files the tangents of the active results, which follow the results themselves."""
        self._file(filter(self.active, instr.results), results[len(instr.results) :])
        return results[: len(instr.results)]

    def _branch(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        (subject,) = instr.args

        def arm(number: int, block: Block) -> Block:
            def build(*params: Var) -> list[Atom]:
                if subject in self.tangents and isinstance(subject.type, Enum):
                    self._open(subject, subject.type.definition.variants[number], block.params)
                results = self.splice(block, params)
                pairs = zip(block.results, instr.results)
                return results + [self._tangent(own) for own, out in pairs if self.active(out)]

            return self.block(self.fresh(block.params), build)

        arms = [arm(number, block) for number, block in enumerate(instr.blocks)]
        return self._part(instr, self.emit(instr.op, args, arms))

    def _loop(self, instr: Instr, args: list[Atom]) -> Sequence[Atom]:
        """The tangents of states become states after them, and likewise for outputs."""
        step, count = instr.body, len(instr.initial)
        active = [state for state in instr.states if self.active(state.carried)]
        outputs = {out: row for out, row in zip(instr.outputs, instr.rows) if self.active(out)}
        initial = [self._tangent(state.initial) for state in active]
        params = self.fresh(step.params)
        dots = [Var("", tangent.type) for tangent in initial]
        self._file([state.carried for state in active], dots)

        def build(*_: Var) -> list[Atom]:
            results = self.splice(step, params)
            yielded = [self._tangent(state.yielded) for state in active]
            rows = [self._tangent(row) for row in outputs.values()]
            return results[:count] + yielded + results[count:] + rows

        blocks = [self.block([*params, *dots], build)]
        for done in map(self.copy_block, instr.blocks[1:]):
            blocks.append(replace(done, params=(*done.params, *(Var("", d.type) for d in dots))))
        results = self.emit(instr.op, args + initial, blocks)
        split = len(instr.results) - len(instr.outputs)
        for state, tangent in zip(active, results[split:]):
            if self.active(state.final):
                self._file([state.final], [tangent])
        del results[split : split + len(dots)]
        self._file(outputs, results[len(instr.results) :])
        return results[: len(instr.results)]
