"""One process that runs tests: the stand-in GPU, the hooks into the compilers, and the journal."""

import os
import random
import re
import sys
import time
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from passblame_runner.artifacts import one_line, tail
from passblame_runner.compilers.observed import History
from passblame_runner.compilers.tvm.watch import Watch
from passblame_runner.gpus import GPUS
from passblame_runner.imports import when_imported
from passblame_runner.recording.journal import HOLD, IMPORTED, LIMIT, SELECTED, USED, Journal
from passblame_runner.recording.recorder import Recorder
from passblame_runner.recording.settings import RESTART, Limits, Settings
from passblame_runner.records import Launch, Location, Outcome, Test
from passblame_runner.tvm_releases import TVM

if TYPE_CHECKING:
    from passblame_runner.capture.triton.autotune import Tuner
    from passblame_runner.compilers.tvm.instrument import Observer

TRITON = "triton"
# What TVM says when a test reaches for a GPU that is not there, or passes the stand-in's tensors.
TVM_LACKS_GPU = re.compile(
    r"Device API (cuda|cuda_host) is not enabled|device_type[^`]*`[^`]*`,\s+expected cuda"
    r"|CUDA runtime (is )?not|no CUDA-capable device|CUDA_ERROR_(NO_DEVICE|NOT_INITIALIZED)"
    r"|CUDA driver version is insufficient"
)
WHY_NOT_JUDGED = {
    Outcome.FAILED: "its test failed",
    Outcome.SKIPPED: "its test was skipped, or expected to fail",
    Outcome.NOT_JUDGED: "its test was not judged",
}


@dataclass(frozen=True)
class Result:
    outcome: Outcome
    message: str = ""
    log: str | None = None
    location: Location | None = None
    error: BaseException | None = None


def gap_in_stand_in(error: BaseException | None) -> str | None:
    """What the stand-in could not do, if that is behind the error."""
    standin = sys.modules.get("passblame_runner.standin")
    if standin and (excuse := standin.excuse(error)):
        return str(excuse)
    no_gpu = "tvm" in sys.modules and os.environ.get("CUDA_VISIBLE_DEVICES") == ""
    return "it runs CUDA code" if no_gpu and TVM_LACKS_GPU.search(str(error)) else None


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
    def __init__(self, settings: Settings, limits: Limits, journal: bool = True) -> None:
        self.settings, self.limits = settings, limits
        self.recorder = Recorder(Path(settings.root), self._abandon)
        self._journal = Journal(Path(settings.journals) if journal else None)
        self.watch = Watch(limits.pass_seconds, self._note_compile)
        self._observer: Observer | None = None
        self._tuner: Tuner | None = None
        self._torch: Any = None
        self._test = ""
        self._started = 0.0
        when_imported("torch", self._meet_torch)
        # Suites turn the interpreter on when they see no GPU, and it would compile nothing.
        when_imported("triton", self._hook, lambda: os.environ.pop("TRITON_INTERPRET", None))
        when_imported("tvm", self._hook_tvm, lambda: self._journal.note(IMPORTED, TVM, None))

    def begin(self, test: str) -> None:
        self._journal.begin(test)
        self._test, self._started = test, time.perf_counter()
        self.recorder.begin(test)
        if self._observer:
            self.watch.history = History()
        if self._tuner:
            self._tuner.reset()
        self._seed()

    def expect(self, tests: int) -> None:
        self._journal.note(SELECTED, str(tests))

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
        launches = self.recorder.records(failed=outcome is Outcome.FAILED)
        if outcome is Outcome.FAILED and self.recorder.incomplete:
            outcome, message = Outcome.NOT_JUDGED, self.recorder.incomplete
        if launches:
            self._journal.note(USED, TRITON)
        if self.watch.history.compiles:
            launches += self._compiles(outcome)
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

    def _compiles(self, outcome: Outcome) -> list[Launch]:
        from passblame_runner.capture.tvm.compiles import Compiles

        compiles = Compiles(
            self.settings.arch, self.recorder.relative, lambda note: self._journal.note(LIMIT, note)
        )
        self.watch.thrown.clear()
        history = self.watch.history
        return compiles.launches(self._test, history.compiles, WHY_NOT_JUDGED.get(outcome))

    def _note_compile(self) -> None:
        self._journal.note(USED, TVM)
        self._journal.note(HOLD)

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

            standin.install(GPUS[self.settings.arch])
        self._seed()

    def _hook(self) -> None:
        from passblame_runner.capture.triton.hooks import install

        self._tuner = install(self.settings, self.limits, self.recorder)
        self._journal.note(IMPORTED, TRITON, None)

    def _hook_tvm(self) -> None:
        import numpy.random  # noqa: F401  (loaded now, so that it is seeded)

        version = getattr(sys.modules["tvm"], "__version__", None)
        self._journal.note(IMPORTED, TVM, version)
        try:
            from passblame_runner.compilers.tvm.hooks import install

            self._observer = install(self.watch)
        except (ImportError, AttributeError, KeyError) as error:
            self._journal.note(LIMIT, f"The passes of TVM {version} were not watched: {error!r}.")
        self._seed()
