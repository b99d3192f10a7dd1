"""No name in a header meets one of C's, whichever standard headers come first."""

import re

import pytest

from esque.targets.cpu.interfaces.c_names import Names, may_be_macro
from support.command import esque, needs, spawn, succeeds, write

pytestmark = needs("cc", "c++")

ISO = """assert complex ctype errno fenv float inttypes iso646 limits locale math setjmp signal
    stdalign stdarg stdatomic stdbool stddef stdint stdio stdlib stdnoreturn string tgmath threads
    time uchar wchar wctype"""
POSIX = """dirent dlfcn fcntl getopt libgen netdb netinet/in poll pthread sched sys/mman sys/param
    sys/resource sys/socket sys/stat sys/time sys/wait termios unistd"""


def includes(names):
    return "".join(f"#include <{name}.h>\n" for name in names.split())


def test_every_macro_of_this_system_is_known():
    listed = succeeds(
        spawn("cc", "-D_GNU_SOURCE", "-dM", "-E", write("a.c", includes(ISO + " " + POSIX)))
    )
    listed += succeeds(spawn("c++", "-std=c++20", "-dM", "-E", write("a.cc", "#include <future>")))
    macros = dict(re.findall(r"^#define ([A-Za-z]\w*)(\(?)", listed, re.MULTILINE))
    assert {"M_PI", "PRId64", "st_mtime", "va_arg"} < macros.keys()
    for name, takes_arguments in macros.items():
        if not takes_arguments:
            assert Names().never_a_macro(name) not in macros
        if "_" in name:
            assert may_be_macro(name) or Names().new(name) != name


def test_no_function_is_named_like_anything_that_iso_c_declares():
    text = succeeds(spawn("cc", "-std=c2x", "-P", "-E", write("a.c", includes(ISO))))
    names = {Names().new(name) for name in re.findall(r"\b[A-Za-z]\w*_\w+", text)}
    ours = "".join(f"int {name}(float *out);\n" for name in names if not may_be_macro(name))
    succeeds(spawn("cc", "-std=c2x", "-fsyntax-only", write("b.c", includes(ISO) + ours)))


@pytest.mark.parametrize(("compiler", "caller"), [("cc", "a.c"), ("c++", "a.cc")])
def test_a_header_after_the_standard_ones(compiler, caller):
    write(
        "M.esq",
        """fn PI[EDOM](M_PI: f32[EDOM], M_PI_: f32, L_tmpnam: f32, class: f32) -> f32 =
            +/M_PI + M_PI_ + L_tmpnam + class
        fn F(ESQUE_M_H: f32) -> f32 = -ESQUE_M_H""",
    )
    succeeds(esque("build", "M.esq", "--emit=obj"))
    main = """#include "M.h"
        int main(void) {
            float x[] = {1, 2}, y, z;
            return M_PI_(2, x, 3, 4, 5, &y) || M_F(y, &z) || printf("%g", z) < 0;
        }"""
    succeeds(spawn(compiler, write(caller, includes("errno math stdio") + main), "M.o", "-lm"))
    assert succeeds(spawn("./a.out")) == "-15"


def test_a_name_that_a_release_exported_stays():
    write("stack.esq", "fn overflow(x: f32) -> f32 = x\nfn depth(x: f32) -> f32 = x")
    succeeds(esque("build", "stack.esq", "--emit=obj"))
    assert {"stack_overflow_", "stack_depth"} <= set(succeeds(spawn("nm", "stack.o")).split())
