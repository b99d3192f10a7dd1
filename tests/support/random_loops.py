"""Random programs made of what the optimiser rearranges: views, maps, folds, products, kernels."""

import random
from typing import NamedTuple

_SIZES = ("N", "M", "K", "N", "M", "3")
_INPUTS = {
    "z": (),
    "a": ("N",),
    "b": ("M",),
    "c": ("K",),
    "p": ("N", "M"),
    "q": ("M", "K"),
    "r": ("N", "K"),
    "s": ("N", "N"),
}


def _type(shape):
    return f"f64[{', '.join(shape)}]" if shape else "f64"


_PARAMS = ", ".join(f"{name}: {_type(shape)}" for name, shape in _INPUTS.items())
_HEAD = f"[N, M, K]({_PARAMS}, ids: i32[N], k: i32)"


class Scope(NamedTuple):
    values: dict  # name -> shape
    indices: dict  # name -> the size that it stays below
    depth: int

    def with_value(self, name, shape):
        return self._replace(values={**self.values, name: shape})

    def with_index(self, name, size):
        return self._replace(indices={**self.indices, name: size})


def random_program(seed, depth=4):
    """Defines `f`, and `g`, the gradient of the sum of its squares."""
    writer = _Writer(seed)
    shape = writer.shape()
    body = writer.value(shape, Scope(dict(_INPUTS), {}, depth))
    names = ", ".join(_INPUTS)
    types = ", ".join(map(_type, _INPUTS.values()))
    hint = writer.pick("", "@reassociate")
    form, value = writer.pick(("grad", ""), ("value_and_grad", "f64, "))
    return f"""{hint} kernel f{_HEAD} -> {_type(shape)} {{ {body} }}
@allow(zero_gradient) @{form}({names})
fn g{_HEAD} -> ({value}{types}) = {{ let y = f({names}, ids, k); sum(y .* y) }}
"""


class _Writer:
    def __init__(self, seed):
        self.random, self.names = random.Random(seed), 0
        # Only some programs index out of bounds, so that most run to their end.
        self.recklessness = self.pick(0, 0, 0.15)

    def pick(self, *options):
        return self.random.choice(options)

    def name(self, prefix):
        self.names += 1
        return f"{prefix}{self.names}"

    def shape(self):
        return tuple(self.pick(*_SIZES) for _ in range(self.pick(0, 1, 1, 2, 2)))

    def value(self, shape, scope):
        if scope.depth <= 0:
            return self.leaf(shape, scope)
        forms = [self.binary, self.binary, self.squash, self.let, self.let, self.reduce]
        forms += [self.iterate, self.branch, self.product, self.product, self.kernel, self.fold]
        if shape:
            forms += [self.tabulate, self.tabulate, self.map, self.view, self.view, self.kernel]
            forms += [self.scan]
        else:
            forms += [self.element, self.element, self.dot]
        return self.pick(*forms)(shape, scope._replace(depth=scope.depth - self.pick(1, 1, 2)))

    def leaf(self, shape, scope):
        names = [name for name, other in scope.values.items() if other == shape]
        if names and self.random.random() < (0.9 if shape else 0.3):
            return self.pick(*names, *names[-2:] * 2)
        if shape:
            return self.tabulate(shape, scope)
        for name, other in (
            self.random.sample([*scope.values.items()], 3) + [*scope.values.items()][::-1]
        ):
            if other and all(size in scope.indices.values() for size in other):
                return f"{name}[{', '.join(self.index(size, scope) for size in other)}]"
        return self.pick("z", "0.5_f64", *(f"(0.1 * ({i} as f64))" for i in scope.indices))

    def index(self, size, scope):
        fitting = [name for name, limit in scope.indices.items() if limit == size]
        i = self.pick(*fitting, fitting[-1]) if fitting else self.pick("0", "k")
        if self.random.random() < self.recklessness:
            return self.pick(f"{i} + 1", f"{i} - 1", f"{i} + k", f"2 * {i}", "k", f"ids[{i}]")
        safe = (f"{size} - 1 - {i}", f"({i} + k) % {size}", f"max({i} - 1, 0)", f"{i} / 2")
        return self.pick(*safe, *[i] * 12) if fitting else i

    def test(self, scope):
        if not scope.indices or self.random.random() < 0.2:
            return self.pick("k > 1", "z > 0.0", f"{self.leaf((), scope)} > 0.123")
        i, j = self.pick(*scope.indices), self.pick(*scope.indices, "k")
        return self.pick(f"{i} == 0", f"{i} < {j}", f"{i} % 2 == 1", f"{i} > 0 && {i} != {j}")

    def binary(self, shape, scope):
        other = self.pick(shape, shape, shape[1:], ())
        return f"({self.value(shape, scope)} .{self.pick(*'++-*')} {self.value(other, scope)})"

    def squash(self, shape, scope):
        return f"{self.pick('tanh', 'sin', '-')}({self.value(shape, scope)})"

    def let(self, shape, scope):
        name, other = self.name("v"), self.pick(shape, self.shape())
        inner = scope.with_value(name, other)
        use = self.pick(name, f"tanh({name})") if other == shape else f"sum({name})"
        body = f"{self.value(shape, inner)} .{self.pick(*'+*')} {use}"
        return f"{{ let {name}: {_type(other)} = {self.value(other, scope)}; {body} }}"

    def branch(self, shape, scope):
        arms = self.value(shape, scope), self.value(shape, scope)
        return f"(if {self.test(scope)} {{ {arms[0]} }} else {{ {arms[1]} }})"

    def reduce(self, shape, scope):
        if len(shape) > 1:
            return self.binary(shape, scope)
        axis = self.random.randint(0, len(shape))
        whole = self.value((*shape[:axis], self.pick(*_SIZES), *shape[axis:]), scope)
        return f"(+/[axis={axis}] ({whole}))"

    def dot(self, shape, scope):
        vector = (self.pick(*_SIZES),)
        return f"(+/({self.value(vector, scope)} .* {self.value(vector, scope)}))"

    def element(self, shape, scope):
        if not scope.indices:
            return self.dot(shape, scope)
        name, i = self.name("v"), self.pick(*scope.indices)
        size = scope.indices[i]
        guarded = f"if {i} > 0 {{ {name}[{i} - 1] }} else {{ z }}"
        ahead = f"if {i} + 1 < {size} {{ {name}[{i} + 1] }} else {{ z }}"
        read = self.pick(guarded, ahead, f"{name}[{self.index(size, scope)}]")
        return f"{{ let {name} = {self.value((size,), scope)}; {read} }}"

    def product(self, shape, scope):
        inner, split = (self.pick(*_SIZES),), self.pick(0, 1) if len(shape) < 2 else 1
        left, right = shape[:split] + inner, inner + shape[split:]
        return f"({self.value(left, scope)} @ {self.value(right, scope)})"

    def tabulate(self, shape, scope):
        i = self.name("i")
        return f"tabulate({shape[0]}, |{i}| {self.value(shape[1:], scope.with_index(i, shape[0]))})"

    def map(self, shape, scope):
        row, other = self.name("v"), self.pick((), (self.pick(*_SIZES),), shape[1:])
        body = self.value(shape[1:], scope.with_value(row, other))
        return f"map({self.value(shape[:1] + other, scope)}, |{row}| {body})"

    def view(self, shape, scope):
        name, size, i = self.name("v"), shape[0], self.name("i")
        whole = self.value(shape, scope)
        halves = f"{name}[{size} / 2..{size}], {name}[0..{size} / 2]"
        options = [f"reverse({whole})", f"{{ let {name} = {whole}; concat({halves}) }}"]
        options.append(f"({whole})[tabulate({size}, |{i}| ({i} * 2 + k) % {size})]")
        if len(shape) == 2:
            options += [f"transpose({self.value(shape[::-1], scope)})"] * 2
            options.append(f"outer({self.value(shape[:1], scope)}, {self.value(shape[1:], scope)})")
        return self.pick(*options)

    def step(self, state, shape, scope):
        return f"tanh({self.value(shape, scope.with_value(state, shape))} .+ {state})"

    def iterate(self, shape, scope):
        state = self.name("v")
        start, step = self.value(shape, scope), self.step(state, shape, scope)
        return f"iterate({self.pick('k', '2')}, {start}, |{state}| {step})"

    def fold(self, shape, scope, name="fold", size=None):
        state, i, size = self.name("v"), self.name("i"), size or self.pick(*_SIZES)
        inner = scope.with_index(i, size)
        step = self.pick(self.step(state, shape, inner), f"{state} .+ {self.value(shape, inner)}")
        return f"{name}({self.value(shape, scope)}, |{state}, {i}| {step}, 0..{size})"

    def scan(self, shape, scope):
        return self.fold(shape[1:], scope, "scan", shape[0])

    def kernel(self, shape, scope):
        name = self.name("t")
        start = self.pick(
            self.value(shape, scope), f"zeros({', '.join(shape)})" if shape else "0.0"
        )
        inner = self.pick(scope, scope.with_value(name, shape))
        loops = " ".join(self.nest(name, shape, inner) for _ in range(self.pick(1, 1, 2, 3)))
        return f"{{ let mut {name}: {_type(shape)} = {start}; {loops} {name} }}"

    def nest(self, name, shape, scope):
        picked = shape[: self.pick(1, 2, 2)]
        sizes = [*picked, *[self.pick(*_SIZES)] * self.pick(0, 1)]
        self.random.shuffle(sizes)
        heads, places = [], []
        for size in sizes:
            i = self.name("i")
            scope = scope.with_index(i, size)
            steps = self.pick(*[f"0..{size}"] * 4, f"reverse(0..{size})", f"1..{size}")
            heads.append(f"for {i} in {steps} {{")
            places += [(i, size)] * (steps[0] == "1" and picked[:1] == (size,))
        lines = [self.assign(name, shape, picked, scope) for _ in range(self.pick(1, 1, 2))]
        for i, _ in places:
            lines.append(f"{name}[{i} - 1] .+= {self.value(shape[1:], scope._replace(depth=1))};")
        return " ".join([*heads, *lines, "}" * len(heads)])

    def assign(self, name, shape, picked, scope):
        place = f"[{', '.join(self.index(size, scope) for size in picked)}]" if picked else ""
        part, inner = shape[len(picked) :], scope._replace(depth=scope.depth - 1)
        product = f"{self.leaf(part, inner)} .* {self.leaf((), inner)}"
        value = f"tanh({self.value(part, inner)})" if name in scope.values else product
        line = f"{name}{place} {self.pick('=', '.+=', '.+=')} {value};"
        return self.pick(line, line, line, f"if {self.test(scope)} {{ {line} }}")
