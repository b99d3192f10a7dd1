"""What is left of broken code, and that no text at all makes the parser fail."""

import random
import re
from pathlib import Path

import pytest

from esque_syntax import ast, limits, parse_declaration, parse_file
from esque_syntax.diagnostics import apply_edits
from esque_syntax.formatter import format_source
from esque_syntax.render import render
from esque_syntax.source import Source

SAMPLE = (Path(__file__).parent / "sample.esq").read_text(encoding="utf-8")
WORDS = re.findall(r"\w+|\s+|[^\w\s]+|.", SAMPLE)
NOISE = [
    *"()[]{}\"'@|\\:;,.=&\n\r\0é“²\u00a0\u2028\udce9",
    "/*",
    "*/",
    "//",
    "// ",
    "**",
    "::",
    "1.",
]
NOISE += [f" {word} " for word in ("and", "not", "elif", "lambda", "while", "def", "pub", "var")]


@pytest.mark.parametrize(
    "damage",
    ["g(x,", "[1, 2", "(", "x +", "", "p.", "p. .1", '"text', "x $ y", "if x", "match x {", "x )"],
)
def test_a_broken_let_spoils_nothing_around_it(damage):
    text = f"fn f(x: f32) -> f32 {{\nlet a = 1\nlet b = {damage}\nlet c = 2\nc\n}}\nfn g() {{}}"
    [(_, f), (_, g)], diagnostics = parse_file(text)
    assert diagnostics and g.name.text == "g" and not f.signature_broken
    lets = {node.pattern.text: node.value for node in ast.walk(f) if isinstance(node, ast.Let)}
    assert lets["a"].value == 1
    if damage != "match x {":  # which takes the closing brace, and so the rest, for its arms
        assert (len(diagnostics), lets["c"].value, f.body.value.text) == (1, 2, "c")
        assert isinstance(lets["b"], ast.Error | ast.Field) or damage == "x +"


@pytest.mark.parametrize("opener", ["(", "[", "{", '"', "/*", "'"])
def test_an_unclosed_thing_stops_at_the_next_declaration(opener):
    text = f"fn a() -> i32 {{\n{opener}\n@grad(x)\nfn b() {{}}\nstruct C {{}}\nconst D = 1"
    declarations, _ = parse_file(text)
    assert [decl.name.text for _, decl in declarations] == ["a", "b", "C", "D"]
    assert declarations[1][1].attributes[0].name.text == "grad"


def test_half_typed_code_leaves_a_tree_for_the_editor():
    field = parse_declaration("fn f(p: P) -> f32 { p.").decl.body.value
    assert (field.base.text, field.name.text, field.name.span) == ("p", "", (22, 22))
    [call] = parse_declaration("fn f() -> f32 = g(a, ").decl.body.parts
    assert (call.callee.text, call.args[0].value.text) == ("g", "a")
    [(_, decl)], _ = parse_file("@grad(\nfn d(w: f32) -> f32 = w")
    assert (decl.attributes[0].args, decl.params[0].name.text) == ([], "w")


@pytest.mark.parametrize(
    ("text", "broken"),
    [
        ("fn f(a: f32) -> f32", False),
        ("fn f(a: f32) -> f32 = )", False),
        ("fn f(a: f32, ", True),
        ("fn f(a) -> f32 = a", True),
        ("fn f(a: f32) -> = a", True),
        ("fn f() -> f32[N = 1", True),
    ],
)
def test_a_signature_knows_whether_it_is_whole(text, broken):
    assert parse_declaration(text).decl.signature_broken == broken


def check_any_text(text):
    declarations, diagnostics = parse_file(text)
    for chunk, decl in declarations:
        for node in ast.walk(decl):
            assert 0 <= node.span.start <= node.span.end <= len(chunk.text)
            assert diagnostics or not isinstance(node, ast.Error)
    for diagnostic in diagnostics:
        assert 0 <= diagnostic.span.start <= diagnostic.span.end <= len(text)
        render(diagnostic, lambda name: Source(name, text)).encode()
        assert all(apply_edits(text, fix.edits) != text for fix in diagnostic.fixes)
    if not diagnostics:
        formatted = format_source(text + "\n" * 3)
        assert not formatted.endswith("\n" * 3)  # which would mean that it gave up
        assert format_source(formatted) == formatted


def test_every_prefix_parses():
    for paragraph in SAMPLE.split("\n\n"):
        for end in range(len(paragraph)):
            check_any_text(paragraph[:end])


def mutate(rng):
    text = "\n".join(rng.sample(SAMPLE.split("\n\n"), 2))
    for _ in range(rng.choice([1, 1, 2, 8])):
        start = rng.randrange(len(text) + 1)
        insert = rng.choice(rng.choice([WORDS, NOISE, [""]]))
        text = text[:start] + insert + text[start + rng.choice([0, 0, 1, 3, 12]) :]
    return text


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_and_token_soup_parse(seed):
    rng = random.Random(seed)
    for _ in range(250):
        check_any_text(mutate(rng))
        check_any_text("fn f() { " + " ".join(rng.choices(WORDS + NOISE * 5, k=20)))


@pytest.mark.parametrize(
    ("code", "depth"),
    [
        (" + ".join(["x * 2"] * 3000), 6),
        (" else ".join(["if x { 1 }"] * 300), 6),
        ("let x = x\n" * 5000, 4),
        ("let x = x in " * 5000 + "x", 5),
        ("[" + "1.5, " * 20000 + "]", 4),
        ("g(" * 900 + ")" * 900, 1802),
    ],
    ids=["sum", "else if", "let", "let in", "literal", "calls"],
)
def test_generated_code_makes_a_shallow_tree(code, depth):
    decl, diagnostics = parse_declaration(f"fn f() {{ {code} }}")
    level = [decl]
    for _ in range(depth):
        level = [child for node in level for child in ast.children(node)]
    assert not diagnostics and not level


@pytest.mark.parametrize(
    "code",
    [
        "(" * 5000,
        "[" * 2000 + "]" * 2000,
        "-" * 9000 + "x",
        "x" + ".0" * 9000,
        "|x| " * 9000 + "x",
        "9" * 9000,
    ],
    ids=["unclosed", "brackets", "prefixes", "projections", "lambdas", "number"],
)
def test_excess_gets_one_diagnostic_and_keeps_the_signature(code):
    decl, [diagnostic] = parse_declaration(f"fn f(x: f32) -> f32 = {code}")
    assert diagnostic.code == "E0008"
    assert not decl.signature_broken and isinstance(decl.body, ast.Error)


def test_errors_in_one_declaration_are_capped():
    _, diagnostics = parse_declaration("fn f() {\n" + "let = )\n" * 5000 + "}")
    assert len(diagnostics) == limits.MAX_DECLARATION_ERRORS + 1
    assert diagnostics[-1].code == "E0008"


def test_a_huge_file_is_refused():
    [diagnostic] = parse_file("const K = 1\n" * (limits.MAX_FILE_CHARACTERS // 10)).diagnostics
    assert diagnostic.code == "E0008"
