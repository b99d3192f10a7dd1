"""What the language server, the command line and Python may ask about a program.

A question is in the user's terms: a file and an offset in it, or a declaration's `Ref`. Each is a
function of the `Semantics` database, which remembers the work of the stages below between edits.

Problems:             diagnostics
A place in a file:    cursor, scopes, references, describe
A function:           functions, runnables
Its later stages:     stages, activity, adjoints
Edits to the source:  refactor/

`stages` and `adjoints` import more than the front end, so import them only when they are needed.
"""

from esque.frontend.context.results import Checked
from esque.frontend.inputs.sources import Declaration
from esque.frontend.resolve.targets import Binding, Global, Item, Member, Module, Target
from esque.semantics.database import FileSpan, Semantics

# What a first question about a gradient would import, for a server to do while it is idle.
GRADIENT_MODULES = ("esque.ir.nodes", "esque.semantics.adjoints", "esque.autodiff", "esque.unparse")

# The terms in which answers are given, with the types of `esque.frontend.types`.
__all__ = [
    "Binding",
    "Checked",
    "Declaration",
    "FileSpan",
    "Global",
    "Item",
    "Member",
    "Module",
    "Semantics",
    "Target",
]
