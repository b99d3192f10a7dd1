"""Gets the parser going again after a token that it cannot take.

A known mistake is read as what was meant. For any other, we work out the shortest way to finish
the declaration (Röhrich's escape route), skip to the first token that fits somewhere along it, and
make up the tokens before that point. The route stops at any bracket whose closer is still to come,
so damage stays inside the innermost good pair of brackets.
"""

from __future__ import annotations

from esque_syntax import messages
from esque_syntax.limits import MAX_DECLARATION_ERRORS
from esque_syntax.mistakes import explain
from esque_syntax.state import ParseState
from esque_syntax.tokens import CLOSER_OF, CLOSERS, DECLARATION_WORDS, STARTS_STATEMENT

# What to make up, most wanted first; this order always reaches the end.
_FILLERS = ("$END", ")", "]", "}", "ERROR", "=>", "in", "=", "|", ":", "NAME", "{", "(", "mut")
_ANCHORS = (*CLOSERS, ",", ";", "=", "=>", "->", "{", "fn", *DECLARATION_WORDS, "$END")


def recover(parser: ParseState) -> None:
    """Report the token at `parser.index`, and leave the parser where it can take a token."""
    token = parser.tokens[parser.index]
    mistake = explain(parser)
    if mistake:
        parser.problems.report_if_new(mistake.diagnostic)
    if mistake and mistake.read_as and not _is_hopeless(parser):
        if mistake.inserted:
            parser.invent(mistake.read_as)
        else:
            token.kind, token.text = mistake.read_as, mistake.text or token.text
        return
    route, anchors = _escape_route(parser)
    resume, anchor = _next_anchor(parser, anchors)
    fillers = route[: anchors[anchor]]
    cut_short = resume > parser.index and not token.starts_line
    if not mistake:
        _report(parser, closes_bracket=not cut_short and not CLOSERS.isdisjoint(fillers))
    parser.problems.repairs.append(parser.fed[-1].end if parser.fed else 0)
    if cut_short:
        _mark_broken(parser)
    for kind in fillers:
        ends_written_block = kind == "}" and parser.brackets[-1].text
        parser.invent(kind)
        if kind in CLOSERS and not ends_written_block:
            _mark_broken(parser)
    if anchor != parser.tokens[resume].kind:
        parser.invent(anchor)
    parser.index = resume


def _report(parser: ParseState, closes_bracket: bool) -> None:
    problems = parser.problems
    if closes_bracket and parser.brackets and parser.brackets[-1].partner is None:
        # An unclosed string or comment, or a wrong closer, accounts for a missing one.
        if not problems.has("E0002", "E0003", "E0102"):
            problems.report_if_new(messages.unclosed(parser))
    elif parser.tokens[parser.index].kind != "$END" or not problems.has("E0002", "E0003"):
        problems.report_if_new(messages.unexpected(parser))


def _is_hopeless(parser: ParseState) -> bool:
    """With this many errors, the rest is skipped a whole bracket at a time."""
    return len(parser.problems.repairs) > 2 * MAX_DECLARATION_ERRORS


def _mark_broken(parser: ParseState) -> None:
    """What was cut short must not be checked as if it were whole."""
    if parser.accepts("BROKEN"):
        parser.invent("BROKEN")


def _escape_route(parser: ParseState) -> tuple[list[str], dict[str, int]]:
    """The tokens to make up, and for each anchor how many of them must come before it."""
    automaton, states = parser.automaton, list(parser.automaton.states)
    has_closer = [bracket.partner is not None for bracket in parser.brackets]
    route: list[str] = []
    anchors: dict[str, int] = {}
    invented = 0  # brackets that the route itself has opened, in which no real token belongs
    while True:
        for kind in () if invented else _ANCHORS:
            if kind not in anchors and _is_anchor(parser, kind, states, has_closer):
                anchors[kind] = len(route)
        filler = next(kind for kind in _FILLERS if automaton.accepts(kind, states))
        if filler in CLOSER_OF:
            invented += 1
        elif filler in CLOSERS and invented:
            invented -= 1
        elif filler == "$END" or (filler in CLOSERS and has_closer.pop()):
            return route, anchors
        automaton.simulate(filler, states)
        route.append(filler)


def _is_anchor(parser: ParseState, kind: str, states: list[int], has_closer: list[bool]) -> bool:
    accepts = parser.automaton.accepts
    if kind in CLOSERS and not (has_closer and has_closer[-1]):
        return False
    if kind in ("{", "fn") and accepts("ERROR", states):
        return False  # it would be taken for the missing operand or type
    if kind == "=" and accepts("UPDATE", states):
        return False  # it would turn the wreck into an assignment
    return accepts(kind, states)


def _next_anchor(parser: ParseState, anchors: dict[str, int]) -> tuple[int, str]:
    """Where to resume, and with which anchor; `;` also stands for the start of a new statement."""
    tokens, index = parser.tokens, parser.index
    in_block = any(bracket.kind == "{" for bracket in parser.brackets)
    hopeless = _is_hopeless(parser)
    while True:
        token = tokens[index]
        if token.kind in anchors:
            fits = token.partner is not None if token.kind in CLOSERS else not hopeless
            if fits or token.kind == "$END":
                return index, token.kind
        begins = token.kind == "let" or (token.starts_line and token.kind in STARTS_STATEMENT)
        is_progress = index > parser.index or (in_block and parser.fed[-1].kind != ";")
        if begins and in_block and ";" in anchors and is_progress and not hopeless:
            return index, ";"
        index = tokens.after_group(index)
