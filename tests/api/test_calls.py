import array
import inspect
import os
import pickle
import pydoc
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import esque
from esque import pipeline
from esque.api import native
from esque.frontend.database import Database
from support.command import EXAMPLE, ROOT, spawn, succeeds

SOURCE = f"""{EXAMPLE}
const K = 3
const SCALES = [1.0, 2.0]
dim Batch = 2

# Adds them up.
fn total[T: Numeric, N](x: T[N]) -> T = +/x
fn same[N](x: f32[N]) -> f32[N] = x
fn bytes[N](x: u8[N], k: i8) -> (u8[N], i8) = (x, k)
fn huge[N](x: u64[N]) -> u64[N] = x
fn rows[M, N](a: f32[M, N], b: f32[N]) -> f32[M] = a @ b
fn side[D](packed: f32[D*(D+1)/2]) -> i32 = D as i32
fn ramp[N]() -> i32[N] = tabulate(N, |i| i)
fn first(n: i32, x: f32[n]) -> f32 = x[0]
fn batch(x: f32[Batch]) -> f32 = +/x
fn at[N](x: f32[N], i: i32) -> f32 = x[i]
fn scale[T: Float](x: T, lambda: T) -> T = x * lambda
fn apply(f: fn(f32) -> f32) -> f32 = f(1.0)
fn pick(c: bool, a: string, b: string) -> string = if c {{ a }} else {{ b }}
fn nothing(x: f32) -> unit = assert(x > 0.0, "positive")
fn root(x: f32) -> f32 = 1.0 + sqrt(x)
fn with_extra(x: f64, n: i32) -> (f64, i32) = (x * x, n)
kernel bump[N](a: &mut f32[N]) -> unit {{ a[0] += 1.0 }}
"""
W, X = np.float32([1, 2]), np.float32([3, 4])


@pytest.fixture(scope="module")
def m():
    return esque.compile(SOURCE)


class OnlyDLPack:
    def __init__(self, values):
        self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__


def read_only(values):
    return np.frombuffer(values.tobytes(), values.dtype)


@pytest.mark.parametrize(
    "w",
    [
        W,
        [1, 2],
        (1.0, 2),
        np.float64([1, 2]),
        np.int64([1, 2]),
        np.float32([1, 9, 2])[::2],
        np.float32([2, 1])[::-1],
        W.astype(">f4"),
        np.frombuffer(b"\0" + W.tobytes(), np.float32, offset=1),
        read_only(W),
        array.array("f", [1, 2]),
        memoryview(W),
        OnlyDLPack(W),
    ],
    ids=lambda w: type(w).__name__,
)
def test_the_example_takes_anything_like_an_array(m, w):
    for _ in range(2):  # the second call may take the fast path
        gradient = m.dloss_dw(w, X, 1)
        assert gradient.dtype == np.float32 and gradient.tolist() == [60, 80]


def test_a_plain_call_runs_no_python(m):
    function, entered = m.dloss_dw, []
    function(W, X, 1.0)
    sys.setprofile(lambda frame, event, _: event == "call" and entered.append(frame))
    try:
        function(W, X, 1.0)
    finally:
        sys.setprofile(None)
    assert entered == []


def test_a_fitting_array_is_not_copied(m):
    _, (_, flat_w, _, _) = m.loss._prepare([W, X, 1.0], {})
    assert flat_w is W


def test_results_are_independent_of_arguments(m):
    x = np.float32([1, 2])
    for _ in range(2):
        result = m.same(x)
        result += 1
        assert x.tolist() == [1, 2]
        assert m.bump(x)[1].tolist() == [2, 2] and x.tolist() == [1, 2]


def test_only_called_functions_are_compiled(monkeypatch):
    loaded, load = [], native.of_sources
    monkeypatch.setattr(native, "of_sources", lambda *a: loaded.append(load(*a)) or loaded[-1])
    m = esque.compile(EXAMPLE)
    assert repr(m.dloss_dw) and loaded == []
    assert m.loss(W, X, 1) == m.loss([1, 2], X, y=1) == 100
    assert [code.entry.name for code in loaded] == ["loss"]


def test_the_cache_skips_compiling_until_an_import_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("ESQUE_CACHE_DIR", str(tmp_path / "cache"))
    runs, lowered = [], pipeline.lowered
    monkeypatch.setattr(pipeline, "lowered", lambda *args: runs.append(1) or lowered(*args))
    (tmp_path / "top.esq").write_text(
        "import scale\nenum E { V(f32) }\nfn f(x: f32) -> E = V(scale.K * x)"
    )

    def result(k):
        (tmp_path / "scale.esq").write_text(f"const K = {k}")
        return esque.load(tmp_path / "top.esq").f(1)[0], len(runs)

    assert [result(2), result(2), result(3)] == [(2, 1), (2, 1), (3, 2)]


def test_a_cached_module_loads_without_checking(tmp_path, monkeypatch):
    monkeypatch.setenv("ESQUE_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "scale.esq").write_text("const K = 2")
    top = tmp_path / "top.esq"
    top.write_text(
        "import scale\nstruct P { a: f32 }\nfn f(p: P) -> f32 = match scale.K { 2 => 2 * p.a }"
    )
    first = esque.load(top)
    assert first.f(first.P(4)) == 8
    with monkeypatch.context() as patched:
        patched.delattr(Database, "program_diagnostics")
        again = esque.load(top)
        assert (again.f(again.P(4)), again.scale.K) == (8, 2)
        assert again.__warnings__ == first.__warnings__ != []

    # A loaded module keeps its sources, and a new load sees what has become of them.
    (tmp_path / "scale.esq").unlink()
    assert esque.grad(again.f, "p")(again.P(4)).a == 2
    with pytest.raises(esque.CompileError, match="scale"):
        esque.load(top)


def test_keywords_and_introspection(m):
    assert m.loss(W, y=1, x=X) == 100
    assert m.scale(2.0, lambda_=3.0) == m.scale(2.0, **{"lambda": 3.0}) == 6
    assert list(inspect.signature(m.loss).parameters) == ["w", "x", "y"]
    assert inspect.signature(m.loss).parameters["w"].annotation == "f32[N]"
    assert m.total.__name__ == "total" and m.total.__doc__.endswith("Adds them up.")
    assert "Adds them up." in pydoc.render_doc(m.total)
    assert repr(m.same) == "<esque fn same[N](x: f32[N]) -> f32[N]>"
    assert {"loss", "K"} <= set(dir(m)) and not hasattr(m, "missing")
    assert (m.K, m.Batch, m.SCALES.tolist()) == (3, 2, [1, 2])


def test_source(m):
    assert "@grad" not in m.dloss_dw.source
    assert esque.compile(m.dloss_dw.source).dloss_dw(W, X, 1).tolist() == [60, 80]
    assert "fn same[N](x: f32[N]) -> f32[N] = x" in m.same.source


def test_element_types_come_from_the_arguments(m):
    for _ in range(2):
        for dtype in (np.float32, np.float64, np.int32):
            result = m.total(np.array([1, 2], dtype))
            assert result == 3 and result.dtype == dtype
    assert m.total([0.1, 0.2]) == 0.1 + 0.2
    assert m.total([1, 2], T="f32").dtype == np.float32
    assert m.scale(np.float32(2), 0.5).dtype == np.float32
    assert m.scale(2, 0.1) == 0.2


def test_sizes_come_from_the_arguments(m):
    assert m.side(np.zeros(10)) == 4
    assert m.ramp(N=3).tolist() == [0, 1, 2]
    assert m.first(2, W) == 1 and m.batch(W) == 3
    assert m.rows([], W).shape == (0,)
    assert_array_equal(m.rows(np.float32([[1, 3], [2, 4]]).T, W), [5, 11])


def test_other_scalars(m):
    assert m.pick(False, "a", "θ") == "θ"
    assert m.nothing(1) is None
    assert m.huge([2**64 - 1, 0]).tolist() == [2**64 - 1, 0]
    values, k = m.bytes(b"\x01\xff", -128)
    assert values.tolist() == [1, 255] and k == -128


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        ("loss(W, [1, 2, 3], 1)", ValueError, ["`x`", "(3,)", "(2,)", "`w`"]),
        ("loss([[1]], X, 1)", ValueError, ["`w`", "(1, 1)", "f32[N]"]),
        ("loss(W, X, W)", ValueError, ["`y`", "(2,)", "scalar"]),
        ("loss([1, [2]], X, 1)", ValueError, ["`w`", "ragged"]),
        ("loss(W, X, '1')", TypeError, ["`y`", "str"]),
        ("loss(W, X, None)", TypeError, ["`y`", "NoneType"]),
        ("loss(W * 1j, X, 1)", TypeError, ["`w`", "complex64"]),
        ("loss(np.ma.array(W, mask=[0, 1]), X, 1)", ValueError, ["`w`", "masked"]),
        ("loss(W, X)", TypeError, ["'y'"]),
        ("loss(W, X, 1, z=2)", TypeError, ["'z'"]),
        ("bytes([1, 256], 0)", ValueError, ["`x`", "256", "u8"]),
        ("bytes(np.int64([-1]), 0)", ValueError, ["-1", "u8"]),
        ("bytes([1], 2**70)", ValueError, ["`k`", "i8"]),
        ("bytes([1.0], 0)", TypeError, ["`x`", "float64"]),
        ("huge([-1, 2**63])", ValueError, ["-1"]),
        ("pick(1, 'a', 'b')", TypeError, ["`c`", "bool"]),
        ("side(np.zeros(7))", ValueError, ["`packed`", "(7,)"]),
        ("first(3, W)", ValueError, ["`x`", "(2,)", "(3,)", "`n` is 3"]),
        ("batch([1, 2, 3])", ValueError, ["(3,)", "(2,)"]),
        ("ramp()", TypeError, ["N="]),
        ("ramp(N=-1)", ValueError, ["-1"]),
        ("scale(1, 1, T='i32')", TypeError, ["Float"]),
        ("scale(1, 1, T='f16')", TypeError, ["`T`", "f16"]),
        ("scale(1, 1, T=np.float16)", TypeError, ["`T`", "float16"]),
        ("scale(1, misspelt=1)", TypeError, ["misspelt"]),
        ("apply(abs)", TypeError, ["takes a function"]),
    ],
)
def test_a_wrong_argument_is_named(m, call, error, words):
    m.loss(W, X, 1)
    with pytest.raises(error) as raised:
        eval(f"m.{call}")
    assert all(word in str(raised.value) for word in words), raised.value


def test_compile_error():
    with pytest.raises(esque.CompileError) as raised:
        esque.compile(EXAMPLE.replace("@grad(w)", "@grad(q)"))
    error = pickle.loads(pickle.dumps(raised.value))
    (found,) = error.diagnostics
    assert (found.line, found.column, found.end_column, found.severity) == (7, 7, 8, "error")
    assert found.code in str(error) and "@grad(q)" in str(error)


def test_run_error_leaves_the_function_usable(m):
    for _ in range(2):
        with pytest.raises(esque.RunError, match="index 5") as raised:
            m.at(W, 5)
        assert "fn at" in SOURCE.splitlines()[raised.value.line - 1]
        assert m.at(W, 1) == 2


def test_debug_nans(m):
    assert np.isnan(m.root(-1))
    root = esque.compile(SOURCE, debug_nans=True).root
    assert root(4) == 3
    with pytest.raises(esque.RunError) as raised:
        root(-1.0)
    assert SOURCE.splitlines()[raised.value.line - 1][raised.value.column - 1 :] == "sqrt(x)"


def test_grad_without_editing_the_file(m):
    assert esque.grad(m.loss, "w")(W, X, 1).tolist() == [60, 80]
    value, d_y, d_x = esque.value_and_grad(m.loss, "y", "x")(W, X, y=1)
    assert (value, d_y, d_x.tolist()) == (100, -20, [20, 40])
    assert esque.value_and_grad(m.with_extra, "x")(3, 7) == ((9, 7), 6)
    assert esque.grad(m.scale, "x")(2.0, 0.1) == 0.1
    derived = pickle.loads(pickle.dumps(esque.grad(m.loss, "y")))
    assert derived(W, X, 1) == -20 and "fn " in derived.source


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("loss", ["q"], "only w, x, y"),
        ("loss", [], "name the parameters"),
        ("loss", ["w", "w"], "twice"),
        ("at", ["i"], "not differentiable"),
        ("same", ["x"], "float scalar"),
    ],
)
def test_grad_refuses(m, name, parameters, message):
    with pytest.raises((TypeError, ValueError), match=message):
        esque.grad(getattr(m, name), *parameters)


def test_threads_share_a_function_from_its_first_call():
    m = esque.compile(EXAMPLE)

    def work(n):
        x = np.arange(n, dtype=np.float32) / n
        for _ in range(20):
            assert_allclose(m.dloss_dw(x, x, -1.0), 2 * (x @ x + 1) * x, rtol=1e-4)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(1, 2000, 50)))


def test_a_pickled_module_carries_its_imports(tmp_path):
    (tmp_path / "layers.esq").write_text("struct P { w: f32 }\nfn twice(p: P) -> f32 = 2.0 * p.w")
    (tmp_path / "top.esq").write_text("import layers\nfn f(p: layers.P) -> f32 = layers.twice(p)")
    m = esque.load(tmp_path / "top.esq")
    (tmp_path / "saved").write_bytes(pickle.dumps((m, m.f, m.layers.P(4))))
    for source in tmp_path.glob("*.esq"):
        source.unlink()
    script = "import pickle; m, f, p = pickle.load(open('saved', 'rb')); print(m.f(p), f(p))"
    assert succeeds(spawn(sys.executable, "-c", script, cwd=tmp_path)) == "8.0 8.0\n"


def test_checkpoint_budget(monkeypatch):
    source = "@grad(x) fn d[N](x: f64[N], n: i32) -> f64[N] = +/iterate(n, x, |s| sin(s))"

    def peak(**options):
        instance, flat = esque.compile(source, **options).d._prepare([np.ones(100), 2000], {})
        return instance.native.usage(flat).peak_bytes, instance.native.call(flat)[0]

    (stored, expected), (bounded, gradient) = peak(), peak(checkpoint_budget="100KB")
    assert bounded < stored / 4
    assert_allclose(gradient, expected, rtol=1e-12)
    monkeypatch.setenv("ESQUE_CHECKPOINT_BUDGET", "100k")
    assert peak()[0] == bounded
    with pytest.raises(ValueError, match="64MB"):
        peak(checkpoint_budget="lots")


def test_ctrl_c_stops_a_long_call_while_other_threads_run():
    script = """if True:
        import esque, threading
        m = esque.compile("fn spin(n: i64) -> f64 = iterate(n, 0.5, |x| 3.9 * x * (1.0 - x))")
        m.spin(1)
        threading.Timer(0.2, print, ["alive"], {"flush": True}).start()
        try:
            m.spin(10**11)
        except KeyboardInterrupt:
            print(m.spin(0))
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as child:
        try:
            assert child.stdout.readline() == b"alive\n"
            time.sleep(0.1)
            os.kill(child.pid, signal.SIGINT)
            assert child.communicate(timeout=30)[0] == b"0.5\n"
        finally:
            child.kill()


def test_using_the_api_leaves_the_recursion_limit_alone():
    script = (
        "import esque, sys; esque.compile('fn f() -> i32 = 1').f(); print(sys.getrecursionlimit())"
    )
    assert succeeds(spawn(sys.executable, "-c", script)) == "1000\n"


def test_the_examples_of_the_manual():
    pytest.importorskip("torch")
    page = (ROOT / "docs" / "python.md").read_text("utf-8")
    blocks = re.findall(r"^```python\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    assert len(blocks) > 3
    exec("\n".join(blocks), {})
