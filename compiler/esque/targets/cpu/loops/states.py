"""The values that a loop carries from step to step.

A tensor that steps store into is made unique before the loop and stays so, which leaves no test in
the steps. A small tensor keeps one home for the whole loop.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeAlias

from esque.ir.nodes import Block
from esque.ir.values import Atom, Tensor, Var
from esque.targets.cpu.code import Value
from esque.targets.cpu.emitter import Emitter, variable
from esque.targets.cpu.storage import is_small
from esque.targets.cpu.values.heap import Ref

State: TypeAlias = Value | Ref


def enter(
    e: Emitter, initial: Sequence[Atom], params: Sequence[Var], finals: Sequence[Var]
) -> list[State]:
    states: list[State] = []
    for atom, param, final in zip(initial, params, finals):
        is_changed = isinstance(param.type, Tensor) and param in e.owners.usage.changed
        if is_changed or is_small(param.type):
            states.append(e.take_to_change(atom, final))
        else:
            state = e.take(atom)
            states.append(replace(state, unique=False) if isinstance(state, Ref) else state)
    return states


def step(e: Emitter, body: Block, states: Sequence[State], rows: Sequence[Value]) -> list[State]:
    """Compiles one step, which writes its outputs to `rows`, and returns the next states."""
    params = body.params[len(body.params) - len(states) :]
    given = [_own_copy(e, state, param) for state, param in zip(states, params)]
    outputs = zip(body.results[len(states) :], rows)
    e.depth += 1
    with e.block(body, lambda: e.hold(params, given), outputs=outputs):
        following = [_next(e, atom, state) for atom, state in zip(body.results, states)]
        _move_home(e, body.results, states)
    e.depth -= 1
    return following


def lend(e: Emitter, params: Sequence[Var], states: Sequence[State]) -> None:
    for param, state in zip(params, states):
        if isinstance(state, Ref):
            e.owners.borrow(param, replace(state))
        else:
            e.define(param, state)


def _own_copy(e: Emitter, state: State, param: Var) -> State:
    """The step may lose what is known of a state; `_next` restores it."""
    if not isinstance(state, Ref):
        return state
    return e.heap.at(state.data) if is_small(param.type) else replace(state)


def _next(e: Emitter, atom: Atom, state: State) -> State:
    if not isinstance(state, Ref):
        return e.scalar(atom)
    if is_small(atom.type):
        return state
    var = variable(atom)
    ref = e.owners.take_to_change(var) if state.unique else e.owners.take(var)
    return ref if ref.data == state.data and state.fleeting else e.heap.keep(ref, var.type)


def _move_home(e: Emitter, results: Sequence[Atom], states: Sequence[State]) -> None:
    moves = [
        (state.data, e.ref(atom), atom.type)
        for atom, state in zip(results, states)
        if isinstance(state, Ref) and is_small(atom.type) and e.ref(atom).data != state.data
    ]
    if len(moves) > 1:  # one may be in another's home
        moves = [(home, e.heap.clone(ref, type), type) for home, ref, type in moves]
    for home, ref, type in moves:
        e.heap.fill(home, ref, type)
