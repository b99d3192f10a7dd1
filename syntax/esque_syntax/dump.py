"""A tree as indented text, one node a line."""

from __future__ import annotations

from esque_syntax import ast


def dump(root: ast.Node) -> str:
    lines = []
    stack = [(0, "", root)]
    while stack:
        depth, role, node = stack.pop()
        words = [f"{role}{type(node).__name__}"]
        below = []
        for field, value in ast.fields(node):
            if isinstance(value, ast.Node | list):
                nodes = value if isinstance(value, list) else [value]
                below += [(depth + 1, f"{field}: ", child) for child in nodes]
            elif value is True or (field == "mutable" and value):
                words.append(field)
            elif (field == "value" and value is not None) or isinstance(value, str):
                words.append(repr(value))
        lines.append("  " * depth + " ".join(words))
        stack += sorted(below, key=lambda entry: entry[2].span, reverse=True)
    return "\n".join(lines)
