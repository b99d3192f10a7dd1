"""The attributes that there are, and whether a declaration's are well formed."""

from __future__ import annotations

from esque.base.wording import listed
from esque.frontend.context import Context
from esque.frontend.inputs.declarations import RULES
from esque.frontend.inputs.sources import is_prelude
from esque.frontend.messages.unknown_names import misspelt
from esque_syntax import ast

ATTRIBUTES = {
    "grad": "Return the gradient of the body with respect to the named parameters.",
    "value_and_grad": "Return the body's value, then its gradient for each named parameter.",
    "jvp": "Return the body's derivative along `dx` for `@jvp(x)`, or `v` for `@jvp(x = v)`.",
    "custom_vjp": "Use this function as the reverse-mode rule of the named one.",
    "custom_jvp": "Use this function as the forward-mode rule of the named one.",
    "checkpoint": "Recompute this function in the backward pass, instead of saving its values.",
    "allow": "Silence a warning by its name, or tell `esque test` of an `inexact_gradient`.",
    "io": "Let this function print, and call others that do.",
    "test": "Run this function in `esque test`. It passes by returning `true`.",
    "reassociate": "Let running sums in this function's loops be reordered, as `+/` is.",
    "inline": "A hint to copy this function into its callers.",
    "noinline": "A hint to keep this function separate.",
    "kernel": "An accepted hint. A function with loops is declared with the keyword `kernel`.",
}
# The name by which `@allow` silences each warning of `lints`.
LINTS = {
    "W0601": "widened_float",
    "W0602": "rounded_literal",
    "W0603": "outer_index",
    "W0604": "impossible_shape",
    "W0605": "unstable_formula",
    "W0606": "seed_cycle",
    "W0607": "repeated_draws",
}
ALLOWS = ("zero_gradient", "inexact_gradient", *LINTS.values())
DERIVATIVES = ("grad", "value_and_grad", "jvp")

_PRELUDE_ONLY = ("elementwise", "batched", "overload", "shifts_by_max")


def check_attributes(cx: Context, node: ast.Decl) -> tuple[frozenset[str], frozenset[str]]:
    """The names of a function's attributes, and of what it allows."""
    names, allows = set(), set()
    for attribute in node.attributes:
        name, args = attribute.name, attribute.args or []
        if isinstance(node, ast.Const) and name.text == "allow":
            _allowed(cx, attribute)
        elif not isinstance(node, ast.Function):
            cx.report("E0207", "only functions take attributes", attribute.span)
        elif name.text in ATTRIBUTES or (name.text in _PRELUDE_ONLY and is_prelude(cx.ref.module)):
            names.add(name.text)
            if name.text == "allow":
                allows |= _allowed(cx, attribute)
            elif args and name.text not in (*DERIVATIVES, *RULES, "overload"):
                cx.report("E0207", f"`@{name.text}` takes no arguments", attribute.span)
        else:
            misspelt(cx, "E0207", f"unknown attribute `@{name.text}`", name, ATTRIBUTES)
    return frozenset(names), frozenset(allows)


def _allowed(cx: Context, attribute: ast.Attribute) -> set[str]:
    help = f"it takes {listed(ALLOWS, 'or')}"
    if not attribute.args:
        cx.report("E0207", "`@allow` needs to say what it allows", attribute.span, help=help)
    found = [arg.name for arg in attribute.args or []]
    for name in found:
        if name.text not in ALLOWS:
            misspelt(cx, "E0207", f"`@allow` does not know `{name.text}`", name, ALLOWS, help)
    return {name.text for name in found}
