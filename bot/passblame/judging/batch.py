"""Judges answers side by side. Each verdict is stored at once, so that a batch can go on."""

import contextlib
import dataclasses
import hashlib
import json
import multiprocessing
import os
import signal
import tempfile
import time
import traceback
from collections.abc import Iterator, Sequence
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any

from passblame import __version__
from passblame.environments.process import Stopped, stopping_on_signals
from passblame.judging.inputs import BadInput, Entry, read_task, read_text
from passblame.judging.model import Judged, Rules, Ruling
from passblame.judging.verdicts import judge
from passblame_runner.records import End, Environment, Outcome, Test, to_line

Facts = dict[str, Any]
_OUTCOMES = {0: Outcome.PASSED, 1: Outcome.FAILED, 2: Outcome.NOT_JUDGED}


@dataclasses.dataclass
class Batch:
    rules: Rules
    entries: Sequence[Entry]
    store: Path  # a file for each answer that has been judged
    compiler: str | None  # its release

    def run(self, jobs: int) -> Iterator[Facts]:
        """Gives each verdict as it is reached, and first those that an earlier run left."""
        waiting = []
        for entry in self.entries:
            if facts := self.facts(entry):
                yield facts
            else:
                waiting.append(entry)
        cores = sorted(os.sched_getaffinity(0))
        jobs = min(jobs, len(waiting))
        free = [cores[at % len(cores) :: jobs] for at in range(jobs)]
        running: dict[Any, tuple[Any, Entry, list[int]]] = {}
        with tempfile.TemporaryDirectory(prefix="passblame-") as references:
            try:
                while waiting or running:
                    while waiting and free:
                        job = waiting.pop(0), free.pop()
                        # A process of its own, since a sandbox ends all that its starter started.
                        process = multiprocessing.get_context("fork").Process(
                            target=self._judge, args=(*job, Path(references))
                        )
                        process.start()
                        running[process.sentinel] = process, *job
                    for ended in wait(list(running)):
                        process, entry, own = running.pop(ended)
                        process.join()
                        free.append(own)
                        broke = Judged(Ruling.NOT_JUDGED, "passblame broke, or was killed")
                        yield self.facts(entry) or self._facts(entry, broke, 0)
            finally:
                for process, *_ in running.values():
                    process.terminate()
                for process, *_ in running.values():
                    process.join()

    def facts(self, entry: Entry) -> Facts | None:
        with contextlib.suppress(OSError, ValueError), self._file(entry).open("rb") as file:
            return {**json.loads(file.readline()), **_names(entry)}
        return None

    def _file(self, entry: Entry) -> Path:
        """Its name changes with all that decides its verdict."""
        texts = []
        for path in (entry.task, entry.answer):
            try:
                texts.append(read_text(path))
            except BadInput as error:
                texts.append(str(error))
        rules = dataclasses.replace(self.rules, sandbox=None)
        decisive = repr((__version__, rules, self.compiler, texts, entry.id))
        return self.store / hashlib.sha256(decisive.encode(errors="replace")).hexdigest()[:32]

    def _judge(self, entry: Entry, cores: list[int], references: Path) -> None:
        os.sched_setaffinity(0, cores)
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the batch ends its jobs itself
        try:
            with stopping_on_signals():
                self._store(entry, references)
        except Stopped:
            os._exit(1)  # its sides end with it
        except Exception:
            traceback.print_exc()

    def _store(self, entry: Entry, references: Path) -> None:
        file, began = self._file(entry), time.monotonic()
        try:
            judged = judge(self.rules, read_task(entry.task), read_text(entry.answer), references)
        except BadInput as error:
            judged = Judged(Ruling.NOT_JUDGED, str(error))
        facts = self._facts(entry, judged, time.monotonic() - began)
        launches = (dataclasses.replace(each, test=_test(entry)) for each in judged.launches)
        lean = (dataclasses.replace(each, builds=()) for each in launches)
        partial = file.with_suffix(".partial")
        partial.write_text("".join((json.dumps(facts), "\n", *map(to_line, lean))), "utf-8")
        partial.replace(file)

    def _facts(self, entry: Entry, judged: Judged, seconds: float) -> Facts:
        place, times = judged.location, os.times()
        return {
            **_names(entry),
            **vars(judged),
            "location": place and {"path": str(entry.answer), "line": place.line},
            "line": place and place.line,
            "launches": len(judged.launches),
            "device": self.rules.device,
            "seconds": round(seconds, 2),
            "cpu_seconds": round(sum(times[:4]), 2) if seconds else 0,
        }

    def lines(self) -> Iterator[str]:
        """Of a results file, with a test for each answer."""
        rules, tests, launches = self.rules, 0, 0
        about = "triton", self.compiler, rules.device, rules.arch, __version__
        yield to_line(Environment("head", None, "unknown", *about))
        for entry in self.entries:
            if facts := self.facts(entry):
                _, *own = self._file(entry).read_text(encoding="utf-8").splitlines(keepends=True)
                verdict = Ruling(facts["verdict"])
                outcome, log = _OUTCOMES[verdict.exit_code], facts["reason"] or None
                message = "" if outcome is Outcome.PASSED else verdict.value
                yield from (*own, to_line(Test(_test(entry), outcome, message, log)))
                tests, launches = tests + 1, launches + len(own)
        left = len(self.entries) - tests
        yield to_line(
            End(tests, launches, f"{left:,} answers are not judged yet" if left else None)
        )


def _names(entry: Entry) -> Facts:
    return {"id": entry.id, "task": str(entry.task), "answer": str(entry.answer)}


def _test(entry: Entry) -> str:
    return f"answers::{entry.id}"
