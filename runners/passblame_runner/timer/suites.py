"""The tests that a timer can run: pytest's, or one plain script."""

import functools
import os
import runpy
import sys
from collections.abc import Generator, Sequence
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from passblame_runner.artifacts import one_line
from passblame_runner.laps import Lap
from passblame_runner.recording.selection import Selection
from passblame_runner.records import Outcome, Test
from passblame_runner.timer.timer import Runnable, Timer
from passblame_runner.worker import plugin
from passblame_runner.worker.reports import body_of
from passblame_runner.worker.values import Digests


class Plugin:
    def __init__(self, timer: Timer) -> None:
        self._timer = timer

    def pytest_addoption(self, parser: pytest.Parser) -> None:
        plugin.pytest_addoption(parser)

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        vars(config.option).update(numprocesses=0, dist="no", tx=[], maxfail=0)
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool:
        shard = session.config.getoption("passblame_shard") or (1, 1)
        digests, selection, tests = Digests(str(self._timer.top)), Selection(), []
        for item in session.items:
            outcome = Outcome.PASSED if selection.wants(item.nodeid, shard) else Outcome.DESELECTED
            test = Test(item.nodeid, outcome, body=body_of(item), values=digests.of(item))
            tests.append(Runnable(test, item.path, functools.partial(_run, item)))
        self._timer.serve(tests)
        return True


def _run(item: pytest.Item) -> Lap:
    # With no next item every fixture is made anew, so each lap starts from the same state.
    reports = runtestprotocol(item, log=False, nextitem=None)
    item._report_sections.clear()
    for report in (each for each in reports if not each.passed):
        crash = getattr(report.longrepr, "reprcrash", None)
        why = one_line(crash.message if crash else report.longreprtext)
        return Lap(failure=why or "it did not pass", skipped=report.skipped)
    return Lap()


def script(arguments: Sequence[str]) -> Runnable:
    path, folder = os.path.abspath(arguments[0]), os.getcwd()
    sys.path[0] = os.path.dirname(path)

    def run() -> Lap:
        sys.argv = list(arguments)
        try:
            runpy.run_path(path, run_name="__main__")
        except SystemExit as error:
            return Lap(failure=one_line(f"it exited with {error.code}") if error.code else None)
        except Exception as error:
            return Lap(failure=one_line(f"{type(error).__name__}: {error}"))
        finally:
            os.chdir(folder)
        return Lap()

    return Runnable(Test(os.path.relpath(path), Outcome.PASSED), Path(path), run)
