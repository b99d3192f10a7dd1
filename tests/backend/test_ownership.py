"""Random loop-form programs that share, view, update and drop tensors, against the interpreter.

`N` is always 3, so a tensor can pass between the heap and the stack through `Conform`.
"""

import os
import random

import numpy as np
import pytest

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir import interpret
from esque.ir.builder import Builder
from esque.ir.control import Until
from esque.ir.data import flatten
from esque.ir.layout import EnumDef
from esque.ir.low import For, Load, Store
from esque.ir.nodes import Function
from esque.ir.ops import Stack
from esque.ir.values import Enum, Tensor, Var, const, dims_in, shape_of, size, tensor, with_dims
from esque.ir.verify import verify
from esque.runtime import jit
from support.native import planned

THREE = Dim.constant(3)
CHAIN = EnumDef("Chain", (Var("D", I64),))
_OWN = (Dim.of(CHAIN.sizes[0]),)
END = CHAIN.add("End", [])
LINK = CHAIN.add("Link", [Tensor(I64, _OWN), Tensor(I64, (THREE,)), Enum(CHAIN, _OWN)])


def number(value):
    return const(value, I64)


class Generator(Builder):
    def __init__(self, chance, callees):
        super().__init__()
        self.chance, self.callees = chance, callees
        self.n = Var("N", I64)
        self.visible = []
        self.favourite = tensor(I64, [Dim.of(self.n)] * chance.randint(1, 2))

    def function(self):
        params = (self.n, *(Var("", self.type()) for _ in range(3)))
        types = tuple(self.type() for _ in range(3))
        function = Function("f", params, types, 1, inline=False)
        function.body = self.block(params, lambda _, *args: self.body(args, types, 2))
        return function

    def crowded(self):
        """A few steps from one new tensor, most of whose values end in the caller's buffers."""

        def body(_):
            self.visible = [self.fill(7, self.favourite)]
            moves = [self.load, self.store, self.map, self.choose, self.loop, self.loop]
            for _ in range(self.chance.randint(1, 3)):
                self.visible += self.chance.choice(moves)(0)
            return self.chance.sample(self.visible[1:], max(len(self.visible) - 2, 1))

        block = self.block([self.n], body)
        function = Function("f", block.params, tuple(result.type for result in block.results), 1)
        function.body = block
        return function

    def dim(self):
        return self.chance.choice([THREE, Dim.of(self.n), Dim.of(self.n)])

    def type(self, most_rank=2):
        if self.chance.random() < 0.5 and len(self.favourite.shape) <= most_rank:
            return self.favourite  # values of one type get in each other's way
        if self.chance.random() < 0.25:
            return tensor(Enum(CHAIN, (self.dim(),)), [self.dim()] * self.chance.randint(0, 1))
        return tensor(I64, [self.dim() for _ in range(self.chance.randint(0, most_rank))])

    def body(self, params, types, depth):
        outer, self.visible = self.visible, [*self.visible, *params]
        for _ in range(self.chance.randint(0, 3 + 2 * depth)):
            moves = [self.store, self.store, self.load] + [self.invoke] * bool(self.callees)
            nests = (
                [self.loop, self.loop, self.map, self.choose, self.open, self.until]
                if depth
                else []
            )
            self.visible += self.chance.choice(moves + nests)(depth - 1)
        results = [self.value(type) for type in types]
        self.visible = outer
        return results

    def value(self, type):
        def alike(other):
            return with_dims(other, dims_in(type)) == type

        rank = len(shape_of(type))
        fitting = [v for v in self.visible if len(shape_of(v.type)) == rank and alike(v.type)]
        if fitting and self.chance.random() < 0.85:
            return self.conform(self.chance.choice(fitting[-3:] * 2 + fitting), type)
        if isinstance(type, Tensor):
            row = tensor(type.element, type.shape[1:])
            if self.chance.random() < 0.5:
                return self.broadcast(self.value(row), type.shape[:1])
            return self.conform(self.one(Stack(), *(self.value(row) for _ in range(3))), type)
        if not isinstance(type, Enum):
            return number(self.chance.randint(0, 99))
        variant = self.chance.choice([END, LINK, LINK])
        return self.construct(variant, type, map(self.value, variant.leaf_types(type, [])))

    def place(self):
        whole = self.value(tensor(self.type(1), [self.dim()]))
        count = self.chance.randint(1, len(whole.type.shape))
        return whole, [self.index() for _ in range(count)]

    def index(self):
        return self.apply("rem", self.apply("bit_and", self.value(I64), 255), 3)

    def load(self, _):
        whole, indices = self.place()
        return [self.one(Load(), whole, *indices)]

    def store(self, _):
        whole, indices = self.place()
        part = self.value(tensor(whole.type.element, whole.type.shape[len(indices) :]))
        if part.type == I64:
            part = self.apply("add", part, self.chance.randint(1, 99))
        return [self.one(Store(), whole, part, *indices)]

    def invoke(self, _):
        callee, n = self.chance.choice(self.callees), size(self.dim())
        wanted = Function("", callee.params, tuple(p.type for p in callee.params[1:]))
        return self.call(callee, [n, *map(self.value, wanted.result_types_for([n]))])

    def types(self):
        return [self.type() for _ in range(self.chance.randint(1, 3))]

    def choose(self, depth):
        types, test = self.types(), self.apply("eq", self.index(), 1)
        return self.branch(test, *[lambda: self.body((), types, depth)] * 2)

    def open(self, depth):
        types, enum = self.types(), self.value(Enum(CHAIN, (self.dim(),)))
        return self.match(enum, lambda _, contents: self.body(contents, types, depth))

    def loop(self, depth):
        states, rows = self.types(), [self.type(1) for _ in range(self.chance.randint(0, 2))]
        count = size(self.dim()) if rows else self.index()
        args = [number(0), count, *map(self.value, states)]
        params = [Var("", type) for type in (I64, *states)]
        step = self.block(params, lambda *given: self.body(given, states + rows, depth))
        op = For(reverse=self.chance.random() < 0.3, roles=("carried",) * len(states))
        return self.emit(op, args, [step])

    def map(self, _):
        type = tensor(I64, [Dim.of(self.n)])
        inputs = [self.value(type), self.value(type)]

        def step(i):
            first, second = (self.one(Load(), vector, i) for vector in inputs)
            return [self.apply("add", first, second), self.apply("sub", first, i)]

        return self.emit(For(), [number(0), self.n], [self.block([Var("i", I64)], step)])

    def until(self, depth):
        states = self.types()
        args = [number(3), *map(self.value, states)]
        step = self.block([Var("", t) for t in states], lambda *s: self.body(s, states, depth))
        test = self.block(
            [Var("", type) for type in states],
            lambda *given: [self.apply("lt", *self.body(given, [I64], 0), 30)],
        )
        return self.emit(Until(), args, [step, test])


def argument(chance, type):
    maker = Generator(chance, [])
    constant = with_dims(type, [THREE] * len(dims_in(type)))
    function = Function("argument", (), (constant,))
    function.body = maker.block((), lambda: [maker.value(constant)])
    return interpret.run(function, [])[0]


def plain(values):
    return [np.asarray(leaf).tolist() for leaf in flatten(values)]


@pytest.mark.parametrize("seed", range(int(os.environ.get("ESQUE_TEST_SEEDS", "20"))))
@pytest.mark.parametrize("kind", [Generator.function, Generator.crowded])
def test_results_agree_and_nothing_leaks(kind, seed):
    chance = random.Random(seed)
    entry = kind(Generator(chance, [Generator(chance, []).function()]))
    verify(entry)
    args = [3, *(argument(chance, param.type) for param in entry.params[1:])]
    before, expected = plain(args), plain(interpret.run(entry, args))
    native = jit.load(planned(entry))
    assert plain(native.call(args)) == plain(interpret.run(entry, args)) == expected
    assert native.usage(args).leaked == 0
    assert plain(args) == before


def test_a_view_outlives_the_first_tensor_in_a_results_buffer():
    b, n = Builder(), Var("N", I64)
    row, square = (tensor(I64, [Dim.of(n)] * rank) for rank in (1, 2))
    entry = Function("f", (n,), (square, row), 1)

    def body(_):
        first = b.fill(1, square)
        view = b.one(Load(), first, number(0))
        step = b.block([Var("i", I64), Var("", square)], lambda *_: [b.fill(2, square)])
        return [*b.emit(For(roles=("carried",)), [number(0), n, first], [step]), view]

    entry.body = b.block(entry.params, body)
    assert plain(jit.load(planned(entry)).call([2])) == [[[2, 2], [2, 2]], [1, 1]]


def test_two_states_start_from_one_tensor_and_end_in_two_buffers():
    b, n = Builder(), Var("N", I64)
    row = tensor(I64, [Dim.of(n)])
    entry = Function("f", (n,), (row, row), 1)

    def step(i, *states):
        return [b.one(Store(), state, number(k), i) for k, state in enumerate(states, 1)]

    def body(_):
        zeros, params = b.fill(0, row), [Var("i", I64), Var("", row), Var("", row)]
        op = For(roles=("disjoint", "disjoint"))
        return b.emit(op, [number(0), n, zeros, zeros], [b.block(params, step)])

    entry.body = b.block(entry.params, body)
    assert plain(jit.load(planned(entry)).call([2])) == [[1, 1], [2, 2]]
