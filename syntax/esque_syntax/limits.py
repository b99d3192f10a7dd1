"""How much source is accepted. Each limit is far above real use; past it comes one diagnostic."""

from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Span

MAX_FILE_CHARACTERS = 16_000_000
MAX_DECLARATIONS = 50_000
MAX_DECLARATION_TOKENS = 1_000_000
MAX_NUMBER_CHARACTERS = 1_000
MAX_BRACKET_DEPTH = 1_000
# Later stages recurse over the tree, so this also bounds their stacks.
MAX_TREE_DEPTH = 4_000
MAX_DECLARATION_ERRORS = 50


def too_big(what: str, limit: int, unit: str, span: Span, help: str = "") -> Diagnostic:
    return Diagnostic("E0008", f"{what} is over the limit of {limit:,} {unit}", span, help=help)
