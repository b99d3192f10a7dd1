"""Completion and signature help, on half-typed code."""

import pytest

from esque.frontend.infer.signatures.attributes import ALLOWS

pytestmark = pytest.mark.asyncio(loop_scope="session")

TYPES = """import layers
struct Dense[I, O] { w: f32[I, O], b: f32[O] }
enum Tree { Leaf(f32), Node(Tree, Tree) }
"""
BODY = "fn f[N](d: Dense[N, 3], stack: Dense[N, N][2], n: i32, t: (f32, i32)) -> f32 {\n"


async def offered(editor, text):
    editor.write("layers.esq", "fn dense(x: f32) -> f32 = x\nenum Act { Relu }")
    editor.write("nn/blocks.esq", "")
    found = await editor.open(TYPES + text).ask("completion", 0)
    return {item.label: item for item in found.items}


@pytest.mark.parametrize(
    ("text", "names"),
    [
        (BODY + "d.‸", ["w", "b"]),
        (BODY + "let y = exp(1 + d.w‸\n}", ["w", "b"]),
        (BODY + "stack[0].‸\n}", ["w", "b"]),
        (BODY + "let a = d # why\n a.‸\n let b = 2\n b }", ["w", "b"]),
        (BODY + "t.‸", ["0", "1"]),
        (BODY + "layers.‸", ["dense", "Act", "Relu"]),
        ("fn g(p: layers.‸", ["Act"]),
        ("fn g(t: Tree) -> f32 = match t { ‸ }", ["Leaf", "Node"]),
        ("fn g(t: Tree) -> f32 = match t {\n Leaf(v) => v\n N‸\n}", ["Leaf", "Node"]),
        ("fn g(a: layers.Act) -> f32 = match a {\n ‸", ["layers.Relu"]),
        (BODY + "Tree.‸", ["Leaf", "Node"]),
        (BODY + "d.w .‸", []),
        (BODY + "2.‸", []),
        (BODY + "let ‸", ["mut"]),
        (BODY + "# d.‸", []),
        (BODY + 'print_str("d.‸', []),
        ("@grad(‸)\n" + BODY + "1 }", ["d", "stack", "t"]),
        ("@grad(‸\n" + BODY + "1 }", ["d", "stack", "t"]),
        ("@grad(d, ‸)\n" + BODY + "1 }", ["stack", "t"]),
        ("@allow(‸)\n" + BODY + "1 }", list(ALLOWS)),
        (BODY + "1 }\n@custom_vjp(‸", ["f"]),
        ("import ‸", ["layers", "nn"]),
        ("import nn.‸", ["blocks"]),
        (BODY + "1 }\nf‸", ["fn", "const", "dim", "enum", "import", "kernel", "struct"]),
    ],
)
async def test_exactly(editor, text, names):
    assert list(await offered(editor, text)) == names


@pytest.mark.parametrize(
    ("text", "present", "absent"),
    [
        (BODY + "let early = 1\n ea‸\n let late = 2 }", "early d N f softmax exp let", "late"),
        (BODY + "let early = 1\n let b = ‸", "early layers Leaf", "b _uniform"),
        (BODY + "map(d.b, |item| it‸", "item", ""),
        (BODY + "{ let inner = 1\n inner } + ‸", "n", "inner"),
        (BODY + "std.‸", "max softmax", "f"),
        (BODY + "d.w @‸", "d", "grad_"),
        (BODY + "Dense(‸", "d", ""),
        (BODY + "Dense(w: ‸", "d", "f32"),
        (BODY + "let a: ‸", "f32 Dense Tree", "exp d"),
        ("fn g(x: ‸", "f64 Dense", "exp"),
        ("fn g[T: ‸", "Float nat", "f32"),
        ("@‸", "grad test io", "exp"),
        (BODY + "1 }\n@gr‸\nfn g() -> f32 = 1", "grad", "exp"),
    ],
)
async def test_among_others(editor, text, present, absent):
    found = await offered(editor, text)
    assert set(present.split()) <= found.keys()
    assert not set(absent.split()) & found.keys()


async def test_items_carry_their_types_and_documentation(editor):
    found = await offered(editor, BODY + "so‸")
    assert found["softmax"].detail.startswith("fn softmax[")
    assert found["softmax"].documentation.value
    assert found["n"].detail == "n: i32"
    assert found["n"].sort_text < found["softmax"].sort_text


async def test_a_field_has_the_shape_that_it_has_here(editor):
    assert (await offered(editor, BODY + "stack.‸"))["w"].detail == "f32[2, N, N]"


async def test_a_long_list_is_narrowed_by_what_is_typed(editor):
    many = "".join(f"fn item{n}() -> f32 = 1\n" for n in range(300))
    found = await editor.open(many + "fn f() -> f32 = item29‸").ask("completion", 0)
    assert found.is_incomplete
    assert "item299" in [item.label for item in found.items]


@pytest.mark.parametrize(
    ("typed", "start", "active"),
    [
        ("f(‸", "fn f[N]", "d: Dense[N, 3]"),
        ("f[3](d, stack, ‸", "fn f[N]", "n: i32"),
        ("f(d, [1, 2, ‸", "fn f[N]", "stack: Dense[N, N][2]"),
        ("f(d, exp(1), (1 + ‸", "fn f[N]", "n: i32"),
        ("d |> f(‸", "fn f[N]", "stack: Dense[N, N][2]"),
        ("fold(0, |a, b| a + b‸", "fn fold", "f: fn(S, A) -> S"),
        ("layers.dense(‸", "fn dense", "x: f32"),
        ("Dense(b: ‸", "Dense[I, O]", "b: f32[O]"),
        ("Node(Leaf(1), ‸", "Tree.Node", "Tree"),
    ],
)
async def test_signature_help(editor, typed, start, active):
    editor.write("layers.esq", "fn dense(x: f32) -> f32 = x")
    found = await editor.open(TYPES + BODY + typed).ask("signatureHelp", 0)
    (signature,) = found.signatures
    assert signature.label.startswith(start)
    assert signature.label[slice(*signature.parameters[found.active_parameter].label)] == active


@pytest.mark.parametrize("text", ["@grad(‸", "fn exp(‸", "fn f() -> f32 = exp(1)‸"])
async def test_no_signature_help_outside_a_call(editor, text):
    assert await editor.open(text).ask("signatureHelp", 0) is None
