"""Large generated programs are accepted, and excess is refused."""

import pytest

from esque.frontend.inputs.files import File
from esque.frontend.types.limits import MAX_DIAGNOSTICS
from esque_syntax.limits import MAX_DECLARATIONS
from support.checking import codes
from support.generated import each

LARGE = {
    "terms": f"fn f(x: f32) -> f32 = {each(3000, '{k} * x', ' + ')}",
    "branches": f"fn f(n: i32) -> i32 = {each(300, 'if n == {k} {{ 1 }}', ' else ')} else {{ 0 }}",
    "arms": f"fn f(n: i32) -> i32 = match n {{ {each(2000, '{k} => 1', ', ')}, _ => 0 }}",
    "lets": f"@grad(x0) fn f(x0: f32) -> f32 {{ {each(5000, 'let x{next} = x{k} + 1')}; x5000 }}",
    "sizes": "fn f(n0: i32) -> f32[n0 + 2000] {"
    + each(2000, "let n{next} = n{k} + 1")
    + "; ones(n2000) }",
    "numbers": f"fn f() -> f64[20000] = [{each(20000, '{k}', ',')}]",
    "stages": f"fn f(x: f32) -> f32 = x {each(2000, '|> tanh', ' ')}",
    "nesting": f"fn f(x: f32) -> f32 = {'sin(' * 900}x{')' * 900}",
    "calls": "@grad(x) fn d(x: f32) -> f32 = f0(x)\nfn f500(x: f32) -> f32 = x\n"
    + each(500, "fn f{k}(x: f32) -> f32 = f{next}(x) * f{next}(x)"),
    "constants": each(500, "const C{k} = C{next} + 1")
    + "\nconst C500 = 0\nfn f() -> f32[500] = ones(C0)",
    "lambdas": "fn f(x: f32) -> f32 { let g0 = |v| sigmoid(v)\n"
    + each(60, "let g{next} = |v| g{k}(g{k}(v))")
    + "; grad(g60, x) }",
    "squarings": "fn f(n0: i32) -> f32 {"
    + each(60, "let n{next} = n{k} * n{k} + 1")
    + "; sum(ones(n60)) }",
}

EXCESSIVE = {
    "type": f"fn f(t0: f32) -> i32 {{ {each(60, 'let t{next} = (t{k}, t{k})')}; 0 }}",
    "rank": f"fn f(t0: f32) -> i32 {{ {each(60, 'let t{next} = [t{k}]')}; 0 }}",
    "size": "fn square[N](x: f32[N]) -> f32[N * N] = ones(N * N)\n"
    f"fn f[A, B](x: f32[A + B]) -> f32 = x {each(60, '|> square', ' ')} |> sum",
    "copies": "fn f40(g: fn(f32) -> f32) -> f32 = g(1)\n"
    + each(40, "fn f{k}(g: fn(f32) -> f32) -> f32 = f{next}(|x| g(x)) + f{next}(|x| -g(x))"),
    "fields": "struct S0 { x: f32 }\n" + each(40, "struct S{next} {{ a: S{k}, b: S{k} }}"),
    "wrappers": "struct P[T] { a: T, b: T }\n"
    f"fn f(t0: f32) -> i32 {{ {each(40, 'let t{next} = P(t{k}, t{k})')}; 0 }}",
    "arguments": "fn f0[T](x: T) -> i32 = 0\n"
    + each(40, "fn f{next}[T](x: T) -> i32 = f{k}((x, x))"),
    "problems": f"fn f() -> f32 = {each(3000, 'x{k}', ' + ')}",
}


@pytest.mark.parametrize("name", LARGE)
def test_a_large_program_is_accepted(name):
    assert codes(LARGE[name]) == []


@pytest.mark.parametrize("name", EXCESSIVE)
def test_excess_gets_one_diagnostic(name):
    assert codes(EXCESSIVE[name]) == ["E0506"]


def test_comments_count_towards_the_size_of_a_file():
    assert codes(each(1000, "fn f{k}() -> i32 = 1  # " + "a" * 17_000)) == ["E0008"]


def test_one_declaration_too_many():
    text = each(MAX_DECLARATIONS, "const C{k} = 1  # one\n", "")
    file = File("<many>", text, is_prelude=False)
    assert len(file.heads) == MAX_DECLARATIONS
    file.update(text + "const K = 1")
    assert len(file.heads) == 1 and codes(text + "const K = 1") == ["E0008"]


def test_a_file_shows_only_so_many_problems():
    found = codes(each(MAX_DIAGNOSTICS + 50, "fn f{k}() -> i32 = true"))
    assert found == ["E0301"] * MAX_DIAGNOSTICS + ["E0506"]
