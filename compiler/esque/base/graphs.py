"""Searches over imports, calls and other graphs that are given by a successor function."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cache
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


def components(roots: Iterable[N], successors: Callable[[N], Iterable[N]]) -> list[list[N]]:
    """The strongly connected components, each after those that it reaches (Gabow's algorithm)."""
    found: list[list[N]] = []
    place: dict[N, int] = {}  # in `stack`, or -1 once its component is complete
    stack: list[N] = []
    starts: list[int] = []  # where each component that may still grow begins in `stack`
    path: list[tuple[N | None, Iterator[N]]] = [(None, iter(roots))]
    while path:
        node, rest = path[-1]
        if (successor := next(rest, None)) is None:
            path.pop()
            if node is not None and starts[-1] == place[node]:
                found.append(stack[starts.pop() :])
                del stack[place[node] :]
                place.update(dict.fromkeys(found[-1], -1))
        elif successor not in place:
            place[successor] = len(stack)
            starts.append(len(stack))
            stack.append(successor)
            path.append((successor, iter(successors(successor))))
        else:
            while 0 <= place[successor] < starts[-1]:
                starts.pop()
    return found


def cycles(roots: Iterable[N], successors: Callable[[N], Iterable[N]]) -> dict[N, N]:
    """For each node on a cycle, a representative of its component."""
    edges = cache(lambda node: tuple(successors(node)))
    cyclic = (c for c in components(roots, edges) if len(c) > 1 or c[0] in edges(c[0]))
    return {node: component[0] for component in cyclic for node in component}
