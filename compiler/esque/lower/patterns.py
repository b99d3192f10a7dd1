"""Patterns and `match`."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from itertools import islice

from esque.base.scalars import BOOL, I32, Scalar
from esque.frontend.types import tree
from esque.ir.control import Assert, Match
from esque.ir.layout import Variant
from esque.ir.ops import Unpack
from esque.ir.values import Atom, Enum, Var, const
from esque.lower.frame import Frame, lowers
from esque.lower.values import Value, items, single, variant_fields
from esque_syntax.ast import walk

# A catch-all arm of at most this many nodes is repeated for each variant that it covers.
_SMALL_ARM = 8
# A `Match` has a block for every variant, so it tests for one only among so few.
_FEW_VARIANTS = 8


def bind(f: Frame, pattern: tree.Pattern, value: Value, mutable: bool = False) -> None:
    """Binds a pattern's names. It is a run-time error if `value` does not fit."""
    if any(isinstance(part, tree.Literal) for part in walk(pattern)):
        fits = _test(f, [pattern], [value])
        f.emit(Assert(("the value does not fit the pattern",)), [fits or const(True, BOOL)])
    _bind(f, pattern, value, mutable)


def _bind(f: Frame, pattern: tree.Pattern, value: Value, mutable: bool = False) -> None:
    if isinstance(pattern, tree.Bind):
        f.bind(pattern.symbol, pattern.type, value, mutable)
    elif isinstance(pattern, tree.TuplePattern):
        for item, part in zip(pattern.items, items(value)):
            _bind(f, item, part, mutable)
    elif isinstance(pattern, tree.VariantPattern):
        variant = _variants(value)[pattern.variant]
        contents = f.emit(Unpack(variant), [single(value)])
        for item, part in zip(pattern.items, _open(f, pattern, variant, contents)):
            _bind(f, item, part, mutable)


def _variants(value: Value) -> list[Variant]:
    type = single(value).type
    assert isinstance(type, Enum)
    return type.definition.variants


def _open(
    f: Frame, pattern: tree.VariantPattern, variant: Variant, contents: Sequence[Var]
) -> tuple[Value, ...]:
    """Binds a variant's own sizes, and returns its fields."""
    for symbol, var in zip(pattern.sizes, contents):
        f.values[symbol] = var
        var.name = symbol.name if symbol.name.isidentifier() and symbol.name != "_" else var.name
    return variant_fields(variant, contents)


def _is_total(pattern: tree.Pattern) -> bool:
    return not any(isinstance(p, tree.Literal | tree.VariantPattern) for p in walk(pattern))


def _test(f: Frame, patterns: Iterable[tree.Pattern], values: Iterable[Value]) -> Atom | None:
    """Whether each value fits its pattern, or None if it must."""
    tests = [test for pair in zip(patterns, values) if (test := _test_one(f, *pair))]
    return functools.reduce(lambda a, b: f.apply("bit_and", a, b), tests) if tests else None


def _test_one(f: Frame, pattern: tree.Pattern, value: Value) -> Atom | None:
    if isinstance(pattern, tree.TuplePattern):
        return _test(f, pattern.items, items(value))
    if isinstance(pattern, tree.Literal):
        if isinstance(pattern.value, bool):
            return single(value) if pattern.value else f.apply("not", single(value))
        return f.apply("eq", single(value), f.atom(pattern))
    if not isinstance(pattern, tree.VariantPattern):
        return None
    wanted = _variants(value)[pattern.variant]
    if len(wanted.enum.variants) > _FEW_VARIANTS:
        return _test_by_number(f, pattern, wanted, single(value))

    def arm(variant: Variant, contents: Sequence[Var]) -> list[Atom]:
        if variant is not wanted:
            return [const(False, BOOL)]
        return [_test(f, pattern.items, variant_fields(variant, contents)) or const(True, BOOL)]

    return f.match(single(value), arm)[0]


def _test_by_number(f: Frame, pattern: tree.VariantPattern, wanted: Variant, value: Atom) -> Atom:
    # Not inlined, or LLVM would thread each test through every variant.
    tag = f.unit.walk_enum(f, "variant_of", value, (I32,), lambda v, _: [const(v.tag, I32)], False)
    is_wanted = f.apply("eq", *tag, wanted.tag)
    if all(map(_is_total, pattern.items)):
        return is_wanted

    def fields_fit() -> list[Atom]:
        fields = variant_fields(wanted, f.emit(Unpack(wanted), [value]))
        return [_test(f, pattern.items, fields) or const(True, BOOL)]

    return f.branch(is_wanted, fields_fit, lambda: [const(False, BOOL)])[0]


@lowers(tree.Match)
def match(f: Frame, node: tree.Match) -> Value:
    subject = f.lower(node.subject)
    type = None if isinstance(subject, tuple) else subject.type
    if not isinstance(type, Enum) or (groups := _by_variant(node.arms, type)) is None:
        return _first_fit(f, node.arms, subject, lambda pattern: ([pattern], [subject]))

    def build(variant: Variant, arms: list[tree.MatchArm], *contents: Var) -> Value:
        def parts(pattern: tree.Pattern) -> tuple[Sequence[tree.Pattern], Sequence[Value]]:
            if isinstance(pattern, tree.VariantPattern):
                return pattern.items, _open(f, pattern, variant, contents)
            return [pattern], [subject]

        return _first_fit(f, arms, subject, parts)

    pairs = zip(type.definition.variants, groups)
    blocks = [(v.bind(type), functools.partial(build, v, arms)) for v, arms in pairs]
    return f.fork(Match(), single(subject), blocks)


def _by_variant(arms: Sequence[tree.MatchArm], type: Enum) -> list[list[tree.MatchArm]] | None:
    """The arms to try for each variant, unless that would repeat more than a little code."""
    room = 2 * (len(arms) + _FEW_VARIANTS)
    if len(type.definition.variants) > room:
        return None
    groups: list[list[tree.MatchArm]] = [[] for _ in type.definition.variants]
    undecided = set(range(len(groups)))
    for arm in arms:
        pattern = arm.pattern
        if isinstance(pattern, tree.VariantPattern):
            reached, total = undecided & {pattern.variant}, all(map(_is_total, pattern.items))
        else:
            reached, total = set(undecided), True
        room -= len(reached)
        if room < 0 or (len(reached) > 1 and any(islice(walk(arm), _SMALL_ARM, None))):
            return None
        for k in reached:
            groups[k].append(arm)
        if total and not arm.guard:
            undecided -= reached
    return groups


def _first_fit(
    f: Frame,
    arms: Sequence[tree.MatchArm],
    subject: Value,
    parts: Callable[[tree.Pattern], tuple[Sequence[tree.Pattern], Sequence[Value]]],
) -> Value:
    """Tries `arms` in turn. `parts` says what is left of a pattern to match, and against what."""
    shown = [] if isinstance(subject, tuple) or not isinstance(subject.type, Scalar) else [subject]

    def from_arm(k: int) -> Value:
        if k == len(arms):
            raise f.fail(["no arm matches ", ""] if shown else ["no arm matches the value"], *shown)
        arm = arms[k]
        patterns, values = parts(arm.pattern)

        def bound(node: tree.Expr) -> Value:
            for pattern, value in zip(patterns, values):
                _bind(f, pattern, value)
            return f.lower(node)

        # A `match` on a bool is exhaustive, so its last arm needs no test.
        is_last_bool = k == len(arms) - 1 and [atom.type for atom in shown] == [BOOL]
        test = None if is_last_bool else _test(f, patterns, values)
        if guard := arm.guard:
            no = const(False, BOOL)
            passes = f.choose(test, lambda: bound(guard), lambda: no) if test else bound(guard)
            test = single(passes)
        if test is None:
            return bound(arm.body)
        return f.choose(test, lambda: bound(arm.body), lambda: from_arm(k + 1))

    return from_arm(0)
