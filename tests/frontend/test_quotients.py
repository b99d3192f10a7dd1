"""Spellings of one quotient are one size, and sizes that differ anywhere are not."""

import itertools
import pickle
import random

import numpy as np
import pytest

import esque
from esque.base.dims import Dim
from esque.frontend.types import Symbol
from support.checking import codes

H, S = Symbol("H", 1), Symbol("S", 2)


def passed_as(have, need):
    return codes(f"fn f[H, S](h: f32[H, S], x: f32[{have}]) -> f32[{need}] = x")


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("(H+1)/2", "(H-1)/2+1"),
        ("(H+1)/2", "H - H/2"),
        ("H/2 + (H+1)/2", "H"),
        ("(H+2*1-3)/2+1", "(H+1)/2"),
        ("(H-2)/2+1", "H/2"),
        ("(H-S)/3+1", "(H+3-S)/3"),
        ("(H+2*S)/2", "H/2+S"),
        ("(2*H+1)/2", "H"),
        ("2*H/4", "H/2"),
        ("H/2/2", "H/4"),
        ("((H-1)/2+1-1)/2+1", "(H+3)/4"),
        ("(H+S-1)/S", "(H-1)/S+1"),
        ("(H+S)/(S+1)", "(H-1)/(S+1)+1"),
        ("S*((H+1)/2)*((H+1)/2)", "((H-1)/2+1)*((H-1)/2+1)*S"),
    ],
)
def test_spellings_match(a, b):
    assert passed_as(a, b) == passed_as(b, a) == []


@pytest.mark.parametrize(
    ("a", "b"),
    [("(H+1)/2", "H/2+1"), ("H/2+H/2", "H"), ("(H+1)/1000", "H/1000"), ("(H+1)/S", "H/S+1")],
)
def test_different_quotients_do_not(a, b):
    assert passed_as(a, b) == ["E0302"]


def random_size(rng, depth):
    if depth == 0:
        return rng.choice([Dim.of(H), Dim.of(H), Dim.of(S), Dim.constant(rng.randint(-5, 5))])
    a, b = random_size(rng, depth - 1), random_size(rng, rng.randrange(depth))
    by = rng.choice([2, 2, 3, 4, 6, -2, Dim.of(S) * 2 + 1, Dim.of(S) * Dim.of(S) + 1])
    return rng.choice([a + b, a - b, a * b, a // by, (a + b) // by, (a - b) // by])


def test_the_normal_form_has_the_same_values():
    rng = random.Random(0)
    for size in (random_size(rng, 4) for _ in range(400)):
        for h, s in itertools.product(range(-7, 8), (-3, 0, 1, 2)):
            assert size.reduced().evaluate({H: h, S: s}) == size.evaluate({H: h, S: s}), size


def test_a_size_pickled_without_its_normal_form_compares():
    stored = pickle.dumps((Dim.of(H) - 1) // 2 + 1)
    assert b"_reduced" not in stored
    assert {(Dim.of(H) + 1) // 2: "found"}[pickle.loads(stored)] == "found"


def test_matched_spellings_run_and_differentiate():
    m = esque.compile("""
        fn evens[H](x: f32[H]) -> f32[(H+1)/2] = tabulate((H-1)/2 + 1, |i| x[2*i])
        fn back[H](x: f32[H]) -> f32[H] = concat(x[0..H/2], evens(x) .* x[H/2..])
        fn loss[H](x: f32[H]) -> f32 = sum(evens(evens(x)) .* x[0..(H+3)/4]) + sum(back(x))
        fn centred(n: i32) -> i32 = +/((n-1)/2..(n+1)/2)
    """)
    x = np.arange(1, 6, dtype=np.float32)
    assert m.back(x).tolist() == [1, 2, 3, 12, 25]
    gradient = esque.grad(m.loss, "x")
    assert gradient(x).tolist() == [6, 6, 5, 3, 12]
    assert esque.compile(gradient.source).loss_grad(x).tolist() == [6, 6, 5, 3, 12]
    assert [m.centred(n) for n in (0, -2, 5)] == [-1, -2, 2]
