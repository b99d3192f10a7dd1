"""A whole program for each seed: a random `f`, its derivatives, and the way to compile them."""

import re
from collections import Counter
from typing import NamedTuple

import fuzz.productions  # noqa: F401
from fuzz.generator import Generator, listed, mentioned
from fuzz.marks import plain
from fuzz.typed import FLOAT, INTEGERS, LARGE, Type

# `line` is `loss` along a line, and each further letter is a derivative in reverse or forward mode.
_ALONG_LINE = ("line_r", "line_f", "line_rf", "line_rr")
_NEXT_FILE = "# file "


class Sample(NamedTuple):
    seed: int
    marked: str  # the declarations, then the body of `f` on a line of its own
    inputs: dict
    result: Type
    attribute: str
    constants: str  # declares `N` and `M`, if they are not shape parameters
    has_module: bool  # whether the declarations are in a file of their own
    precision: str
    is_eager: bool  # whether to lower the sizes at which the compiler changes its methods
    covered: Counter
    ending: str = ""  # more declarations, which may call `f` and `gradient`

    @property
    def prints(self):
        return "@io" in self.attribute

    @property
    def is_differentiable(self):
        return self.result.element == FLOAT and not self.prints

    @property
    def params(self):
        """Those of `f`, then the weights `dy` that make a loss of its result."""
        inputs = mentioned(self.inputs, "s " + plain(self.marked).rpartition("\n")[2])
        return {**inputs, "dy": self.result} if self.is_differentiable else inputs

    def text(self, precision=None):
        """Every file of the program. `files` takes them apart."""
        declarations, _, body = plain(self.marked).rpartition("\n")
        inputs = {name: type for name, type in self.params.items() if name != "dy"}
        head = f"{self.attribute}kernel f[N, M]({listed(inputs.items())}) -> {self.result}"
        body = body.replace("; ", ";\n") if self.seed % 2 else body
        text = f"{head} {{ {body} }}\n"
        text += (self._derivatives(inputs) if self.is_differentiable else "") + self.ending
        if self.constants:
            text, declarations = (part.replace("[N, M](", "(") for part in (text, declarations))
        join = _in_two_files if self.has_module else str.__add__
        text = join(f"{self.constants}{declarations}\n", text)
        return text.replace("f64", precision or self.precision).replace("double", "f64")

    def _derivatives(self, inputs):
        weighted = self.params
        params, names = listed(weighted.items()), ", ".join(weighted)
        floats = {name: type for name, type in weighted.items() if type.element == FLOAT}
        # Which gradients are wanted decides what is saved, so the choice varies.
        wanted = {
            name: type
            for name, type in floats.items()
            if name == "s" or ((self.seed + sum(name.encode())) % 4 and not name.startswith(LARGE))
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


def _in_two_files(declarations, text):
    names = re.findall(r"\b(?:fn|kernel|struct|enum|const|dim) (\w+)", declarations)
    declared = "|".join([*names, "Leaf", "Node", "Empty", "Items", "Bags"])
    text = re.sub(rf"\b({declared})(_[pq])?\b", r"parts.\g<0>", text)
    return f"import nested.parts\n{text}{_NEXT_FILE}nested/parts.esq\n{declarations}"


def files(text):
    """The text of each file by its name, with the one that holds `f` first."""
    return dict(part.split("\n", 1) for part in f"main.esq\n{text}".split(_NEXT_FILE))


def sample(seed):
    g = Generator(seed)
    result = Type(g.elements[0], tuple(g.dim() for _ in range(g.pick(0, 1, 1, 1, 2, 2, 2, 3))))
    body = g.expr(result)
    if g.fuel > 2:
        body = f"{body} .+ {g.expr(result)}"
    constants = ""
    if g.chance(0.25):
        word, sizes = g.pick("const", "const", "dim"), [1, 2, 3, 4, 5, 7, 8, 9, 16, 19, 32]
        constants = "".join(f"{word} {name} = {g.pick(*sizes)}\n" for name in "NM")
        g.covered[word] += 1
    has_module = bool(constants or g.declarations) and g.chance(0.2)
    precision = g.pick("f64", "f64", "f32")
    g.covered.update([precision, *{t.element for t in g.inputs.values()} & set(INTEGERS)])
    g.covered.update(["import"] * has_module)
    text = "".join(g.declarations.values()) + f"\n{body}"
    attribute = "@io " * g.prints + g.pick("", "", "@reassociate ")
    is_eager = g.chance(0.5)
    return Sample(
        seed,
        text,
        g.inputs,
        result,
        attribute,
        constants,
        has_module,
        precision,
        is_eager,
        g.covered,
    )
