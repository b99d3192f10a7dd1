"""Renaming. It is refused unless it reaches every use, and every name still means what it did."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence

from esque.base.scalars import SCALARS
from esque.frontend.inputs.declarations import stacked_gradients
from esque.frontend.inputs.sources import Declaration, is_prelude
from esque.frontend.resolve.builtins import Builtin
from esque.frontend.resolve.targets import Binding, Item, Member, Module, Target
from esque.frontend.types import Ref
from esque.semantics.cursor import members_of
from esque.semantics.database import Semantics
from esque.semantics.describe import is_from_library
from esque.semantics.functions import derivative_attributes
from esque.semantics.refactor import Refused
from esque.semantics.references import Mention, Subject, mentions, mentions_of
from esque_syntax import ast
from esque_syntax.diagnostics import Edit
from esque_syntax.lexer import tokenize
from esque_syntax.source import Span

Edits = dict[str, list[Edit]]


def owner_of(subject: Subject) -> Ref:
    """The declaration that brings the name in."""
    target = subject.target
    if isinstance(target, Member):
        return target.owner
    return target.ref if isinstance(target, Item) else subject.home


def require_renamable(db: Semantics, subject: Subject) -> None:
    target, name, owner = subject.target, _spelling(subject.mention), owner_of(subject)
    if isinstance(target, Module):
        raise Refused(f"`{name}` is a module, which takes its name from its file")
    if isinstance(target, Builtin) or is_prelude(owner.module):
        raise Refused(f"`{name}` is part of the library")
    if (maker := db.declaration(owner).ref) != owner:
        why = f"`{name}` is named after `{maker.name}` and a parameter"
        raise Refused(f"{why}: rename one of those")


def rename(db: Semantics, subject: Subject, new: str, files: Sequence[str]) -> Edits:
    require_renamable(db, subject)
    tokens, _, mistakes = tokenize(new)
    if mistakes or [(token.kind, token.text) for token in tokens] != [("NAME", new)] or new == "_":
        raise Refused(f"`{new}` is not a valid name")
    if new == _spelling(subject.mention):
        return {}
    owner = owner_of(subject)
    renamed = {subject.target: new, **dict(_generated(db, subject, new))}
    is_local = all(isinstance(target, Binding) for target in renamed)
    files = [owner.module] if is_local else [f for f in files if owner.module in db.modules(f)]
    changes = dict.fromkeys((mention.place for mention in mentions(db, subject, files)), new)
    for target, name in renamed.items():
        _require_free(db, owner, target, name)
        _require_all_found(db, owner, target, files)
        if target != subject.target:
            changes |= {mention.place: name for mention in mentions_of(db, target, files)}
    changes |= {mention.place: text for mention, text in _tangents(subject, new)}
    edits: Edits = {}
    for place, text in sorted(changes.items()):
        edits.setdefault(place.path, []).append(Edit(place.span, text))
    _Comparison(db, files, edits, subject, new).require_same({*renamed.values()})
    return edits


def _spelling(mention: Mention) -> str:
    return mention.span.of(mention.declaration.parsed.text)


def _require_free(db: Semantics, owner: Ref, target: Target, new: str) -> None:
    """Of the names beside it. Those in other scopes are for `_Comparison` to find."""
    if isinstance(target, Member):
        if any(each.name.text == new for each in members_of(db.declaration(owner).parsed.node)):
            raise Refused(f"`{new}` is already a {target.kind} of `{owner.name}`")
        if target.kind == "field":
            return
    if isinstance(target, Binding) and target.kind not in ("shape", "type"):
        return
    if new in (*SCALARS, "unit"):
        raise Refused(f"`{new}` is a built-in type")
    declared = {*db.names(owner.module), *(d.ref.name for d in db.declarations(owner.module))}
    if new in declared and not isinstance(target, Binding):
        raise Refused(f"`{new}` is already declared in this file")


def _require_all_found(db: Semantics, owner: Ref, target: Target, files: Sequence[str]) -> None:
    """Where there are errors, a word may be a use that the checker could not follow."""
    assert isinstance(target, Binding | Item | Member)
    name = target.ref.name if isinstance(target, Item) else target.name
    is_field = isinstance(target, Member) and target.kind == "field"
    everywhere = (each for path in files for each in db.declarations(path))
    for each in [db.declaration(owner)] if isinstance(target, Binding) else everywhere:
        if name not in each.parsed.text or isinstance(each.parsed.node, ast.Import):
            continue
        tokens, known = tokenize(each.parsed.text).tokens, db.checked(each.ref).references
        is_broken = bool(db.errors(each.ref))
        for before, token in zip(["", *(token.kind for token in tokens)], tokens):
            if token.text != name or token.span in known or before == "@":
                continue
            # A value's type may be unknown because of an error in another declaration.
            is_member = is_field or (is_broken and not isinstance(target, Binding))
            if is_member if before == "." else is_broken:
                where = db.cite(*Mention(each, token.span).place)
                why = f"errors hide whether `{name}` at {where} is one; correct those first"
                raise Refused(f"not every use can be renamed: {why}")


class _Comparison:
    """Resolves the names again after the edits, and compares what each means."""

    def __init__(
        self, db: Semantics, files: Sequence[str], edits: Edits, subject: Subject, new: str
    ) -> None:
        self.db, self.files, self.edits, self.subject, self.new = db, files, edits, subject, new
        self.copy = db.edited(files, edits)

    def require_same(self, words: set[str]) -> None:
        """Only a declaration that then holds one of the new words can have changed."""
        for path in self.files:
            before, after = self.db.declarations(path), self.copy.declarations(path)
            if len(before) != len(after):
                raise Refused(f"`{self.new}` would be read as a keyword")
            for old, new in zip(before, after):
                if any(word in new.parsed.text for word in words):
                    self._compare(old, new)

    def _compare(self, old: Declaration, new: Declaration) -> None:
        had = Counter(found.code for found in self.db.errors(old.ref))
        errors = self.copy.errors(new.ref)
        fresh = Counter(found.code for found in errors) - had
        if "E0202" in fresh:
            raise Refused(f"`{self.new}` is already declared in `{old.ref.name}`")
        references = self.copy.checked(new.ref).references
        now = {new.place(span).start: target for span, target in references.items()}
        for span, target in self.db.checked(old.ref).references.items():
            mention = Mention(old, span)
            found = now.get(self._moved(*mention.place))
            if found is not None and not self._is_same(old, target, new, found):
                raise Refused(f"`{self.new}` {self._capture(mention, target, found)}")
            if found is None and not fresh and span.start < span.end:
                raise Refused(f"`{self.new}` would be misread at {self.db.cite(*mention.place)}")
        if error := next((found for found in errors if found.code in fresh), None):
            where = self.copy.cite(*Mention(new, error.span).place)
            raise Refused(f"`{self.new}` would be an error at {where}: {error.message}")

    def _moved(self, path: str, span: Span) -> int:
        earlier = (edit for edit in self.edits.get(path, ()) if edit.span.end <= span.start)
        return span.start + sum(len(text) - (end - start) for (start, end), text in earlier)

    def _is_same(self, old: Declaration, was: Target, new: Declaration, now: Target) -> bool:
        if isinstance(was, Binding) and isinstance(now, Binding):
            return self._moved(old.ref.module, old.place(was.span)) == new.place(now.span).start
        return _identity(self.db, was) == _identity(self.copy, now)

    def _capture(self, mention: Mention, was: Target, now: Target) -> str:
        home, where = mention.declaration.ref.name, self.db.cite(*mention.place)
        if isinstance(was, Binding) and was.span == mention.span:
            what = "a variant" if isinstance(now, Member) else "a constant"
            return f"would be {what} at {where}, so it would match instead of binding"
        if _spelling(mention) != self.new:
            is_local = isinstance(self.subject.target, Binding)
            if isinstance(now, Binding):
                return f"is {'already declared' if is_local else 'a local name'} in `{home}`"
            return f"would mean something else at {where}"
        if is_from_library(was):
            return f"is from the library, and `{home}` uses it"
        return f"is used at {where} already, and would be hidden"


def _identity(db: Semantics, target: Target) -> object:
    """What a top-level name stands for, by its position."""
    if not isinstance(target, Item | Member):
        return target
    ref, name = (target.ref, target.ref.name) if isinstance(target, Item) else target[1:]
    if is_prelude(ref.module):
        return target
    declaration = db.declaration(ref)
    head, node = declaration.parsed.head, declaration.parsed.node
    inside = [each.name.text for each in members_of(node)] or [*(head.members if head else ())]
    is_inner = isinstance(target, Member) or declaration.ref != ref
    position = db.declarations(ref.module).index(declaration)
    return ref.module, position, inside.index(name) if is_inner else None


def _generated(db: Semantics, subject: Subject, new: str) -> Iterator[tuple[Target, str]]:
    """Stacked gradients are named after their function and their parameter."""
    declaration = db.declaration(owner_of(subject))
    node, module = declaration.parsed.node, declaration.ref.module
    if not isinstance(node, ast.Function):
        return
    references = db.checked(declaration.ref).references
    for old, args in stacked_gradients(node).items():
        words = (node.name, *(arg.name for arg in args))
        made = "_".join(new if references.get(w.span) == subject.target else w.text for w in words)
        if made != old:
            yield Item("function", Ref(module, old)), made


def _tangents(subject: Subject, new: str) -> Iterator[tuple[Mention, str]]:
    """`@jvp(x)` finds `dx` by its name, so renaming either one spells the pair out."""
    target, declaration = subject.target, subject.mention.declaration
    if not isinstance(target, Binding) or target.kind != "parameter":
        return
    for attribute in derivative_attributes(declaration.parsed.node):
        for arg in attribute.args or [] if attribute.name.text == "jvp" else []:
            pair = [arg.name.text, f"d{arg.name.text}"]
            if arg.value is None and target.name in pair:
                pair[pair.index(target.name)] = new
                yield Mention(declaration, arg.name.span), " = ".join(pair)
