"""Splices a printed gradient, which is a file of its own, into the file that declares it.

It uses the program's types, functions and constants in place of its copies, and keeps the
declaration's own header and comments.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING

from esque.base.graphs import reachable
from esque.base.numbering import Numbering
from esque.frontend import types
from esque.frontend.context.results import Checked
from esque.frontend.infer.signatures.attributes import DERIVATIVES
from esque.frontend.inputs.declarations import stacked_gradients
from esque.frontend.inputs.sources import Declaration, is_prelude
from esque.frontend.resolve.targets import Item, Member, Module, Target
from esque.frontend.types import Named, Ref, Signature, Struct, Symbol, Tuple, Type, TypeParam, show
from esque.semantics.database import Semantics
from esque.semantics.describe import is_from_library
from esque.semantics.functions import functions_of, needed, takes_function
from esque.semantics.refactor import Refused
from esque.semantics.refactor.constants import Copy
from esque_syntax import ast
from esque_syntax.caching import cached_property
from esque_syntax.diagnostics import Edit, apply_edits
from esque_syntax.lexer import tokenize
from esque_syntax.rewriting import rewrite
from esque_syntax.source import Span

if TYPE_CHECKING:
    from esque.ir.nodes import Function

_PRINTED = "<gradient>"
_LINE_NOTE = re.compile(r"(?<=\S) +# (?:tangent of )?(?:[^\"\n]+ )?line \d+(?:, forward)?$", re.M)


def spelling(db: Semantics, home: Ref, ref: Ref) -> str:
    """How the body of `home` can name a declaration, if it can."""

    def imported(way: tuple[str, str]) -> Iterator[tuple[str, str]]:
        names = db.names(way[1]).items()
        return ((f"{way[0]}{n}.", m.path) for n, m in names if isinstance(m, Module))

    signature = db.signature(home)
    hidden = {*(p.name for p in signature.params), *(g.name for g in signature.generics)}
    if is_prelude(ref.module):
        head = db.declaration(ref).parsed.head
        name = (head and head.overloads) or ref.name
        return "" if name[0] == "_" else "std." * (name in db.names(home.module)) + name
    found = db.names(ref.module).get(ref.name)
    if isinstance(found, Item) and found.kind != "const":
        hidden = set()  # calls and types see past variables
    ways = (way for way, module in reachable([("", home.module)], imported) if module == ref.module)
    spelt = (way + ref.name for way in ways)
    return next((name for name in spelt if name.partition(".")[0] not in hidden), "")


class Splice:
    """Prints the gradient of `copy`. Unless it `reuses_all`, functions without rules are copied."""

    def __init__(
        self, db: Semantics, copy: Copy, function: Ref, taken: set[str], reuses_all: bool
    ) -> None:
        from esque import pipeline
        from esque.unparse import unparse

        self.db, (self.program, self.constants), self.function = db, copy, function
        self.needed, self._spelling = needed(db, function), partial(spelling, db, function)
        self.reuses_all = reuses_all
        (entry,) = pipeline.differentiated(self.program, pipeline.Entry(function))
        names = db.names(function.module).items()
        values = [n for n, found in names if getattr(found, "kind", "") != "function"]
        unparsed = unparse(entry, is_declared=self._is_reusable, avoided=values)
        self.originals = {name: _ref_of(f) for name, f in unparsed.declared.items()}
        self.printed = Semantics()
        self.printed.set_text(_PRINTED, _LINE_NOTE.sub("", unparsed.text))
        # A call of itself gives generics in the order of the printed header.
        gives_generics = function.name in self._given_generics
        self.wraps = gives_generics or _has_named_sizes(db.signature(function))
        self.names: dict[str, str] = {}  # of what is printed, as this file spells them
        self.copied = list(reachable([function.name], self._uses))
        for name in self.copied:
            if name == function.name and not self.wraps:
                self.names[name] = name
            else:
                self.names[name] = Numbering().distinct(name, taken)
                taken.add(self.names[name])

    def declarations(self) -> Iterator[str]:
        """The function comes first, to stay under its documentation."""
        if self.wraps:
            copy = self.printed.signature(Ref(_PRINTED, self.function.name))
            body = self._call(self.names[copy.ref.name], self.db.signature(self.function), copy)
            yield _with_body(self.db, self.function, body)
        printed = self.printed.declarations(_PRINTED)
        for declaration in sorted(printed, key=lambda each: each.ref.name != self.function.name):
            name, node = declaration.ref.name, declaration.parsed.node
            if name not in self.copied:
                continue
            if isinstance(node, ast.Function) and name in self.originals:
                yield self._adapter(declaration, node)
            elif isinstance(node, ast.Function) and name == self.function.name and not self.wraps:
                yield _with_body(
                    self.db, self.function, self._respelt(declaration, node.body), node
                )
            else:
                yield self._respelt(declaration, node)

    # What the program has already

    def _is_reusable(self, function: Function) -> bool:
        """Whether a call of the original would choose this very instance of it."""
        ref = _ref_of(function)
        if ref in self.constants:
            return True
        if function.signature is None or ref == self.function or not self.program.is_function(ref):
            return False
        signature, has_rules = self.program.signature(ref), any(self.db.rules(ref))
        given = set(types.parts(Tuple(tuple(param.type for param in signature.params))))
        sizes = [generic for generic in signature.generics if isinstance(generic, Symbol)]
        is_reusable = (
            function.size_count == len(sizes)
            and all(g in given for g in signature.generics if isinstance(g, TypeParam))
            and not (takes_function(signature) or any(param.by_ref for param in signature.params))
            and bool(self._spelling(ref))
        )
        if not is_reusable and has_rules and not is_prelude(ref.module):
            raise Refused(f"the gradient cannot call `{ref.name}`, and a copy would lack its rule")
        return is_reusable and (has_rules or self.reuses_all)

    def _existing(self, name: str) -> str:
        """The program's own spelling of something printed, unless it needs a copy or an adapter."""
        if (ref := self.originals.get(name)) is None:
            return self._spelling(ref) if (ref := self._own_type(name)) else ""
        if ref in self.constants:
            return self.constants[ref].spelling
        own, copy = self.db.signature(ref), self.printed.signature(Ref(_PRINTED, name))
        is_alike = [g.name for g in own.generics] == [g.name for g in copy.generics]
        if _has_named_sizes(own) or not (is_alike or name not in self._given_generics):
            return ""
        return self._spelling(ref)

    def _own_type(self, name: str) -> Ref | None:
        """The struct or enum of the program that a printed one is a copy of."""
        if isinstance(self.printed.declaration(Ref(_PRINTED, name)).parsed.node, ast.Function):
            return None
        named = (ref for ref in self.needed if ref.name == name)
        nodes = ((ref, self.db.declaration(ref).parsed.node) for ref in named)
        return next((ref for ref, node in nodes if isinstance(node, ast.Struct | ast.Enum)), None)

    @cached_property
    def _given_generics(self) -> set[str]:
        """The functions that are somewhere called with arguments in brackets."""
        roots = (each.parsed.node for each in self.printed.declarations(_PRINTED))
        callees = (n.callee for r in roots if r for n in ast.walk(r) if isinstance(n, ast.Call))
        bases = (callee.base for callee in callees if isinstance(callee, ast.Index))
        return {base.text for base in bases if isinstance(base, ast.Name)}

    def _mentions(self, name: str) -> Iterator[str]:
        ref = Ref(_PRINTED, name)
        node = self.printed.declaration(ref).parsed.node
        assert node is not None
        # An adapter keeps only the copy's header.
        end = node.signature.end if isinstance(node, ast.Function) else node.span.end
        for span, target in self.printed.checked(ref).references.items():
            if isinstance(target, Item | Member) and span != node.name.span:
                used = target.ref if isinstance(target, Item) else target.owner
                if used.module == _PRINTED and (name not in self.originals or span.end <= end):
                    yield used.name

    def _uses(self, name: str) -> Iterator[str]:
        for used in self._mentions(name):
            if used not in self.names and (existing := self._existing(used)):
                self.names[used] = existing
            elif used not in self.names:
                yield used

    # Writing

    def _respelt(self, declaration: Declaration, part: ast.Node | None) -> str:
        text, node, edits = declaration.parsed.text, declaration.parsed.node, list[Edit]()
        assert part is not None and node is not None
        calls = {n.span.start: n.span for n in ast.walk(part) if isinstance(n, ast.Call)}
        facts = self.printed.checked(declaration.ref)
        for span, target in facts.references.items():
            is_declared = isinstance(node, ast.Enum) and isinstance(target, Member)
            is_qualified = text[span.start - 1 : span.start] == "." and text[span.start - 2] != "."
            if is_declared or is_qualified or not part.span.touches(span.start):
                continue
            original = self.originals.get(target.ref.name) if isinstance(target, Item) else None
            if original and original in self.constants:
                call = calls[span.start]
                value = self.constants[original].at(show(facts.types[call]))
                edits += rewrite(text, node, call, [value])
            elif new := self._new_name(span.of(text), target):
                edits.append(Edit(span, new))
        for span, type in self._field_conversions(facts, part):
            closer = Edit(Span(span.end, span.end), f" as {self._type(type)})")
            edits += [Edit(Span(span.start, span.start), "("), closer]
        return _written(self.printed, declaration, part.span, edits)

    def _field_conversions(self, facts: Checked, part: ast.Node) -> Iterator[tuple[Span, Type]]:
        """Where a field with a named size is read or given, innermost first."""
        for node in reversed(list(ast.walk(part))):
            if isinstance(node, ast.Field) and self._named_field(facts, node.name):
                yield node.span, facts.types[node.span]
            for arg in node.args if isinstance(node, ast.Call) else ():
                if arg.label and (found := self._named_field(facts, arg.label)):
                    (struct, type), made = found, facts.types[node.span]
                    assert isinstance(made, Named)
                    arguments = dict(zip(struct.generics, made.args))
                    yield arg.value.span, types.substitute(type, arguments)

    def _named_field(self, facts: Checked, name: ast.Name) -> tuple[Struct, Type] | None:
        member = facts.references.get(name.span)
        ref = self._own_type(member.owner.name) if isinstance(member, Member) else None
        if not ref or not isinstance(struct := self.db.definition(ref), Struct):
            return None
        type = struct.fields[struct.names.index(name.text)]
        return (struct, type) if _has_named_size(type) else None

    def _new_name(self, name: str, target: Target) -> str:
        if is_from_library(target):
            return f"std.{name}" if name in self.db.names(self.function.module) else ""
        if isinstance(target, Member) and target.kind == "variant":
            return f"{self.names[target.owner.name]}.{name}"
        return self.names[name] if isinstance(target, Item) else ""

    def _adapter(self, declaration: Declaration, node: ast.Function) -> str:
        """A copy's header over a call of the original, which keeps its rules."""
        original = self.db.signature(self.originals[node.name.text])
        copy = self.printed.signature(declaration.ref)
        body = self._call(self._spelling(original.ref), copy, original)
        return f"{self._respelt(declaration, ast.Node(node.signature))} {body}"

    def _call(self, callee: str, own: Signature, theirs: Signature) -> str:
        """A body that passes its parameters on. Printed code has plain numbers for named sizes."""
        args = []
        for mine, param in zip(own.params, theirs.params):
            converts = _has_named_size(mine.type, param.type)
            args.append(mine.name + f" as {self._type(param.type)}" * converts)
        names = [generic.name for generic in theirs.generics]
        is_given = names and set(names) <= {generic.name for generic in own.generics}
        call = callee + (f"[{', '.join(names)}]" if is_given else "") + f"({', '.join(args)})"
        if _has_named_size(own.result, theirs.result):
            call += f" as {self._type(own.result)}"
        return f"{{\n    {call}\n}}"

    def _type(self, type: Type) -> str:
        """As this file spells it."""
        sizes = {size.name for size in types.symbols_in(type) if size.value is not None}
        spelt = {ref.name: self._spelling(ref) for ref in self.needed[::-1] if ref.name in sizes}
        for ref in (part.ref for part in types.parts(type) if isinstance(part, Named)):
            is_printed = ref.module == _PRINTED
            spelt[ref.name] = self.names.get(ref.name, "") if is_printed else self._spelling(ref)
        return re.sub(r"\w+", lambda word: spelt.get(word[0]) or word[0], show(type))


def _ref_of(function: Function) -> Ref:
    return Ref(function.origin.file, function.name)


def _has_named_size(*parts: Type) -> bool:
    return any(symbol.value is not None for symbol in types.symbols_in(Tuple(parts)))


def _has_named_sizes(signature: Signature) -> bool:
    return _has_named_size(signature.result, *(param.type for param in signature.params))


def _with_body(db: Semantics, function: Ref, body: str, printed: ast.Function | None = None) -> str:
    """`body` is a block of several lines. It needs the attributes of `printed`, whose it was."""
    declaration = db.declaration(function)
    node, text = declaration.parsed.node, declaration.parsed.text
    assert isinstance(node, ast.Function) and node.result
    own = [a.span.of(text) for a in node.attributes if a.name.text not in DERIVATIVES]
    needed = [a.name.text for a in printed.attributes] if printed else []
    kept = Span(node.name.span.end, node.signature.end)
    header = _written(db, declaration, kept)
    if args := stacked_gradients(node).get(function.name):
        types = {param.name.text: param.type.span.of(text) for param in node.params}
        result = ", ".join(types[arg.name.text] for arg in args)
        header = text[kept.start : node.result.span.start] + (f"({result})" if args[1:] else result)
        own, kept = [], Span(0, 0)
    above, inside = _comments(db, declaration, kept)
    if function != functions_of(declaration)[0]:
        above = inside = []
    attributes = dict.fromkeys([*own, *(f"@{name}" for name in needed)])
    keyword = "kernel" if printed and printed.is_kernel else "fn"
    body = body.replace("\n", "".join(f"\n    {comment}" for comment in inside) + "\n", 1)
    return "\n".join([*above, *attributes, f"{keyword} {function.name}{header} {body}"])


def _written(
    db: Semantics, declaration: Declaration, span: Span, edits: Iterable[Edit] = ()
) -> str:
    """Part of a declaration with its comments, after some edits."""
    start, end = declaration.place(span)
    placed = (Edit(declaration.place(at).shifted(-start), text) for at, text in edits)
    return apply_edits(db.text(declaration.ref.module)[start:end], placed)


def _comments(db: Semantics, declaration: Declaration, part: Span) -> tuple[list[str], list[str]]:
    """Those before a part of a declaration, and those after it."""
    file, (start, end) = db.text(declaration.ref.module), declaration.place(part)
    found = tokenize(declaration.span.of(file)).comments
    spans = [span.shifted(declaration.span.start) for span in found]
    above = [span.of(file) for span in spans if span.end <= start]
    return above, [span.of(file) for span in spans if span.start >= end]
