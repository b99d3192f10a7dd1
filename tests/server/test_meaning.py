"""On random programs, no quick fix, rename or expansion changes what is computed."""

import os
import random
import re

import numpy as np

from esque import pipeline
from esque.base.stack import with_big_stack
from esque.frontend.resolve.targets import Binding, Item, Member
from esque.frontend.types import Ref
from esque.ir.data import dtype_of
from esque.ir.values import shape_of
from esque.semantics import Semantics
from esque.semantics.refactor import Refused
from esque.semantics.refactor.expand import expand
from esque.semantics.refactor.rename import rename
from esque.semantics.references import Mention, Subject
from esque_syntax import ast
from esque_syntax.diagnostics import Edit, apply_edits
from fuzz.samples import files, sample
from support.round_trip import outcome

# Set this to try more programs.
COUNT = int(os.environ.get("EDITED_PROGRAMS", "6"))
DB = Semantics()
MAIN = DB.normal("/project/main.esq")


def load(texts):
    for path, text in texts.items():
        DB.set_text(path, text)
    return [found for found in DB.program_diagnostics(MAIN) if found.is_error]


def programs(ending="", wanted=lambda _: True):
    """Short ones, which are quick to check again and again."""
    drawn = (each._replace(ending=ending) for each in map(sample, range(100 * COUNT)))
    short = (each.text("f64") for each in drawn if wanted(each) and len(each.marked) < 1500)
    for _, text in zip(range(COUNT), short):
        texts = {DB.normal(f"/project/{name}"): part for name, part in files(text).items()}
        assert load(texts) == []
        yield texts


def value(name):
    (function,) = pipeline.differentiated(DB, pipeline.Entry(Ref(MAIN, name)))
    rng, known = np.random.default_rng(0), dict(zip(function.params[: function.size_count], (3, 4)))
    for param in function.params[function.size_count :]:
        shape = [dim.evaluate(known) for dim in shape_of(param.type)]
        known[param] = rng.uniform(0.2, 1.9, shape).astype(dtype_of(param.type))[()]
    return outcome(function, list(known.values()))


def assert_same(found, expected, texts):
    assert (found is None) == (expected is None), texts[MAIN]
    for got, wanted in zip(found or (), expected or (), strict=True):
        np.testing.assert_allclose(got, wanted, 1e-7, 1e-9, err_msg=texts[MAIN])


def on_big_stack(test):
    return lambda: with_big_stack(test)


def foreign(node, text):
    """An edit that spells a node as another language would."""
    match node:
        case ast.Op(text=".*" | ".+" | "./" | "&&"):
            return "and" if node.text == "&&" else node.text[1:]
        case ast.Reduce(op=ast.Op(text="+/" | "*/" as op, options=None), operand=operand):
            return f"({operand.span.of(text)}).{'sum' if op == '+/' else 'prod'}(-1)"
        case ast.Call(callee=ast.Name(text="pow"), args=[a, b]):
            return f"(({a.span.of(text)}) ** ({b.span.of(text)}))"
        case ast.Call(callee=ast.Name(text="sum" | "mean" | "tanh" | "sin" as name), args=[x]):
            return f"({x.span.of(text)}).{name}()"
        case ast.Call(callee=ast.Name(text="max" | "min" as name), args=[a, b]):
            return f"({a.span.of(text)}).{name}imum({b.span.of(text)})"
    return None


@on_big_stack
def test_quick_fixes_undo_habits_from_other_languages():
    rng, mended = random.Random(0), 0
    for texts in programs():
        expected, declaration = value("f"), DB.declaration(Ref(MAIN, "f"))
        spelt = (
            (n, foreign(n, declaration.parsed.text)) for n in ast.walk(declaration.parsed.node)
        )
        idioms = [Edit(declaration.place(node.span), new) for node, new in spelt if new]
        for idiom in rng.sample(idioms, min(4, len(idioms))):
            changed = {**texts, MAIN: apply_edits(texts[MAIN], [idiom])}
            errors = load(changed)
            if errors and errors[0].fixes:
                changed[MAIN] = apply_edits(changed[MAIN], errors[0].fixes[0].edits)
                assert load(changed) == [], changed[MAIN]
                assert_same(value("f"), expected, changed)
                mended += 1
    assert mended >= COUNT


@on_big_stack
def test_a_rename_is_refused_or_changes_nothing():
    rng, accepted, refused = random.Random(0), 0, 0
    for texts in programs():
        expected, declaration = value("f"), DB.declaration(Ref(MAIN, "f"))
        references = DB.checked(declaration.ref).references.items()
        named = [
            Subject(Mention(declaration, span), target)
            for span, target in references
            if isinstance(target, Binding | Item | Member)
            and span.of(declaration.parsed.text) != "f"
        ]
        # Names that are in use are the ones that could capture, or be captured.
        words = re.findall(r"\b[A-Za-z]\w*", declaration.parsed.text)
        for subject in rng.choices(named, k=5):
            load(texts)
            target = DB.checked(declaration.ref).references[subject.mention.span]
            subject = Subject(
                subject.mention._replace(declaration=DB.declaration(declaration.ref)), target
            )
            try:
                edits = rename(DB, subject, rng.choice([rng.choice(words), "fresh"]), list(texts))
            except Refused:
                refused += 1
                continue
            changed = {path: apply_edits(text, edits.get(path, ())) for path, text in texts.items()}
            assert load(changed) == [], changed[MAIN]
            assert_same(value("f"), expected, changed)
            accepted += 1
    assert accepted >= COUNT and refused


def second_derivative():
    node, text = (parsed := DB.declaration(Ref(MAIN, "gradient")).parsed).node, parsed.text
    header = text[node.name.span.end : node.result.span.start]
    generics = "[N, M]" if node.generics else ""
    names = ", ".join(param.name.text for param in node.params)
    return f"@grad(s) fn second{header}f64 = sum(gradient{generics}({names}))\n"


@on_big_stack
def test_the_source_of_a_gradient_has_its_value_and_its_derivative():
    for texts in programs(wanted=lambda each: each.is_differentiable):
        texts[MAIN] += second_derivative()
        assert load(texts) == []
        expected = value("gradient"), value("second")
        texts[MAIN] = apply_edits(texts[MAIN], [expand(DB, Ref(MAIN, "gradient"))])
        assert load(texts) == []
        assert_same(value("gradient"), expected[0], texts)
        assert_same(value("second"), expected[1], texts)
