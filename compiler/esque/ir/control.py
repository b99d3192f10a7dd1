"""The operations that branch, loop, call, differentiate or have an effect."""

from __future__ import annotations

from dataclasses import dataclass

from esque.base.scalars import BOOL, Scalar
from esque.ir.nodes import Function, Op, named
from esque.ir.ops import Args, Blocks, extents, require, require_types, trip_count
from esque.ir.values import Enum, Type, substitute_type, tensor


@dataclass(frozen=True, slots=True)
class If(Op):
    """(condition), with a block for true and one for false. Only one runs."""

    operands = named("condition")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        require_types(args, [BOOL], "the operands")
        require(len(blocks) == 2 and not any(arm.params for arm in blocks), "two plain arms")
        return _join(blocks)


@dataclass(frozen=True, slots=True)
class Match(Op):
    """(enum value), with a block for each variant in order, whose parameters are its contents."""

    operands = named("value")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        (type,) = (arg.type for arg in args)
        assert isinstance(type, Enum)
        require(len(blocks) == len(type.definition.variants), "there is an arm for each variant")
        for variant, arm in zip(type.definition.variants, blocks):
            own = len(variant.sizes)
            require_types(arm.params[own:], variant.leaf_types(type, arm.params[:own]), "fields")
        return _join(blocks)


@dataclass(frozen=True, slots=True)
class Loop(Op):
    """(start, stop, *initial states) -> (*last states, *stacked outputs).

    Its block is (index, *states) -> (*next states, *outputs), for each index in `start..stop`.
    An output lands in row `index - start`, also in `reverse`. With `stop < start` no step runs,
    which is a run-time error if there are outputs: their size would be negative.

    `reassociate` lets a state that steps only add to, multiply, or take the min or max with be
    accumulated in any order, and asks that such a sum be as accurate as `Reduce`.
    """

    operands = named("start stop *initial")
    reverse: bool = False
    reassociate: bool = False

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        (body,), (start, stop, *initial) = blocks, args
        count, states = trip_count(start, stop), [atom.type for atom in initial]
        require_types(body.params, [start.type, *states], "the index and states")
        require_types(body.results[: len(states)], states, "the next states")
        return states + [tensor(row.type, [count]) for row in body.results[len(states) :]]


@dataclass(frozen=True, slots=True)
class Until(Op):
    """(limit, *initial states) -> (steps taken, *last states).

    Its blocks are the step, (*states) -> (*states), and the test that follows each step,
    (*states) -> (done).
    """

    operands = named("limit *initial")

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        (step, done), (limit, *initial) = blocks, args
        states = [atom.type for atom in initial]
        extents([limit])
        for atoms in (step.params, step.results, done.params):
            require_types(atoms, states, "the states")
        require_types(done.results, [BOOL], "the test's results")
        return [limit.type, *states]


@dataclass(frozen=True, slots=True)
class Invoke(Op):
    """An operation whose first operands are the arguments of `function`."""

    function: Function

    def _results(self, args: Args) -> list[Type]:
        params = self.function.params
        by = dict(zip(params, args))
        expected = [substitute_type(param.type, by) for param in params]
        require_types(args[: len(params)], expected, f"the arguments of {self.function.name}")
        return self.function.result_types_for(args)


@dataclass(frozen=True, slots=True)
class Call(Invoke):
    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        require(len(args) == len(self.function.params), "there is an argument for each parameter")
        return self._results(args)


@dataclass(frozen=True, slots=True)
class Derivative(Invoke):
    """Asks for the derivative of the results numbered `of`, in the parameters numbered `wrt`.

    Both are differentiable, and in increasing order. Differentiation replaces these operations.
    """

    wrt: tuple[int, ...]
    of: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Vjp(Derivative):
    """(*arguments, *a cotangent for each of `of`) -> (*results, *one for each of `wrt`)."""

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        results = self._results(args)
        seeds = args[len(self.function.params) :]
        require_types(seeds, [results[k] for k in self.of], "the cotangents")
        return results + [args[k].type for k in self.wrt]


@dataclass(frozen=True, slots=True)
class Jvp(Derivative):
    """(*arguments, *a tangent for each of `wrt`) -> (*results, *one for each of `of`)."""

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        results = self._results(args)
        seeds = args[len(self.function.params) :]
        require_types(seeds, [args[k].type for k in self.wrt], "the tangents")
        return results + [results[k] for k in self.of]


@dataclass(frozen=True, slots=True)
class Fail(Op):
    """A run-time error whose text is `message` with the scalar operands between its parts.

    It never returns, so its results have whatever types the instruction gives them.
    """

    operands = named("*shown")
    message: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Assert(Op):
    """(condition, *scalars): fails like `Fail` unless the condition holds. It is never dropped."""

    operands = named("condition *shown")
    message: tuple[str, ...]

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        test, *_ = args
        require(test.type == BOOL and len(args) == len(self.message), "a condition, then values")
        return []


@dataclass(frozen=True, slots=True)
class Print(Op):
    """Writes one scalar to standard output, with no newline. It is never dropped.

    A float is written as by C's `printf` with `float_format`, but every NaN as `nan`.
    """

    float_format: str = "%.6f"

    def infer(self, args: Args, blocks: Blocks) -> list[Type]:
        require(len(args) == 1 and isinstance(args[0].type, Scalar), "the operand is a scalar")
        return []


def _join(arms: Blocks) -> list[Type]:
    first, *others = arms
    types: list[Type] = [result.type for result in first.results]
    for arm in others:
        require_types(arm.results, types, "the arms' results")
    return types
