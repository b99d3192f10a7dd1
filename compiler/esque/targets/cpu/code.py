"""Writing the text of one LLVM function, with structured control flow."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from esque.base.scalars import I64


class Value(NamedTuple):
    """An operand. It prints with its type, as most instructions want it."""

    type: str
    name: str

    def __str__(self) -> str:
        return f"{self.type} {self.name}"


def i64(value: int) -> Value:
    return Value("i64", str(value))


def ptr(name: str) -> Value:
    return Value("ptr", name)


NULL = ptr("null")
TRUE, FALSE = Value("i1", "true"), Value("i1", "false")


def known(value: Value) -> int | None:
    """The number that an integer operand is, if it is a constant."""
    return int(value.name) if value.name.lstrip("-").isdigit() else None


def vector_of(type: str, lanes: int) -> str:
    return type if lanes == 1 else f"<{lanes} x {type}>"


def lanes_of(type: str) -> int:
    return int(type[1 : type.index(" ")]) if type[0] == "<" else 1


def lane_type(type: str) -> str:
    return type[type.rindex(" ") + 1 : -1] if type[0] == "<" else type


def literal(type: str, text: str) -> Value:
    """A constant, in every lane if the type is a vector."""
    return Value(type, f"splat ({lane_type(type)} {text})" if type[0] == "<" else text)


def quoted(data: bytes) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in data)
    return f'"{"".join(plain)}"'


def commas(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


_FOLDED = {"add": operator.add, "sub": operator.sub, "and": operator.and_, "or": operator.or_}
_SIGNED_TESTS = {"eq": operator.eq, "ne": operator.ne, "slt": operator.lt, "sge": operator.ge}

Step = Callable[[Value, list[Value]], Sequence[Value]]


class _Preheader(NamedTuple):
    line: int  # the entry of `Code.lines` that holds its instructions
    values: dict[str, Value]


@dataclass(slots=True)
class _Loop:
    values: list[Value]  # loop-carried: at the start of a step, then at its end, then after all
    again: Value = FALSE


class Code:
    """Appends instructions to the open basic block."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.label = "start"
        self.location = ""  # debug information, attached to every instruction
        self.frame_bytes = 0
        self._slots: list[str] = []
        self._count = 0
        # What is already computed on every path to here. Later entries belong to inner scopes.
        self._available: dict[str, Value] = {}
        self._preheaders: list[_Preheader] = []  # of the open loops, from the outermost
        self._depths: dict[str, int] = {}  # how many loops are around each value

    def define(self, header: str) -> str:
        return "\n".join([f"define {header} {{", "start:", *self._slots, *self.lines, "}", ""])

    def name(self, hint: str = "t") -> str:
        self._count += 1
        return f"{hint}{self._count}"

    def do(self, text: str) -> None:
        self.lines.append(f"  {text}{self.location}")

    def let(self, type: str, text: str) -> Value:
        value = Value(type, f"%{self.name()}")
        self.do(f"{value.name} = {text}")
        self._depths[value.name] = len(self._preheaders)
        return value

    def depth(self, value: Value) -> int:
        return self._depths.get(value.name, 0)

    def hoisted(self, type: str, text: str, *operands: Value) -> Value:
        """Like `pure`, but before the loops that its operands do not change in. It cannot trap.

        This keeps the arithmetic of addresses out of short loops, which LLVM's quick passes do not.
        """
        depth = max(map(self.depth, operands))
        if depth >= len(self._preheaders) or text in self._available:
            return self.pure(type, text)
        line, values = self._preheaders[depth]
        if text not in values:
            values[text] = value = Value(type, f"%{self.name()}")
            self.lines[line] += f"  {value.name} = {text}{self.location}\n"
            self._depths[value.name] = depth
        return values[text]

    def pure(self, type: str, text: str) -> Value:
        """Like `let`, but reuses an earlier result."""
        if text not in self._available:
            self._available[text] = self.let(type, text)
        return self._available[text]

    def is_new(self, fact: str) -> bool:
        """Whether some path gets here without having been asked this. Saves repeated checks."""
        new = fact not in self._available
        self._available.setdefault(fact, TRUE)
        return new

    def binary(self, op: str, a: Value, b: Value | int) -> Value:
        right = literal(a.type, str(b)) if isinstance(b, int) else b
        x, y, fold = known(a), known(right), _FOLDED.get(op.partition(" ")[0])
        if fold and a.type == "i64" and x is not None and y is not None:
            return i64(I64.wrap(fold(x, y)))
        text = f"{op} {a}, {right.name}"
        is_cheap = a.type == "i64" and (fold or op.startswith("mul"))
        return self.hoisted(a.type, text, a, right) if is_cheap else self.pure(a.type, text)

    def compare(self, how: str, a: Value, b: Value | int) -> Value:
        right = literal(a.type, str(b)) if isinstance(b, int) else b
        x, y = known(a), known(right)
        if x is not None and y is not None and how in _SIGNED_TESTS:
            return TRUE if _SIGNED_TESTS[how](x, y) else FALSE
        op = "fcmp" if lane_type(a.type) in ("float", "double") else "icmp"
        return self.pure(vector_of("i1", lanes_of(a.type)), f"{op} {how} {a}, {right.name}")

    def extreme(self, which: str, a: Value, b: Value) -> Value:
        """`smin` or `smax` of two `i64` values."""
        x, y = known(a), known(b)
        if x is None or y is None:
            return self.intrinsic(which, a, b)
        return i64(min(x, y) if which == "smin" else max(x, y))

    def divide(self, a: Value, b: Value) -> Value:
        """For `i64` values that are not negative. The divisor is not zero."""
        x, y = known(a), known(b)
        return a if y == 1 else self.binary("udiv", a, b) if x is None or not y else i64(x // y)

    def select(self, test: Value, a: Value, b: Value) -> Value:
        return self.pure(a.type, f"select {test}, {a}, {b}")

    def cast(self, op: str, value: Value, to: str) -> Value:
        """Converts each lane to the scalar type `to`."""
        type = vector_of(to, lanes_of(value.type))
        return value if value.type == type else self.pure(type, f"{op} {value} to {type}")

    def intrinsic(self, name: str, *args: Value, returns: str = "", flags: str = "") -> Value:
        """A pure intrinsic. LLVM works out the overload and declares it."""
        returns = returns or args[0].type
        return self.pure(returns, f"call {flags}{returns} @llvm.{name}({commas(args)})")

    def call(self, returns: str, symbol: str, *args: Value) -> Value:
        text = f"call {returns} {symbol}({commas(args)})"
        if returns != "void":
            return self.let(returns.removesuffix(" (ptr, ...)"), text)
        self.do(text)
        return Value("void", "")

    def field(self, aggregate: Value, index: int, type: str) -> Value:
        return self.pure(type, f"extractvalue {aggregate}, {index}")

    def lane(self, vector: Value, index: int) -> Value:
        return self.pure(lane_type(vector.type), f"extractelement {vector}, i64 {index}")

    def splat(self, value: Value, lanes: int) -> Value:
        """`value` in every lane, unless it is a vector already."""
        type = vector_of(value.type, lanes)
        if lanes_of(value.type) == lanes:
            return value
        if value.name[0] not in "%@":
            return literal(type, value.name)
        first = self.pure(type, f"insertelement {type} poison, {value}, i64 0")
        return self.pure(type, f"shufflevector {first}, {first}, <{lanes} x i32> zeroinitializer")

    def slot(self, size: int) -> Value:
        """Bytes in the function's stack frame."""
        slot = ptr(f"%{self.name('slot')}")
        alignment = 64 if size % 64 == 0 else 16  # so that no vector spans two cache lines
        self._slots.append(f"  {slot.name} = alloca [{size} x i8], align {alignment}")
        # Without this, LLVM 22.1 merges vector stores to a slot before their values exist.
        self._slots.append(f"  call void @llvm.lifetime.start({slot})")
        self.frame_bytes += size + alignment
        return slot

    def offset(self, base: Value, count: Value | int, of: str = "i8") -> Value:
        count = i64(count) if isinstance(count, int) else count
        if count.name == "0":
            return base
        type = vector_of("ptr", lanes_of(count.type))
        text = f"getelementptr {of}, {base}, {count}"
        # A constant offset is part of the instruction that uses the address.
        return self.pure(type, text) if known(count) else self.hoisted(type, text, base, count)

    def load(self, type: str, address: Value) -> Value:
        return self.let(type, f"load {type}, {address}")

    def store(self, value: Value, address: Value) -> None:
        self.do(f"store {value}, {address}")

    def copy(self, to: Value, source: Value, size: Value) -> None:
        self.call("void", "@llvm.memmove", to, source, size, FALSE)

    def clear(self, address: Value, size: Value) -> None:
        self.call("void", "@llvm.memset", address, Value("i8", "0"), size, FALSE)

    def begin(self, label: str) -> None:
        self.lines.append(f"{label}:")
        self.label = label

    def jump(self, label: str) -> None:
        self.do(f"br label %{label}")

    def branch(self, test: Value, then: str, other: str) -> None:
        self.do(f"br {test}, label %{then}, label %{other}")

    def leave(self, result: Value | None = None) -> None:
        """Returns early."""
        self.do(f"ret {result or 'void'}")
        self.begin(self.name("never"))

    @contextmanager
    def scope(self) -> Iterator[None]:
        """For code that not every path runs: what it computes is forgotten afterwards."""
        before = len(self._available)
        yield
        while len(self._available) > before:
            self._available.popitem()

    @contextmanager
    def when(self, test: Value) -> Iterator[None]:
        if test == TRUE:
            with self.scope():
                yield
            return
        then, after = self.name("then"), self.name("after")
        self.branch(test, then, after)
        self.begin(then)
        with self.scope():
            yield
        self.jump(after)
        self.begin(after)

    def choose(self, selector: Value, arms: Sequence[Callable[[], Sequence[Value]]]) -> list[Value]:
        """Runs the arm with the selector's number, or for an `i1` the first if it is true."""
        labels, after = [self.name("arm") for _ in arms], self.name("after")
        if selector.type == "i1":
            self.branch(selector, *labels)
        else:
            cases = (f"{selector.type} {k}, label %{label}" for k, label in enumerate(labels[:-1]))
            self.do(f"switch {selector}, label %{labels[-1]} [{' '.join(cases)}]")
        ends = []
        for label, arm in zip(labels, arms):
            self.begin(label)
            with self.scope():
                values = arm()
            ends.append((values, self.label))
            self.jump(after)
        self.begin(after)
        return self._merge(ends)

    @contextmanager
    def _looping(self, enter: Value, initial: Sequence[Value]) -> Iterator[_Loop]:
        before, head, after = self.label, self.name("loop"), self.name("after")
        self._preheaders.append(_Preheader(len(self.lines), {}))
        self.lines.append("")
        self.branch(enter, head, after)
        self.begin(head)
        current = [Value(value.type, f"%{self.name()}") for value in initial]
        self._depths.update((value.name, len(self._preheaders)) for value in current)
        place = len(self.lines)
        self.lines += [""] * len(current)
        loop = _Loop(list(current))
        with self.scope():
            yield loop
        last, following = self.label, loop.values
        self._preheaders.pop()
        self.branch(loop.again, head, after)
        for k, (now, first, then) in enumerate(zip(current, initial, following, strict=True)):
            sources = f"[{first.name}, %{before}], [{then.name}, %{last}]"
            self.lines[place + k] = f"  {now.name} = phi {now.type} {sources}"
        self.begin(after)
        final = [
            first if then == now else then for now, first, then in zip(current, initial, following)
        ]
        loop.values = self._merge([(initial, before), (final, last)])

    def repeat(
        self,
        enter: Value,
        initial: Sequence[Value],
        step: Callable[[list[Value]], tuple[Sequence[Value], Value]],
    ) -> list[Value]:
        """If `enter` holds, repeats `step`, which gives the next values and whether to go on.

        A value that steps leave alone comes back under its initial name.
        """
        with self._looping(enter, initial) as loop:
            following, loop.again = step(loop.values)
            loop.values = list(following)
        return loop.values

    def loop(
        self,
        start: Value,
        stop: Value,
        initial: Sequence[Value],
        step: Step,
        by: Value | int = 1,
        is_entered: bool = False,
    ) -> list[Value]:
        """`step(index, values)` for each index from `start` up to `stop`, `by` apart."""

        def counted(values: list[Value]) -> tuple[Sequence[Value], Value]:
            index, *rest = values
            following = step(index, rest)
            index = self.binary("add nuw", index, by)
            return [index, *following], self.compare("ult", index, stop)

        enter = TRUE if is_entered else self.compare("slt", start, stop)
        return self.repeat(enter, [start, *initial], counted)[1:]

    @contextmanager
    def counting(self, stop: Value, by: int = 1) -> Iterator[Value]:
        """A loop from 0 that carries nothing but its index."""
        with self._looping(self.compare("slt", i64(0), stop), [i64(0)]) as loop:
            (index,) = loop.values
            yield index
            index = self.binary("add nuw", index, by)
            loop.values, loop.again = [index], self.compare("ult", index, stop)

    def _merge(self, ends: Sequence[tuple[Sequence[Value], str]]) -> list[Value]:
        merged = []
        for column in zip(*(values for values, _ in ends), strict=True):
            sources = commas(f"[{value.name}, %{label}]" for value, (_, label) in zip(column, ends))
            same, type = len(set(column)) == 1, column[0].type
            merged.append(column[0] if same else self.let(type, f"phi {type} {sources}"))
        return merged
