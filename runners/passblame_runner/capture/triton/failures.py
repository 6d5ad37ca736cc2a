"""After a test has failed, finds which of its launches' problems are shown to be why."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from passblame_runner.blame.cures import Changes, Suspect, find_cure
from passblame_runner.capture.front import Again
from passblame_runner.capture.torch_compile import stages
from passblame_runner.capture.triton.launches import Launches, Rerun
from passblame_runner.recording.recorder import OpenLaunch
from passblame_runner.records import Kind, Problem

# For one test, so that an unexplained failure leaves time for the others. Both are arbitrary.
MAX_RUNS = 64
SHARE_OF_TIME = 1 / 3


@dataclass
class Failures:
    launches: Launches
    seconds: float  # for all the tests of this worker
    _spent: float = 0.0

    def explain(self, error: BaseException | None, again: Callable[[], Again]) -> None:
        recorder, causes = self.launches.recorder, _causes(error)
        for launch in recorder.launches:
            for raised, problem in filter(None, (each.raised for each in launch.judgements)):
                if any(raised is cause for cause in causes):
                    launch.shown.append(replace(problem, fails_test=True))
        # A test that has not seen its kernels' values may fail for that alone.
        if recorder.incomplete or any(launch.shown for launch in recorder.launches):
            return
        if recorder.compiles and not self.launches.device.real:
            with recorder.aside():
                recorder.gap = stages.why_nothing_compiles()
            if recorder.gap:
                return
        self._check_thoroughly(again)
        found = [(each, *pair) for each in recorder.launches for pair in _suspects(each)]
        cure, words = self._search(list(dict.fromkeys(each for _, each, _ in found)), again)
        for launch, suspect, problem in found:
            if suspect in cure:
                evidence = words.get(suspect, "given the source's values")
                if len(cure) > 1:
                    evidence += f", with {len(cure) - 1} more changed likewise"
                message = f"{problem.message}; the test passes {evidence}"
                launch.shown.append(replace(problem, message=message, fails_test=True))
        if recorder.compiles and not cure:
            self._blame_torch_compile(again)

    def _blame_torch_compile(self, again: Callable[[], Again]) -> None:
        recorder = self.launches.recorder
        with self._further_runs(again) as run:
            recorder.culprit = stages.find_stage(lambda: run(Rerun({})))
        if not recorder.culprit or recorder.culprit.stage != stages.INDUCTOR:
            return
        named = f"'s `{recorder.culprit.name}`" if recorder.culprit.name else ""
        for launch in (each for each in recorder.launches if each.generation):
            for problem in launch.judgements[-1].problems:
                if problem.kind is Kind.KERNEL_FAULT:
                    message = f"{problem.message}; the test passes without Inductor{named}"
                    launch.shown.append(replace(problem, message=message, fails_test=True))

    def _check_thoroughly(self, again: Callable[[], Again]) -> None:
        """What failed the test may lie outside a small sample."""
        started, recorder = time.monotonic(), self.launches.recorder
        own = ((each, each.judgements[-1]) for each in recorder.launches)
        light = [each for each, judgement in own if judgement.light and not judgement.problems]
        if not light or self._spent >= self.seconds:
            return
        self.launches.thorough = True
        try:
            with recorder.aside():
                again()
                recorder.settle()
                fuller = {_identity(each): each.judgements[-1] for each in recorder.launches}
        finally:
            self.launches.thorough = False
            self._spent += time.monotonic() - started
        for launch in light:
            judgement = fuller.get(_identity(launch))
            if judgement and not judgement.reason:
                launch.judgements[-1] = judgement

    def _search(
        self, suspects: list[Suspect], again: Callable[[], Again]
    ) -> tuple[Changes, dict[Suspect, str]]:
        """The cure, and what it did about each suspect, in words."""
        cure: Changes = {}
        words: dict[Suspect, str] = {}

        def passes(changes: Changes) -> bool | None:
            nonlocal words
            ending = run(rerun := Rerun(changes))
            if ending is Again.PASSED and any(changes.values()):
                words = rerun.words
            return None if ending is Again.OTHERWISE else ending is Again.PASSED

        with self._further_runs(again) as run, suppress(TimeoutError):
            cure = find_cure(suspects, passes, self.launches.device.real)
        return cure, words

    @contextmanager
    def _further_runs(self, again: Callable[[], Again]) -> Iterator[Callable[[Rerun], Again]]:
        """Their launches only give the test its values."""
        started, recorder, runs = time.monotonic(), self.launches.recorder, itertools.count(1)
        deadline = started + min(self.seconds - self._spent, self.seconds * SHARE_OF_TIME)

        def run(rerun: Rerun) -> Again:
            if next(runs) > MAX_RUNS or time.monotonic() >= deadline:
                raise TimeoutError
            self.launches.rerun = rerun
            with recorder.aside():
                ending = again()
                return Again.OTHERWISE if recorder.incomplete else ending

        try:
            yield run
        finally:
            self.launches.rerun = None
            self._spent += time.monotonic() - started


def _identity(launch: OpenLaunch) -> object:
    return launch.kernel, launch.ordinal, launch.inputs, launch.resources()


def _suspects(launch: OpenLaunch) -> Iterator[tuple[Suspect, Problem]]:
    """The test never saw the values of an autotune trial, so only the last judgement counts."""
    own = launch.judgements[-1]
    for problem, fillable in own.suspects:
        argument = problem.site.argument if problem.site else None
        place = (problem.fault, problem.location, argument, problem.callers)
        yield Suspect(launch.kernel, place, fillable, problem in own.problems), problem


def _causes(error: BaseException | None) -> list[BaseException]:
    """Not `__context__`: a handler that falls back may then fail for reasons of its own."""
    causes = [] if error is None else [error]
    for each in causes:
        wrapped = getattr(each, "inner_exception", None)  # by `torch.compile`
        for inner in (each.__cause__, wrapped, *each.args):
            if isinstance(inner, BaseException) and not any(inner is known for known in causes):
                causes.append(inner)
    return causes
