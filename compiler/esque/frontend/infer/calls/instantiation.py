"""Finding the generic arguments of one call or constructor."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from esque.base.dims import Dim
from esque.base.scalars import BOOL, F32, I64, STRING
from esque.base.wording import counted
from esque.frontend import types
from esque.frontend.context import Context, Invocation
from esque.frontend.context.results import Instantiation
from esque.frontend.infer.core.annotations import generic_argument, names_type
from esque.frontend.infer.core.broadcasting import holds_floats
from esque.frontend.infer.core.expectations import evaluate, saved
from esque.frontend.infer.core.patterns import unknown_for
from esque.frontend.infer.core.sizes import decide_later, pin, require_integer
from esque.frontend.messages.mismatches import mismatch, origin
from esque.frontend.types import ERROR, Size, Tensor, Type, TypeParam, dims_of, element_of, tree
from esque.frontend.types.sizes import differing_sizes
from esque.frontend.types.solver import NUMERIC, prefer, sorts
from esque_syntax import ast
from esque_syntax.diagnostics import Note


class Instance:
    """A callee's generics, each standing for an unknown until the arguments decide it."""

    def __init__(self, cx: Context, call: Invocation, generics: Sequence[types.Generic]) -> None:
        self.cx = cx
        self.call = call
        self.generics = generics
        self.arguments = {generic: unknown_for(cx, generic) for generic in generics}
        self.lets: list[tree.Statement] = []  # for opaque sizes that are given explicitly
        self.is_invalid = False
        self._given: set[types.Generic] = set()
        self._passed: list[tuple[tree.Expr, Type]] = []  # each argument, and its declared type
        self._pending = len(cx.solver.pending)
        self._guessed = False

    def give(self, node: ast.Index | None, generics: Sequence[types.Generic]) -> None:
        """Take the explicit arguments of `f[3]`: for every generic, or only for the sizes."""
        if node is None:
            return
        cx, sizes = self.cx, [g for g in generics if isinstance(g, types.Symbol)]
        is_sizes = len(node.args) == len(sizes) and not any(names_type(cx, a) for a in node.args)
        chosen = sizes if is_sizes else generics
        if len(node.args) > len(chosen):
            takes = counted(len(generics), "generic argument")
            message = f"`{self.call.name}` takes {takes}, but is given {len(node.args)}"
            help = f"they are `{types.show_generics(tuple(generics))}`" if generics else ""
            cx.report("E0305", message, node.span, help=help)
            return
        for generic, arg in zip(chosen, node.args):
            if isinstance(arg, ast.Name) and arg.text == "_":
                continue
            found: Type | Size
            if isinstance(generic, TypeParam):
                found = generic_argument(cx, generic, arg)
            elif (value := require_integer(cx, cx.infer(arg), "a size")).type is ERROR:
                self.is_invalid = True
                continue
            else:
                found = pin(cx, value, self.lets)
            cx.solver.require(found, self.arguments[generic], lambda: None)
            self._given.add(generic)

    def of(self, type: Type) -> Type:
        """A type of the callee's, in the caller's terms."""
        return self.cx.solver.resolve(types.substitute(type, self.arguments))

    def pass_argument(
        self, arg: tree.Expr, declared: Type, why: Iterable[Note] = (), as_type: Type | None = None
    ) -> None:
        """Match an argument, or `as_type` in its place, with its parameter."""
        cx, count = self.cx, len(self._passed)
        wanted = types.substitute(declared, self.arguments)
        self._passed.append((arg, declared))
        self.is_invalid = self.is_invalid or arg.type is ERROR or declared is ERROR

        def blame() -> None:
            self.is_invalid = True
            found = cx.solver.resolve(as_type or arg.type)
            if not self._out_of_bounds(arg, found, declared):
                shown = arg if as_type is None else tree.Invalid(arg.span, as_type)
                decided = self._decided_by(self._passed[:count], declared, found)
                mismatch(cx, shown, wanted, [*decided, *why])

        cx.solver.require(as_type or arg.type, wanted, blame)

    def _out_of_bounds(self, arg: tree.Expr, found: Type, declared: Type) -> bool:
        generic = element_of(declared)
        if not isinstance(generic, TypeParam) or not isinstance(self.of(generic), types.Unknown):
            return False
        given = found if generic is declared else element_of(found)
        if sorts(given) <= sorts(generic) or sorts(self.of(generic)) != sorts(generic):
            return False
        if isinstance(given, types.Unknown) and given.allowed & sorts(generic):
            return False
        needs = f"`{self.call.name}` needs `{generic.name}` to be {generic.bound}"
        scalar = "i32" if generic.bound == "Integer" else "f32"
        help = f"convert it with `as {scalar}`" if sorts(element_of(given)) <= NUMERIC else ""
        if "compound" in sorts(given) and not isinstance(given, TypeParam):
            help = f"{generic.bound} is for scalars; apply it along a tensor with `map`"
        message = f"{needs}, but this is `{self.cx.show(found)}`"
        self.cx.report("E0304", message, arg.span, help=help)
        return True

    def _decided_by(
        self, earlier: list[tuple[tree.Expr, Type]], declared: Type, found: Type
    ) -> list[Note]:
        """The earlier arguments that fixed the generics of a parameter."""
        cx, notes = self.cx, []
        for generic in _generics_in(declared):
            source = next((arg for arg, type in earlier if generic in _generics_in(type)), None)
            if source is None or generic not in self.arguments or generic in self._given:
                continue
            value = self.arguments[generic]
            if isinstance(generic, TypeParam) and cx.show(value) == cx.show(element_of(found)):
                continue
            because = f"because this is `{cx.show(source.type)}`"
            notes.append(Note(f"`{generic.name} = {cx.show(value)}` {because}", source.span))
            if isinstance(value, Dim) and len(notes) == 1:
                notes += origin(cx, source, [value])
                axes = dims_of(cx.type_of(source))
                if len(axes) == 2 and axes[0] != axes[1] and set(axes) & set(dims_of(found)):
                    notes.append(Note(f"is `{cx.quote(source.span)}` transposed?"))
        return notes

    def settle(self) -> None:
        self._guessed |= self.cx.solver.settle(self._pending, guess=True)

    def conformed(self, args: list[tree.Expr], declared: Sequence[Type]) -> list[tree.Expr]:
        """The arguments, checked at run time where a size had to be assumed to divide."""
        if not self._guessed or self.is_invalid:
            return args
        cx = self.cx
        # They are computed first, since a size may come from any of them.
        args = [arg if _is_pinned(arg) else saved(cx, arg, "argument", self.lets) for arg in args]
        for position, (arg, type) in enumerate(zip(args, declared)):
            found, wanted = cx.type_of(arg), self.of(type)
            if isinstance(found, Tensor) and isinstance(wanted, Tensor):  # it may be batched
                wanted = Tensor(wanted.element, found.dims[: -len(wanted.dims)] + wanted.dims)
            if not (differing := differing_sizes(found, wanted)):
                continue
            if _is_pinned(arg):
                mismatch(cx, arg, wanted)
                continue
            args[position] = saved(cx, tree.Resize(arg.span, wanted, arg), "argument", self.lets)
            self.lets += (self._assertion(arg, *pair) for pair in differing)
        return args

    def _assertion(self, arg: tree.Expr, found: Size, wanted: Size) -> tree.Statement:
        """The callee may use only the size, so the check must outlive an unused argument."""
        span = arg.span
        left, right = (tree.SizeValue(span, I64, size) for size in (found, wanted))
        holds = tree.binary(span, BOOL, left, "==", right)
        why = tree.Literal(span, STRING, f"the size `{found}` must divide for `{self.call.name}`")
        return evaluate(tree.Builtin(span, types.UNIT, "assert", [holds, why]))

    def finish(self, declared: Iterable[Type], *, signed: bool = False) -> tuple[Type | Size, ...]:
        """The generic arguments, given the parameters' types. `signed` sizes may be negative."""
        cx = self.cx
        self.settle()
        if self.is_invalid or not self.generics:
            return tuple(self.arguments[generic] for generic in self.generics)
        if any(isinstance(generic, TypeParam) for generic in self.generics):
            self._finish_types({part for type in declared for part in types.parts(type)})
        found = {g: cx.solver.resolve_argument(self.arguments[g]) for g in self.generics}
        signed = signed or cx.values.has_folded_size
        for generic, value in found.items():
            if isinstance(value, Dim) and not signed and (value.as_int or 0) < 0:
                message = f"`{self.call.name}` would need `{generic.name} = {value}`"
                cx.report("E0309", f"{message}, and a size cannot be negative", self.call.span)
            decide_later(cx, value, f"`{generic.name}` in `{self.call.name}`", self.call.span)
        inferred = tuple(item for item in found.items() if item[0] not in self._given)
        if inferred:
            cx.results.instantiations.append(Instantiation(self.call.callee, inferred))
        return tuple(found.values())

    def _finish_types(self, mentioned: set[Type | Size]) -> None:
        cx = self.cx
        for generic, value in self.arguments.items():
            if not isinstance(generic, TypeParam) or isinstance(value, Dim):
                continue
            if generic not in mentioned:
                prefer(value, F32)
            if generic.bound == "Differentiable" and not holds_floats(cx, value):
                needs = f"`{self.call.name}` needs `{generic.name}` to be Differentiable"
                message = f"{needs}, but `{cx.show(value)}` holds no floats"
                cx.report("E0304", message, self.call.span)


def _is_pinned(arg: tree.Expr) -> bool:
    """Whether an argument must stay in its call."""
    return isinstance(arg, tree.MutRef | tree.SizeValue) or isinstance(arg.type, types.Fn)


def _generics_in(type: Type) -> list[types.Generic]:
    params = (part for part in types.parts(type) if isinstance(part, TypeParam))
    return [*types.symbols_in(type), *params]
