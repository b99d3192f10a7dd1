"""Writes a random well-typed function `f`, with whatever declarations and inputs it needs.

`productions/` holds the ways to write an expression. Each program uses only some of them, so that
rare ones meet each other. Indices are in bounds, unless a size is zero or they are `risky`.
"""

import itertools
import random
import re
from collections import Counter
from contextlib import contextmanager

from fuzz.marks import marked
from fuzz.typed import (
    BAG,
    BOOL,
    COUNT,
    FLOAT,
    INDEX,
    INTEGERS,
    LARGE,
    PAIR,
    REAL,
    RECORDS,
    STRING,
    TREE,
    Type,
)

PRODUCTIONS = {}


def production(elements, ranks=(0, 1, 2, 3), weight=1, prints=None):
    """Registers a way to write an expression of these element types and ranks.

    With `prints` it is only for programs that print, or only for those that do not.
    """

    def register(write):
        PRODUCTIONS[write] = (elements, ranks, weight, prints)
        return write

    return register


class Generator:
    def __init__(self, seed):
        self.random = random.Random(seed)
        pick = self.pick
        self.depth = pick(2, 3, 3, 4, 5)
        self.fuel = pick(2, 3, 4, 6, 9)  # bounds the size, where `depth` bounds the nesting
        self.prints = self.chance(0.07)
        self.weights = {
            write: weight
            * (2 if prints or {*elements} <= {*RECORDS} else pick(0.02, 0.02, 1, 1, 4))
            for write, (elements, _, weight, prints) in PRODUCTIONS.items()
            if prints in (None, self.prints)
        }
        others = ["N", "M", "1", "2", "3", "4", "5", "7", "8", "17", "N+1", "N+M", "2*N", "N/2+1"]
        self.dims = ["N", "N", pick("N", "M", "M"), pick("M", *others), pick(*others)]
        self.elements = [pick(*[FLOAT] * 24, *INTEGERS)] * 6
        self.elements += [FLOAT, pick(FLOAT, FLOAT, *INTEGERS, *RECORDS * 2, BOOL, STRING)]
        if self.chance(0.2):
            self.elements += [pick(*RECORDS)] * 12
        self.recklessness = pick(0, 0, 0, 0, 0.2)
        self.covered = Counter()
        self.inputs = {"s": REAL, "k": INDEX}
        self.scope, self.mutable, self.indices = [], [], []
        self.helpers, self.declarations = [], {}
        self._numbers = itertools.count()

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, probability):
        return self.random.random() < probability

    def below(self, count):
        return self.random.randrange(count)

    def name(self, stem="v"):
        return f"{stem}{next(self._numbers)}"

    def dim(self):
        return self.pick(*self.dims)

    def shape(self, most=2):
        return tuple(self.dim() for _ in range(self.below(most + 1)))

    def type(self, most=2):
        element = self.pick(*self.elements)
        return Type(element, self.shape(1 if element in RECORDS else most))

    def declare(self, text):
        self.declarations[text] = marked("declaration", "", f"{text}\n")

    @contextmanager
    def bound(self, *types, below=(), closure=True):
        """New variables in scope, the first of which stay `below` those sizes.

        A closure cannot assign what it captures.
        """
        outer = self.scope, self.mutable, self.indices
        names = [self.name("i" if type == INDEX else "v") for type in types]
        self.scope = [*self.scope, *zip(names, types)]
        self.indices = [*self.indices, *zip(names, below)]
        self.mutable = [] if closure else self.mutable
        yield names
        self.scope, self.mutable, self.indices = outer

    def lambda_(self, types, result, below=()):
        with self.bound(*types, below=below) as names:
            body = self.step(result, names[0]) if types[0] == result else self.expr(result)
            return f"|{listed(zip(names, types))}| {body}"

    def function(self, name, params, result, write_body, attribute=""):
        """Declares a kernel. A call to it ends in the returned inputs, written `$` in its body."""
        outer = self.scope, self.mutable, self.indices
        self.scope, self.mutable, self.indices = list(params), [], []
        body = write_body()
        self.scope, self.mutable, self.indices = outer
        inputs = mentioned(self.inputs, body)
        passed = "".join(f", {name}" for name in inputs)
        attribute = "@io " * self.prints + attribute
        head = f"{attribute}kernel {name}[N, M]({listed([*params, *inputs.items()])}) -> {result}"
        self.declare(f"{head} {{ {body.replace('$', passed)} }}")
        return passed

    def expr(self, type):
        fitting = [
            write
            for write, (elements, ranks, *_) in PRODUCTIONS.items()
            if write in self.weights and type.element in elements and type.rank in ranks
        ]
        if self.depth <= 0 or self.fuel <= 0 or not fitting or self.chance(0.1):
            return self.leaf(type)
        (write,) = self.random.choices(fitting, [self.weights[write] for write in fitting])
        self.covered[write.__name__] += 1
        self.depth, self.fuel = self.depth - 1, self.fuel - 1
        text = write(self, type)
        self.depth += 1
        return marked(type, self.leaf(type), f"({text})")

    def step(self, type, state):
        """The next value of a loop's state. Most depend on the last, and grow slowly if at all."""
        value = self.expr(type)
        if type.element == FLOAT:
            forms = ["tanh({1} .+ {0})", "{0} .+ sin({1})", "0.5 .* {0} .+ 0.1 .* {1}", "sin({1})"]
            return self.pick(*forms, "{0} .+ {1}").format(state, value)
        return f"{state} .+ {value}" if type.element in INTEGERS and self.chance(0.7) else value

    def literal(self, element):
        if element == FLOAT:
            return f"{self.pick(*[f'0.{11 + self.below(89)}'] * 9, '1.0', '2.0', '0.0')}_f64"
        if element == COUNT:
            return f"{self.below(4)}_i32"
        if element == STRING:
            return self.pick('"a"', '"a"', '"ab"', '""', '"π %d\\t"', r'"\"\u{1F600}\x41\n"')
        bits = int(element[1:]) - (element[0] == "i")
        return f"{self.pick(0, 1, 2, 3, 7, 100, 2**bits - 1, 2 ** (bits - 1))}_{element}"

    def leaf(self, type):
        """Draws on the newest variables most, so that they are seldom dead."""
        fitting = [name for name, has in reversed(self.scope) if has == type]
        wholes = [
            (name, has)
            for name, has in self.scope
            if has.rank > type.rank and has.of(*has.shape[has.rank - type.rank :]) == type
        ]
        if wholes and self.chance(0.35 if fitting else 0.7):
            return self._part(*self.pick(*wholes, wholes[-1]), type)
        if fitting and self.chance(0.8):
            return fitting[min(self.below(len(fitting)), self.below(len(fitting)))]
        if type == INDEX:
            return self.pick("k", self.literal(COUNT))
        if type.element == BOOL:
            return self._test(type)
        if type.element in (*RECORDS, STRING):
            return self._built(type)
        if self.indices and not type.rank and self.chance(0.15):
            return f"({self.signed()} as {type}{' * 0.125' * (type == REAL)})"
        if self.indices and type.rank < 2 and self.chance(0.8):
            dims = [dim for _, dim in self.random.sample(self.indices, min(2, len(self.indices)))]
            whole = type.of(*dims[: self.pick(1, 2) - type.rank or 1], *type.shape)
            return self._part(self.input(whole), whole, type)
        return (
            self.literal(type.element) if not type.rank and self.chance(0.4) else self.input(type)
        )

    def input(self, type, stem="a"):
        fitting = [
            name
            for name, has in self.inputs.items()
            if has == type and name.startswith(LARGE) == (stem == LARGE)
        ]
        if not fitting or self.chance(0.3 / len(fitting)):
            fitting = [self.name(stem)]
            self.inputs[fitting[0]] = type
        return self.pick(*fitting)

    def _part(self, name, whole, type):
        return f"{name}[{', '.join(map(self.index, whole.shape[: whole.rank - type.rank]))}]"

    def _test(self, type):
        if not type.rank and self.chance(0.6 if self.indices else 0.3):
            if self.chance(0.35):
                return f"({self.signed()} {self.pick('<', '<=', '==', '!=')} {self.signed(1)})"
            i, dim = self.pick(*self.indices or [("k", "2")])
            tests = [f"== {self.leaf(INDEX)}", f"< {self.leaf(INDEX)}", "> 0", "% 2 == 1"]
            return f"({i} {self.pick(*tests, f'< {dim} - 1')})"
        value = self.leaf(type.holding(FLOAT))
        return f"({'s' if value[0].isdigit() else value} .< 0.1234)"

    def _built(self, type):
        if type.rank:
            with self.bound(INDEX, below=type.shape) as (i,):
                return f"tabulate({type.shape[0]}, |{i}| {self.leaf(type.row)})"
        if type.element == STRING:
            return self.literal(STRING)
        self.need(type.element)
        if type.element == BAG:
            return f"Items({self.leaf(REAL.of(self.dim()))})"
        vector = self.leaf(REAL.of("N"))
        return (
            f"Leaf({vector})" if type.element == TREE else f"Pair({vector}, {self.leaf(REAL)}, 1)"
        )

    def need(self, record):
        self.declare(
            {
                PAIR: "struct Pair[D] { v: f64[D], by: f64, count: i32 }",
                TREE: "enum Tree[D] { Leaf(f64[D]), Node(Tree[D], f64, Tree[D]) }",
                BAG: "enum Bag { Empty, Items[K](f64[K]), Bags[K](Bag[K]) }",
            }[record]
        )

    def index(self, dim):
        exact = [name for name, below in reversed(self.indices) if below == dim]
        i = self.pick(exact[0], *exact) if exact else self.leaf(INDEX)
        other = self.leaf(INDEX)
        if self.chance(0.06):
            wild, at = self.signed(), self.name("n")
            forms = [
                f"clamp({wild}, 0, {dim} - 1)",
                f"({wild} % ({dim}) + {dim}) % ({dim})",
                f"(let {at} = {wild} in if 0 <= {at} && {at} < {dim} {{ {at} }} else {{ 0 }})",
            ]
            return marked("index", "0", self.pick(*forms))
        if self.chance(self.recklessness):
            self.covered["risky index"] += 1
            self.declare(RISKY)
            wild = self.pick(
                i, f"{i} + 1", f"{i} - 1", f"{i} + {other}", f"2 * {i}", f"{i} - {other}"
            )
            wild = self.signed() if self.chance(0.2) else wild
            return marked("index", "0", f"risky({wild}, {dim})")
        if not exact:
            return self.pick(f"{i} % ({dim})", f"min({i}, {dim} - 1)", "0", f"{dim} - 1")
        bent = [f"{dim} - 1 - {i}", f"({i} + {other}) % ({dim})", f"max({i} - 1, 0)", f"{i} / 2"]
        bent += [f"min({i} + 1, {dim} - 1)", f"{i} as {self.pick('i64', 'u32', 'u64')}"]
        return i if self.chance(0.7) else marked("index", i, self.pick(*bent))

    def signed(self, depth=2):
        """Arithmetic on indices that may go negative, where `/` is not a floor, or wrap around."""
        if depth == 0 or self.chance(0.2):
            return self.pick(*[i for i, _ in self.indices] * 3, "k", "(N as i32)", "3_i32")
        a, b, by = self.signed(depth - 1), self.signed(depth - 1), self.pick(2, 3, 4)
        forms = [f"{a} - {b}", f"{a} - {by}", f"{a} + {b}", f"{a} * {b}", f"{by} * {a}", f"-{a}"]
        forms += [f"({a} - {by}) / {by}", f"({a} - {b}) % {by}", f"{a} / -{by}", f"{a} % {by}"]
        forms += [f"{self.pick('min', 'max', 'bit_and', 'shift_right')}({a}, {b})", f"abs({a})"]
        forms += [f"({a} * 50) as {self.pick('u8', 'i8')} as i32", f"({a} - {b}) as u32 as i32"]
        forms += [f"if {b} != 0 {{ {a} / {b} }} else {{ {by} }}", f"{a} * 1000000007 / 99999999"]
        return f"({self.pick(*forms)})"

    def count(self):
        return self.pick("2", "0", "1", "3", "6", "k", "k", "N", f"{self.leaf(INDEX)} % 4")


RISKY = "fn risky(i: i32, size: i32) -> i32 = i"


def listed(params):
    return ", ".join(f"{name}: {type}" for name, type in params)


def mentioned(inputs, text):
    words = set(re.findall(r"\w+", text))
    return {name: type for name, type in inputs.items() if name in words}
