"""Random kernels that assign, branch, loop and return, against the same code in Python."""

import random

import pytest

from esque.ir.interpret import run
from support.programs import Program

KERNEL = """
enum Sign {{ Minus(i64), Zero, Plus(i64) }}
fn sign_of(x: i64) -> Sign = if x < 0 {{ Minus(-x) }} else if x == 0 {{ Zero }} else {{ Plus(x) }}

kernel body(x: i64, v: &mut i64[3]) -> i64[2] {{
    let mut a = x
    let mut t = (1_i64, 2_i64)
    {}
    [a + t.0, t.1]
}}

kernel f(x: i64) -> (i64[2], i64[3]) {{
    let mut v = [x, 1, 2]
    let result = body(x, &mut v)
    (result, v)
}}
"""
PYTHON = "def body(x, v):\n a, t = x, [1, 2]\n{}\n return [a + t[0], t[1]]"
PLACES = ["a", "t.0", "t.1", "v[0]", "v[1]", "v[2]"]


class Writer:
    """Each method returns esque text and lines of Python."""

    def __init__(self, seed):
        self.random = random.Random(seed)

    def value(self):
        left, right = self.random.choices(PLACES, k=2)
        return f"({left} {self.random.choice('+-')} {right} - {self.random.randrange(3)})"

    def test(self):
        return f"{self.value()} {self.random.choice(['<', '>', '!='])} 0"

    def block(self, depth, may_return=True):
        parts = [self.statement(depth) for _ in range(self.random.randint(1, 3))]
        if may_return and self.random.random() < 0.3:
            result = f"return [{self.value()}, a]"
            parts.append((result, [result]))
        lines = [f" {line}" for _, python in parts for line in python]
        return " ".join(f"{text};" for text, _ in parts), lines

    def statement(self, depth):
        kinds = [self.assign, self.branch, self.valued_branch, self.loop, self.match]
        return (self.random.choice(kinds) if depth else self.assign)(depth - 1)

    def assign(self, _):
        text = f"{self.random.choice(PLACES)} {self.random.choice(['=', '-='])} {self.value()}"
        return text, [text]

    def branch(self, depth):
        test, (text, lines) = self.test(), self.block(depth)
        return f"if {test} {{ {text} }}", [f"if {test}:", *lines]

    def valued_branch(self, depth):
        test, (then, first), (other, second) = self.test(), self.block(depth), self.block(depth)
        text = f"a = (if {test} {{ {then} v }} else {{ {other} -v }})[1]"
        return text, [f"if {test}:", *first, " a = v[1]", "else:", *second, " a = -v[1]"]

    def loop(self, depth):
        stop, (text, lines) = self.random.randrange(4), self.block(depth)
        over, steps = self.random.choice(
            [
                (f"1..{stop}", f"range(1, {stop})"),
                (f"reverse(0..={stop})", f"range({stop}, -1, -1)"),
            ]
        )
        return f"for i in {over} {{ a += i; {text} }}", [f"for i in {steps}:", " a += i", *lines]

    def match(self, depth):
        value, (plus, first), (other, second) = self.value(), self.block(depth), self.block(depth)
        text = f"match sign_of{value} {{ Plus(k) if k > 1 => {{ {plus} }}, _ => {{ {other} }} }}"
        return text, [f"if {value} > 1:", *first, "else:", *second]


@pytest.mark.parametrize("seed", range(40))
def test_kernel_agrees_with_python(seed):
    text, lines = Writer(seed).block(3, may_return=False)
    f = Program(text=KERNEL.format(text)).lowered("f")
    python = {}
    exec(PYTHON.format("\n".join(lines).replace("t.0", "t[0]").replace("t.1", "t[1]")), python)
    for x in range(-3, 4):
        v = [x, 1, 2]
        expected = python["body"](x, v)
        assert [list(part) for part in run(f, [x])] == [expected, v]
