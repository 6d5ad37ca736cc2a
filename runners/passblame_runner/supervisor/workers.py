"""Starts one worker process at a time, and ends it at a deadline or on a signal."""

import dataclasses
import os
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from passblame_runner.capture.table import FRONTS
from passblame_runner.processes.group import Ended, run_group, to_stderr
from passblame_runner.recording.journal import FINISHED
from passblame_runner.recording.selection import Selection
from passblame_runner.recording.settings import Settings
from passblame_runner.supervisor.progress import Progress

PLUGIN, SCRIPT = "passblame_runner.worker.plugin", "passblame_runner.worker.script"
KEPT_OUTPUT = 128_000
WITH_NO_GPU = {
    "THP_MEM_ALLOC_ENABLE": "1",  # huge pages are quicker to fill, and their process to fork
    # The other cores are for checks. Each fork would start a pool of threads, and idle ones spin.
    "OPENBLAS_NUM_THREADS": "1",
    "OMP_WAIT_POLICY": "PASSIVE",
    "HELION_AUTOTUNE_EFFORT": "none",  # it would search for minutes, by times that are made up
}


@dataclass
class Workers:
    settings: Settings
    arguments: Sequence[str]
    script: bool  # the first argument is a plain script, and the rest are its own
    progress: Progress | None = None
    stopped: str | None = None  # by a signal
    _started: int = 0

    def stop_on_signals(self) -> None:
        def stop(number: int, frame: object) -> None:
            self.stopped = "the run was stopped"

        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, stop)

    def run(
        self,
        selection: Selection,
        deadline: float,
        module: str | None = None,
        options: Sequence[str] = (),
    ) -> Ended:
        """`module` takes the place of the usual plugin, or of what runs a script."""
        self._started += 1
        selection.write(self.settings.selection)
        Path(self.settings.journals, FINISHED).unlink(missing_ok=True)
        settings = self.settings
        if selection.outcomes_only:
            unread = str(self._scratch / "unread")
            settings = dataclasses.replace(
                settings, out=unread, reduce=False, save=None, keep_evidence=False, trace_uses=False
            )

        def must_stop() -> bool:
            if self.progress and not selection.outcomes_only:
                self.progress.update()
            return bool(self.stopped) or time.monotonic() > deadline

        return run_group(
            self._command(module, options),
            self._environment(settings),
            must_stop,
            echo=None if selection.outcomes_only else to_stderr,
            tail_bytes=KEPT_OUTPUT,
        )

    @property
    def finished(self) -> bool:
        """Whether the last worker's pytest reached the end of its session."""
        return Path(self.settings.journals, FINISHED).exists()

    @property
    def _scratch(self) -> Path:
        return Path(self.settings.journals).parent

    def _command(self, module: str | None, options: Sequence[str]) -> list[str]:
        if self.script:
            return [sys.executable, "-m", module or SCRIPT, *self.arguments]
        # A cache of its own, or `--ff` and `--lf` would go by what the last worker saw.
        cache = f"cache_dir={self._scratch}/pytest-{self._started}"
        return [
            *(sys.executable, "-m", "pytest", "-p", module or PLUGIN, *options),
            *("--continue-on-collection-errors", "-o", cache, *self.arguments),
        ]

    def _environment(self, settings: Settings) -> dict[str, str]:
        variables = {
            "PYTHONHASHSEED": "0",  # the order of a set must not give the sides different tests
            **os.environ,
            **settings.to_environment(),
            "PYTHONUNBUFFERED": "1",
        }
        if settings.device == "cpu":
            variables = WITH_NO_GPU | variables | {"CUDA_VISIBLE_DEVICES": ""}
        for front in FRONTS.values():
            variables |= front.variables(self._scratch, settings.device)
        return variables
