"""Says whose fault it is when a GPU's results differ from the source's, or its launch fails."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

from passblame_runner.artifacts import head
from passblame_runner.blame.by_execution.compiled_kernel import CompiledKernel
from passblame_runner.blame.by_execution.judge import (
    Judge,
    Judgement,
    not_judged,
    own_faults,
    problem_of,
)
from passblame_runner.blame.by_execution.lowered import through_ptx
from passblame_runner.blame.by_execution.on_device import Replays, blame_on_device, saved
from passblame_runner.checking.checker import check
from passblame_runner.checking.copies import Opened
from passblame_runner.checking.plan import MAX_COPIED_BYTES
from passblame_runner.compilers.cubin import read_cubin
from passblame_runner.compilers.stepped import Plan
from passblame_runner.device import DeviceError, Runnable
from passblame_runner.device.gpu import Hung
from passblame_runner.records import Kind, Problem
from passblame_runner.semantics import FaultKind, NotJudged, Program, Reference
from passblame_runner.semantics.ptx.check import Flaw

# The faults that can end a launch, by the driver's name for how it ended.
LETHAL = {
    "ILLEGAL_ADDRESS": (FaultKind.OUT_OF_BOUNDS_READ, FaultKind.OUT_OF_BOUNDS_WRITE),
    "MISALIGNED_ADDRESS": (FaultKind.UNDEFINED_RESULT,),
    "ASSERT": (FaultKind.FAILED_ASSERTION,),
}
NOT_REBUILT = "No pass is named: the kernel no longer compiles as it did when its test launched it."


@dataclass(frozen=True)
class Launched:
    """A launch that has run. This may be long after, so it asks nothing of the test's GPU."""

    judge: Judge
    kernel: str
    compiled: CompiledKernel
    binary: tuple[bytes, dict[str, Any]]
    open: Callable[[], Opened]
    gpu: int
    seconds: float  # after which a replay counts as hung
    variables: dict[str, str]  # the environment's, which steer the compiler

    def ended(self) -> Judgement:
        opened = self.open()
        try:
            in_ptx = partial(through_ptx, self.compiled, binary=self.compiled.binary)
            judgement, finding = check(self._source(), opened, in_ptx)
        except NotJudged as error:
            return not_judged(error)
        if finding and finding.flaw:
            problem = self._explain_flaw(finding.reference, finding.flaw)
        elif (
            finding and finding.difference and not self._legally_compiled(opened, finding.reference)
        ):
            difference = finding.difference
            wrong = Problem(Kind.WRONG_VALUES, difference.message, values=difference.values)
            problem = self._explain(opened, finding.reference, wrong)
        else:
            return judgement
        return dataclasses.replace(
            judgement,
            problems=(*judgement.problems, problem),
            suspects=(*judgement.suspects, (problem, False)),
        )

    def failed(self, failure: DeviceError, in_bounds: bool) -> Judgement:
        """`in_bounds` says that this was shown of every instance, in the sample or not."""
        opened, how = self.open(), str(failure).partition("CUDA_ERROR_")[2]
        try:
            reference = opened.reference(self._source())
        except NotJudged as error:
            own = (own_problem(failure),)
            return dataclasses.replace(not_judged(error), problems=own, lost=str(failure))
        judgement = own_faults(reference.execution)
        problems = judgement.problems
        lethal = [problem for problem in problems if problem.fault in LETHAL.get(how, ())]
        # An assertion may hang on values, which only the sample has.
        known = not judgement.sampled or (in_bounds and how != "ASSERT")
        if len(lethal) == 1 and not judgement.sampled:
            killer = dataclasses.replace(lethal[0], fails_test=True)
            problems = tuple(killer if each is lethal[0] else each for each in problems)
        elif problems or judgement.suspects or not known:
            # The source is not known to be sound, so the compiler cannot be blamed.
            log = None if isinstance(failure, Hung) else self._memcheck(opened)
            problems = (*problems, dataclasses.replace(own_problem(failure), log=log))
        else:
            crash = Problem(Kind.CRASH, f"{failure}, though its source is sound", fails_test=True)
            problems = (self._explain(opened, reference, crash),)
        return dataclasses.replace(judgement, problems=problems, whole=True, lost=str(failure))

    def _source(self) -> Program:
        return self.compiled.program(self.compiled.pipeline.source)

    def _legally_compiled(self, opened: Opened, reference: Reference) -> bool:
        """A pass may lawfully lose precision that the source had, as a sum does in a TF32 dot."""
        try:
            last = self.compiled.program(self.compiled.compilation.last or "")
            return not reference.compare(last) and not opened.difference(opened.reference(last))
        except NotJudged:
            return False

    def _memcheck(self, opened: Opened) -> str | None:
        try:
            with self._replays(opened) as replays:
                log = replays.sanitizer("memcheck")
        except (DeviceError, OSError) as error:
            return str(error)
        return log and head(log)

    def _explain(self, opened: Opened, reference: Reference, seen: Problem) -> Problem:
        with _environment(self.variables):
            if not self._compiles_alike():
                return dataclasses.replace(seen, log=NOT_REBUILT)
            try:
                with self._replays(opened) as replays:
                    if (blame := blame_on_device(self.compiled, reference, replays)) is None:
                        log = replays.sanitizer("racecheck" if seen.values else "memcheck")
                        message = f"the result varies between replays: {seen.message}"
                        return dataclasses.replace(seen, message=message, log=log and head(log))
            except (DeviceError, OSError) as error:
                return dataclasses.replace(seen, log=str(error))
            return self.judge.with_evidence(seen, blame, self.kernel, self.compiled, opened.call)

    def _explain_flaw(self, reference: Reference, flaw: Flaw) -> Problem:
        """What the PTX shows needs no replays, which a race would pass by luck."""
        with _environment(self.variables):
            if not self._compiles_alike():
                return dataclasses.replace(problem_of(flaw), log=NOT_REBUILT)
            return self.judge.flaw(flaw, self.kernel, self.compiled, reference)

    def _compiles_alike(self) -> bool:
        """If a test's patch to the compiler has been undone, any other build would seem a cure."""
        again = self.compiled.variant(Plan()).outputs.get("cubin")
        return again is not None and read_cubin(again) == read_cubin(self.binary[0])

    @contextmanager
    def _replays(self, opened: Opened) -> Iterator[Replays]:
        if sum(len(storage.data) for storage in opened.left) > MAX_COPIED_BYTES:
            raise DeviceError(f"tensors of over {MAX_COPIED_BYTES >> 30} GiB are not replayed")
        with saved(Runnable(*self.binary, opened.call), self.seconds, self.gpu) as replays:
            yield replays


def own_problem(failure: DeviceError) -> Problem:
    fault = "hang" if isinstance(failure, Hung) else "illegal-access"
    return Problem(Kind.KERNEL_FAULT, str(failure), fault=fault, fails_test=True)


@contextmanager
def _environment(variables: dict[str, str]) -> Iterator[None]:
    def become(wanted: dict[str, str]) -> None:
        for name in os.environ.keys() - wanted.keys():
            del os.environ[name]
        os.environ.update(wanted)

    now = dict(os.environ)
    become(variables)
    try:
        yield
    finally:
        become(now)
