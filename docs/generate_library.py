"""Writes docs/library.md from the builtin table and the prelude's comments."""

# ruff: noqa: E501
import re
from pathlib import Path

from esque.frontend.resolve.builtins import BUILTINS
from esque.targets.cpu.mathlib import MAX_ULP
from esque_syntax import parse_file

PAGE = Path(__file__).with_name("library.md")
PRELUDE = Path(__file__).parents[1] / "compiler/esque/prelude"

# Each heading, with the prelude's files that it covers.
GROUPS = {
    "Element-wise": ["elementwise"],
    "Whole tensor": [],
    "Along the last axis": ["reductions", "ordering"],
    "Linear algebra": ["linear_algebra"],
    "Shape": ["shapes"],
    "Networks": ["convolution", "networks"],
    "Loops": [],
    "Differentiation": [],
    "Other": ["random"],
}
LIFTS = {"elementwise": "Element-wise.", "batched": "Batched."}

INTRODUCTION = """\
# Library

<!-- Written by docs/generate_library.py. Edit the prelude's comments or the builtin table. -->

These names are always in scope. Your own function of the same name hides one, and `std.NAME` still
reaches it. Functions that PyTorch also has follow its formulas, except where an entry says more.

| In an entry | Means |
|---|---|
| `T[..]` | a scalar, or a tensor of any rank |
| `D` | any `Differentiable`: floats, or tensors, tuples, structs and enums that hold them |
| Element-wise | it also takes tensors, which broadcast as for `.+`, and any `D`, leaf by leaf |
| Batched | it maps over extra leading axes; an argument without them is shared |
| several signatures | the number of arguments and their ranks choose one |

```esque
fn attend[S, D](q: f32[S, D], k: f32[S, D], v: f32[S, D]) -> f32[S, D] =
    softmax(q @ transpose(k) ./ sqrt(D as f32)) @ v

fn features[B](images: f32[B, 1, 8, 8], filters: f32[4, 1, 3, 3]) -> f32[B, 4, 3, 3] =
    conv2d(images, filters) |> relu |> max_pool2d(2)
```
"""

# Functions; bounds on the value, the slope and the second derivative; what they are relative to.
# tests/library/test_accuracy.py reads these from the page.
BOUNDS = [
    ("exp", "", "1.5", "1.5", ""),
    ("expm1", "", "1.5", "1.5", ""),
    ("log", "", "1", "2", ""),
    ("log1p", "", "2", "4", ""),
    ("sqrt", "0.5", "2", "6", ""),
    ("x / y", "0.5", "2", "4", ""),
    ("pow", "", "110; 750", "110; 750", ""),
    ("sin,cos", "", "2", "2", ""),
    ("tan", "1", "3", "5", ""),
    ("atan2", "1.5", "4", "8", ""),
    ("hypot", "1", "2", "6", "`1 / hypot(a, b)`, for the second derivative"),
    ("tanh", "", "3", "6", "1 for the slope, and `2 * tanh(x)` for the second derivative"),
    ("sigmoid", "3", "4", "6", "the value, for both derivatives"),
    ("softplus", "3", "3", "6", ""),
    ("logaddexp", "70; 520", "70; 520", "70; 520", "the larger argument, for the value"),
    ("erf", "", "70; 520", "70; 520", ""),
    ("ndtr", "", "70; 520", "70; 520", ""),
    ("gelu", "16; 40", "70; 520", "120; 800", "1, for derivatives between -2 and 2"),
    ("lgamma", "1; 8", "1; 100", "1; 16", "1, for the slope below 2"),
    ("polygamma", "1; 16", "1; 100", "1; 16", "1, for even orders below 0. The figures are for order 1"),
    ("norm", "2", "3", "8", "the Hessian's largest element"),
    ("softmax", "70; 520", "80; 540", "80; 540", "the element's largest slope, for its Hessian"),
    ("log_softmax,cross_entropy", "70; 520", "80; 540", "80; 540", "the Hessian's largest element"),
    ("logsumexp", "70; 520", "80; 540", "80; 540", "`max/x`, and the Hessian's largest element"),
    ("layer_norm", "4", "8", "16", "the largest value; the largest slope; its square"),
    ("mean,dot,cumsum,outer,conv2d", "2", "1", "1", "the sum of the terms' magnitudes"),
    ("solve,solve_triangular,cholesky", "4", "4", "8", "the largest element, times the condition number"),
]  # fmt: skip

ACCURACY = """\
## Accuracy

These are the largest errors of compiled code, in units in the last place (ULP) of the true result.
One ULP is at most 1.2e-7 of an `f32` and 2.2e-16 of an `f64`. The tests hold each figure to mpmath,
in every mix of the two modes, on samples from the whole range of both types and at zeros, ties,
constant rows and the identity. Where two figures stand, the second is for `f64`.

| Function | Value | Slope | Second derivative | Measured against |
|---|---|---|---|---|
{table}

The last column names what an error is relative to, where that can be larger than the result, as it
is next to a root. The figures for tensors are for a few elements; a long sum adds its own rounding.
A derivative's bound holds while those of lower order are finite. For `/`, `pow`,
`atan2` and `hypot`, the quotients and powers in its formula must also be normal floats.

- The slopes of `tanh` and `sigmoid` come from their values, as `1 - y*y` and `y * (1 - y)`, so they
  are 0 once the value rounds to 1. Exact forms slow a recurrent network by more than a tenth.
- The large bounds are reached only in far tails and beside poles, where rounding the argument does as much.
- `+`, `-`, `*`, `/` and `sqrt` are correctly rounded. `abs`, `sign`, `floor`, `ceil`, `round`, `min`,
  `max`, `clamp`, `relu`, `%`, sorting and pooling are exact.
- `pow` with a constant exponent from -3 to 4, in steps of a half, is done by multiplying. That is
  much faster, and stays within 5.
- `tan`, `atan2`, `hypot`, `lgamma` and `%` come from the system's C library; the figures are glibc's.
- A sum, as in `mean`, `dot`, `cumsum`, `@` and `conv2d`, overflows if a partial sum does.
- Zeros, infinities and NaN give what they give in C.
"""


def prelude_entries(stem):
    """`(name, signature, doc)` for each public function in a file, and for each overload."""
    for chunk, function in parse_file((PRELUDE / f"{stem}.esq").read_text()).declarations:
        attributes = {attribute.name.text: attribute.args for attribute in function.attributes}
        name = (attributes["overload"][0] if "overload" in attributes else function).name.text
        if not name.startswith("_"):
            written = " ".join(chunk.text[function.name.span.end : function.signature.end].split())
            signature = name + re.sub(r"(?<=\() |, (?=\))", "", written)
            lifts = [text for attribute, text in LIFTS.items() if attribute in attributes]
            yield name, signature, " ".join([*chunk.doc.split(), *lifts])


def entries(group):
    builtins = [(b.name, b.signature, b.doc) for b in BUILTINS.values() if b.group == group]
    return builtins + [entry for stem in GROUPS[group] for entry in prelude_entries(stem)]


def bounds_row(names, value, *rest):
    shown = ", ".join(f"`{name}`" for name in names.split(","))
    value = value or f"{max(MAX_ULP[name] for name in names.split(',')):g}"
    return f"| {' | '.join([shown, value, *rest])} |"


def page():
    sections = [INTRODUCTION]
    for group in GROUPS:
        items = (f"- `{signature}`\\\n  {doc}\n" for _, signature, doc in entries(group))
        sections.append(f"## {group}\n\n" + "".join(items))
    sections.append(ACCURACY.format(table="\n".join(bounds_row(*row) for row in BOUNDS)))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
