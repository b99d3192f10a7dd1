"""What the checker records for the editor, and the quick fixes that it offers."""

import pytest

from esque.frontend.database import Database
from esque.frontend.infer.calls.builtins import RULES
from esque.frontend.resolve.builtins import BUILTINS
from esque.frontend.resolve.targets import Binding, Item, Member
from esque.frontend.types import Ref, show, show_signature
from esque_syntax.diagnostics import apply_edits
from support.checking import PATH, diagnostics

TEXT = """\
struct Layer[N] { w: f64[N] }
fn size[N](x: f64[N]) -> i32 = N
@grad(layer) @grad(k)
fn slope(layer: Layer[3], k: f64) -> (Layer[3], f64) {
    let two = 2  # a "comment"
    # and another
    let scaled = map(layer.w, |v| v * two * k)
    let count = size(scaled)
    scaled |> exp |> sum
}
"""


@pytest.fixture(scope="module")
def db():
    db = Database()
    assert diagnostics(TEXT, db) == ()
    return db


def by_text(db, facts):
    return {db.place(Ref(PATH, "slope"), span).of(TEXT): fact for span, fact in facts}


def test_expressions_and_bindings_have_their_final_types(db):
    checked = db.checked(Ref(PATH, "slope"))
    types = by_text(db, checked.types.items())
    assert [show(types[text]) for text in ("2", "layer.w", "size(scaled)")] == [
        "f64",
        "f64[3]",
        "i32",
    ]
    lets = {b.name: show(b.type) for b in checked.bindings if not b.annotated}
    assert lets == {"two": "f64", "v": "f64", "scaled": "f64[3]", "count": "i32"}
    assert [b.name for b in checked.bindings if not b.used] == ["count"]
    assert {k: show(t) for k, t in by_text(db, checked.stages).items()} == {
        "exp": "f64[3]",
        "sum": "f64",
    }
    ((generic, value),) = by_text(db, checked.instantiations)["size"]
    assert (generic.name, show(value)) == ("N", "3")


def test_names_lead_to_what_they_mean(db):
    meant = by_text(db, db.checked(Ref(PATH, "slope")).references.items())
    assert meant["w"] == Member("field", Ref(PATH, "Layer"), "w")
    assert meant["size"] == Item("function", Ref(PATH, "size"))
    assert meant["exp"] == BUILTINS["exp"]
    assert isinstance(meant["layer"], Binding)


def test_the_locals_in_scope_are_known_at_each_offset(db):
    def visible(before):
        declaration = db.declaration_at(PATH, offset := TEXT.index(before))
        return set(db.checked(declaration.ref).visible_at(declaration.relative(offset)))

    assert visible("2  #") == {"layer", "k"}
    assert visible("two * k") == {"layer", "k", "two", "v"}
    assert visible("size(scaled)") == {"layer", "k", "two", "scaled"}


def test_stacked_gradients_have_signatures_of_their_own(db):
    ref = db.resolve(PATH, "slope_k").ref
    assert show_signature(db.signature(ref)) == "fn slope_k(layer: Layer[3], k: f64) -> f64"
    assert db.body(ref).derivation.wrt == (1,)
    assert db.declaration(ref).ref.name == "slope"


def test_every_builtin_function_has_a_type_rule():
    assert set(RULES) == {name for name, found in BUILTINS.items() if "(" in found.signature}


HEAD = "fn f[M, N](m: f32[M, N], v: f32[N], s: f32[N, N], n: i32) -> "


@pytest.mark.parametrize(
    ("wrong", "right"),
    [
        ("f32[N] = v * v", "f32[N] = v .* v"),
        ("f32 = v.sum()", "f32 = sum(v)"),
        ("f32[N] = m.sum(0)", "f32[N] = +/[axis=0] m"),
        ("f32 = m.max()", "f32 = max/ max/m"),
        ("f32[M*N] = m.flatten()", "f32[M*N] = reshape(m, M*N)"),
        ("f32[N, M] = m.T", "f32[N, M] = transpose(m)"),
        ("f32[N, M] = m", "f32[N, M] = transpose(m)"),
        ("f32[M, M] = m @ m", "f32[M, M] = m @ transpose(m)"),
        ("i32 = m.shape[1]", "i32 = N"),
        ("i32 = len(m)", "i32 = M"),
        ("f32[N] = np.maximum(v, 0)", "f32[N] = max(v, 0)"),
        ("f32[N] = sofmax(v)", "f32[N] = softmax(v)"),
        ("f32[2, 3] = zeros((2, 3))", "f32[2, 3] = zeros(2, 3)"),
        ("f32 = n + 1", "f32 = (n + 1) as f32"),
        ("f32 = N / M", "f32 = N / M as f32"),
        ("f32[M, N] = m ./ +/m", "f32[M, N] = m ./ +/[keep] m"),
        ("f32[N, N] = s .- max/[axis=1] s", "f32[N, N] = s .- max/[axis=1, keep] s"),
        ("f32[N, N] = s ./ norm(s)", "f32[N, N] = s ./ broadcast(norm(s), 1, N)"),
        ("i32 { n;  # done\n}", "i32 { n  # done\n}"),
        ("i32 = match n { 0 => 1 }", 'i32 = match n { 0 => 1, _ => fail("not handled") }'),
    ],
)  # fmt: skip
def test_a_quick_fix_gives_a_program_that_checks(wrong, right):
    (found,) = diagnostics(HEAD + wrong)
    assert apply_edits(HEAD + wrong, found.fixes[0].edits) == HEAD + right
    assert diagnostics(HEAD + right) == ()
