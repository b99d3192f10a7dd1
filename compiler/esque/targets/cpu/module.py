"""What the functions of one LLVM module share: constants, names and the library routines used."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Literal

from esque.base.scalars import Scalar
from esque.ir.fingerprint import SourcePlace
from esque.ir.layout import EnumDef
from esque.ir.nodes import Origin
from esque.targets.cpu import mathlib, runtime
from esque.targets.cpu.code import NULL, Value, commas, ptr, quoted
from esque.targets.cpu.debug import DebugInfo
from esque.targets.target import Target

# How much of LLVM's optimiser a module needs.
Effort = Literal["none", "by hand", "light", "thorough"]
# Past this many characters, the thorough passes take seconds.
_MOST_THOROUGH_TEXT = 400_000

_MOST_INLINED = 32
# Any thread's stack has room for this much.
_MODEST_STACK_BYTES = 48 << 10

# Endless recursion must overflow the stack, not become an endless loop.
ATTRIBUTES = 'nounwind "disable-tail-calls"="true"'


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def file_name(origin: Origin | SourcePlace, root: str = "") -> str:
    if origin.in_library:
        return f"prelude/{os.path.basename(origin.file)}"
    is_below = root and os.path.isabs(origin.file)
    return os.path.relpath(origin.file, root) if is_below else origin.file


def stack_reserve(frame_bytes: int, is_recursive: bool) -> int:
    """What a call must leave below its stack limit for frames; 0 if any stack will do."""
    return 4 * frame_bytes + (1 << 20) if is_recursive or frame_bytes > _MODEST_STACK_BYTES else 0


class Module:
    def __init__(
        self,
        target: Target,
        debug: bool = False,
        interruptible: bool = False,
        root: str = "",
        places: Mapping[SourcePlace, int] | None = None,
    ) -> None:
        """With `places`, the module exports a table for them, which is filled in after linking."""
        self.target = target
        self.root = root  # files are named relative to it, if it is given
        self.debug = DebugInfo(root, partial(file_name, root=root)) if debug else None
        # Whether long computations stop now and then to ask if they should go on.
        self.interruptible = interruptible
        self.definitions: list[str] = []
        self.products: dict[Scalar, None] = {}  # the types whose matrix product is called
        self.has_short_loops = False  # scalar ones of a known length, which are worth unrolling
        self.frame_bytes = 0  # of all functions together
        self.is_recursive = False
        self._places = places
        self._constants: dict[str, Value] = {}
        self._math: Counter[tuple[str, Scalar, int]] = Counter()
        self._variant_names: dict[EnumDef, Value] = {}
        self._symbols = 0

    @property
    def effort(self) -> Effort:
        if self.debug:
            return "none"
        is_modest = sum(map(len, self.definitions)) < _MOST_THOROUGH_TEXT
        return "thorough" if self.has_short_loops and is_modest else "light"

    def symbol(self, hint: str) -> str:
        """A new name for an internal function."""
        self._symbols += 1
        return f"@{quoted(encode(f'{hint}.fn{self._symbols}'))}"

    def constant(self, initializer: Value | str) -> Value:
        return self._constants.setdefault(str(initializer), ptr(f"@data.{len(self._constants)}"))

    def bytes(self, data: bytes) -> Value:
        return self.constant(_array(data))

    def c_string(self, text: str) -> Value:
        return self.bytes(encode(text) + b"\0")

    def string(self, text: str) -> Value:
        data = encode(text)
        return self.bytes(len(data).to_bytes(8, "little") + data)

    def place(self, origin: Origin) -> Value:
        if self._places:
            offset = runtime.PLACE.size * self._places[SourcePlace.of(origin)]
            return ptr(f"getelementptr (i8, ptr @places, i64 {offset})")
        file = self.c_string(file_name(origin, self.root))
        return self.constant(
            runtime.PLACE.constant(line=origin.line, column=origin.column, file=file)
        )

    def table(self, items: Sequence[Value]) -> Value:
        if not items:
            return NULL
        return self.constant(f"[{len(items)} x {items[0].type}] [{commas(items)}]")

    def variant_names(self, enum: EnumDef) -> Value:
        if enum not in self._variant_names:
            self._variant_names[enum] = self.table([self.string(v.name) for v in enum.variants])
        return self._variant_names[enum]

    def uncounted_block(self, size: int = 0, tag: int = 0, count: int = -1) -> Value:
        return self.constant(runtime.BLOCK.constant(count=count, bytes=size, tag=tag))

    def math(self, name: str, scalar: Scalar, lanes: int, params: Sequence[str]) -> str:
        """The function to call. Inlining is slow to compile, so only its first uses are inlined."""
        key, symbol = (name, scalar, lanes), mathlib.symbol(name, scalar, lanes)
        self._math[key] += 1
        most = _MOST_INLINED if lanes > 1 else _MOST_INLINED // 4
        if self._math[key] == most + 1:
            args, type = commas(f"{param} %x{k}" for k, param in enumerate(params)), params[-1]
            self.definitions.append(
                f"define internal {type} {symbol}.apart({args}) noinline nounwind memory(none) {{\n"
                f"  %y = call {type} {symbol}({args})\n  ret {type} %y\n}}\n"
            )
        return symbol if self._math[key] <= most else f"{symbol}.apart"

    def text(self) -> str:
        constants = (
            f"{name.name} = private unnamed_addr constant {initializer}, align 8\n"
            for initializer, name in self._constants.items()
        )
        places = f"[{len(self._places or ())} x {runtime.PLACE.type}] zeroinitializer"
        parts = [
            f'target triple = "{self.target.triple}"\n',
            f"@places = dso_local global {places}\n" if self._places else "",
            "".join(constants),
            *self.definitions,
            mathlib.definitions(self._math, self.target.has_fma),
            runtime.inline_functions(),
            runtime.declarations(),
            self.debug.text() if self.debug else "",
        ]
        return "\n".join(filter(None, parts))


def _array(data: bytes) -> str:
    return f"[{len(data)} x i8] c{quoted(data)}"
