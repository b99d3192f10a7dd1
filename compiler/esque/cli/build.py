"""`esque build`."""

from __future__ import annotations

import itertools
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias, get_args

from esque import pipeline
from esque.api.program import Program, entry_at, takes_function
from esque.ceir.text import format_program
from esque.check import types
from esque.check.types import Signature, TypeParam
from esque.cli import files, terminal
from esque.cli.opening import checked_program
from esque.cli.terminal import Failure, Status, UsageError
from esque.database import Database
from esque.scalars import F32, F64, I32, I64, Scalar
from esque_syntax.dump import dump

if TYPE_CHECKING:
    from esque.runtime.aot import Build

Kind: TypeAlias = Literal["exe", "shared", "obj"]
_BINARY = get_args(Kind)

# C has no generics, so a generic function is exported once for each of these.
_EXPORTED_AS: dict[str, tuple[Scalar, ...]] = {
    "Float": (F32, F64),
    "Integer": (I32, I64),
    "Numeric": (F32, F64, I32, I64),
}


class Outputs(NamedTuple):
    product: str
    header: str | None
    object: str | None


def main(options: Namespace) -> Status:
    is_text = options.emit not in (None, *_BINARY)
    if is_text and options.format != "human" and not options.output:
        raise UsageError(f"--format {options.format} and --emit={options.emit} both print: add -o")
    program = checked_program(options, options.format, options.deny_warnings)
    functions = program.functions()
    kind: Kind = "exe" if "main" in functions else "shared"
    kind = options.emit if options.emit in _BINARY else kind
    if kind == "exe" and "main" not in functions:
        raise Failure(f"{options.file} has no `main`, which an executable needs: use --emit=shared")
    is_program = kind != "shared" and "main" in functions
    exports = {"main": pipeline.Entry(functions["main"].ref)} if is_program else _exports(functions)
    if is_text:
        files.protect(program.texts(), [options.output] if options.output else [])
        with terminal.progress(f"compiling {options.file}"):
            text = program.ask(_text, program, kind, exports, options)
        files.write_text(options.output, text)
        return Status.OK
    if not exports:
        terminal.say("note: nothing is exported: C can pass only scalars, tensors and tuples")
    outputs = _outputs(kind, is_program, options)
    files.protect(program.texts(), filter(None, outputs))
    with terminal.progress(f"building {options.file}"):
        contents = program.ask(_binaries, program, kind, exports, outputs, options)
    files.replace(contents, executable=None if kind == "obj" else outputs.product)
    return Status.OK


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _outputs(kind: Kind, is_program: bool, options: Namespace) -> Outputs:
    stem = _stem(options.file)
    is_apple = "apple" in options.target if options.target else sys.platform == "darwin"
    default = {
        "exe": stem,
        "obj": f"{stem}.o",
        "shared": f"lib{stem}.{'dylib' if is_apple else 'so'}",
    }
    product = options.output or default[kind]
    if os.path.exists(product) and not os.path.isfile(product):  # as for -o /dev/null
        return Outputs(product, None, None)
    name = _stem(product)
    header = f"{name if name == stem else name.removeprefix('lib') or name}.h"
    header = os.path.join(os.path.dirname(product), header)
    if header == product and not is_program:
        raise UsageError(f"-o names the library, and its header {header} is written beside it")
    kept = f"{product}.o" if options.keep_obj and kind != "obj" else None
    return Outputs(product, None if is_program else header, kept)


def _exports(functions: dict[str, Signature]) -> dict[str, pipeline.Entry]:
    """The functions that C can call, by the names that it calls them."""
    exports = {}
    for name, signature in functions.items():
        whole = types.Tuple((*(param.type for param in signature.params), signature.result))
        if any(isinstance(part, types.Named | types.Fn) for part in types.parts(whole)):
            continue
        for chosen in _instances(signature):
            exported = "_".join([name, *map(str, chosen)])
            if not chosen or exported not in functions:
                exports[exported] = pipeline.Entry(signature.ref, chosen)
    return exports


def _instances(signature: Signature) -> Iterator[tuple[Scalar, ...]]:
    """Type parameters with the same bound take the same type, which keeps the number small."""
    bounds = [generic.bound for generic in signature.generics if isinstance(generic, TypeParam)]
    distinct = list(dict.fromkeys(bounds))
    for choice in itertools.product(*(_EXPORTED_AS.get(bound, ()) for bound in distinct)):
        yield tuple(choice[distinct.index(bound)] for bound in bounds)


def _text(
    db: Database,
    program: Program,
    kind: Kind,
    exports: dict[str, pipeline.Entry],
    options: Namespace,
) -> str:
    if options.emit == "ast":
        nodes = (declaration.parsed.node for declaration in db.declarations(program.path))
        return "".join(dump(node).rstrip("\n") + "\n" for node in nodes if node)
    callable_ = [s for s in program.functions().values() if not takes_function(s)]
    if options.emit == "ceir":
        return format_program(
            *pipeline.differentiated(db, *(pipeline.Entry(s.ref) for s in callable_))
        )
    if options.emit == "ceir-opt":
        entries = (entry_at(signature, F32) for signature in callable_)
        return format_program(*pipeline.optimized(db, program.options, *entries))
    with _native(db, program, kind, exports, options) as build:
        return build.llvm() if options.emit == "llvm" else build.assembly()


def _binaries(
    db: Database,
    program: Program,
    kind: Kind,
    exports: dict[str, pipeline.Entry],
    outputs: Outputs,
    options: Namespace,
) -> dict[str, bytes]:
    with _native(db, program, kind, exports, options) as build:
        contents = {outputs.product: build.object() if kind == "obj" else build.linked()}
        if outputs.header:
            contents[outputs.header] = build.header().encode()
        if outputs.object:
            contents[outputs.object] = build.object()
    return contents


@contextmanager
def _native(
    db: Database,
    program: Program,
    kind: Kind,
    exports: dict[str, pipeline.Entry],
    options: Namespace,
) -> Iterator[Build]:
    from esque.runtime import aot

    functions = pipeline.optimized(db, program.options, *exports.values())
    entries = {name: f for name, f in zip(exports, functions) if aot.exportable(f)}
    docs = {
        name: f"{types.show_signature(db.signature(ref))}\n\n{db.declaration(ref).doc}".rstrip()
        for name, ref in ((name, exports[name].ref) for name in entries)
    }
    try:
        yield aot.Build(
            entries,
            kind,
            _stem(options.file),
            cpu=options.cpu,
            target=options.target,
            debug=options.debug,
            root=os.path.dirname(program.path),
            docs=docs,
        )
    except aot.BuildError as error:
        raise Failure(str(error)) from None
