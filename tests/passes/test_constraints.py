"""The prover never proves what is false: memory safety rests on it."""

import itertools
import random

from esque.base.dims import Dim
from esque.base.scalars import I64
from esque.ir.values import Var
from esque.passes.analysis.constraints import Facts

VARS = [Var(name, I64) for name in "nij"]
N, I, J = map(Dim.of, VARS)  # noqa: E741
POINTS = [dict(zip(VARS, point)) for point in itertools.product(range(-3, 7), repeat=3)]


def polynomial(rng):
    factors = [N, I, J, N, I, J, I * I, I * J, N * I, I // 2, (N - 1) // 3, I * (I - 1) // 2]
    terms = (rng.choice(factors) * rng.choice([1, -1, 1, -1, 2]) for _ in range(rng.randint(1, 3)))
    return sum(terms, Dim.constant(rng.randint(-2, 3)))


def test_what_is_proved_holds():
    rng, proved = random.Random(0), 0
    for _ in range(150):
        given = [*rng.sample([N, I, N - 1 - I, J, I - 1 - J, I + 2], 4), polynomial(rng)]
        points = [at for at in POINTS if all(fact.evaluate(at) >= 0 for fact in given)]
        facts = Facts()
        facts.assume(*given)
        for claim in (polynomial(rng) for _ in range(12)):
            if facts.proves(claim):
                proved += 1
                assert all(claim.evaluate(at) >= 0 for at in points), (given, claim)
    assert proved > 200


def test_a_packed_triangle_is_in_bounds():
    facts = Facts()
    facts.assume(N, I, N - 1 - I, J, I - 1 - J)
    assert facts.in_bounds([I * (I - 1) // 2 + J], [N * (N - 1) // 2])
    assert not facts.in_bounds([I * (I + 1) // 2 + J], [N * (N - 1) // 2])


def test_facts_end_with_their_scope():
    facts = Facts()
    facts.assume(N)
    with facts.scope():
        facts.assume(N - 5)
        assert facts.proves(N - 3)
    assert facts.proves(N) and not facts.proves(N - 3)


def test_variables_are_eliminated_by_scope_and_not_by_age():
    j, i, n = (Var(name, I64) for name in "jin")
    facts = Facts()
    facts.define([n, i, j])
    inner, outer, count = map(Dim.of, (j, i, n))
    facts.assume(count - 1 - outer, outer - 1 - inner)
    assert facts.proves(count - 2 - inner) and not facts.proves(count - 3 - inner)
    assert facts.dominates(i, j) and not facts.dominates(j, i)
