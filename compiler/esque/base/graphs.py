"""Searches over imports, calls and other graphs that are given by a successor function."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

N = TypeVar("N", bound=Hashable)


def reachable(roots: Iterable[N], successors: Callable[[N], Iterable[N]]) -> dict[N, N | None]:
    """Each node that can be reached, nearest first, with the one that it is reached from."""
    found: dict[N, N | None] = dict.fromkeys(roots)
    pending = list(found)
    for node in pending:
        for successor in successors(node):
            if successor not in found:
                found[successor] = node
                pending.append(successor)
    return found


def path_to(node: N, found: dict[N, N | None]) -> list[N]:
    """The way from a root to `node`, given what `reachable` found."""
    path = [node]
    while (before := found[path[-1]]) is not None:
        path.append(before)
    return path[::-1]


def cycles(roots: Iterable[N], successors: Callable[[N], Iterable[N]]) -> dict[N, N]:
    """For each node on a cycle, a representative of its strongly connected component."""
    groups: dict[N, N] = {}
    depths: dict[N, int] = {}
    stack: list[N] = []
    done = 1 << 60

    def visit(node: N) -> int:
        if node in depths:
            return depths[node]
        depth = depths[node] = len(stack)
        stack.append(node)
        lowest = min([visit(successor) for successor in successors(node)], default=done)
        if lowest < depth:
            return lowest
        for member in stack[depth:]:
            depths[member] = done
            if lowest == depth:
                groups[member] = node
        del stack[depth:]
        return done

    for root in roots:
        visit(root)
    return groups
