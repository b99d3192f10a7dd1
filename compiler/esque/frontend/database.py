"""The front end as later stages see it: the text, names, types and typed tree of a program.

Paths are strings. A file is known by `normal(path)`, its real path, which is what a `Ref` and a
`Diagnostic` hold. A name such as `<string>` or `untitled:1` is a source that lives only in memory.

Use a database from one thread at a time, under `esque.base.stack.with_big_stack`. Later stages add
their own queries to it with `esque.base.query.query`, and may call any method here from inside one.
"""

from __future__ import annotations

from esque.frontend import diagnose
from esque.frontend.context.results import Checked
from esque.frontend.infer import declarations
from esque.frontend.infer.core import definitions
from esque.frontend.infer.core.definitions import is_differentiable
from esque.frontend.inputs import sources
from esque.frontend.inputs.sources import Declaration, Sources
from esque.frontend.interprocedural import rules
from esque.frontend.resolve import names
from esque.frontend.resolve.targets import Global
from esque.frontend.types import Enum, Ref, Rules, Signature, Struct, Type
from esque.frontend.types.tree import Body
from esque_syntax.diagnostics import Diagnostic
from esque_syntax.source import Source, Span


class Database(Sources):
    """Inherits `set_text(path, text)`, `reload(path)` and `normal(path)`."""

    # These change whenever text moves, so a query that is expensive should not ask them.

    def source(self, path: str) -> Source | None:
        """A file's text, or None if it cannot be read."""
        return sources.source(self, self.normal(path))

    def declarations(self, path: str) -> tuple[Declaration, ...]:
        """A file's declarations in order, broken ones too."""
        return sources.declarations(self, self.normal(path))

    def declaration(self, ref: Ref) -> Declaration:
        """Where `ref` is declared. For `d_w` from stacked `@grad`s, that is `d`."""
        return sources.declaration(self, names.origin(self, ref))

    def declaration_at(self, path: str, offset: int) -> Declaration | None:
        """The last declaration that starts at or before an offset."""
        return sources.declaration_at(self, self.normal(path), offset)

    def place(self, ref: Ref, span: Span) -> Span:
        """A span from the tree of `ref`, as offsets in the file `ref.module`."""
        return self.declaration(ref).place(span)

    def diagnostics(self, path: str) -> tuple[Diagnostic, ...]:
        """The errors and warnings of one file, in order, at file offsets."""
        return diagnose.diagnostics(self, self.normal(path))

    def program_diagnostics(self, path: str) -> list[Diagnostic]:
        """Those of a file and all that it imports. If none is an error, the file builds."""
        return [found for module in self.modules(path) for found in self.diagnostics(module)]

    # These depend on meaning only.

    def modules(self, path: str) -> tuple[str, ...]:
        """A file, then every file that it imports, directly or not."""
        return names.modules(self, self.normal(path))

    def names(self, path: str) -> dict[str, Global]:
        """What a file declares, in order: its items, variants, imports and generated names."""
        return names.declared(self, self.normal(path))

    def library(self) -> dict[str, Global]:
        """The public names of the prelude and the builtins. No declaration is parsed for this."""
        return {n: found for n, found in names.library(self).items() if not n.startswith("_")}

    def resolve(self, path: str, name: str) -> Global | None:
        """What a name, such as `loss`, `layers.dense` or `std.max`, means at the top of a file."""
        return names.resolve_dotted(self, self.normal(path), name)

    def signature(self, ref: Ref) -> Signature:
        """Of a function or a constant."""
        return declarations.signature(self, ref)

    def body(self, ref: Ref) -> Body:
        """Of a function or a constant."""
        self.stop_if_cancelled()  # lowering is one long query, which asks for each body in turn
        return self.checked(ref).bodies[ref.name]

    def checked(self, ref: Ref) -> Checked:
        """All that is known of any declaration, however broken."""
        return declarations.checked(self, names.origin(self, ref))

    def definition(self, ref: Ref) -> Struct | Enum:
        return definitions.definition(self, ref)

    def rules(self, ref: Ref) -> Rules:
        return rules.rules(self, ref)

    def is_differentiable(self, type: Type) -> bool:
        """Whether a type holds floats. A rule has a (co)tangent for each parameter that does."""
        return is_differentiable(self, type)
