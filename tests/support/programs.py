"""Test programs: esque files that carry their expected results, one case to a comment line.

    #> f([1, 2], 3) == [4.0, exp(1)]
    #> dot[f64]([1], [2]) == 2
    #> main() == 0 prints "1\\n2\\n"
    #> f(0) fails "division" at +1

Both sides are Python, with `math`'s names, `np`, `true` and `false`. Structs and variants are
written `Dense([[1]], [2])` and `Nil()`. Generics may be given by position; otherwise sizes come
from the arguments, and types are `f32` (`i32` for an `Integer`). `at` counts lines from the case.
"""

import ast
import io
import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from esque import pipeline
from esque.base.scalars import F32, I32, SCALARS, Scalar
from esque.base.stack import with_big_stack
from esque.errors import RunError
from esque.frontend.database import Database
from esque.frontend.types import Ref, TypeParam
from esque.ir import interpret
from esque.ir.data import EnumValue, dtype_of
from esque.ir.layout import Records, Struct, Tuple, leaves, stacked, substitute_layout
from esque.ir.values import Enum, Tensor, sizes
from esque_syntax.caching import cached_property

_STRING = r'"(?:\\.|[^"\\])*"'
_CASE = re.compile(
    rf"\s*#> (?P<call>.*?)(?: prints (?P<prints>{_STRING}))?"
    rf"(?: fails (?P<fails>{_STRING})(?: at (?P<at>[+-]\d+))?)?\s*"
)
# By a float's width: relative, then absolute.
_TOLERANCES = {32: (1e-5, 1e-6), 64: (1e-10, 1e-12)}


class Record(NamedTuple):
    """A struct or a variant."""

    name: str
    fields: tuple


def _evaluate(node):
    names = {**vars(math), **SCALARS, "np": np, "true": True, "false": False}
    for name in (part.id for part in ast.walk(node) if isinstance(part, ast.Name)):
        if name[0].isupper():
            names[name] = lambda *fields, name=name: Record(name, fields)
    return eval(compile(ast.Expression(node), "<case>", "eval"), names)


class Case:
    def __init__(self, text, line):
        self.text, self.line = text.strip(), line
        parts = _CASE.fullmatch(text)
        self.prints = ast.literal_eval(parts["prints"] or '""')
        self.fails = parts["fails"] and ast.literal_eval(parts["fails"])
        self.fails_at = parts["at"] and line + int(parts["at"])
        call = ast.parse(parts["call"], mode="eval").body
        self.has_result = isinstance(call, ast.Compare)
        assert self.has_result or parts["prints"] or self.fails, f"{self.text} expects nothing"
        if self.has_result:
            call, self.result = call.left, _evaluate(call.comparators[0])
        self.args = [_evaluate(arg) for arg in call.args]
        callee, given = call.func, ()
        if isinstance(callee, ast.Subscript):
            callee, given = callee.value, _evaluate(callee.slice)
        self.name = callee.id
        self.generics = given if isinstance(given, tuple) else (given,)


class Program:
    """A checked source file. With `text`, the file need not exist."""

    def __init__(self, path="<test>", text=None):
        self.db = Database()
        self.path = self.db.normal(str(path))
        if text is not None:
            self.db.set_text(self.path, text)
        self.text = Path(path).read_text("utf-8") if text is None else text
        found = with_big_stack(self.db.program_diagnostics, self.path)
        errors = [self._describe(d) for d in found if d.severity == "error"]
        assert not errors, "\n".join(errors)

    def _describe(self, diagnostic):
        line, column = self.db.source(diagnostic.file).position(diagnostic.span.start)
        return f"{diagnostic.file}:{line + 1}:{column + 1}: {diagnostic.message}"

    @cached_property
    def cases(self):
        lines = enumerate(re.split(r"\r\n?|\n", self.text), 1)
        return [Case(text, line) for line, text in lines if text.lstrip().startswith("#>")]

    def entry(self, name, given=()):
        ref = Ref(self.path, name)
        generics = with_big_stack(self.db.signature, ref).generics
        chosen = dict(zip(generics, given))
        types = [
            chosen.get(g, I32 if g.bound == "Integer" else F32)
            for g in generics
            if isinstance(g, TypeParam)
        ]
        return pipeline.Entry(ref, tuple(types))

    def lowered(self, name):
        return with_big_stack(pipeline.lowered, self.db, self.entry(name))[0]

    def check_interpreted(self):
        def prepare(function):
            def run(args):
                stream = io.StringIO()
                return *_attempt(interpret.run, function, args, stream=stream), stream.getvalue()

            return run

        self._check(lambda *entries: pipeline.differentiated(self.db, *entries), prepare)

    def check_native(self, capfd):
        from esque.passes import Options
        from esque.runtime import jit

        def prepare(function):
            native = with_big_stack(jit.load, function)
            return lambda args: (*_attempt(native.call, args), capfd.readouterr().out)

        self._check(lambda *entries: pipeline.optimized(self.db, Options(), *entries), prepare)

    def _check(self, build, prepare):
        wanted = [self.entry(case.name, case.generics) for case in self.cases]
        entries = list(dict.fromkeys(wanted))
        functions = dict(zip(entries, with_big_stack(build, *entries)))
        runners = {entry: prepare(function) for entry, function in functions.items()}
        failures = []
        for case, entry in zip(self.cases, wanted):
            function = functions[entry]
            shapes = [g for g in case.generics if isinstance(g, int)]
            outcome = runners[entry](flat_arguments(function, case.args, shapes))
            if fault := self._fault(case, function, *outcome):
                failures.append(f"{self.path}:{case.line}: {case.text}\n    {fault}")
        assert not failures, "\n" + "\n".join(failures)

    def _fault(self, case, function, results, error, output):
        if case.fails and not error:
            return f"returned {results}"
        if error and not (case.fails and case.fails in error.message):
            return f"failed with {error}"
        if case.fails_at and (error.file, error.line) != (self.path, case.fails_at):
            return f"failed elsewhere: {error}"
        if output != case.prints:
            return f"printed {output!r}"
        if case.has_result:
            found = from_flat(function.signature.result, iter(results))
            return None if _agrees(found, case.result) else f"returned {found}"
        return None


def _attempt(call, *args, **options):
    try:
        return call(*args, **options), None
    except RunError as error:
        return None, error


def flat_arguments(function, args, shapes=()):
    """Python values as the arguments of an entry, after its shape parameters."""
    known = dict(zip(function.params, shapes))
    facts = []
    pairs = zip(function.signature.params, args, strict=True)
    flat = [leaf for (_, layout), arg in pairs for leaf in _to_flat(layout, arg, facts)]
    known.update(zip(function.params[function.size_count :], flat))
    _solve(facts, known)
    # Inner sizes that an empty list does not show are now known.
    for k, param in enumerate(function.params[function.size_count :]):
        if isinstance(param.type, Tensor):
            flat[k] = flat[k].reshape([dim.evaluate(known) for dim in param.type.shape])
    return [known.get(param, 0) for param in function.params[: function.size_count]] + flat


def _solve(facts, known):
    """Finds each size that some (dimension, value) leaves as its only unknown, by trying values."""
    for _ in range(3):
        for dim, value in facts:
            unknown = [var for var in dim.symbols() if var not in known]
            if len(unknown) == 1:
                tries = (value, *range(4 * value + 16))
                fits = (n for n in tries if dim.evaluate({**known, unknown[0]: n}) == value)
                known[unknown[0]] = next(fits)


def _parts(layout):
    return layout.items if isinstance(layout, Tuple) else [item for _, item in layout.fields()]


def _to_flat(layout, value, facts):
    if isinstance(layout, Scalar):
        return [value if layout.kind == "string" else dtype_of(layout).type(value)]
    if isinstance(layout, Tuple | Struct):
        pairs = zip(_parts(layout), getattr(value, "fields", value), strict=True)
        return [leaf for item, part in pairs for leaf in _to_flat(item, part, facts)]
    if isinstance(layout, Enum):
        (variant,) = [v for v in layout.definition.variants if v.name == value.name]
        by, inner, own = dict(zip(variant.enum.sizes, sizes(layout.sizes))), [], {}
        contents = _to_flat(substitute_layout(Tuple(variant.fields), by), value.fields, inner)
        _solve([fact for fact in inner if set(fact[0].symbols()) <= set(variant.sizes)], own)
        facts += [fact for fact in inner if not set(fact[0].symbols()) & set(variant.sizes)]
        return [EnumValue(variant.tag, [np.int64(own[var]) for var in variant.sizes] + contents)]
    if isinstance(layout, Tensor) and isinstance(layout.element, Scalar):
        array = np.array(value, dtype_of(layout))
        facts += zip(layout.shape, array.shape)
        return [array]
    facts.append((layout.shape[0], len(value)))
    rows = [_to_flat(stacked(layout.element, layout.shape[1:]), row, facts) for row in value]
    return [np.array([row[k] for row in rows], dtype_of(t)) for k, t in enumerate(leaves(layout))]


def from_flat(layout, flat):
    """The next value of a layout in an iterator of flat values. Scalars keep their NumPy type."""
    if isinstance(layout, Scalar):
        return next(flat) if layout.kind == "string" else dtype_of(layout).type(next(flat))
    if isinstance(layout, Tuple | Struct):
        parts = tuple([from_flat(item, flat) for item in _parts(layout)])
        return parts if isinstance(layout, Tuple) else Record(layout.definition.name, parts)
    if isinstance(layout, Enum):
        value = next(flat)
        variant = layout.definition.variants[value.tag]
        contents = iter(value.contents[len(variant.sizes) :])
        return Record(variant.name, from_flat(Tuple(variant.fields), contents))
    assert isinstance(layout, Tensor | Records)
    arrays, row = [next(flat) for _ in leaves(layout)], stacked(layout.element, layout.shape[1:])
    return [from_flat(row, iter(parts)) for parts in zip(*arrays)]


def _agrees(found, expected):
    if isinstance(found, list | tuple):
        kinds = (list, np.ndarray, range) if isinstance(found, list) else type(found)
        same = isinstance(expected, kinds) and len(found) == len(expected)
        return same and all(map(_agrees, found, expected))
    if isinstance(expected, list | tuple):
        return False
    if isinstance(found, np.floating):
        relative, absolute = _TOLERANCES[found.itemsize * 8]
        return bool(np.isclose(float(found), expected, relative, absolute, equal_nan=True))
    return (found if isinstance(found, str) else found.item()) == expected
