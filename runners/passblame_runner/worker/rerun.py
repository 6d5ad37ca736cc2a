"""Looks into the tests that failed after a compile whose passes can only be observed.

The supervisor loads this in place of the plugin, or runs it in place of a script. The process
imports the compiler and runs no test itself, so each of its forks starts with no fixture set up,
nothing compiled and no thread pool, and spares the seconds that the import takes.
"""

import dataclasses
import functools
import os
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

import pytest

from passblame_runner.artifacts import Artifacts, head
from passblame_runner.blame.by_test.omission import NOT_REPEATED, Answer, investigate
from passblame_runner.blame.by_test.trial import Ending, Setup, Trial
from passblame_runner.irdiff import ir_diff, ir_steps
from passblame_runner.recording.held import Amendment, Case, read_cases
from passblame_runner.recording.selection import Selection
from passblame_runner.recording.settings import Limits, Settings
from passblame_runner.records import Culprit, Problem
from passblame_runner.worker import plugin, script
from passblame_runner.worker.trials import SLOWER, TestTrials, TrialWorker, preload

TEST_SECONDS = 180  # for one test's trials
FIRST_TRIAL_SECONDS = 120  # of CPU time, at the least
OUT_OF_TIME = "its test failed, and the time for leaving passes out was spent"

pytest_addoption = plugin.pytest_addoption


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    worker = TrialWorker(Settings.from_environment(), plugin.limits_of(early_config))
    early_config.pluginmanager.register(_Forking(worker, Selection(outcomes_only=True)))


class _Forking(plugin.Plugin):
    worker: TrialWorker

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> None:
        seconds = session.config.getoption("passblame_blame_seconds")
        rerun_held(self.worker, functools.partial(self._run_test, session), seconds)
        os._exit(0)

    def _run_test(self, session: pytest.Session, test: str) -> None:
        """Collects its file too, which may compile as it is imported."""
        self.collection.selection = Selection([test], outcomes_only=True)
        file = session.config.rootpath / test.partition("::")[0]
        items = session.perform_collect([str(file)] if file.is_file() else None)
        if "::" in test and self.worker.result is None:
            session.config.hook.pytest_runtest_protocol(item=items[0], nextitem=None)


def rerun_held(worker: TrialWorker, run_test: Callable[[str], None], seconds: float) -> None:
    settings = worker.settings
    deadline = time.monotonic() + seconds
    preload([worker.front.module] if seconds else [])
    for case in read_cases(settings):
        if time.monotonic() > deadline:
            Amendment(case.test, OUT_OF_TIME).write(settings)
            continue
        with tempfile.TemporaryDirectory(prefix="passblame-") as folder:
            trials = TestTrials(
                worker,
                functools.partial(run_test, case.test),
                Path(folder),
                max(FIRST_TRIAL_SECONDS, SLOWER * case.seconds),
                min(deadline, time.monotonic() + TEST_SECONDS),
            )
            try:
                _look_into(case, trials, Artifacts(Path(settings.out))).write(settings)
            except TimeoutError:
                Amendment(case.test, OUT_OF_TIME).write(settings)
            except Exception:  # the test keeps the record that it has
                traceback.print_exc()
        print(f"passblame: looked into {case.test} (trials: {trials.count})", flush=True)


def _look_into(case: Case, trials: TestTrials, store: Artifacts) -> Amendment:
    compiler, rerun = trials.worker.front.name, trials.worker.rerun
    failure = trials.run(Setup(digests=True))
    answer = investigate(trials, failure) if _repeats(case, failure) else Answer(NOT_REPEATED)
    launches = None
    if answer.problem or case.died:
        blamed = {}
        if problem := answer.problem:
            problem = dataclasses.replace(problem, culprit=_of(compiler, problem.culprit))
            blamed[answer.at] = _with_evidence(problem, answer, store)
        launches = rerun.launches(case.test, failure.compiles, answer.reason, blamed)
    return Amendment(case.test, answer.reason, launches, _of(compiler, answer.suspects))


def _repeats(case: Case, trial: Trial) -> bool:
    if trial.ending is Ending.PASSED or (trial.hung and not case.died):
        return False
    return case.died or trial.died or trial.location == case.location


def _with_evidence(problem: Problem, answer: Answer, store: Artifacts) -> Problem:
    culprit = answer.culprit
    before, after = (culprit.before, culprit.after) if culprit else (None, None)
    changes = [
        (step.name, step.stage, step is culprit, step.before, step.after)
        for step in answer.changes
        if step.before and step.after
    ]
    return dataclasses.replace(
        problem,
        ir_diff=head(ir_diff(before, after)) if before and after else None,
        ir_before=store.put(before.encode(), ".txt") if before else None,
        ir_after=store.put(after.encode(), ".txt") if after else None,
        ir_steps=store.put(ir_steps(changes), ".json") if changes else None,
    )


def _of(compiler: str, culprit: Culprit | None) -> Culprit | None:
    return culprit and dataclasses.replace(culprit, compiler=compiler)


def main() -> None:
    path = script.become_script()
    worker = TrialWorker(Settings.from_environment(), Limits())

    def run_test(test: str) -> None:
        worker.begin(test)
        worker.end(script.run(path, worker.settings))

    rerun_held(worker, run_test, plugin.BLAME_SECONDS)


if __name__ == "__main__":
    main()
