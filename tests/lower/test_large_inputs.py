"""Generated programs lower to code in proportion to their size, however deep they are."""

import pytest

from esque.ir.interpret import run
from esque.ir.walk import instrs_in, reachable
from support.programs import Program

HEAD = "kernel f(x: i32) -> i32"


def lines(template, n):
    return "\n".join(template.format(k=k, next=k + 1) for k in range(n))


def nested(before, core, after, n):
    return lines(before, n) + core + after * n


# Each is the size, the program of that size, and what `f(3)` is.
PROGRAMS = {
    "sum": (3000, lambda n: f"{HEAD} = x" + " + x" * n, 9003),
    "lets": (5000, lambda n: f"{HEAD} {{ {lines('let x = x + 1', n)}; x }}", 5003),
    "else ifs": (300, lambda n: f"{HEAD} = {lines('if x == {k} {{ -{k} }} else', n)} {{ 1 }}", -3),
    "arms": (300, lambda n: f"{HEAD} = match x {{ {lines('{k} => {next},', n)} _ => 0 }}", 4),
    "literal": (20000, lambda n: f"{HEAD} = [{lines('{k},', n)}][x]", 3),
    "calls": (
        500,
        lambda n: (
            f"{HEAD} = g0(x)\nfn g{n}(x: i32) -> i32 = x\n"
            + lines("fn g{k}(x: i32) -> i32 = g{next}(x) + 1", n)
        ),
        503,
    ),
    "lambdas that call the last one twice": (
        40,
        lambda n: (
            f"{HEAD} {{ let g = |y: i32| y\n"
            + lines("let g = |y: i32| if y > 0 {{ g(y + 1) }} else {{ g(y) }}", n)
            + "\ng(x) }"
        ),
        43,
    ),
    "returns in a row": (
        500,
        lambda n: f"{HEAD} {{ {lines('if x == {k} {{ return -{k} }}', n)}; 1 }}",
        -3,
    ),
    "returns beside two arms that carry on": (
        200,
        lambda n: (
            f"{HEAD} {{ let mut s = 0\n"
            + lines("if x > {k} {{ s += 1 }} else if x == {k} {{ return s }} else {{ s -= 1 }}", n)
            + "\n-1 }"
        ),
        3,
    ),
    "returns in nested loops": (
        40,
        lambda n: f"{HEAD} {{ {nested('for i in 0..x {{', 'if i == 2 { return 7 }', '}', n)}; 0 }}",
        7,
    ),
    "nested catch-all arms": (
        40,
        lambda n: (
            f"enum E {{ A, B, C }}\n{HEAD} {{ let e = B\n"
            + nested("match e {{ A => {k}, _ => ", "x", "}", n)
            + "}"
        ),
        3,
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_code_is_linear_in_the_source(name):
    n, source, expected = PROGRAMS[name]
    f = Program(text=source(n)).lowered("f")
    assert sum(1 for g in reachable(f) for _ in instrs_in(g.body.instrs)) <= 12 * n
    assert run(f, [3]) == [expected]
