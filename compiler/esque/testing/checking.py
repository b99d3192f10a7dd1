"""Running a `@test` that uses `check_grad`.

Machine code cannot call the checker. So the interpreter runs just the instructions that lead to a
check, and has the calls and loops between them compiled.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from esque.api import jacobian_products
from esque.api.program import Program
from esque.base.stack import with_big_stack
from esque.base.wording import counted
from esque.errors import RunError
from esque.ir.builder import enclose
from esque.ir.control import Call, Derivative, Invoke
from esque.ir.data import Value
from esque.ir.interpret.machine import Frame, Machine, Work
from esque.ir.interpret.versions import settled
from esque.ir.layout import leaves
from esque.ir.nodes import Block, Function, Instr
from esque.ir.values import Var
from esque.ir.walk import count_uses, instrs_in, reachable, reads
from esque.lower.gradient_checks import GradientCheck
from esque.semantics.diagnostics import describe_run_error, shown_path
from esque.testing import subjects, vectors
from esque.testing.check_grad import check_at
from esque.testing.reports import Verdict
from esque.testing.subjects import Subject


def has_checks(function: Function) -> bool:
    return any(isinstance(callee, GradientCheck) for callee in reachable(function))


def run_with_checks(program: Program, test: Function) -> Verdict:
    machine = _Tester(program, test)
    try:
        with np.errstate(all="ignore"):
            (holds,) = with_big_stack(machine.run, test, [])
        failure = "" if holds else f"`{test.name}` returned false"
    except RunError as error:
        failure = describe_run_error(error)
    said = {
        status: [v.message for v in machine.verdicts if v.status == status]
        for status in ("passed", "failed", "inconclusive")
    }
    if not failure and not machine.is_spoilt:
        # A test may expect a check to fail, but then it has not shown that one cannot decide.
        if said["inconclusive"]:
            return Verdict("inconclusive", "\n".join(said["inconclusive"]))
        notes = (line for text in said["passed"] for line in text.split("\n")[1:])
        summary = f"{counted(len(said['passed']), 'gradient check')} passed"
        return Verdict("passed", "\n".join([summary, *dict.fromkeys(notes)]))
    lines = [*said["failed"], *said["inconclusive"], failure]
    return Verdict("failed", "\n".join(filter(None, lines)))


class _Tester(Machine):
    def __init__(self, program: Program, test: Function) -> None:
        super().__init__(sys.stdout, Work())
        self.program = program
        self.verdicts: list[Verdict] = []
        self.is_spoilt = False  # by a check that did not pass, and whose answer nothing reads
        self._read = {atom for function in reachable(test) for atom in count_uses(function.body)}
        self._is_native, self._compiled = cache(_is_native), cache(self._compile)

    def step(self, instr: Instr, frame: Frame) -> Sequence[Value]:
        if not self._is_native(instr):
            return super().step(instr, frame)
        params, call = self._compiled(instr)
        self.stream.flush()
        return call([settled(frame[var]) for var in params])

    def call(self, instr: Instr, function: Function, args: list[Value]) -> list[Value]:
        if not isinstance(function, GradientCheck):
            return super().call(instr, function, args)
        status, message = check_at(self._subject(function), list(map(settled, args)))
        place = f"{shown_path(instr.origin.file)}:{instr.origin.line}:{instr.origin.column}"
        what = "check_grad is inconclusive" if status == "inconclusive" else "check_grad"
        self.verdicts.append(Verdict(status, f"{place}: {what}: {message}"))
        self.is_spoilt |= status != "passed" and instr.result not in self._read
        return [np.bool_(status == "passed")]

    def _subject(self, check: GradientCheck) -> Subject:
        function = check.subject
        if check.point is None:
            return subjects.of_declared(self.program, function)
        first = len(function.params) - len(leaves(check.point[1]))
        floats = jacobian_products.differentiable([param.type for param in function.params])
        return replace(
            subjects.of_function(self.program, function),
            wrt=tuple(k for k in floats if k >= first),
            params=vectors.parameter_leaves(function, [check.point]),
            results=vectors.result_leaves(function, check.result),
        )

    def _compile(self, instr: Instr) -> tuple[list[Var], subjects.Call]:
        params = sorted(reads(instr), key=lambda var: var.order)
        function = enclose("test_step", Block((), (instr,), instr.results), params)
        function.origin = instr.origin
        return params, self.program.native(function).call


def _is_native(instr: Instr) -> bool:
    if isinstance(instr.op, Derivative):
        return True
    ops = (inner.op for inner in instrs_in([instr]))
    leads_to_check = any(isinstance(op, Invoke) and has_checks(op.function) for op in ops)
    return not leads_to_check and (bool(instr.blocks) or isinstance(instr.op, Call))
