"""Writes the constants of esque.targets.cpu.mathlib: `python tests/library/fit_coefficients.py`.

Each polynomial is the shortest Chebyshev fit that meets its tolerance.
"""

from pathlib import Path

import mpmath
from mpmath import atanh, cos, erf, erfc, exp, ln2, mpf, pi, sin, sqrt

TARGET = Path(__file__).parents[2] / "compiler/esque/targets/cpu/mathlib/coefficients.py"
HEADER = '''\
"""Written by tests/library/fit_coefficients.py. Polynomials start at their constant term."""

TABLES: dict[tuple[str, str], tuple[float, ...]] = {
'''


def fit(function, low, high, tolerance):
    for terms in range(2, 30):
        coefficients, error = mpmath.chebyfit(
            lambda x: function(x or mpf(2) ** -80), [low, high], terms, error=True
        )
        if error < tolerance:
            return coefficients[::-1]
    raise ValueError("no polynomial is close enough")


def pieces(value, *widths):
    """Numbers of the given widths in bits that add up to `value`."""
    found = []
    for width in widths:
        with mpmath.workprec(width):
            found.append(+value)
        value -= found[-1]
    return found


def words(value, width, count):
    """The digits of a fraction in base `2^width`."""
    return [mpmath.floor(value * 2 ** (width * (i + 1))) % 2**width for i in range(count)]


def of_root(function):
    return lambda square: function(sqrt(square))


def scaled_erfc(t):
    x = 1 / (t + 0.25) - 2
    return erfc(x) * exp(x * x)


def scaled_normal_tail(u):
    x = 4 * (1 + u) / (1 - u)
    return mpmath.ncdf(-x) * exp(x * x / 2) * (x + 4)


def polynomials():
    r, s2, angle2 = ln2 / 2 * 1.001, (3 - sqrt(8)) ** 2 * 1.001, (pi / 4) ** 2 * 1.001
    for type, ulp, erf_limit, ndtr_limit in (
        ("float", 2.0**-24, 4, 14.5),
        ("double", 2.0**-53, 6, 39),
    ):
        fits = {
            "exp": (lambda x: (exp(x) - 1 - x) / x**2, -r, r, 1.2 * ulp),
            "log": (of_root(lambda s: 2 * (atanh(s) - s) / s**3), 0, s2, 8 * ulp),
            "sin": (of_root(lambda x: (sin(x) - x) / x**3), 0, angle2, ulp / 2),
            "cos": (of_root(lambda x: (cos(x) - 1 + x**2 / 2) / x**4), 0, angle2, ulp / 2),
            "erf": (of_root(lambda x: erf(x) / x - 1), 0, 1, ulp / 4),
            "erfc": (scaled_erfc, mpf(1) / (erf_limit + 2) - 0.25, mpf(1) / 12, ulp / 2),
            "ndtr": (scaled_normal_tail, -1, mpf(ndtr_limit - 4) / (ndtr_limit + 4), ulp / 2),
        }
        for name, arguments in fits.items():
            yield name, type, fit(*arguments)
    beyond_cube = of_root(lambda s: 2 * (atanh(s) - s - s**3 / 3) / s**5)
    yield "long_log", "double", fit(beyond_cube, 0, s2, 2.0**-56)
    yield "short_log2", "double", fit(of_root(lambda s: 2 * atanh(s) / s / ln2), 0, s2, 2.0**-34)
    yield "short_exp2", "double", fit(lambda x: (2**x - 1) / x, -0.5, 0.5, 2.0**-27)


def constants():
    yield "ln2", "float", pieces(+ln2, 15, 24)
    yield "ln2", "double", pieces(+ln2, 41, 53)
    yield "two_thirds", "double", pieces(mpf(2) / 3, 53, 53)
    yield "half_pi", "float", pieces(pi / 2, 13, 13, 13, 24)
    yield "half_pi", "double", pieces(pi / 2, 33, 33, 33, 53)
    yield "half_pi_pair", "double", pieces(pi / 2, 53, 53)
    yield "two_over_pi", "double", words(2 / pi, 53, 23)
    placed = [word / 2 ** (26 * (i + 1)) for i, word in enumerate(words(2 / pi, 26, 5))]
    yield "two_over_pi", "float", placed
    yield "two_over_pi_tails", "float", [2 / pi - sum(placed[: i + 2]) for i in range(4)]
    yield "bernoulli", "double", [mpmath.bernoulli(k) / mpmath.fac(k) for k in range(2, 20, 2)]


def source():
    with mpmath.workprec(400):
        tables = list(polynomials())
    with mpmath.workprec(1400):
        tables += constants()
    text = HEADER
    for name, type, numbers in tables:
        texts = [repr(float(number)).replace("e+", "e") for number in numbers]
        short = f'    ("{name}", "{type}"): ({", ".join(texts)}),\n'
        rows = "".join(f"        {each},\n" for each in texts)
        text += short if len(short) <= 100 else f'    ("{name}", "{type}"): (\n{rows}    ),\n'
    return text + "}\n"


if __name__ == "__main__":
    TARGET.write_text(source())
