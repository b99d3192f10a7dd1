"""`sin` and `cos`: polynomials in what is left of an angle after its whole quarter turns.

A huge angle is multiplied by only those digits of 2/π that matter: earlier ones add whole turns,
and later ones too little. The digits are picked by selects, which vectorise better than a table.
"""

from __future__ import annotations

import math

from esque.targets.cpu.formula import Term, replace_if
from esque.targets.cpu.mathlib.floats import (
    SINGLE,
    bits_of,
    exact_product,
    exact_sum,
    format_of,
    from_bits,
    nearest,
    polynomial,
    table,
)

SINGLE_WORD, DOUBLE_WORD = 26, 53  # bits in each word of the two tables of 2/π
_WINDOW = 5  # words that reduce any double


def sin(x: Term, fma: bool) -> Term:
    rest, quarters = _reduce(x, fma)
    return _sine(rest, quarters).where(x.equals(0), x)


def cos(x: Term, fma: bool) -> Term:
    rest, quarters = _reduce(x, fma)
    return _sine(rest, quarters + 1)


def _sine(rest: Term, quarters: Term) -> Term:
    square = rest * rest
    sine = (rest * square).mul_add(polynomial("sin", square), rest)
    cosine = square.mul_add(square.mul_add(polynomial("cos", square), -0.5), 1)
    sign = (quarters & 2) << (30 if format_of(rest) is SINGLE else 62)
    return from_bits(bits_of(cosine.where((quarters & 1).equals(0), sine)) ^ sign)


def _reduce(x: Term, fma: bool) -> tuple[Term, Term]:
    """`(rest, quarters)` such that `x` is `rest + quarters * π/2`, give or take whole turns."""
    single = format_of(x) is SINGLE
    modest, huge = _reduce_modest(x), abs(x) > (2.0**11 if single else 2.0**20)

    def with_huge() -> list[Term]:
        exact = _reduce_huge_single(x) if single else _reduce_huge_double(x, fma)
        return [part.where(huge, better) for part, better in zip(modest, exact)]

    # The branch only skips work, so LLVM's vectoriser is free to drop it.
    rest, quarters = replace_if(huge.any(), modest, with_huge)
    return rest, quarters


def _reduce_modest(x: Term) -> tuple[Term, Term]:
    """Subtracts π/2 in pieces that are short enough for their multiples to be exact."""
    whole, quarters = nearest(x, 2 / math.pi)
    first, second, third, fourth = table("half_pi", x)
    start = whole.mul_add(-first, x)
    rest = whole.mul_add(-second, start)
    error = whole.mul_add(-second, start - rest)
    return whole.mul_add(-fourth, rest + whole.mul_add(-third, error)), quarters


def _without_turns(quarters: Term) -> Term:
    return (quarters * 0.25).intrinsic("roundeven").mul_add(-4, quarters)


def _reduce_huge_single(single: Term) -> tuple[Term, Term]:
    """In doubles, where the product of a single and a word is exact."""
    x = single.cast("fpext", "double")
    words, tails = table("two_over_pi", single), table("two_over_pi_tails", single)
    window = [x.like(word) for word in (words[0], words[1], tails[0])]
    for skipped in range(1, len(tails)):
        beyond = abs(single) >= 2.0 ** (25 + SINGLE_WORD * skipped)
        later = (words[skipped], words[skipped + 1], tails[skipped])
        window = [old.where(beyond, new) for old, new in zip(window, later)]
    head, tail = x.mul_add(window[1], _without_turns(x * window[0])), x * window[2]
    whole, quarters = nearest(head + tail, 1)
    rest = (head - whole + tail) * (math.pi / 2)
    return rest.cast("fptrunc", "float"), quarters.cast("trunc", "i32")


def _reduce_huge_double(x: Term, fma: bool) -> tuple[Term, Term]:
    words = [x.like(word) for word in table("two_over_pi", x)]
    for skipped in (16, 8, 4, 2, 1):
        beyond = abs(x) >= 2.0 ** (54 + DOUBLE_WORD * skipped)
        x = x.where(beyond, x * 2.0 ** (-DOUBLE_WORD * skipped))
        words = [
            word.where(beyond, words[i + skipped]) if i + skipped < len(words) else word
            for i, word in enumerate(words[: _WINDOW + skipped - 1])
        ]
    scaled = [x * 2.0 ** (-DOUBLE_WORD * (i + 1)) for i in range(_WINDOW)]
    terms = [part for i in range(_WINDOW - 1) for part in exact_product(scaled[i], words[i], fma)]
    terms[:3] = map(_without_turns, terms[:3])
    whole, quarters = nearest(terms[0] + terms[1] + terms[2] + terms[3] + terms[4], 1)

    # The large terms cancel without error, and leave the small ones all their digits.
    total, errors = exact_sum(terms[0], -whole)
    for term in terms[1:-1]:
        total, error = exact_sum(total, term)
        errors += error
    total, errors = exact_sum(total, errors + scaled[-1].mul_add(words[-1], terms[-1]))
    high, low = table("half_pi_pair", x)
    rest, error = exact_product(total, high, fma)
    return rest + errors.mul_add(high, total.mul_add(low, error)), quarters
