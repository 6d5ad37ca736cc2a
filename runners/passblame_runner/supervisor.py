"""Runs one side's suite in workers, starts another when one dies, and always closes the section."""

import json
import os
import re
import signal
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from passblame_runner.artifacts import one_line, tail
from passblame_runner.capture.table import FRONTS
from passblame_runner.environment import restate
from passblame_runner.processes.fork import describe_exit
from passblame_runner.processes.group import run_group
from passblame_runner.recording import held
from passblame_runner.recording.journal import FINISHED, SELECTED, Tally, drain
from passblame_runner.recording.settings import RESTART, Settings
from passblame_runner.records import End, Outcome, Test, to_line

PLUGIN, SCRIPT = "passblame_runner.worker.plugin", "passblame_runner.worker.script"
MAX_DEATHS = 50
RERUN_SHARE = 0.4  # of the time that is left, of which the other side needs its part
KEPT_OUTPUT = 32_000
# pytest's exit codes for: all passed, some failed, none collected.
ORDINARY_EXITS = (0, 1, 5)
PYTEST_EXITS = {2: "pytest was interrupted", 3: "pytest failed itself", 4: "pytest could not start"}


@dataclass
class Supervisor:
    settings: Settings
    arguments: Sequence[str]
    script: bool  # the first argument is a plain script, and the rest are its own
    only: Sequence[str]
    seconds: float | None
    results: TextIO
    tally: Tally = field(default_factory=Tally)
    died: list[str] = field(default_factory=list)
    output: str = ""  # the end of the last worker's
    stopped: str | None = None

    def run(self) -> End:
        started = time.monotonic()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._stop)
        deadline = started + self.seconds if self.seconds else None
        error = self._run_workers(deadline)
        log = self._last_words() if error or not self.tally.tests else None
        restate(self.results, self.tally.notes)
        if self.tally.held:
            self._rerun(deadline)
        seconds = round(time.monotonic() - started, 3)
        return End(len(self.tally.tests), self.tally.launches, error, log, seconds)

    def _stop(self, number: int, frame: object) -> None:
        self.stopped = f"the run was stopped by {describe_exit(-number)}"

    def _select(self, only: Sequence[str], done: Sequence[str], died: Sequence[str]) -> None:
        selection = {"only": only, "done": done, "died": died}
        Path(self.settings.selection).write_text(json.dumps(selection), encoding="utf-8")

    def _rerun(self, deadline: float | None) -> None:
        """Whatever becomes of the rerun, each held test is recorded."""
        if not self.stopped:
            held.write_cases(self.settings, self.tally.held, self.died)
            self._select(list(self.tally.held), [], [])
            now = time.monotonic()
            until = deadline and now + RERUN_SHARE * (deadline - now)
            self._run_worker(self._command(held.RERUN, held.RERUN, "-qq", "-s"), until)
        for lines in held.amended(self.settings, self.tally.held):
            self.tally.write(self.results, lines)

    def _run_workers(self, deadline: float | None) -> str | None:
        while True:
            self._select(self.only, list(self.tally.tests), self.died)
            done = len(self.tally.tests)
            code = self._run_worker(self._command(PLUGIN, SCRIPT), deadline)
            unfinished = drain(Path(self.settings.journals), self.results, self.tally)
            if self.stopped:
                return self.stopped + "".join(f", in {test}" for test in unfinished[:1])
            ended = Path(self.settings.journals, FINISHED).exists()
            # A test that exits its process may choose one of pytest's own codes.
            if code in PYTEST_EXITS and (ended or not unfinished) and not self.script:
                return f"{PYTEST_EXITS[code]}: {self._complaint()}"
            if code == RESTART and len(self.tally.tests) > done and not unfinished:
                if self.script:
                    return None
                continue
            if code == -signal.SIGKILL and unfinished:
                # Nobody but the machine sends this, so it says nothing about the code under test.
                outcome, why = Outcome.NOT_JUDGED, "was killed, probably for want of memory"
            else:
                ending = "" if code in ORDINARY_EXITS else f" with {describe_exit(code)}"
                outcome, why = Outcome.FAILED, f"died{ending}"
            fresh = [test for test in dict.fromkeys(unfinished) if test not in self.tally.tests]
            for test in fresh:
                record = Test(test, outcome, f"the test's process {why}", self._last_words())
                if outcome is Outcome.FAILED and test in self.tally.to_hold:
                    self.tally.held[test] = [to_line(record)]
                else:
                    self.results.write(to_line(record))
                self.tally.tests[test] = None
            self.results.flush()
            self.died += fresh
            if not fresh:
                # A crash while the interpreter shuts down comes after every test has had its say.
                finished = code in ORDINARY_EXITS or ended
                if code == 1 and not self.tally.tests:
                    return f"pytest could not start: {self._complaint()}"
                return None if finished else f"pytest died with {describe_exit(code)}"
            ran = sum("::" in test for test in self.tally.tests)
            if self.script or (ran and (SELECTED, str(ran)) in self.tally.notes):
                return None
            if len(self.died) >= MAX_DEATHS:
                return f"gave up after {len(self.died)} tests killed their process"

    def _run_worker(self, command: list[str], deadline: float | None) -> int:
        Path(self.settings.journals, FINISHED).unlink(missing_ok=True)

        def must_stop() -> bool:
            if not self.stopped and deadline and time.monotonic() > deadline:
                self.stopped = f"the time limit of {self.seconds:g} s was reached"
            return bool(self.stopped)

        variables = self._environment()
        ended = run_group(command, variables, must_stop, echo=True, tail_bytes=KEPT_OUTPUT)
        self.output = ended.uncoloured
        return -signal.SIGKILL if ended.code is None else ended.code

    def _command(self, plugin: str, script: str, *options: str) -> list[str]:
        if self.script:
            return [sys.executable, "-m", script, *self.arguments]
        scratch = Path(self.settings.journals).parent
        return [
            *(sys.executable, "-m", "pytest", "-p", plugin, *options),
            *("--tb=short", "--continue-on-collection-errors", "-o", f"cache_dir={scratch}/pytest"),
            *self.arguments,
        ]

    def _environment(self) -> dict[str, str]:
        scratch = Path(self.settings.journals).parent
        variables = {
            "PYTHONHASHSEED": "0",  # the order of a set must not give the sides different tests
            **os.environ,
            **self.settings.to_environment(),
            "PYTHONUNBUFFERED": "1",
        }
        if self.settings.device == "cpu":
            variables["CUDA_VISIBLE_DEVICES"] = ""
        for front in FRONTS.values():
            variables |= front.variables(scratch, self.settings.device)
        return variables

    def _last_words(self) -> str:
        return tail(self.output.replace(self.settings.root + os.sep, ""))

    def _complaint(self) -> str:
        lines = self._last_words().splitlines() or ["it printed nothing"]
        telling = [line for line in lines if re.search(r"^E |error|No module", line, re.IGNORECASE)]
        return one_line((telling or lines)[-1].removeprefix("E "))
