"""One process that runs tests: the stand-in GPU, the hooks into the compilers, and the journal."""

import os
import random
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any, NoReturn

from passblame_runner.artifacts import one_line, tail
from passblame_runner.capture.front import Again, Context, Front, Hooks
from passblame_runner.capture.table import FRONTS
from passblame_runner.gpus import GPUS
from passblame_runner.imports import when_imported
from passblame_runner.recording.backlog import Backlog
from passblame_runner.recording.journal import AGAIN, EXITED, LOST, SELECTED, TOUCHED, Journal, Task
from passblame_runner.recording.recorder import Recorder
from passblame_runner.recording.selection import Haste
from passblame_runner.recording.settings import RESTART, Limits, Settings
from passblame_runner.recording.side_effects import SideEffects
from passblame_runner.recording.uses import Uses
from passblame_runner.records import Launch, Location, Outcome, Site, Test
from passblame_runner.worker.values import digest

# Arbitrary, and the same for every test, so that a renamed one keeps its inputs.
USUAL_SEED = 1_000_000


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    message: str = ""
    log: str | None = None
    location: Location | None = None
    error: BaseException | None = None
    site: Site | None = None
    further: tuple["Result", ...] = ()  # how else the same run ended, such as in its teardown
    subtests: dict[str, "Result"] = field(default_factory=dict)  # that did not fail, by their ids
    subtest: str = ""  # its name, if it is one of those


def gap_in_stand_in(error: BaseException | None) -> str | None:
    """What the stand-in could not do, if that is behind the error."""
    standin = sys.modules.get("passblame_runner.standin")
    if standin and (excuse := standin.excuse(error)):
        return str(excuse)
    return next(filter(None, (front.needs_gpu(error) for front in FRONTS.values())), None)


# What values that a kernel was not run to write cannot have caused.
_NOT_OF_VALUES = (NameError, AttributeError, ImportError, TypeError)


def _gpu_is_lost() -> bool:
    """After an illegal access by any kernel, every later CUDA call of the process fails."""
    torch = sys.modules.get("torch")
    try:
        if torch and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


class Worker:
    def __init__(
        self,
        settings: Settings,
        limits: Limits,
        journal: bool = True,
        outcomes_only: bool = False,
        haste: Haste = Haste.NONE,
    ) -> None:
        self.settings, self.limits = settings, limits
        self.seed = USUAL_SEED
        self._outcomes_only = outcomes_only
        self._journal, self.uses = Journal(Path(settings.journals) if journal else None), Uses()
        if settings.trace_uses and journal:
            self.uses.start(settings, self._journal)
        self.recorder = Recorder(Path(settings.root), self._abandon, self._journal, self.uses)
        self._backlog = Backlog(self._journal)
        self._torch: Any = None
        self._test, self._task = "", Task.RUN
        self._body: str | None = None
        self._values: tuple[str, ...] = ()
        self._started = 0.0
        self._failure: Result | None = None  # stands, whatever happens while it is explained
        when_imported("torch", self._meet_torch)
        self._effects = SideEffects()
        context = Context(
            settings,
            limits,
            self.recorder,
            self._journal,
            self._seed,
            haste,
            self._effects,
            self._start_again,
        )
        self._hooks = [self._hooks_of(front, context) for front in FRONTS.values()]
        for front, hooks in zip(FRONTS.values(), self._hooks, strict=True):
            when_imported(front.module, hooks.install, hooks.before_import)
        if haste and settings.device == "cpu":
            self._effects.watch(settings, self._before_a_side_effect)

    def _hooks_of(self, front: Front, context: Context) -> Hooks:
        return front.hooks(context)

    def begin(
        self, test: str, task: Task = Task.RUN, body: str | None = None, values: Sequence[str] = ()
    ) -> None:
        self._journal.begin(test, task, body, values)
        self._task, self._values = task, tuple(values)
        self._test, self._body, self._started = test, body, time.perf_counter()
        self.recorder.begin(test)
        self._effects.in_test = task is Task.RUN
        if task is Task.RUN:
            self.uses.begin_test()
        for hooks in self._hooks:
            hooks.begin_test()
        self._seed()

    def expect(self, tests: int) -> None:
        self._journal.note(SELECTED, str(tests))

    def exited(self, why: str) -> None:
        self._journal.note(EXITED, why)

    def deselect(self, test: Test) -> None:
        self._journal.begin(test.id, Task.DESELECT)
        self._journal.end([test])

    def look_further(self, result: Result, run_again: Callable[[], Result]) -> None:
        self._note_gap()
        answered = result.outcome in (Outcome.PASSED, Outcome.FAILED) and not self.recorder.gap
        if self._outcomes_only or not answered:
            return
        if result.outcome is Outcome.FAILED:
            self._failure = result
            self.settle()
            self.explain_failure(result, run_again)
        self.try_other_configs(result, run_again)
        self._failure = None

    def _note_gap(self) -> None:
        """Before the test runs again, which starts the stand-in anew."""
        if standin := sys.modules.get("passblame_runner.standin"):
            self.recorder.gap = next(iter(standin.gaps), None)

    def try_other_configs(self, first: Result, run_again: Callable[[], Result]) -> None:
        """The test alone knows whether a config that gave other results is wrong."""

        def failure() -> str | None:
            self._seed()
            result = run_again()
            if result.outcome is Outcome.PASSED:
                return ""
            return one_line(result.message) or "?" if result.outcome is Outcome.FAILED else None

        for hooks in self._hooks:
            if not self.recorder.incomplete:
                hooks.try_other_configs(failure, first.outcome is Outcome.FAILED)

    def explain_failure(self, failure: Result, run_again: Callable[[], Result]) -> None:
        """After a failure: only the test can show that a kernel's fault is behind it."""

        def again() -> Again:
            self._seed()
            result = run_again()
            if result.outcome is Outcome.PASSED:
                return Again.PASSED
            alike = (
                type(result.error) is type(failure.error) and result.location == failure.location
            )
            return Again.SAME if alike and result.outcome is Outcome.FAILED else Again.OTHERWISE

        for hooks in self._hooks:
            hooks.explain_failure(failure.error, again)

    def end(self, result: Result | None, probe: bool = True) -> None:
        """`None` ends a file's collection, which is recorded only if it launched something."""
        if self._task is Task.RUN:
            self.uses.end_test(self._test)
        self._keep_promises()
        first = result or Result(Outcome.PASSED)
        tests = list(dict.fromkeys(map(self._record, (first, *first.further))))
        tests += [
            replace(self._record(each), id=id, values=(*self._values, digest(each.subtest)))
            for id, each in first.subtests.items()
        ]
        seconds, outcome = round(time.perf_counter() - self._started, 4), tests[0].outcome
        failed = first.outcome in (Outcome.FAILED, Outcome.NOT_JUDGED)
        # The next worker runs a test again if its record is lost, and it might then pass.
        at_once = failed or self._task is not Task.RUN
        if at_once:
            self.settle()
        fronts = () if self._outcomes_only else self._hooks
        launches: Iterable[Launch] = chain(*(each.launches(self._test, outcome) for each in fronts))
        tests[0] = replace(tests[0], seconds=seconds)
        if result is None and not (launches := list(launches)):
            tests = []
        self._backlog.end(chain(launches, tests), self.recorder.pending() if fronts else [])
        if at_once:
            self.finish()
        if probe and failed and self.settings.device == "cuda" and _gpu_is_lost():
            self._restart()

    def settle(self) -> None:
        """Waits for the checks of every launch so far."""
        self._keep_promises()
        self._backlog.settle()
        self.recorder.settle()

    def _before_a_side_effect(self) -> None:
        """This is the last moment at which it can start again as if for the first time."""
        self._keep_promises()
        self._backlog.settle()
        for check in self.recorder.checks:
            check.result()
        self._journal.note(TOUCHED)

    def _keep_promises(self) -> None:
        for hooks in self._hooks:
            hooks.keep_promises()

    def finish(self) -> None:
        """Writes the records that were waiting for their checks."""
        self._backlog.write()

    def _record(self, result: Result) -> Test:
        outcome, message, site = result.outcome, result.message, result.site
        if self.recorder.gap and outcome is not Outcome.SKIPPED:
            outcome, message = Outcome.NOT_JUDGED, f"needs a real GPU: {self.recorder.gap}"
        if outcome is Outcome.FAILED:
            site = site or Site()
            if self.recorder.incomplete and not isinstance(result.error, _NOT_OF_VALUES):
                outcome, message = Outcome.NOT_JUDGED, self.recorder.incomplete
        root = self.settings.root + os.sep
        return Test(
            self._test,
            outcome,
            one_line(message.replace(root, "")),
            tail(result.log.replace(root, "")) if result.log else None,
            self.recorder.relative(result.location),
            culprit=self.recorder.culprit if outcome is Outcome.FAILED else None,
            site=site,
            body=self._body,
            values=self._values,
        )

    def _abandon(self, why: str) -> None:
        """Even the test's teardown could wait for ever on this GPU."""
        self.end(self._failure or Result(Outcome.FAILED, why), probe=False)
        self._restart()

    def _restart(self) -> None:
        self._journal.note(LOST, self._test)
        os._exit(RESTART)

    def _start_again(self) -> NoReturn:
        self._journal.note(AGAIN)
        os._exit(RESTART)

    def _seed(self) -> None:
        """Both sides must give a test the same inputs, whichever tests ran before it."""
        seed = self.seed
        random.seed(seed)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed(seed)
        if standin := sys.modules.get("passblame_runner.standin"):
            standin.begin_test()
            standin.seed(seed)
        elif self._torch:
            self._torch.manual_seed(seed)

    def _meet_torch(self) -> None:
        import numpy.random  # noqa: F401  (loaded now, so that it is seeded)

        self._torch = sys.modules["torch"]
        if self.settings.device == "cpu":
            from passblame_runner import standin

            standin.install(GPUS[self.settings.arch], os.path.dirname(self.settings.journals))
        self._seed()
