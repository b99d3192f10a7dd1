"""Loops that overwrite what they have read. In vectors, their branches and tails are masked."""

from fuzz.generator import production
from fuzz.marks import marked
from fuzz.productions.kernels import loops
from fuzz.typed import CONDITION, FLOATS, INDEX, NUMBERS, REAL


def _statement(text):
    return marked("statement", "", f"{text}; ")


def _element(g, type, indices, chance):
    """Of an input that has an axis for each of these (index, size), by this chance."""
    kept = [pair for pair in indices if g.chance(chance)]
    whole = g.input(type.of(*(dim for _, dim in kept)))
    return f"{whole}[{', '.join(i for i, _ in kept)}]" if kept else whole


@production(NUMBERS, (1, 2), 8)
def exchange(g, type):
    """Each step reads a cell, overwrites it, and then uses what it read, each perhaps on a test."""
    name, grid = g.name("exchange"), g.pick(type, type.of(type.shape[0], g.dim()))
    grid = type if type.rank == 2 else grid
    order, along = g.random.sample(range(grid.rank), grid.rank), g.pick(0, g.below(grid.rank))

    def step():
        indices = [g.indices[order.index(axis)] for axis in range(grid.rank)]
        return _exchange_step(g, type.of(), indices, f"totals[{indices[along][0]}]")

    def body():
        starts = {
            "cells": "p",
            "copies": g.leaf(grid),
            "totals": g.leaf(type.of(grid.shape[along])),
        }
        lets = "".join(f"let mut {variable} = {start}; " for variable, start in starts.items())
        nest = loops(g, [grid.shape[axis] for axis in order], step)
        both = f"{'+/' * (grid != type)}(cells .+ 2 .* copies)"
        return f"{lets}let mut total: {type.of()} = 0; {nest}; ({both}) .+ sum(totals) .+ total"

    passed = g.function(name, [("p", grid)], type, body, g.pick("", *["@reassociate "] * 3))
    return f"{name}[N, M]({g.expr(grid)}{passed})"


def _exchange_step(g, scalar, indices, one_total):
    def perhaps(statements, chance=0.15):
        return f"if wanted {{ {statements}}}; " if g.chance(chance) else statements

    at, other = f"[{', '.join(i for i, _ in indices)}]", _element(g, scalar, indices, 0.6)
    test = g.pick(*[f"{_element(g, REAL, indices, 0.9)} < 0.1234"] * 3, g.leaf(CONDITION))
    read = g.pick(f"cells{at}", f"if wanted {{ cells{at} }} else {{ {g.pick(0, other)} }}")
    new = g.pick("0", "0", other, other, g.leaf(scalar), f"old / 2 + {other}")
    steps = perhaps(_statement(f"cells{at} {g.pick(*['='] * 6, '+=', '*=')} {new}"))
    for _ in range(g.pick(1, 1, 1, 2)):
        used = g.pick(*["old", f"select(wanted, old, {g.pick(3, other)})"] * 3, f"old * {other}")
        uses = [f"{one_total} += {used}", f"copies{at} = {used}"] * 3
        steps += perhaps(
            _statement(g.pick(*uses, f"total += {used}", f"total = max(total, {used})"))
        )
    return f"let wanted = {test}; " + perhaps(f"let old = {read}; {steps}", 0.3)


@production(FLOATS, (1, 2), 3)
def rare_step(g, type):
    """A loop that updates one row at a time, and in a few of its steps works on the whole."""
    dim, start, total = type.shape[0], g.expr(type), g.name()
    with g.bound(type) as (a,), g.bound(INDEX, below=[dim]) as (i,):
        near = f"{a}[{g.pick(f'max({i} - 1, 0)', i, g.index(dim))}]"
        update = f"{a}[{i}] = {g.pick('tanh', 'sin')}({a}[{i}] {g.pick('.*', '.+')} {near})"
        whole = g.pick(
            f"{a} = {a} ./ sqrt(1.0 + sum({a} .* {a}))",
            f"{a} = sin({g.pick(a, f'reverse({a})')} .* {g.leaf(type)})",
            f"{a} = {g.step(type, a)}",
            f"{total} += sum(sin({a}))",
        )
    rarely = g.pick(f"== ({dim}) / 2", "== 0", f"== {dim} - 1", "== k", "< 2")
    steps = [_statement(update), _statement(f"if {i} {rarely} {{ {whole} }}")]
    loop = f"for {i} in 0..{dim} {{ {''.join(g.random.sample(steps, 2))}}}"
    return f"{{ let mut {a} = {start}; let mut {total} = 0.0_f64; {loop}; {a} .+ {total} }}"
