"""A whole program for each seed: a random `f`, its derivatives, and the way to compile them."""

from collections import Counter
from typing import NamedTuple

import fuzz.productions  # noqa: F401
from fuzz.generator import Generator, listed, mentioned
from fuzz.marks import plain
from fuzz.typed import FLOAT, INTEGERS, Type

# `line` is `loss` along a line, and each further letter is a derivative in reverse or forward mode.
_ALONG_LINE = ("line_r", "line_f", "line_rf", "line_rr")


class Sample(NamedTuple):
    seed: int
    marked: str  # the declarations, then the body of `f` on a line of its own
    inputs: dict
    result: Type
    attribute: str
    constants: tuple  # the values of `N` and `M`, if they are not shape parameters
    precision: str
    is_eager: bool  # whether to lower the sizes at which the compiler changes its methods
    covered: Counter

    @property
    def is_differentiable(self):
        return self.result.element == FLOAT

    def text(self, precision=None):
        declarations, _, body = plain(self.marked).rpartition("\n")
        inputs = mentioned(self.inputs, f"s {body}")
        head = f"{self.attribute}kernel f[N, M]({listed(inputs.items())}) -> {self.result}"
        text = f"{declarations}\n{head} {{ {body} }}\n"
        text += self._derivatives(inputs) if self.is_differentiable else ""
        if self.constants:
            text = "const N = {}\nconst M = {}\n".format(*self.constants) + text.replace(
                "[N, M](", "("
            )
        return text.replace("f64", precision or self.precision)

    def _derivatives(self, inputs):
        weighted = {**inputs, "dy": self.result}
        params, names = listed(weighted.items()), ", ".join(weighted)
        floats = {name: type for name, type in weighted.items() if type.element == FLOAT}
        # Which gradients are wanted decides what is saved, so the choice varies.
        wanted = {
            name: type
            for name, type in floats.items()
            if name == "s" or (self.seed + sum(name.encode())) % 4
        }
        types = ", ".join(map(str, wanted.values()))
        moved = ", ".join(
            f"{name} .+ t .* cos(7.0 .* {name})" if name in wanted else name for name in weighted
        )
        lines = [
            f"fn loss[N, M]({params}) -> f64 = sum(f[N, M]({', '.join(inputs)}) .* dy)",
            f"@grad({', '.join(wanted)})",
            f"fn gradient[N, M]({params}) -> ({types}) = loss[N, M]({names})",
            f"fn line[N, M]({params}, t: f64) -> f64 = loss[N, M]({moved})",
        ]
        for name in _ALONG_LINE:
            lower = f"|u| {name[:-1].rstrip('_')}[N, M]({names}, u)"
            body = f"grad({lower}, t)" if name[-1] == "r" else f"jvp({lower}, t, 1.0).1"
            lines.append(f"fn {name}[N, M]({params}, t: f64) -> f64 = {body}")
        return "\n".join(lines) + "\n"


def sample(seed):
    g = Generator(seed)
    result = Type(g.elements[0], tuple(g.dim() for _ in range(g.pick(0, 1, 1, 1, 2, 2, 2, 3))))
    body = g.expr(result)
    if g.fuel > 2:
        body = f"{body} .+ {g.expr(result)}"
    sizes = [1, 2, 3, 4, 5, 8, 9, 16, 19]
    constants = (g.pick(*sizes), g.pick(*sizes)) if g.chance(0.25) else ()
    precision = g.pick("f64", "f64", "f32")
    g.covered.update([precision, *{t.element for t in g.inputs.values()} & set(INTEGERS)])
    text = "".join(g.declarations.values()) + f"\n{body}"
    attribute = g.pick("", "", "@reassociate ")
    return Sample(
        seed, text, g.inputs, result, attribute, constants, precision, g.chance(0.5), g.covered
    )
