"""Random numbers that every step of a loop draws alike, since their seed does not change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from esque.base.query import query
from esque.frontend.inputs.sources import Sources
from esque.frontend.interprocedural.callgraph import may_lead_back
from esque.frontend.lints import writing
from esque.frontend.lints.dataflow import Dataflow, can_enter, dataflow, follow, library_name
from esque.frontend.lints.loops import Loop, influences, is_fixed, loop_at, loops_around
from esque.frontend.types import Ref, dims_of, tree
from esque.frontend.types.solver import INTEGER, sorts
from esque_syntax import ast
from esque_syntax.diagnostics import Diagnostic, Edit, Fix, Note
from esque_syntax.source import Span


def repeated_draws(flow: Dataflow) -> Iterator[Diagnostic]:
    has_loops = any(loop_at(flow, node) for node in (*flow.all(tree.For), *flow.all(tree.Builtin)))
    for call in flow.all(tree.Call) if has_loops else ():
        inputs = _deciding(flow, call)
        for loop in loops_around(flow, call) if inputs else ():
            if (unused := _unused_indices(flow, loop, inputs)) is None:
                continue
            if any(_picks_a_step(flow, loop, test) for test in flow.conditions(call)):
                continue
            message = f"every step of this `{loop.name}` draws the same numbers"
            if unused and len(unused) < len(getattr(loop.step, "params", ())):
                message = "this `tabulate` draws the same numbers all along one of its axes"
            help = (
                "give each step a seed of its own with `split_seed(seed, i)`, "
                "or draw once, before the loop"
            )
            head = Span(loop.node.span.start, loop.step.body.span.start)
            notes = (Note("the seed does not change in this loop", head),) * (head.start < head.end)
            fixes = _splitting(flow, loop, call, unused)
            yield Diagnostic("W0607", message, call.span, "", help, notes, fixes)
            break


def _seeds(flow: Dataflow, call: tree.Call) -> list[tree.Expr]:
    """The arguments that decide what a call draws."""
    if library_name(call) in ("_uniform", "_normal"):
        return [arg.value for arg in call.args if isinstance(arg, tree.Cast)]
    if library_name(call) or may_lead_back(flow.db, flow.ref, call.function):
        return []
    return [call.args[position] for position in _seed_positions(flow.db, call.function)]


def _deciding(flow: Dataflow, call: tree.Call) -> list[ast.Node]:
    """A call's seeds, and the indices by which some of its draws are then chosen."""
    if not (seeds := _seeds(flow, call)):
        return []

    def further(node: ast.Node) -> list[ast.Node]:
        is_whole = isinstance(node, tree.Typed) and dims_of(node.type)
        return flow.consumers(node) if is_whole or node is call else []

    way = follow(call, further)
    chosen = (node for node in way if isinstance(node, tree.Index) and node.value in way)
    return [*seeds, *(axis for index in chosen for axis in index.axes)]


@query
def _seed_positions(db: Sources, ref: Ref) -> tuple[int, ...]:
    """The parameters of a function that decide what it draws."""
    if not can_enter(db, ref):
        return ()
    flow = dataflow(db, ref)
    inputs = [node for call in flow.all(tree.Call) for node in _deciding(flow, call)]
    read = {*influences(flow, inputs)}
    return tuple(position for position, symbol in enumerate(flow.params) if symbol in read)


def _unused_indices(
    flow: Dataflow, loop: Loop, inputs: list[ast.Node]
) -> Sequence[tree.Pattern] | None:
    """None if the draws change with every index. Otherwise the loop's indices that they ignore."""
    step = loop.step
    if isinstance(step, tree.Lambda) and loop.name == "tabulate":
        return [p for p in step.params if is_fixed(flow, loop, inputs, p)] or None
    if not is_fixed(flow, loop, inputs):
        return None
    if isinstance(step, tree.For):
        return [step.variable]
    rows = zip(_rows(loop), reversed(step.params))
    return [param for row, param in rows if isinstance(flow.value(row), tree.Range)][:1]


def _rows(loop: Loop) -> list[tree.Expr]:
    """What a loop runs over, from the last."""
    args = loop.node.args if isinstance(loop.node, tree.Builtin) else []
    if loop.name in ("map", "each"):
        return args[-2::-1]
    return args[2:] if loop.name in ("fold", "scan", "scan_with") else []


def _picks_a_step(flow: Dataflow, loop: Loop, test: tree.Expr) -> bool:
    """Like `i == 0`, under which a draw is made only once."""
    sides = flow.operands(test, "==")
    return any(isinstance(s, tree.Use) and not is_fixed(flow, loop, [s]) for s in sides or ())


def _splitting(
    flow: Dataflow, loop: Loop, call: tree.Call, unused: Sequence[tree.Pattern]
) -> tuple[Fix, ...]:
    seeds = [seed for seed in _seeds(flow, call) if sorts(seed.type) == INTEGER]
    if len(seeds) > 1:
        seeds = [seed for seed in seeds if "seed" in writing.text_of(flow, seed).lower()]
    if len(seeds) != 1 or loop.step not in flow.around(call) or loop.node not in flow.around(call):
        return ()
    (seed,), edits, indices = seeds, list[Edit](), list[str]()
    visible = flow.results.visible_at(seed.span.start)
    for pattern in unused:
        if writing.text_of(flow, pattern) == "_":
            indices.append(writing.fresh(flow, "ijk"[len(indices) % 3]))
            edits.append(Edit(pattern.span, indices[-1]))
        elif isinstance(pattern, tree.Bind) and pattern.symbol in flow.bindings:
            if visible.get(pattern.symbol.name) is not flow.bindings[pattern.symbol]:
                return ()
            indices.append(pattern.symbol.name)
        else:
            return ()
    if not unused:
        indices = [writing.fresh(flow, "i")]
        if not (edits := _counting(flow, loop, indices[0])):
            return ()
    new = writing.text_of(flow, seed)
    if isinstance(seed, tree.Literal) and library_name(call) and new.isdigit():
        new += "_i64"  # as it is where it stands
    for index in indices:
        new = f"{writing.library(flow, 'split_seed')}({new}, {index})"
    return (Fix("Give each step a seed of its own", (*edits, Edit(seed.span, new))),)


def _counting(flow: Dataflow, loop: Loop, index: str) -> list[Edit]:
    """Gives a loop an index, which it does not have."""
    syntax = ast.walk(flow.source.node) if flow.source.node else ()
    lambdas = (node for node in syntax if isinstance(node, ast.Lambda))
    written = next((node for node in lambdas if node.span == loop.step.span), None)
    if written is None or not isinstance(loop.node, tree.Builtin):
        return []
    last, args, insert = written.params[-1], loop.node.args, writing.inserting
    if loop.name == "iterate":
        start, count = loop.node.span.start, writing.text_of(flow, args[0])
        count = count if count.isalnum() else f"({count})"
        is_direct = writing.text_of(flow, loop.node).startswith("iterate(")
        if not (is_direct and writing.can_move(flow, args[0], loop.node)):
            return []
        return [
            Edit(Span(start, args[1].span.start), f"{writing.library(flow, 'fold')}("),
            insert(last.span.end, f", {index}"),
            insert(written.span.end, f", 0..{count}"),
        ]
    rows = _rows(loop)
    dims = dims_of(rows[0].type) if rows else ()
    if not dims or not (length := writing.size_text(flow, dims[0], loop.node)):
        return []
    if loop.name == "map":
        return [insert(written.span.start, f"0..{length}, "), insert(last.span.end, f", {index}")]
    if last.type is not None:
        return []
    return [
        *(insert(node.span.start, "(") for node in (last, rows[0])),
        insert(last.span.end, f", {index})"),
        insert(rows[0].span.end, f", 0..{length})"),
    ]
