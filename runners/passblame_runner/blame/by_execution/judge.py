"""Judges one launch: the kernel's own faults, then the compiler's, with the evidence for each."""

import dataclasses
import math
import traceback
from dataclasses import dataclass, field
from typing import Protocol

from passblame_runner.artifacts import Artifacts, head, one_line, tail
from passblame_runner.blame.by_execution.compiled_kernel import Blame, CompiledKernel
from passblame_runner.blame.by_execution.crash import blame_crash
from passblame_runner.blame.by_execution.lowered import blame_flaw, through_ptx
from passblame_runner.blame.by_execution.values import blame_values, last_difference
from passblame_runner.compilers.stepped import Death
from passblame_runner.irdiff import ir_diff, ir_steps
from passblame_runner.records import Depth, Kind, Problem, Site
from passblame_runner.semantics import Call, Execution, Fault, NotJudged, Reference
from passblame_runner.semantics.ptx import alone
from passblame_runner.semantics.ptx.check import Flaw, Outcome

Cause = tuple[str, Kind, str | None]  # a kernel, what is wrong with it, and the culprit


class Pending(Protocol):
    """A check that runs beside the tests."""

    def ready(self) -> bool: ...

    def result(self) -> "Judgement":
        """Waits for it."""


@dataclass(frozen=True)
class Judgement:
    problems: tuple[Problem, ...] = ()
    # What may be shown to fail the test, and whether a fill changes it. One that is not among
    # `problems` too is reported only then.
    suspects: tuple[tuple[Problem, bool], ...] = ()
    # An error that the test got, and the problem to report if it fails of that.
    raised: tuple[BaseException, Problem] | None = None
    reason: str | None = None  # why the rest was not judged
    unsupported: tuple[str, ...] = ()
    sampled: bool = False
    whole: bool = True  # the test now sees every value that the kernel writes
    repeat: bool = False
    lost: str | None = None  # how the launch left the GPU unusable to this process
    light: bool = False  # its sample is smaller than a failed test's would be
    depth: Depth | None = None
    ptx_instances: int = 0
    ptx_reason: str | None = None
    fragile: bool = False  # other floats may show more, so the first few repeats are judged too
    pending: Pending | None = None  # until it is `settled`, only what the test saw is known
    reaches_further: bool = False  # than its arguments, as through a table of pointers
    key: str | None = None  # under which it is kept as evidence, if it has no problem
    reused: bool = False  # base has shown it

    def settled(self) -> "Judgement":
        if self.pending is None:
            return self
        result = self.pending.result()
        return dataclasses.replace(result, repeat=self.repeat or result.repeat, light=self.light)


@dataclass
class Judge:
    artifacts: Artifacts
    reduce_seconds: float = 0
    causes: set[Cause] = field(default_factory=set)

    def launch(self, kernel: str, compiled: CompiledKernel, reference: Reference) -> Judgement:
        """The call's storages still hold its inputs."""
        judgement, outcome, call = own_faults(reference.execution), Outcome(), reference.call
        obstacle = refusal = problem = None
        try:
            outcome = through_ptx(compiled, reference, compiled.binary)
        except NotJudged as error:
            refusal = error
        try:
            if not outcome.racy_ahead and (difference := last_difference(compiled, reference)):
                wrong = Problem(Kind.WRONG_VALUES, difference.message, values=difference.values)
                blame = blame_values(compiled, reference)
                problem = self.with_evidence(wrong, blame, kernel, compiled, call)
        except NotJudged as error:
            obstacle = error
        if refusal:
            agreeing = "" if problem else "; values agree up to the lowering"
            judgement = dataclasses.replace(
                judgement,
                reason=one_line(str(obstacle or f"{refusal}{agreeing}")),
                unsupported=(obstacle or refusal).ops,
                depth=Depth.SOURCE if obstacle else Depth.IR,
                ptx_reason=one_line(str(refusal)),
            )
        else:
            only_some = obstacle is not None and outcome.instances < math.prod(call.grid)
            judgement = with_faults(judgement, outcome)
            judgement = dataclasses.replace(judgement, sampled=judgement.sampled or only_some)
        if outcome.flaw and not problem:
            problem = self.flaw(outcome.flaw, kernel, compiled, reference)
        found = (problem,) if problem else ()
        return dataclasses.replace(judgement, problems=(*judgement.problems, *found))

    def flaw(
        self, flaw: Flaw, kernel: str, compiled: CompiledKernel, reference: Reference
    ) -> Problem:
        blame = blame_flaw(compiled, reference, flaw)
        return self.with_evidence(problem_of(flaw), blame, kernel, compiled, reference.call)

    def crash(self, kernel: str, compiled: CompiledKernel, death: Death) -> Problem:
        message = one_line(death.message)
        problem = Problem(Kind.CRASH, message, location=death.location, log=tail(death.log))
        return self.with_evidence(problem, blame_crash(compiled, death), kernel, compiled, None)

    def with_evidence(
        self,
        problem: Problem,
        blame: Blame,
        kernel: str,
        compiled: CompiledKernel,
        call: Call | None,
    ) -> Problem:
        before, after = blame.before, blame.after
        problem = dataclasses.replace(
            problem,
            culprit=blame.culprit,
            ir_diff=head(ir_diff(before, after)) if before and after else None,
            ir_before=self.artifacts.put(before.encode(), ".mlir") if before else None,
            ir_after=self.artifacts.put(after.encode(), ".mlir") if after else None,
        )
        cause = (kernel, problem.kind, blame.culprit.name)
        if cause in self.causes:  # a finding shows its first problem, and the rest is slow to make
            return problem
        self.causes.add(cause)
        steps = ir_steps(
            (c.step.run.name, c.step.stage, c.step.run == blame.run, c.before, c.after)
            for c in compiled.changes
            if not c.step.lowered
        )
        problem = dataclasses.replace(problem, ir_steps=self.artifacts.put(steps, ".json"))
        if not self.reduce_seconds:
            return problem
        from passblame_runner.blame.by_execution.reproducer import make_reproducer

        reproducer = make_reproducer(
            problem, blame, compiled, call, self.artifacts, self.reduce_seconds
        )
        return dataclasses.replace(problem, reproducer=reproducer)


def not_judged(error: NotJudged, whole: bool = True) -> Judgement:
    return Judgement(reason=one_line(str(error)), unsupported=error.ops, whole=whole)


def by_ptx_alone(compiled: CompiledKernel, call: Call, obstacle: NotJudged) -> Judgement:
    """The source has an op that only the PTX gives a meaning, such as inline PTX that loads."""
    if not obstacle.ops:
        return not_judged(obstacle, whole=False)
    try:
        run = alone.whole_run(compiled.binary, call)
    except NotJudged:
        return not_judged(obstacle, whole=False)
    reason = one_line(f"{obstacle}; the test saw the values of its PTX")
    judgement = with_faults(
        Judgement(reason=reason, unsupported=obstacle.ops), alone.faults_of(run)
    )
    run.commit()
    return judgement


def own_failure(error: Exception) -> str:
    """Why a launch was not judged. Our own fault must never read as the test's."""
    traceback.print_exception(error)
    return one_line(f"passblame failed: {type(error).__name__}: {error}")


def own_faults(execution: Execution) -> Judgement:
    return Judgement(
        problems=tuple(_kernel_fault(fault) for fault in execution.faults if fault.certain),
        suspects=tuple(
            (_kernel_fault(fault), fault.fillable)
            for fault in (*execution.faults, *execution.overshadowed)
            if fault.fillable or not fault.certain
        ),
        sampled=execution.sampled,
        whole=not execution.sampled,
        depth=Depth.SOURCE,
        reaches_further=not all(b.extents for b in execution.machine.memory.buffers.values()),
    )


def with_faults(judgement: Judgement, outcome: Outcome) -> Judgement:
    """Adds what the PTX shows of the kernel's own faults."""
    known = {(each.fault, each.location, each.site) for each in judgement.problems}
    found = (dataclasses.replace(_kernel_fault(fault), ptx=ptx) for fault, ptx in outcome.faults)
    faults = [each for each in found if (each.fault, each.location, each.site) not in known]
    return dataclasses.replace(
        judgement,
        problems=(*judgement.problems, *faults),
        suspects=(*judgement.suspects, *((each, False) for each in faults)),
        depth=Depth.PTX,
        ptx_instances=outcome.instances,
        fragile=outcome.fragile,
    )


def problem_of(flaw: Flaw) -> Problem:
    message, values = one_line(flaw.difference.message), flaw.difference.values
    return Problem(
        Kind.WRONG_VALUES, message, location=flaw.location, values=values, ptx=flaw.excerpt
    )


def _kernel_fault(fault: Fault) -> Problem:
    return Problem(
        Kind.KERNEL_FAULT,
        one_line(fault.message),
        fault=fault.kind.value,
        location=fault.location,
        site=Site(argument=fault.argument),
        callers=fault.callers,
    )
