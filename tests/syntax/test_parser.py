"""Programs that must parse, each with the grouping that it must get."""

import pytest

from esque_syntax import ast, automaton, parse_declaration, parse_file, tables
from esque_syntax.dump import dump
from esque_syntax.folds import group_folds


def show(node):
    """A tree on one line, with every group in parentheses."""
    match node:
        case None:
            return "_"
        case list():
            return " ".join(map(show, node))
        case ast.Op(options=ast.FoldOptions() as options):
            return f"{node.text}<{show(options.axis)}{' keep' * options.keep}>"
        case ast.Name() | ast.Op():
            return node.text
        case ast.IntLit() | ast.FloatLit():
            return f"{node.value}{node.suffix or ''}"
        case ast.CharLit() | ast.BoolLit() | ast.StringLit():
            return repr(node.value)
        case ast.Chain():
            rest = [part for pair in zip(node.ops, node.operands[1:]) for part in pair]
            return f"({show([node.operands[0], *rest])})"
        case ast.Block():
            return "{" + "; ".join(map(show, [*node.statements, node.value])) + "}"
        case ast.Paren() | ast.ExprStatement() | ast.Arg(label=None):
            return show(ast.children(node))
    has_op = any(isinstance(child, ast.Op) for child in ast.children(node))
    return (
        f"({show(ast.children(node))})"
        if has_op
        else f"{type(node).__name__}({show(ast.children(node))})"
    )


def body(code):
    parsed = parse_file(f"fn f(v: f32[3]) -> f32 {{\n{code}\n}}")
    assert parsed.diagnostics == []
    [(_, decl)] = parsed.declarations
    return decl.body


EXPRESSIONS = {
    "a |> f || b && c < 1..2 + 3 * m @ n as f32": (
        "(a |> (f || (b && (c < (1 .. (2 + (3 * (m @ (n as f32)))))))))"
    ),
    "a - b .+ c + d": "(a - b .+ c + d)",
    "+/v as i32": "((+/ v) as i32)",
    "-x[0] as f32[N] .* y": "(((- Index(x 0)) as Index(f32 N)) .* y)",
    "2.*x": "(2 .* x)",
    "1.-x.==2.0": "((1 .- x) .== 2.0)",
    "t.0.1": "Project(Project(t 0) 1)",
    "t.0.w..t.1": "(Field(Project(t 0) w) .. Project(t 1))",
    "1..5": "(1 .. 5)",
    "0..=-1": "(0 ..= (- 1))",
    "[1_000, 0x1F, 0xFF_u8, 0x1f32, 0b11, 007, 7i64]": "TensorLit(1000 31 255u8 7986 3 7 7i64)",
    "[2e-3, 1.5_f64, 1_f32, 1E3,]": "TensorLit(0.002 1.5f64 1.0f32 1000.0)",
    "0x1e+2": "(30 + 2)",
    r"""('A', '\'', '"', '#', '\u{3b8}', "\x41\0\"#")""": r"""Tuple(65 39 34 35 952 'A\x00"#')""",
    "θ + x̂ + größe": "(θ + x̂ + größe)",
    "+/[axis=0] m": "(+/<0> m)",
    "s ./ +/[keep] s": "(s ./ (+/<_ keep> s))",
    "max/[keep, axis = Batch] (m)": "(max /<Batch keep> m)",
    "+/[1, 2, 3]": "(+/ TensorLit(1 2 3))",
    "+/[keep] - 1": "((+/ TensorLit(keep)) - 1)",
    "+/[keep, axis]": "(+/ TensorLit(keep axis))",
    "*/v /* a /* nested */ comment */ * 2": "((*/ v) * 2)",
    "a */* comment */ b": "(a * b)",
    "+/*/m": "(+/ (*/ m))",
    "x./*/v": "(x ./ (*/ v))",
    "2**/v": "(2 * (*/ v))",
    "//v": "(// v)",
    "// v": "(// v)",
    "1 + // v as i32": "(1 + ((// v) as i32))",
    "// [8, 2]": "(// TensorLit(8 2))",
    "a@b @ c @d": "(a @ b @ c @ d)",
    "g(|| 1, || a || b)": "Call(g Lambda(1) Lambda((a || b)))",
    "|(a, _), b: f32,| -a": (
        "Lambda(LambdaParam(TuplePattern(a Wildcard())) LambdaParam(b f32) (- a))"
    ),
    "(|a, b| a) / 0 / v": "(Lambda(LambdaParam(a) LambdaParam(b) a) / 0 / v)",
    "a[.., 1.., ..2, i..i+K]": "Index(a (..) (1 ..) (.. 2) (i .. (i + K)))",
    "Dense(w: w, b,)": "Call(Dense Arg(w w) b)",
    "k(&mut a.w)": "Call(k MutRef(Field(a w)))",
    "((), (a,), (a))": "Tuple(Tuple() Tuple(a) a)",
    "let a = 1 in let b = 2 in a + b": "{Let(a 1); Let(b 2); (a + b)}",
    "let a = let b = 1 in b in a": "{Let(a {Let(b 1); b}); a}",
    "if a { 1 } else if b { 2 }\nelse { 3 } + 1": "(If(IfArm(a {1}) IfArm(b {2}) {3}) + 1)",
    "struct + enum + const + dim * import(kernel, for)": (
        "(struct + enum + const + (dim * Call(import kernel for)))"
    ),
    "dim as f32": "(dim as f32)",
    "lambda * not(and(a, b), or, while, var)": "(lambda * Call(not Call(and a b) or while var))",
}

BLOCKS = {
    "let p = g(z)\n-log(p)": "{Let(p Call(g z)); (- Call(log p))}",
    "let p = a\n- b\n+ c\n|> g\np": "{Let(p ((a - b + c) |> g)); p}",
    "let p = a -b\np": "{Let(p (a - b)); p}",
    "let p = g\n(p, p)": "{Let(p g); Tuple(p p)}",
    "let p = g as f32\n[p]": "{Let(p (g as f32)); TensorLit(p)}",
    "let p = g /* \n */ [p]": "{Let(p g); TensorLit(p)}",
    "let p = a\n+/v": "{Let(p a); (+/ v)}",
    "let p = a\n//v": "{Let(p a); (// v)}",
    "let p = (a\n-b\n[0])\np": "{Let(p (a - Index(b 0))); p}",
    "let p =\n(a) +\n-b\np": "{Let(p (a + (- b))); p}",
    "let p = |x| x\n-p(1)": "{Let(p Lambda(LambdaParam(x) x)); (- Call(p 1))}",
    "if a\n-b > 0 { 1 }": "{If(IfArm(((a - b) > 0) {1}))}",
    "let a = 1 let b = 2 a + b": "{Let(a 1); Let(b 2); (a + b)}",
    "g(1); g(2);": "{Call(g 1); Call(g 2); _}",
    "g(1)\n{ 2 }": "{Call(g 1); {2}}",
    "if a { return } return 1": "{If(IfArm(a {Return()})); Return(1)}",
    "let for = 1\nfor + 1": "{Let(for 1); (for + 1)}",
    "let dim = 1\ndim\n": "{Let(dim 1); dim}",
    "for i in 0..n { s += i } -s": "{For(i (0 .. n) {(s += i); _}); (- s)}",
    "for (a, b) in v {}": "{For(TuplePattern(a b) v {_}); _}",
    "if c { s = 1 } (s, n)": "{If(IfArm(c {(s = 1); _})); Tuple(s n)}",
    "a[i] ./= 2\n(a, b) = t": "{(Index(a i) ./= 2); (Tuple(a b) = t); _}",
    "let m.T.Node[K](x) = t": "{Let(VariantPattern(m T Node K x) t); _}",
}

ARMS = {
    "0 => a, -1 => b, 'x' => c, n if n > -1 => d, _ => e,": "0:a -1:b 120:c n:d Wildcard():e",
    "0 => a -1 => b 2 => c - 1 n if n -1 > 0 => d": "0:a -1:b 2:(c - 1) n:d",
    "0 => a\n-1 => b\n(p, q) => c": "0:a -1:b TuplePattern(p q):c",
    "Leaf(v) => v Node(l, r) => g (l) true => 1": (
        "VariantPattern(Leaf v):v VariantPattern(Node l r):Call(g l) True:1"
    ),
    "(0, a) => a (b, _) => b": "TuplePattern(0 a):a TuplePattern(b Wildcard()):b",
    "0 => s += 1\n_ => {}": "0:{(s += 1); _} Wildcard():{_}",
}

FOLDS = {
    "60.0 / add/v": "(60.0 / (add / v))",
    "add/v / 2": "((add / v) / 2)",
    "add / 1 / v * 2": "((add / 1 v) * 2)",
    "add/add/m": "(add / (add / m))",
    "-add/v as i32": "((- (add / v)) as i32)",
    "a @ +/add/m @ b": "(a @ (+/ (add / m)) @ b)",
    "a / b": "(a / b)",
}


@pytest.mark.parametrize(("code", "tree"), EXPRESSIONS.items())
def test_expression(code, tree):
    assert show(body(code)) == f"{{{tree}}}"


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(("code", "tree"), BLOCKS.items())
def test_statements(code, tree, ending):
    assert show(body(code.replace("\n", ending))) == tree


@pytest.mark.parametrize(("code", "arms"), ARMS.items())
def test_match_arms(code, arms):
    found = body(f"match x {{ {code} }}").value.arms
    assert " ".join(f"{show(arm.pattern)}:{show(arm.body)}" for arm in found) == arms


@pytest.mark.parametrize(("code", "tree"), FOLDS.items())
def test_folds_bind_like_prefix_operators(code, tree):
    def arity(head, first, second):
        return 0 if show(head) != "add" else 2 if second and show(first) == "1" else 1

    assert show(group_folds(body(code).value, arity)) == tree


def test_line_start_rules_apply_only_in_braces():
    decl, diagnostics = parse_declaration("fn f() -> f32 = g\n(a)\n-b")
    assert (show(decl.body), diagnostics) == ("(Call(g a) - b)", ())


def test_signature():
    text = "@a @b(x = v) kernel k[T: Float, N: nat,](a: &mut Dense[N, N][2], f: fn(T) -> T,) {}"
    decl, diagnostics = parse_declaration(text)
    assert not diagnostics and decl.is_kernel and decl.result is None
    assert show(decl.attributes) == "Attribute(a) Attribute(b AttributeArg(x v))"
    assert show(decl.generics) == "GenericParam(T Float) GenericParam(N nat)"
    assert show(decl.params) == "Param(a Index(Index(Dense N N) 2)) Param(f FnType(T T))"
    assert [param.by_ref for param in decl.params] == [True, False]
    assert decl.signature.of(text) == text[text.index("kernel") : -3]


@pytest.mark.parametrize("cache", ["damaged", "missing/folder", ""])
def test_parsing_needs_no_usable_table_cache(cache, tmp_path, monkeypatch):
    (tmp_path / "damaged").write_bytes(b"\x80 cut short")
    monkeypatch.setattr(tables, "_cache_file", lambda: cache and str(tmp_path / cache))
    monkeypatch.setattr(automaton, "_load", tables.load)
    assert show(body("1 + 2")) == "{(1 + 2)}"


def test_the_tables_are_built_once(tmp_path, monkeypatch):
    monkeypatch.setattr(tables, "_cache_file", lambda: str(tmp_path / "tables"))
    built = tables.load()
    monkeypatch.setattr(tables, "_build", pytest.fail)
    assert tables.load() == built


def test_dump():
    assert dump(parse_declaration("const K = -4").decl).split("\n") == [
        "Const",
        "  name: Name 'K'",
        "  value: Unary",
        "    op: Op '-'",
        "    operand: IntLit 4",
    ]
