"""The requests that only look at a program."""

from __future__ import annotations

from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from lsprotocol import types as lsp
from pygls.exceptions import JsonRpcInvalidParams

from esque.frontend.types import Ref
from esque.semantics import FileSpan, Item, references
from esque.semantics.functions import derivative_at
from esque.semantics.runnables import runnables
from esque_lsp.features import hints, hover, outline, signatures, tokens, views
from esque_lsp.shell.client import KIND_NAMES
from esque_lsp.shell.server import Routes
from esque_lsp.shell.session import AtPosition, Session
from esque_lsp.shell.uris import path_of, uri_of, view_path
from esque_lsp.shell.worker import Priority
from esque_syntax.source import Span

routes = Routes()

_LEGEND = lsp.SemanticTokensLegend(tokens.TYPES, tokens.MODIFIERS)


def _is_code(session: Session, path: str) -> bool:
    """Whether a document is esque, as the views of later stages are not."""
    view = session.views.view_at(path)
    return view is None or view.stage == "gradient"


@routes.question(lsp.TEXT_DOCUMENT_HOVER)
def on_hover(session: Session, params: lsp.HoverParams) -> lsp.Hover | None:
    path, offset = session.at(params)
    setting = session.client.setting
    users = session.users(path) if setting("hover.adjoints", True) else ()
    found = hover.hover(session.db, path, offset, users, max(1, setting("hover.gradientLines", 20)))
    if found is None or not _is_code(session, path):
        return None
    contents = session.markup(found.parts, "text_document.hover.content_format")
    return lsp.Hover(contents, session.positions(path).range(found.span))


@routes.question(lsp.TEXT_DOCUMENT_INLAY_HINT)
def on_hints(session: Session, params: lsp.InlayHintParams) -> list[lsp.InlayHint]:
    positions = session.positions(path := session.path(params.text_document.uri))
    kinds = lsp.InlayHintKind
    return [
        lsp.InlayHint(
            positions.position(hint.offset),
            hint.label,
            kinds.Parameter if hint.kind == "shapeArguments" else kinds.Type,
        )
        for hint in hints.hints(session.db, path, positions.span(params.range))
        if session.client.setting(f"inlayHints.{hint.kind}", True) and _is_code(session, path)
    ]


@routes.question(lsp.TEXT_DOCUMENT_SIGNATURE_HELP, lsp.SignatureHelpOptions(["(", ","], [")"]))
def on_signature(session: Session, params: lsp.SignatureHelpParams) -> lsp.SignatureHelp | None:
    path, offset = session.at(params)
    if (found := signatures.signature_help(session.db, path, offset)) is None:
        return None
    section = "text_document.signature_help.signature_information"
    # Offsets tell equal parameters apart, but beyond ASCII editors disagree on their units.
    by_offset = session.client.can(f"{section}.parameter_information.label_offset_support")
    by_offset = by_offset and found.label.isascii()
    information = lsp.SignatureInformation(
        found.label,
        session.markup([found.documentation], f"{section}.documentation_format"),
        [lsp.ParameterInformation(s if by_offset else s.of(found.label)) for s in found.params],
    )
    return lsp.SignatureHelp([information], 0, found.active)


@routes.question(lsp.TEXT_DOCUMENT_DEFINITION)
def on_definition(session: Session, params: lsp.DefinitionParams) -> lsp.Location | None:
    path, offset = session.at(params)
    db, view = session.db, session.views.view_at(path)
    place = view and views.source_of(db, view, params.position.line)
    place = place or (references.definition(db, path, offset) if _is_code(session, path) else None)
    if view and not place and (item := db.names(view.ref.module).get(view.ref.name)):
        place = references.declared_at(db, view.ref, item)
    return session.location(place) if place else None


@routes.question(lsp.TEXT_DOCUMENT_REFERENCES)
def on_references(session: Session, params: lsp.ReferenceParams) -> list[lsp.Location] | None:
    path, offset = session.at(params)
    if (subject := references.subject_at(session.db, path, offset)) is None:
        return None
    files, is_included = session.workspace(path), params.context.include_declaration
    found = references.references(session.db, subject, files, is_included)
    return list(map(session.location, found))


@routes.question(lsp.TEXT_DOCUMENT_DOCUMENT_HIGHLIGHT)
def on_highlight(session: Session, params: AtPosition) -> list[lsp.DocumentHighlight]:
    path, offset = session.at(params)
    if (subject := references.subject_at(session.db, path, offset)) is None:
        return []
    declared = references.declared_at(session.db, subject.home, subject.target)
    write, read = lsp.DocumentHighlightKind.Write, lsp.DocumentHighlightKind.Read
    return [
        lsp.DocumentHighlight(session.location(at).range, write if at == declared else read)
        for at in references.references(session.db, subject, [path])
    ]


@routes.question(lsp.TEXT_DOCUMENT_DOCUMENT_SYMBOL)
def on_symbols(
    session: Session, params: lsp.DocumentSymbolParams
) -> list[lsp.DocumentSymbol] | list[lsp.SymbolInformation]:
    positions = session.positions(path := session.path(params.text_document.uri))
    found = outline.document_symbols(session.db, path) if _is_code(session, path) else []

    def nested(symbol: outline.Symbol) -> lsp.DocumentSymbol:
        spans = positions.range(symbol.span), positions.range(symbol.name_span)
        children = list(map(nested, symbol.children)) or None
        kind = lsp.SymbolKind[KIND_NAMES[symbol.kind]]
        return lsp.DocumentSymbol(symbol.name, kind, *spans, symbol.detail, children=children)

    if session.client.can("text_document.document_symbol.hierarchical_document_symbol_support"):
        return list(map(nested, found))
    return _flat(session, (each for top in found for each in (top, *top.children)))


@routes.question(lsp.WORKSPACE_SYMBOL)
def on_workspace_symbols(
    session: Session, params: lsp.WorkspaceSymbolParams
) -> list[lsp.SymbolInformation]:
    return _flat(session, outline.workspace_symbols(session.db, session.workspace(), params.query))


def _flat(session: Session, symbols: Iterable[outline.Symbol]) -> list[lsp.SymbolInformation]:
    return [
        lsp.SymbolInformation(
            location=session.location(FileSpan(symbol.path, symbol.name_span)),
            name=symbol.name,
            kind=lsp.SymbolKind[KIND_NAMES[symbol.kind]],
        )
        for symbol in symbols
    ]


@routes.question(lsp.TEXT_DOCUMENT_PREPARE_CALL_HIERARCHY)
def on_call_hierarchy(session: Session, params: AtPosition) -> list[lsp.CallHierarchyItem] | None:
    subject = references.subject_at(session.db, *session.at(params))
    if subject and isinstance(subject.target, Item) and subject.target.kind == "function":
        return [_call_item(session, subject.target.ref)]
    return None


@routes.question(lsp.CALL_HIERARCHY_INCOMING_CALLS)
def on_callers(
    session: Session, params: lsp.CallHierarchyIncomingCallsParams
) -> list[lsp.CallHierarchyIncomingCall]:
    ref = Ref(session.path(params.item.uri), params.item.name)
    calls = references.incoming_calls(session.db, ref, session.workspace(ref.module))
    return [
        lsp.CallHierarchyIncomingCall(_call_item(session, caller), _ranges(session, caller, spans))
        for caller, spans in calls.items()
    ]


@routes.question(lsp.CALL_HIERARCHY_OUTGOING_CALLS)
def on_callees(
    session: Session, params: lsp.CallHierarchyOutgoingCallsParams
) -> list[lsp.CallHierarchyOutgoingCall]:
    ref = Ref(session.path(params.item.uri), params.item.name)
    return [
        lsp.CallHierarchyOutgoingCall(_call_item(session, callee), _ranges(session, ref, spans))
        for callee, spans in references.outgoing_calls(session.db, ref).items()
    ]


def _call_item(session: Session, ref: Ref) -> lsp.CallHierarchyItem:
    declaration = session.db.declaration(ref)
    symbol = outline.symbol_of(declaration)
    spans = [declaration.span, symbol.name_span if symbol else declaration.span]
    whole, name = _ranges(session, ref, spans)
    uri, detail = session.uri(ref.module), symbol.detail if symbol else None
    return lsp.CallHierarchyItem(ref.name, lsp.SymbolKind.Function, uri, whole, name, detail=detail)


def _ranges(session: Session, home: Ref, spans: list[Span]) -> list[lsp.Range]:
    return list(map(session.positions(home.module).range, sorted(spans)))


@routes.question(lsp.TEXT_DOCUMENT_FOLDING_RANGE)
def on_folds(session: Session, params: lsp.FoldingRangeParams) -> list[lsp.FoldingRange]:
    source = session.positions(path := session.path(params.text_document.uri)).source
    found: dict[int, lsp.FoldingRange] = {}
    for span, kind in outline.folds(session.db, path) if _is_code(session, path) else ():
        first, last = (source.position(offset)[0] for offset in span)
        last -= not kind and source.line(last).lstrip()[:1] in ("}", ")", "]")  # it stays in sight
        if first < last:
            found.setdefault(first, lsp.FoldingRange(first, last, kind=kind or None))
    most = session.client.can("text_document.folding_range.range_limit")
    return [found[line] for line in sorted(found)[:most]]


@routes.question(lsp.TEXT_DOCUMENT_SELECTION_RANGE)
def on_selections(session: Session, params: lsp.SelectionRangeParams) -> list[lsp.SelectionRange]:
    positions = session.positions(path := session.path(params.text_document.uri))

    def nested(position: lsp.Position) -> lsp.SelectionRange:
        # Only the innermost, since JSON this deep is written and read by recursion.
        first, *rest = outline.selections(session.db, path, positions.offset(position))[-50:]
        found = lsp.SelectionRange(positions.range(first))
        for span in rest:
            found = lsp.SelectionRange(positions.range(span), found)
        return found

    return list(map(nested, params.positions))


@routes.question(lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, _LEGEND, Priority.IDLE)
@routes.question(lsp.TEXT_DOCUMENT_SEMANTIC_TOKENS_RANGE, _LEGEND, Priority.IDLE)
def on_tokens(
    session: Session, params: lsp.SemanticTokensParams | lsp.SemanticTokensRangeParams
) -> SimpleNamespace:
    positions = session.positions(path := session.path(params.text_document.uri))
    span = Span(0, len(positions.source.text))
    if isinstance(params, lsp.SemanticTokensRangeParams):
        span = positions.span(params.range)
    is_lexical = not session.client.setting("hasGrammar", False)
    if not session.client.can("workspace.semantic_tokens.refresh_support"):
        session.find_underlines(path)  # since it cannot be told to ask again after a pause
    underlines = session.underlines.get(path, {})
    found = tokens.semantic_tokens(session.db, path, span, underlines, is_lexical)
    numbers = {type: number for number, type in enumerate(tokens.TYPES)}
    data: list[int] = []
    last_line = last_column = 0
    for token in found if _is_code(session, path) else ():
        for line, column, length in positions.pieces(token.span):
            step = column - last_column if line == last_line else column
            data += (line - last_line, step, length, numbers[token.type], token.modifiers)
            last_line, last_column = line, column
    return SimpleNamespace(data=data)  # pygls would convert each number of a `SemanticTokens`


@routes.question(lsp.WORKSPACE_TEXT_DOCUMENT_CONTENT)
def on_content(
    session: Session, params: lsp.TextDocumentContentParams
) -> lsp.TextDocumentContentResult:
    if (view := session.views.view_at(path_of(params.uri))) is None:
        raise JsonRpcInvalidParams(f"{params.uri} is not a view")
    return lsp.TextDocumentContentResult(session.views.text(view))


@routes.question("esque/gradientDocument")
def on_gradient(session: Session, params: Any) -> dict[str, str] | None:
    try:
        uri, position = params.textDocument.uri, params.position
        position = lsp.Position(position.line, position.character)
    except (AttributeError, TypeError, ValueError):
        raise JsonRpcInvalidParams("this takes a textDocument and a position") from None
    if (ref := derivative_at(session.db, *session.locate(uri, position))) is None:
        return None
    view = views.View(ref)
    return {"uri": uri_of(view_path(view)), "text": session.views.text(view)}


@routes.question("esque/tests")
def on_tests(session: Session, params: Any) -> list[dict[str, object]]:
    try:
        positions = session.positions(path := session.path(params.textDocument.uri))
    except AttributeError:
        raise JsonRpcInvalidParams("this takes a textDocument") from None
    return [
        {"name": each.name, "kind": each.kind, "range": positions.range(each.span)}
        for each in runnables(session.db, path)
        if each.kind != "main"
    ]
