"""Runs one test again and again, each time in a fork of a process that has run no test."""

import ast
import contextlib
import functools
import importlib
import inspect
import linecache
import os
import random
import re
import sys
import time
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from passblame_runner.artifacts import one_line, tail
from passblame_runner.blame.by_test.outputs import Output
from passblame_runner.blame.by_test.trial import Ending, Opinion, Setup, Trial
from passblame_runner.capture.front import Context, Front, Hooks, Rerun
from passblame_runner.compilers.observed import History
from passblame_runner.processes.fork import Exit, Parent, isolated
from passblame_runner.recording.settings import Limits, Settings
from passblame_runner.records import Location, Mismatch, Outcome, WrongValues
from passblame_runner.worker.worker import Result, Worker

# Without a pass that it needs, code may loop for ever. These are in CPU time.
SLOWER, SPARE_SECONDS, EXAMINING_SECONDS = 5, 5, 20


class TrialWorker(Worker):
    """Sets each test up as a worker does, and records nothing."""

    # Held tests do not say whose they are, so only one front may have its tests run again.
    front: Front
    rerun: Rerun

    def __init__(self, settings: Settings, limits: Limits) -> None:
        self.result: Result | None = None
        super().__init__(settings, limits, journal=False)

    def _hooks_of(self, front: Front, context: Context) -> Hooks:
        if front.rerun is None:
            return super()._hooks_of(front, context)
        self.front, self.rerun = front, front.rerun(context)
        return self.rerun.hooks

    def try_other_configs(self, first: Result, run_again: Callable[[], Result]) -> None:
        pass

    def explain_failure(self, failure: Result, run_again: Callable[[], Result]) -> None:
        pass

    def end(self, result: Result | None, probe: bool = True) -> None:
        self.result = self.result or result


@dataclass
class TestTrials:
    worker: TrialWorker
    run_test: Callable[[], None]
    folder: Path  # for outputs
    seconds: float  # of CPU time for one trial
    deadline: float
    count: int = 0

    __test__ = False

    def run(self, setup: Setup) -> Trial:
        if time.monotonic() > self.deadline:
            raise TimeoutError
        spent = sum(os.times()[2:4])
        on_cpu = self.worker.settings.device == "cpu"
        seconds = self.seconds + (EXAMINING_SECONDS if setup.examine else 0)
        exit = isolated(functools.partial(self._child, setup), seconds, limit_memory=on_cpu)
        trial = self._read(exit)
        if not self.count:
            if not trial.hung:
                self.seconds = SLOWER * (sum(os.times()[2:4]) - spent) + SPARE_SECONDS
            preload([name for event in exit.events for name in event.get("libraries", ())])
        self.count += 1
        return trial

    def _child(self, setup: Setup, parent: Parent) -> None:
        worker = self.worker
        worker.rerun.prepare(setup, self.folder, parent.send)
        _fix_entropy()
        loaded = set(sys.modules)
        self.run_test()
        result = worker.result or Result(Outcome.PASSED)
        location = worker.recorder.relative(result.location)
        ending, thrown = self._ending(result)
        parent.send(ending=ending.value, message=result.message, log=result.log, thrown=thrown)
        parent.send(place=location and (location.path, location.line))
        if not self.count:
            new = [name for name in list(sys.modules) if name not in loaded]
            parent.send(libraries=[name for name in new if _is_library(name, worker.rerun)])

    def _ending(self, result: Result) -> tuple[Ending, int | None]:
        """With it, which of the compiles that threw is the one that failed the test."""
        error, rerun = result.error, self.worker.rerun
        if result.outcome is Outcome.PASSED:
            return Ending.PASSED, None
        if result.outcome is not Outcome.FAILED or error is None or _wants_an_error(error, rerun):
            return Ending.UNRELATED, None
        causes = [error]
        while causes[-1].__cause__ and causes[-1].__cause__ not in causes:
            causes.append(causes[-1].__cause__)
        if ending := rerun.ending(causes):
            return ending
        asserted = isinstance(error, AssertionError) or type(error).__name__ == "Failed"
        return Ending.ASSERTION if asserted else Ending.ERROR, None

    def _read(self, exit: Exit) -> Trial:
        history, outputs, throws, opinions = History(), [], [], []
        calling, last = 0, dict[str, Any]()
        for event in exit.events:
            if "event" in event:
                history.tell(**event)
            elif "output" in event:
                outputs.append(Output(**event["output"]))
            elif "opinion" in event:
                opinions.append(_opinion(**event["opinion"]))
            elif "call" in event:
                calling += 1
                throws.append(False)
            elif "threw" in event:
                calling -= 1
                throws[-1] = event["threw"]
            else:
                last |= event
        compiles = history.compiles
        died, broken = "ending" not in last, None
        if died:
            broken = next((at for at, each in enumerate(compiles) if each.running), None)
            inside = Ending.RUN if calling else Ending.UNRELATED
            ending = inside if broken is None else Ending.COMPILE
            message = "it did not finish" if exit.hung else f"it died with {exit.error}"
            log = exit.log
        else:
            ending, message, log = Ending(last["ending"]), last["message"], last["log"] or ""
            failed = [at for at, each in enumerate(compiles) if each.error is not None]
            if last["thrown"] is not None:
                broken = failed[min(last["thrown"], len(failed) - 1)] if failed else None
                ending = ending if failed else Ending.UNRELATED
        root = self.worker.settings.root + os.sep
        return Trial(
            ending,
            one_line(message.replace(root, "")),
            tail(log.replace(root, "").strip()),
            Location(*last["place"]) if last.get("place") else None,
            died,
            exit.hung,
            tuple(compiles),
            broken,
            tuple(outputs),
            tuple(throws),
            tuple(opinions),
        )


def _opinion(values: dict[str, Any] | None = None, **fields: Any) -> Opinion:
    if values is None:
        return Opinion(**fields)
    first = tuple(Mismatch(**each | {"index": tuple(each["index"])}) for each in values["first"])
    return Opinion(values=WrongValues(values["buffer"], values["count"], values["total"], first))


def preload(libraries: list[str]) -> None:
    """What is imported here, no trial has to import."""
    for name in libraries:
        with contextlib.suppress(Exception, SystemExit):
            importlib.import_module(name)
    inspect.stack()  # TVMScript calls it, and the first call looks up the file of every module


def _is_library(name: str, rerun: Rerun) -> bool:
    """Only what is installed: the suite's own modules may compile as they are imported."""
    path = str(getattr(sys.modules.get(name), "__dict__", {}).get("__file__"))
    installed = "site-packages" in path or name.partition(".")[0] in rerun.libraries
    return installed and not re.search(r"test_|_test$|conftest", name)


def _fix_entropy() -> None:
    """A generator with no seed must give every trial the same inputs."""
    import numpy.random.bit_generator

    source = random.Random(0)
    vars(numpy.random.bit_generator)["randbits"] = source.getrandbits


def _wants_an_error(error: BaseException, rerun: Rerun) -> bool:
    """Whether it came from a `raises` block, or is that block's complaint."""
    if "DID NOT RAISE" in str(error) or str(error).endswith(" not raised"):
        return True
    for frame, line in traceback.walk_tb(error.__traceback__):
        path = frame.f_code.co_filename
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        library = "site-packages" in path or package in rerun.libraries
        if library or "aises" not in (source := "".join(linecache.getlines(path))):
            continue
        with contextlib.suppress(SyntaxError):
            for node in ast.walk(ast.parse(source)):
                if isinstance(node, ast.With) and node.lineno <= line <= (node.end_lineno or 0):
                    opened = (ast.unparse(item.context_expr) for item in node.items)
                    if any(re.match(r"[\w.]*[rR]aises", text) for text in opened):
                        return True
    return False
