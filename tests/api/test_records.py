import copy
import pickle

import numpy as np
import pytest

import esque

SOURCE = """
struct Dense[I, O] { w: f32[I, O], b: f32[O] }
struct Pair[T: Float] { both: (T, T), count: i32 }
enum Tree[D] { Leaf(f32[D]), Node(Tree[D], Tree[D]) }
enum Rose[D] { Tip(f32[D]), Branch[K](Rose[D][K], f32[K]) }
enum List[D] { Nil, Cons(f32[D], List[D]) }

fn dense[I, O](p: Dense[I, O], x: f32[I]) -> f32 = +/(x @ p.w .+ p.b)
@grad(p) fn d_dense[I, O](p: Dense[I, O], x: f32[I]) -> Dense[I, O] = dense(p, x)
fn doubled[L, I, O](layers: Dense[I, O][L], x: f32[I]) -> Dense[I, O][L] = layers .+ layers
fn spread[T: Float](p: Pair[T]) -> T = p.both.1 - p.both.0
fn descend[P: Differentiable](p: P, g: P) -> P = p .- 0.5 .* g

fn energy[D](t: Tree[D]) -> f32 = match t {
    Leaf(v) => +/(v .* v)
    Node(l, r) => energy(l) + energy(r)
}
@grad(t) fn d_energy[D](t: Tree[D]) -> Tree[D] = energy(t)
fn forest[D, N](trees: Tree[D][N]) -> Tree[D][N] = reverse(trees)
enum Box { Boxed[K](Tree[K]) }
fn width(b: Box) -> i32 = match b { Boxed[K](_) => K as i32 }
fn rose[D](r: Rose[D]) -> Rose[D] = r
fn length[D](l: List[D]) -> i32 = match l { Nil => 0, Cons(_, rest) => 1 + length(rest) }
"""


@pytest.fixture(scope="module")
def m():
    return esque.compile(SOURCE)


def test_a_struct_crosses_both_ways(m):
    p = m.Dense(w=[[1], [2]], b=[3])
    assert m.dense(p, [4, 5]) == m.dense({"w": [[1], [2]], "b": [3]}, [4, 5]) == 17
    gradient = m.d_dense(p, [4, 5])
    assert isinstance(gradient, m.Dense) and gradient.w.tolist() == [[4], [5]]
    w, b = gradient
    assert gradient == m.Dense(w, b=b) != p
    assert repr(p._replace(b=[4])) == "Dense(w=[[1], [2]], b=[4])"


def test_tensors_of_structs_and_enums_are_lists(m):
    layers = [m.Dense([[1]], [2]), m.Dense([[3]], [4])]
    assert m.doubled(layers, [0]) == [m.Dense([[2]], [4]), m.Dense([[6]], [8])]
    assert m.doubled([], [0, 0]) == []
    trees = [m.Leaf([1]), m.Node(m.Leaf([2]), m.Leaf([3]))]
    assert m.forest(trees) == trees[::-1]


def test_variants_bind_sizes_of_their_own(m):
    inner = m.Branch([m.Tip([1, 2])], [5])
    rose = m.Branch([inner, m.Branch([], []), m.Tip([3, 4])], [6, 7, 8])
    assert m.rose(rose) == rose


def test_variants_without_fields(m):
    assert m.length(m.Nil()) == m.length(m.Nil) == m.length("Nil") == 0
    assert m.length(m.Cons([1, 2], m.List.Nil())) == 1


def test_a_gradient_tree_matches_like_any_class(m):
    match m.d_energy(m.Node(m.Leaf([1, 2]), m.Leaf([3, 4]))):
        case m.Node(m.Leaf(left), right):
            assert left.tolist() == [2, 4] and right[0].tolist() == [6, 8]
            assert isinstance(right, m.Tree)
        case other:
            pytest.fail(repr(other))


def test_a_deep_tree(m):
    tree = leaf = m.Leaf(np.float32([1]))
    for _ in range(10_000):
        tree = m.Node(tree, leaf)
    gradient = pickle.loads(pickle.dumps(m.d_energy(tree)))
    assert m.energy(gradient) == 4 * 10_001
    assert copy.deepcopy(tree) == tree != gradient
    assert len(repr(tree)) < 1000


def test_shared_nodes_stay_shared(m):
    tree = m.Leaf([1])
    for _ in range(100):
        tree = m.Node(tree, tree)
    ((left, right),) = m.forest([tree])
    assert left is right


def test_a_size_that_only_a_nested_enum_shows(m):
    assert m.width(m.Boxed(m.Node(m.Leaf([1, 2]), m.Leaf([3, 4])))) == 2
    with pytest.raises(ValueError, match="Leaf"):
        m.width(m.Boxed(m.Node(m.Leaf([1, 2]), m.Leaf([3]))))


def test_generic_over_whole_values(m):
    assert m.spread(m.Pair((np.float32(1), 4), 0)).dtype == np.float32
    assert m.spread(m.Pair((0.1, 0.3), 0)) == 0.3 - 0.1
    assert m.descend(m.Dense([[1]], [2]), m.Dense([[2]], [2])) == m.Dense([[0]], [1])
    x, y = m.descend((np.float32([1]), 3.0), (np.float32([2]), 2.0))
    assert x.tolist() == [0] and x.dtype == np.float32 and y == 2


def test_a_value_outlives_its_module(m):
    assert esque.compile(SOURCE).length(m.Cons([1], m.Nil())) == 1
    assert pickle.loads(pickle.dumps([m.Dense, m.Tree, m.Leaf])) == [m.Dense, m.Tree, m.Leaf]


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("m.Dense(w=1)", TypeError, ["w, b"]),
        ("m.Dense(1, w=2)", TypeError, ["w, b"]),
        ("m.Node(1)", TypeError, ["2 field"]),
        ("m.Tree()", TypeError, ["Leaf, Node"]),
        ("m.dense([1], [1])", TypeError, ["`p`", "Dense"]),
        ("m.dense(m.Dense([[1]], [1, 2]), [1])", ValueError, ["`p.b`", "(2,)", "(1,)"]),
        ("m.energy(m.Nil())", TypeError, ["`t`", "Tree", "Nil"]),
        ("m.energy(m.Node(m.Leaf([1]), m.Leaf([1, 2])))", ValueError, ["Leaf", "(2,)", "(1,)"]),
        ("m.rose(m.Branch([m.Tip([1])], [1, 2]))", ValueError, ["Branch", "(2,)", "(1,)"]),
        (
            "m.doubled([m.Dense([[1]], [1]), m.Dense([[1, 2]], [1, 2])], [1])",
            ValueError,
            ["(1, 2)"],
        ),
        ("m.doubled(m.Dense([[1]], [1]), [1])", TypeError, ["`layers`", "list"]),
    ],
)
def test_a_wrong_value_is_named(m, call, error, words):
    with pytest.raises(error) as raised:
        eval(call)
    assert all(word in str(raised.value) for word in words), raised.value


def test_a_variant_without_fields_needs_no_brackets(m):
    assert m.Nil() == m.Nil and m.Nil == m.Nil() and m.Nil() != m.Cons
    assert m.Cons([1], m.Nil) == m.Cons([1], m.Nil())
    assert repr(m.Cons([1], m.Nil)) == "Cons([1], Nil())"
