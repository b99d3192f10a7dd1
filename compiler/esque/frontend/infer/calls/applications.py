"""Calls of declared functions, with the lifting that the prelude's may ask for."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

from esque.frontend import types
from esque.frontend.context import Context, Invocation, Operand
from esque.frontend.context.results import Site
from esque.frontend.infer.calls.instantiation import Instance
from esque.frontend.infer.calls.invocation import abandon, miscounted
from esque.frontend.infer.core.broadcasting import Operation, combined
from esque.frontend.infer.core.expectations import expect
from esque.frontend.infer.core.kernels import borrow, refuse_aliases
from esque.frontend.infer.core.lambdas import function
from esque.frontend.infer.core.sizes import after, as_size
from esque.frontend.inputs.sources import is_prelude, parsed
from esque.frontend.messages.calls import advise_map
from esque.frontend.messages.mismatches import clash
from esque.frontend.resolve import names
from esque.frontend.types import ERROR, Size, Type, dims_of, element_of, tensor, tree
from esque.frontend.types.solver import BOUNDS
from esque_syntax import ast
from esque_syntax.diagnostics import Fix, Note


def call_function(
    cx: Context, call: Invocation, ref: types.Ref, given: ast.Index | None = None
) -> tree.Expr:
    signature = cx.signature(ref)
    if is_prelude(ref.module) and (others := names.overloads(cx.db, ref)):
        forms = [signature, *map(cx.signature, others)]
        if all(len(form.params) != len(call.args) for form in forms):
            return _fits_no_form(cx, call, forms)
        call, signature = _choose(cx, call, forms)
        ref = signature.ref
    if signature.is_broken:
        return abandon(cx, call)
    if len(call.args) != len(signature.params):
        return miscounted(cx, call, len(signature.params), types.show_signature(signature))
    found = _Application(cx, call, signature, given).check()
    is_io = "io" in signature.attributes
    cx.calls.effects += is_io
    typed = inner if isinstance(inner := tree.tail(found), tree.Call) else None
    cx.calls.sites.append(Site(ref, call.callee, is_io, call=typed))
    return found


def _fits_no_form(cx: Context, call: Invocation, forms: list[types.Signature]) -> tree.Expr:
    *fewer, most = sorted({len(form.params) for form in forms})
    takes: str | int = f"{', '.join(map(str, fewer))} or {most} arguments" if fewer else most
    if len(fewer) > 1 and most - fewer[0] == len(fewer):
        takes = f"{fewer[0]} to {most} arguments"
    shown = (types.show_signature(form._replace(ref=forms[0].ref)) for form in forms)
    return miscounted(cx, call, takes, *shown)


def _choose(
    cx: Context, call: Invocation, forms: list[types.Signature]
) -> tuple[Invocation, types.Signature]:
    """The form of a prelude function that fits the arguments with the fewest batch axes."""
    counted = [form for form in forms if len(form.params) == len(call.args)]
    if len(counted) < 2:
        return call, counted[0]
    args = [cx.infer(arg) for arg in call.args]
    ranks = [len(dims_of(cx.type_of(arg))) for arg in args]

    def batch_axes(form: types.Signature) -> float:
        extra = {rank - len(dims_of(param.type)) for rank, param in zip(ranks, form.params)} - {0}
        can_batch = "batched" in form.attributes and len(extra) == 1 and min(extra) > 0
        return 0 if not extra else min(extra) if can_batch else math.inf

    return call._replace(args=[*args]), min(counted, key=batch_axes)


class _Application:
    def __init__(
        self, cx: Context, call: Invocation, signature: types.Signature, given: ast.Index | None
    ) -> None:
        self.cx = cx
        self.call = call
        self.signature = signature
        self.instance = Instance(cx, call, signature.generics)
        self.instance.give(given, signature.generics)
        self.batch: tuple[Size, ...] = ()
        self.batched: dict[int, tree.Expr] = {}
        mentioned = types.Tuple((signature.result, *(param.type for param in signature.params)))
        # The integer parameters that are sizes too, as in `fn ramp(n: i32) -> f32[n]`.
        self.sizes = {p.symbol for p in signature.params}.intersection(types.symbols_in(mentioned))
        for symbol in sorted(self.sizes):
            self.instance.arguments[symbol] = cx.unknown_size(symbol.name)

    def check(self) -> tree.Expr:
        cx, call, instance, params = self.cx, self.call, self.instance, self.signature.params
        args = {
            position: self._value(node, param)
            for position, (node, param) in enumerate(zip(call.args, params))
            if not isinstance(param.type, types.Fn)
        }
        if "elementwise" in self.signature.attributes and (lifted := self._elementwise(args)):
            return lifted
        reported = len(cx.results.diagnostics)
        for position in sorted(args, key=lambda k: params[k].symbol not in self.sizes):
            args[position] = self._pass(position, args[position])
        instance.settle()
        for position, param in enumerate(params):
            if isinstance(param.type, types.Fn):
                args[position] = self._function(position, param.type)
        generics = instance.finish(param.type for param in params)
        ordered = [args[position] for position in range(len(params))]
        if not self.batch and advise_map(cx, call, ordered, [p.type for p in params], reported):
            return tree.Invalid(call.span, ERROR)
        refuse_aliases(cx, ordered)
        ordered = instance.conformed(ordered, [param.type for param in params])
        result = cx.limit(tensor(instance.of(self.signature.result), self.batch))
        if not (self.sizes or instance.is_invalid or cx.values.has_folded_size):
            result = self._nonnegative(result)
        if instance.is_invalid and self.signature.generics:
            result = ERROR
        batched = tuple(i in self.batched for i in range(len(params))) if self.batch else ()
        lifting = "batched" if self.batch else None
        ref = self.signature.ref
        found = tree.Call(call.span, result, ref, generics, ordered, lifting, self.batch, batched)
        return after(instance.lets, found)

    def _value(self, node: Operand, param: types.Param) -> tree.Expr:
        cx, name = self.cx, self.call.name
        if isinstance(node, ast.MutRef) and param.by_ref:
            return borrow(cx, node)
        if isinstance(node, ast.MutRef):
            message = f"`{name}` does not change `{param.name}`, so it takes no `&mut`"
            cx.report("E0504", message, node.span)
            return cx.infer(node.target)
        if param.by_ref:
            message = f"`{name}` changes `{param.name}`, so it must be lent with `&mut`"
            help = "only a kernel's `let mut` variables can be lent"
            fix = Fix.wrap("Add `&mut`", node.span, "&mut ", "")
            cx.report("E0504", message, node.span, help=help, fixes=[fix])
        return cx.infer(node, self.instance.of(param.type))

    def _pass(self, position: int, arg: tree.Expr) -> tree.Expr:
        cx, instance, param = self.cx, self.instance, self.signature.params[position]
        is_size = param.symbol in self.sizes
        inner = None
        if "batched" in self.signature.attributes and not is_size:
            inner = self._unbatch(position, arg, param)
        instance.pass_argument(arg, param.type, self._declared(position), inner)
        if not is_size or instance.is_invalid:
            return arg
        value, size = as_size(cx, arg, arg.type)
        cx.solver.require(size, instance.arguments[param.symbol], lambda: None)
        return value

    def _unbatch(self, position: int, arg: tree.Expr, param: types.Param) -> Type | None:
        """An argument's type without its extra leading axes, if it has any."""
        cx, type = self.cx, self.cx.type_of(arg)
        extra = len(dims_of(type)) - len(dims_of(param.type))
        if extra <= 0 or not isinstance(type, types.Tensor):
            return None
        batch = type.dims[:extra]
        if first := next(iter(self.batched.values()), None):
            shapes = f"`{cx.show(first.type)}` and `{cx.show(type)}`"
            message = f"shape mismatch: the leading axes of {shapes} must agree"
            if len(batch) != len(self.batch):
                cx.report("E0302", message, arg.span)
            for x, y in zip(self.batch, batch) if len(batch) == len(self.batch) else ():
                sides = (first, x), (arg, y)
                cx.solver.require(x, y, partial(clash, cx, message, self.call.span, sides))
        else:
            self.batch = batch
        self.batched[position] = arg
        return tensor(type.element, type.dims[extra:])

    def _function(self, position: int, declared: types.Fn) -> tree.Expr:
        cx, start = self.cx, len(self.cx.calls.sites)
        wanted = self.instance.of(declared)
        assert isinstance(wanted, types.Fn)
        found = function(cx, self.call.args[position], wanted.params, wanted.result)
        self.instance.is_invalid |= found.type is ERROR
        cx.calls.mark(start, to=(self.signature.ref, position))
        return found

    def _elementwise(self, args: dict[int, tree.Expr]) -> tree.Expr | None:
        cx, call, signature = self.cx, self.call, self.signature
        (generic,) = signature.generics
        assert isinstance(generic, types.TypeParam)
        operands = [args[i] for i, param in enumerate(signature.params) if param.type == generic]
        if not any(dims_of(cx.type_of(each)) or types.is_aggregate(each.type) for each in operands):
            return None
        for position, param in enumerate(signature.params):
            if param.type != generic:
                expect(cx, args[position], param.type)
        keeps_type = signature.result == generic
        operation = Operation(call.name, call.callee, BOUNDS[generic.bound], keeps_type)
        type = combined(cx, operation, operands)
        result = type if keeps_type or type is ERROR else tensor(signature.result, dims_of(type))
        generics = (type if types.is_aggregate(type) else element_of(type),)
        ordered = list(args.values())
        return tree.Call(call.span, result, signature.ref, generics, ordered, "elementwise", (), ())

    def _nonnegative(self, result: Type) -> Type:
        if not any((size.as_int or 0) < 0 for size in dims_of(result)):
            return result
        message = f"this call would give `{types.show(result)}`, and a size cannot be negative"
        notes = [Note(f"`{self.call.name}` is `{types.show_signature(self.signature)}`")]
        return self.cx.report("E0309", message, self.call.span, notes=notes).type

    def _declared(self, position: int) -> Iterator[Note]:
        """Lazy, since it makes this declaration depend on the callee's text."""
        ref, param = self.signature.ref, self.signature.params[position]
        if is_prelude(ref.module):
            public = self.signature._replace(ref=ref._replace(name=self.call.name))
            yield Note(f"it is `{types.show_signature(public)}`")
            return
        owner = names.origin(self.cx.db, ref)
        node = parsed(self.cx.db, owner).node
        assert isinstance(node, ast.Function)
        message = f"`{ref.name}` takes `{param.name}: {types.show(param.type)}`"
        yield Note(message, node.params[position].span, owner)
