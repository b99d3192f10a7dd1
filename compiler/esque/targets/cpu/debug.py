"""DWARF: source lines, and the scalars that have a name in the source."""

from __future__ import annotations

from collections.abc import Callable

from esque.base.scalars import Scalar
from esque.ir.nodes import Origin
from esque.targets.cpu.code import quoted

_ENCODINGS = {"signed": "signed", "unsigned": "unsigned", "float": "float", "bool": "boolean"}


def _text(text: str) -> str:
    return quoted(text.encode("utf-8", "surrogateescape"))


class DebugInfo:
    def __init__(self, root: str, file_name: Callable[[Origin], str]) -> None:
        self._root, self._file_name = root, file_name
        self._nodes: dict[str, str] = {}
        self._unit = ""

    def function(self, name: str, symbol: str, origin: Origin) -> str:
        file = self._file(origin)
        self._unit = self._unit or self._node(
            f'distinct !DICompileUnit(language: DW_LANG_C11, file: {file}, producer: "esque", '
            "emissionKind: FullDebug)"
        )
        return self._node(
            f"distinct !DISubprogram(name: {_text(name)}, file: {file}, scope: {file}, "
            f"line: {origin.line}, scopeLine: {origin.line}, unit: {self._unit}, "
            f"type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition) ; {symbol}"
        )

    def location(self, function: str, origin: Origin) -> str:
        scope = self._node(
            f"!DILexicalBlockFile(scope: {function}, file: {self._file(origin)}, discriminator: 0)"
        )
        column = origin.column if origin.column < 1 << 16 else 0
        return self._node(f"!DILocation(line: {origin.line}, column: {column}, scope: {scope})")

    def variable(self, function: str, name: str, scalar: Scalar) -> str:
        type = self._node(
            f'!DIBasicType(name: "{scalar}", size: {max(scalar.bits, 8)}, '
            f"encoding: DW_ATE_{_ENCODINGS[scalar.kind]})"
        )
        return self._node(f"!DILocalVariable(name: {_text(name)}, scope: {function}, type: {type})")

    def text(self) -> str:
        flags = [
            self._node('!{i32 2, !"Debug Info Version", i32 3}'),
            self._node('!{i32 7, !"Dwarf Version", i32 4}'),
        ]
        lines = [f"{name} = {node}" for node, name in self._nodes.items()]
        lines.append(f"!llvm.dbg.cu = !{{{self._unit}}}")
        lines.append(f"!llvm.module.flags = !{{{', '.join(flags)}}}")
        return "\n".join(lines) + "\n"

    def _file(self, origin: Origin) -> str:
        name, folder = self._file_name(origin) or "<source>", self._root or "."
        return self._node(f"!DIFile(filename: {_text(name)}, directory: {_text(folder)})")

    def _node(self, node: str) -> str:
        return self._nodes.setdefault(node, f"!{len(self._nodes)}")
