"""Random CEIR, such as no source lowers to, to try out folding and the reuse of variables."""

import random

import numpy as np
import pytest

from esque.base.dims import Dim
from esque.base.scalars import F64, I32, I64, U8
from esque.ir import ops
from esque.ir.builder import Builder
from esque.ir.control import Loop, Until
from esque.ir.layout import EnumDef
from esque.ir.nodes import Function, Origin
from esque.ir.values import Enum, Size, Tensor, Var, const, shape_of, size, tensor
from esque.ir.verify import verify
from support.round_trip import assert_agree, reprinted

NAMES = ["", "", "", "", "a", "b", "x", "d_x", "d_x", "max", "let", "sin", "t1", "p.w"]
AT = (ops.Pick.AT,)


class Generator(Builder):
    def __init__(self, seed):
        super().__init__(Origin("random.esq", 1, 1))
        self.derivative = "adjoint"
        self.random = random.Random(seed)
        self.box = EnumDef("Box")
        self.box.add("Empty", [])
        self.box.add("Full", [F64, I32])

    def function(self, name, callees):
        n = Var("N", I64)
        self.n, self.callees = Dim.of(n), callees
        self.vector = tensor(F64, [self.n])
        self.types = [F64, F64, self.vector, self.vector, I32, U8, Enum(self.box)]
        params = [Var("d_x", self.vector), Var("v", self.vector), Var("x", F64), Var("k", I32)]
        results = [self.vector, *self.some_types()]
        function = Function(name, (n, *params), tuple(results), 1)
        body = self.body([], params, results, depth=3)
        function.body = type(body)(function.params, body.instrs, body.results)
        return function

    def some_types(self):
        return self.random.choices(self.types, k=self.random.randint(1, 3))

    def variables(self, types):
        return [Var(self.random.choice(NAMES), type) for type in types]

    def body(self, outer, params, types, depth):
        def build(*_):
            scope = [*outer, *params]
            for _ in range(self.random.randint(0, 2 + 2 * depth)):
                for var in self.step(scope, depth):
                    var.name = self.random.choice(NAMES)
                    scope.append(var)
            return [self.pick(scope, type) for type in types]

        return self.block(params, build)

    def pick(self, scope, type):
        found = [var for var in scope if var.type == type]
        if found and self.random.random() < 0.9:
            return self.random.choice(found[-3:])
        if isinstance(type, Enum):
            return self.construct(self.box.variants[0], type, [])
        return self.fill(self.random.choice([0, 1, 0.1, 3, -2]), type)

    def index(self, scope):
        wrapped = self.one(ops.Convert(I32), self.one(ops.Convert(U8), self.pick(scope, I32)))
        return self.apply("rem", wrapped, size(self.n, I32))

    def step(self, scope, depth):
        choose = self.random.choice

        def pick(type):
            return self.pick(scope, type)

        simple = ["arithmetic", "arithmetic", "update", "update", "read", "sum", "box", "call"]
        match choose(simple + ["if", "match", "loop", "loop", "until"] * bool(depth)):
            case "arithmetic":
                type = choose(self.types[:-1])
                return [self.apply(choose(["add", "add", "sub", "max"]), pick(type), pick(type))]
            case "update":
                op = ops.Update(AT, add=choose([True, False]))
                return [self.one(op, pick(self.vector), pick(F64), self.index(scope))]
            case "read":
                return [self.apply("sin", self.at(pick(self.vector), self.index(scope)))]
            case "sum":
                counter = choose([var for var in scope if var.type == I32])
                count = self.apply("add", Size(Dim.of(counter) * 2 + 1, I32), pick(I32))
                return [count, self.one(ops.Reduce(choose(["add", "max"]), 0), pick(self.vector))]
            case "box":
                return [
                    self.construct(self.box.variants[1], Enum(self.box), [pick(F64), pick(I32)])
                ]
            case "call" if self.callees:
                args = [size(self.n), *map(pick, [self.vector, self.vector, F64, I32])]
                return self.call(choose(self.callees), args)
            case "if":
                types, test = self.some_types(), self.apply("lt", pick(F64), pick(F64))
                arms = [lambda: self.splice(self.body(scope, [], types, depth - 1))] * 2
                return self.branch(test, *arms)
            case "match":
                types = self.some_types()
                return self.match(
                    pick(Enum(self.box)),
                    lambda _, fields: self.splice(
                        self.body([*scope, *fields], [], types, depth - 1)
                    ),
                )
            case "loop":
                return self.random_loop(scope, depth)
            case "until":
                types = self.some_types()
                step = self.body(scope, self.variables(types), types, depth - 1)
                done = self.block(
                    self.variables(types),
                    lambda *s: [self.apply("gt", self.pick([*scope, *s], F64), 0.5)],
                )
                return self.emit(Until(), [const(2, I32), *map(pick, types)], [step, done])
        return []

    def splice(self, block):
        self.instrs += block.instrs
        return block.results

    def random_loop(self, scope, depth):
        states = self.some_types()[self.random.randint(0, 1) :]
        outputs = self.some_types()[1:]
        start = self.random.randint(0, 1)
        bounds = [const(start, I32), size(self.n + start, I32)]
        body = self.body(scope, self.variables([I32, *states]), states + outputs, depth - 1)
        initial = [self.pick(scope, type) for type in states]
        results = self.emit(Loop(self.random.random() < 0.5), [*bounds, *initial], [body])
        stacked = [out for out in results[len(states) :] if isinstance(out.type, Tensor)]
        return results + [self.at(out, const(1, I32)) for out in stacked if shape_of(out.type)]


@pytest.mark.parametrize("seed", range(100))
def test_random_ir_prints_as_the_same_function(seed):
    generator = Generator(seed)
    function = generator.function("f", [generator.function("helper", [])])
    verify(function)
    copy = reprinted(function)
    for x, v in np.random.default_rng(seed).normal(size=(2, 2, 3)):
        assert_agree(function, copy, [3, x, v, x[0], seed])
