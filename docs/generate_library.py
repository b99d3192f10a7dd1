"""Writes docs/library.md from the builtin table and the prelude's comments."""

import re
from pathlib import Path

from esque.check.builtins import BUILTINS
from esque.llvm.mathlib import MAX_ULP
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

ACCURACY = """\
## Accuracy

In compiled code these functions stay within the given number of units in the last place, in `f32`
and `f64`, for every argument. Zeros, infinities and NaN give what they give in C.

| {names} |
|{rule}
| {bounds} |

`pow` with a constant exponent from -3 to 4, in steps of a half, is done by multiplying. That is
much faster, and stays within 5.

`sqrt` is correctly rounded. `tan`, `atan2`, `lgamma` and `%` come from the system's C library.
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


def page():
    sections = [INTRODUCTION]
    for group in GROUPS:
        items = (f"- `{signature}`\\\n  {doc}\n" for _, signature, doc in entries(group))
        sections.append(f"## {group}\n\n" + "".join(items))
    names = " | ".join(f"`{name}`" for name in MAX_ULP)
    bounds = " | ".join(f"{bound:g}" for bound in MAX_ULP.values())
    sections.append(ACCURACY.format(names=names, rule="---|" * len(MAX_ULP), bounds=bounds))
    return "\n".join(sections)


if __name__ == "__main__":
    PAGE.write_text(page())
