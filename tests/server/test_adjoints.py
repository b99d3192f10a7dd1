"""For every variable of every example, the lines that the editor gives are those of its adjoint.

The judges are the checker and the interpreter, which read the printed text and know nothing of what
differentiation recorded.
"""

import itertools
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.frontend.types import Named, Ref, Struct, dims_of
from esque.semantics import Binding, Semantics, activity, adjoints, stages
from esque.semantics.cursor import cursor_at
from esque.testing import inputs
from esque.testing.vectors import is_float, ravel, unravel
from esque_lsp.features import views
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, apply_edits
from esque_syntax.source import Span
from support.round_trip import outcome

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
DB, SCRATCH = Semantics(), Semantics()

every_example = pytest.mark.parametrize(
    "path", sorted(map(str, EXAMPLES.rglob("*.esq"))), ids=lambda path: Path(path).stem
)


class Step(NamedTuple):
    """A statement of a printed gradient."""

    end: int
    sets: list[Binding]


class Gradient:
    def __init__(self, ref):
        self.ref, self.text = ref, stages.gradient(DB, ref).text
        self.path = f"<{ref.module} {ref.name}>"
        DB.set_text(self.path, self.text)
        self.steps = dict(self._steps())  # by each of their lines; the innermost wins
        self.variables = [
            (owner, binding, adjoints.of_variable(DB, ref, owner, binding.symbol))
            for owner, found in activity.derivatives_reaching(DB, (ref.module,)).items()
            if ref in found
            for binding in DB.checked(owner).bindings
        ]

    def _steps(self):
        for declaration in DB.declarations(self.path):
            references = DB.checked(declaration.ref).references
            for node in ast.walk(declaration.parsed.node):
                if isinstance(node, ast.Let | ast.Assign):
                    left = node.pattern if isinstance(node, ast.Let) else node.target
                    left = left.base if isinstance(left, ast.Index) else left
                    named = (references.get(part.span) for part in ast.walk(left))
                    start, end = declaration.place(node.span)
                    step = Step(end, [each for each in named if isinstance(each, Binding)])
                    first, last = (self.text.count("\n", 0, at) for at in (start, end))
                    yield from ((line, step) for line in range(first, last + 1))


@cache
def gradients(path):
    reaching = activity.derivatives_reaching(DB, (path,)).values()
    return [Gradient(ref) for ref in dict.fromkeys(ref for found in reaching for ref in found)]


def fields(name, type):
    """The rank of each tensor in a value, by the name that a printed gradient gives it."""
    if isinstance(type, Named) and isinstance(struct := DB.definition(type.ref), Struct):
        parts = zip(struct.names, struct.fields_of(type))
        return {k: v for field, part in parts for k, v in fields(f"{name}_{field}", part).items()}
    return {name: len(dims_of(type))}


def check_shapes_and_names(gradient):
    lines, given = gradient.text.split("\n"), set()
    for owner, binding, adjoint in gradient.variables:
        is_active = binding.symbol in activity.active(DB, gradient.ref, owner)
        assert is_active or not adjoint.lines, binding.name
        ranks = fields(binding.name, binding.type)
        for line in adjoint.lines:
            where = f"{owner.name}.{binding.name}: {lines[line]}"
            assert not lines[line].endswith(", forward"), where
            if step := gradient.steps.get(line):
                assert {len(dims_of(each.type)) for each in step.sets} & {*ranks.values()}, where
                given |= {(step.end, f"d_{name}") for name in ranks}
    # The other way round: a statement that is named after a variable is given for it.
    named = {name for _, name in given}
    for line, step in gradient.steps.items():
        is_literal = gradient.text.endswith(" = 0.0", 0, step.end)  # which computes nothing
        for each in () if is_literal else step.sets:
            assert each.name not in named or (step.end, each.name) in given, lines[line]


@every_example
def test_the_lines_set_values_of_its_shape_and_include_all_that_bear_its_name(path):
    with_big_stack(lambda: [check_shapes_and_names(each) for each in gradients(path)])


def compiled(ref, edits=()):
    SCRATCH.set_text(ref.module, apply_edits(DB.text(ref.module), edits))
    return pipeline.differentiated(SCRATCH, pipeline.Entry(ref))[0]


def arguments(function):
    """Small floats, on which a solver takes few steps."""
    rng = np.random.default_rng(0)
    for number in itertools.count():
        try:
            args = inputs.Attempt(function, rng, number).arguments()
        except inputs.Unsuitable:
            continue
        floats = unravel(rng.uniform(-0.2, 0.3, ravel(args).size), args)
        args = [
            np.asarray(new, old.dtype)[()] if is_float(old) else new
            for new, old in zip(floats, args)
        ]
        if outcome(function, args) is not None:
            return args


def stopping(owner, binding):
    for span, target in DB.checked(owner).references.items():
        if target is binding and span != binding.span:
            yield Edit(DB.place(owner, span), f"stop_gradient({binding.name})")


def zeroing(step, name):
    each = next((each for each in step.sets if each.name == f"d_{name}"), step.sets[-1])
    reset = f"\n{'let ' * (not each.mutable)}{each.name} = zeros_like({each.name})"
    return Edit(Span(step.end, step.end), reset)


def check_values(gradient):
    if "# tangent" in gradient.text:
        return  # `stop_gradient` would cut a Hessian's tangents too
    whole = compiled(gradient.ref)
    args = arguments(whole)
    lets = [each for each in gradient.variables if each[1].kind == "let"]
    for _, binding, adjoint in lets:
        if not adjoint.lines or adjoint.passed_from:
            continue
        # Several variables may hold one value, such as what a call returns.
        cuts = [edit for o, b, a in lets if a == adjoint for edit in stopping(o, b)]
        steps = filter(None, map(gradient.steps.get, adjoint.lines))
        zeros = {zeroing(step, binding.name) for step in steps}
        wanted = outcome(compiled(gradient.ref, cuts), args)
        found = outcome(compiled(Ref(gradient.path, gradient.ref.name), zeros), args)
        for one, other in zip(found, wanted, strict=True):
            np.testing.assert_allclose(one, other, 1e-4, 1e-6, err_msg=binding.name)


@every_example
def test_zeroing_the_lines_is_the_same_as_stopping_the_gradient_at_the_variable(path):
    with_big_stack(lambda: [check_values(each) for each in gradients(path)])


@pytest.mark.parametrize(
    ("example", "where", "expected"),
    [
        ("mlp", "logits(‸net, x), labels)", ["d_net_output_w", "d_net_hidden_w"]),
        ("mlp", "relu(‸dense(", ["dense_backward"]),
        ("attention", "let ‸weights", ["let d_weights ="]),
        ("attention", "‸attend(block, layer_norm", ["let d_weights ="]),
        ("convnet", "reshape(‸pooled", ["let d_pooled ="]),
        ("convnet", "logits(net, ‸pixels)), labels", []),
        ("lstm", "‸forget .* c", ["let d_forget ="]),
    ],
)
def test_reveal_adjoint_in_a_model(example, where, expected):
    def revealed():
        path = str(EXAMPLES / f"{example}.esq")
        offset = DB.text(path).index(where.replace("‸", "")) + where.index("‸")
        view, lines = views.reveal_adjoint(DB, (path,), cursor_at(DB, path, offset)) or (None, ())
        return [views.render(DB, view).text.split("\n")[line] for line in lines]

    lines = with_big_stack(revealed)
    assert bool(lines) == bool(expected)
    assert all(part in line for part, line in zip(expected, lines[: len(expected)], strict=True))
