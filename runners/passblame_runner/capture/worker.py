"""One process that runs tests: the stand-in GPU, the hooks into Triton, and the journal."""

import os
import random
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passblame_runner.artifacts import one_line, tail
from passblame_runner.capture.imports import when_imported
from passblame_runner.capture.journal import Journal
from passblame_runner.capture.recorder import Recorder
from passblame_runner.capture.settings import RESTART, Limits, Settings
from passblame_runner.gpus import GPUS
from passblame_runner.records import Location, Outcome, Test

if TYPE_CHECKING:
    from passblame_runner.capture.triton.autotune import Tuner


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    message: str = ""
    log: str | None = None
    location: Location | None = None


def gap_in_stand_in(error: BaseException | None) -> str | None:
    """What the stand-in could not do, if that is behind the error."""
    standin = sys.modules.get("passblame_runner.capture.standin")
    seen = set()
    while standin and error and id(error) not in seen:
        if isinstance(error, standin.Unsupported):
            return str(error)
        seen.add(id(error))
        error = error.__cause__ or error.__context__
    return None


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
    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.settings, self.limits = settings, limits
        self.recorder = Recorder(Path(settings.root), self._abandon)
        self._journal = Journal(Path(settings.journals))
        self._tuner: Tuner | None = None
        self._torch: Any = None
        self._test = ""
        self._started = 0.0
        when_imported("torch", self._meet_torch)
        # Suites turn the interpreter on when they see no GPU, and it would compile nothing.
        when_imported("triton", self._hook, lambda: os.environ.pop("TRITON_INTERPRET", None))

    def begin(self, test: str) -> None:
        self._journal.begin(test)
        self._test, self._started = test, time.perf_counter()
        self.recorder.begin(test)
        if self._tuner:
            self._tuner.reset()
        self._seed()

    def try_other_configs(self, run_again: Callable[[], Result]) -> None:
        """After a pass: the test alone knows whether a config that gave other results is wrong."""

        def failure() -> str | None:
            self._seed()
            result = run_again()
            failed = result.outcome is Outcome.FAILED and not self.recorder.incomplete
            return one_line(result.message) if failed else None

        if self._tuner and not self.recorder.incomplete:
            self._tuner.try_odd_configs(failure)

    def end(self, result: Result | None, probe: bool = True) -> None:
        """`None` ends a file's collection, which is recorded only if it launched something."""
        outcome = result.outcome if result else Outcome.PASSED
        message = result.message if result else ""
        if outcome is Outcome.FAILED and self.recorder.incomplete:
            outcome, message = Outcome.NOT_JUDGED, self.recorder.incomplete
        launches = self.recorder.records(failed=outcome is Outcome.FAILED)
        if result is None and not launches:
            self._journal.end()
            return
        root = self.settings.root + os.sep
        test = Test(
            self._test,
            outcome,
            one_line(message.replace(root, "")),
            tail(result.log.replace(root, "")) if result and result.log else None,
            self.recorder.relative(result.location) if result else None,
            round(time.perf_counter() - self._started, 4),
        )
        self._journal.end([*launches, test])
        if (
            probe
            and outcome is Outcome.FAILED
            and self.settings.device == "cuda"
            and _gpu_is_lost()
        ):
            os._exit(RESTART)

    def _abandon(self, why: str) -> None:
        """Even the test's teardown could wait for ever on this GPU."""
        self.end(Result(Outcome.FAILED, why), probe=False)
        os._exit(RESTART)

    def _seed(self) -> None:
        """Both sides must give a test the same inputs, whichever tests ran before it."""
        seed = zlib.crc32(self._test.encode(errors="replace"))
        random.seed(seed)
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed(seed)
        if standin := sys.modules.get("passblame_runner.capture.standin"):
            standin.seed(seed)
        elif self._torch:
            self._torch.manual_seed(seed)

    def _meet_torch(self) -> None:
        import numpy.random  # noqa: F401  (loaded now, so that it is seeded)

        self._torch = sys.modules["torch"]
        if self.settings.device == "cpu":
            from passblame_runner.capture import standin

            standin.install(GPUS[self.settings.arch])
        self._seed()

    def _hook(self) -> None:
        from passblame_runner.capture.triton.hooks import install

        self._tuner = install(self.settings, self.limits, self.recorder)
