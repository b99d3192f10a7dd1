"""What planning memory tells callers and the verifier. tests/backend counts what its code does."""

import pickle
import re

import pytest

from esque.base.dims import Dim
from esque.base.scalars import F32, I64
from esque.ir.builder import Builder
from esque.ir.low import For, Load, Release, Retain, Store
from esque.ir.nodes import Function, MalformedIR
from esque.ir.storage import Convention
from esque.ir.values import Tensor, Var, const
from esque.ir.verify import verify
from esque.ir.walk import reachable
from esque.targets.cpu.module import Module
from esque.targets.cpu.program import define_program
from passes.examples import ROOT, TARGET, quotes
from support.native import loop_form

CALLEES = """
enum Box[N] { Full(f32[N]), Empty }
@noinline fn total[N](a: f32[N]) -> f32 = +/a
@noinline fn boxed[N](a: f32[N]) -> Box[N] = Full(a)
@noinline fn squares[N](a: f32[N]) -> f32[N] = a .* a
@noinline fn ramp(n: i64) -> f32[n] = tabulate(n, |i| i as f32)
kernel swap[N](a: f32[N], b: f32[N], c: f32[N], n: i32) -> f32 {
    if n == 0 { let mut t = a; t[0] = c[0]; return +/t }
    swap(b, a, c, n - 1)
}
fn f[N](x: f32[N], n: i64) -> (f32, Box[N], f32[N], f32[n]) =
    (total(x) + swap(x, x, x, 3), boxed(x), squares(x), ramp(n))
"""


def test_conventions():
    found = {function.name: function.convention for function in reachable(loop_form(CALLEES, "f"))}
    assert {name: (*c.params[1:], "->", *c.results) for name, c in found.items()} == {
        "total": ("borrowed", "->", "returned"),
        "boxed": ("escaping", "->", "returned"),
        "squares": ("borrowed", "->", "buffer"),
        "ramp": ("->", "returned"),  # its size may be negative
        "swap": ("owned", "owned", "borrowed", "value", "->", "returned"),
        "f": ("borrowed", "value", "->", "returned", "returned", "buffer", "buffer"),
    }
    assert [name for name, convention in found.items() if convention.recursive] == ["swap"]
    assert pickle.loads(pickle.dumps(set(found.values()))) == set(found.values())


ZERO, ONE = const(0, I64), const(1, F32)


def release(b, var):
    return b.emit(Release(), [var])


def released_twice(b, owned, borrowed):
    release(b, owned)
    release(b, owned)


def stored_into_a_borrowed_tensor(b, owned, borrowed):
    b.one(Store(), borrowed, ONE, ZERO, ZERO)


def read_through_a_stale_view(b, owned, borrowed):
    row = b.one(Load(), owned, ZERO)
    b.one(Store(), owned, ONE, ZERO, ZERO)
    b.one(Load(), row, ZERO)


def released_in_one_arm(b, owned, borrowed):
    b.branch(b.apply("lt", ONE, 2), lambda: release(b, owned), list)
    b.one(Retain(), owned)


def released_at_each_step(b, owned, borrowed):
    b.emit(For(), [ZERO, const(2, I64)], [b.block([Var("i", I64)], lambda _: release(b, owned))])


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (released_twice, "owned.* is read too late"),
        (stored_into_a_borrowed_tensor, "borrowed.* is consumed, but not owned"),
        (read_through_a_stale_view, "is read too late"),
        (released_in_one_arm, "owned.* is read too late"),
        (released_at_each_step, "each step consumes {owned"),
    ],
)
def test_the_verifier_checks_ownership(mistake, complaint):
    b, matrix = Builder(), Tensor(F32, (Dim.constant(2),) * 2)
    function = Function("f", (Var("owned", matrix), Var("borrowed", matrix)), ())
    function.body = b.block(function.params, lambda *params: mistake(b, *params) or ())
    verify(function)
    function.convention = Convention(("owned", "borrowed"), (), False, False)
    with pytest.raises(MalformedIR, match=complaint):
        verify(function)


def test_the_manual_shows_real_llvm():
    def unnumbered(text):
        return re.sub(r"(%[a-z]+|^[a-z]+)\d+", r"\1", text, flags=re.M)

    page = (ROOT / "docs/internals/backend.md").read_text("utf-8")
    source, shown = re.search(r".*```esque\n(.*?)```.*?```llvm\n(.+?)```", page, re.S).groups()
    module = Module(TARGET)
    define_program(module, [loop_form(source, "f")])
    assert quotes(unnumbered(shown), unnumbered(module.text())), module.text()
