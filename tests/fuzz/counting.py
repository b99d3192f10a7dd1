"""Native code that LLVM has not optimised, and that counts its operations up to a limit."""

import ctypes
import os
import re
from functools import cache
from unittest.mock import patch

from esque.runtime import c, jit, loader, machine
from esque.targets.cpu import gemm, runtime
from esque.targets.cpu.code import ptr
from esque.targets.cpu.module import Module, stack_reserve
from esque.targets.cpu.program import define_program
from fuzz.outcomes import TooSlow, failed, natively, perhaps_heavy

_left = ctypes.c_int64()  # operations, before the call is stopped
_STOPPED = "too many operations"
_COUNTER = f"""
@count.place = private constant {runtime.PLACE.constant(file=ptr("@count.message"))}
@count.message = private constant [{len(_STOPPED) + 2} x i8] c"{_STOPPED}\\00\\00"

define internal i1 @count(i64 %operations) {{
  %at = inttoptr i64 {ctypes.addressof(_left)} to ptr
  %before = load i64, ptr %at
  %after = sub i64 %before, %operations
  store i64 %after, ptr %at
  %is_spent = icmp slt i64 %after, 0
  ret i1 %is_spent
}}

define internal void @count.bytes(i64 %bytes) {{
  %operations = lshr i64 %bytes, 1
  call i1 @count(i64 %operations)
  ret void
}}
"""
_LIMITER = """
define internal void @count.or_stop(ptr %context, i64 %operations) {
  %is_spent = call i1 @count(i64 %operations)
  br i1 %is_spent, label %stop, label %done
stop:
  call void @esque_fail(ptr %context, ptr @count.place, ptr @count.message, ptr null)
  unreachable
done:
  ret void
}
"""
_HEAP = [
    name for name in runtime.functions() if re.search("alloc|retain|release|copy|spill|merge", name)
]
_LANES = re.compile(r"<(\d+) x ")
_BYTES = re.compile(r"@llvm\.mem\w+\(.*, (i64 [^,]+), i1 false\)")


def _counted(text, can_stop=False):
    """An instruction counts once for each lane, and a copy as an `f32` load and store would."""
    lines, operations, has_context = [], 0, False
    for line in text.splitlines():
        if line.startswith("define "):
            has_context = "%context" in line
        elif line.startswith(("  br ", "  switch ", "  ret ")):
            stopping = (
                "call void @count.or_stop(ptr %context, " if can_stop and has_context else None
            )
            counter = stopping or f"%count.{len(lines)} = call i1 @count("
            lines.append(f"  {counter}i64 {operations + 1})")
            operations = 0
        elif line.startswith("  "):
            operations += int(lanes[1]) if (lanes := _LANES.search(line)) else 1
            if size := _BYTES.search(line):
                lines.append(f"  call void @count.bytes({size[1]})")
        lines.append(line)
    whole = "\n".join([*lines, _COUNTER, _LIMITER * can_stop])
    return machine.Job(whole, machine.host(), "none").result()


@cache
def _heap():
    """The part of the run-time library whose work grows with the size of a tensor."""
    host = machine.host()
    library = machine.parse(c.bitcode(host), host)
    for function in library.functions:
        if not function.is_declaration and function.name not in _HEAP:
            function.linkage = "internal"
    return loader.link(_counted(str(machine.optimize(library, host, "none"))), _HEAP, [])


@cache
def _product(scalar):
    return loader.link(_counted(gemm.module(scalar, machine.host())), [], [])


class Counted:
    """A function in loop form, with a heap and a matrix kernel that are compiled the same way."""

    def __init__(self, function):
        function.signature = None  # so that it gets no wrappers for Python
        module = Module(machine.host(), interruptible=True)
        (entry,) = define_program(module, [function])
        reserve = stack_reserve(module.frame_bytes, module.is_recursive)
        place = module.place(function.origin)
        call = runtime.CALL.constant(entry=ptr(entry), stack_reserve=reserve, place=place)
        code = _counted(f"{module.text()}@call = constant {call}", can_stop=True)
        needs = [_heap(), loader.core(), *map(_product, module.products)]
        with patch.object(loader, "Loaded", return_value=loader.link(code, ["call"], needs)):
            self.code = jit.Native(function, None, ())

    def run(self, args, most):
        """The outcome and the count, unless that would pass `most`."""
        outcome = self._limited(most, lambda: natively(self.code, args))
        if failed(outcome) and outcome.message == _STOPPED:
            raise TooSlow
        return outcome, most - _left.value

    def peak_bytes(self, args):
        return self._limited(1 << 62, lambda: self.code.usage(args).peak_bytes)

    def _limited(self, most, call):
        _left.value = most
        with patch.dict(os.environ, ESQUE_NUM_THREADS="1"), perhaps_heavy():
            return call()
