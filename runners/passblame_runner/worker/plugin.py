"""The pytest plugin. The supervisor loads it with `-p`; suites do not name it."""

import argparse
import dataclasses
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from passblame_runner.recording.journal import FINISHED
from passblame_runner.recording.selection import Selection
from passblame_runner.recording.settings import Limits, Settings
from passblame_runner.records import Outcome
from passblame_runner.worker.collection import Collection
from passblame_runner.worker.garbage import Collector
from passblame_runner.worker.reports import (
    SUBTEST_CHARACTERS,
    body_of,
    combined,
    in_subtest,
    name_of_subtest,
    results_of,
)
from passblame_runner.worker.seeds import further_runs
from passblame_runner.worker.subtests import Subtests
from passblame_runner.worker.values import portable
from passblame_runner.worker.worker import Result, Worker

BLAME_SECONDS = 300.0
HELP = {
    "configs": "with no GPU, autotune configs to validate each time that a kernel is tuned",
    "pass_seconds": "CPU time after which a compiler pass counts as hung",
    "launch_seconds": "time after which a kernel on the GPU counts as hung",
    "explain_seconds": "time in each worker for running failed tests again with other values",
    "reduce_seconds": "time for shrinking each reproducer",
}


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("passblame")
    for field in dataclasses.fields(Limits):
        option = "--passblame-" + field.name.replace("_", "-")
        group.addoption(option, type=field.type, default=field.default, help=HELP[field.name])
    why = "time for running a side's failed tests again with passes left out"
    group.addoption("--passblame-blame-seconds", type=float, default=BLAME_SECONDS, help=why)
    group.addoption("--passblame-shard", type=_shard, metavar="I/N", help="run one part of N")


def _shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise argparse.ArgumentTypeError(f"{text!r} is not I/N with I from 1 to N, such as 2/4")
    return int(found[1]), int(found[2])


def limits_of(early_config: pytest.Config) -> Limits:
    options = vars(early_config.known_args_namespace)
    return Limits(**{name: options[f"passblame_{name}"] for name in HELP})


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    # Before any conftest, since those ask torch about the GPU.
    settings = Settings.from_environment()
    selection = Selection.read(settings.selection)
    limits = limits_of(early_config)
    worker = Worker(settings, limits, outcomes_only=selection.outcomes_only, haste=selection.haste)
    early_config.pluginmanager.register(Plugin(worker, selection))
    early_config.pluginmanager.register(Collector())


class Plugin:
    def __init__(self, worker: Worker, selection: Selection) -> None:
        self.worker, self.selection = worker, selection
        self.collection = Collection(worker, selection)
        self._results: list[Result] = []  # of the running test's parts that did not pass
        self._subtests = Subtests()

    @pytest.hookimpl(wrapper=True)
    def pytest_cmdline_main(self, config: pytest.Config) -> Generator[None, Any, Any]:
        if self.selection.outcomes_only:
            vars(config.option).update(numprocesses=0, dist="no", tx=[])
        return (yield)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(self.collection)
        config.option.maxfail = 0  # a test that never ran could hide a regression
        # In any other style, a traceback does not end in the exception and its line.
        vars(config.option).update(tbstyle="short", showlocals=False, fulltrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, Any, Any]:
        if fixturedef.scope not in ("session", "package"):
            return (yield)
        with self.worker.uses.shared():
            return (yield)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        # It chooses pytest's exit code, which then says nothing of the tests that never ran.
        if isinstance(excinfo.value, pytest.exit.Exception):
            self.worker.exited(str(excinfo.value.msg))

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.worker.finish()
        if not hasattr(session.config, "workerinput"):
            Path(self.worker.settings.journals, FINISHED).touch()

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if self.selection.seeds is None:
            return None
        tests = [self.selection.id_of(item.nodeid) for item in session.items]
        for at in further_runs(self.worker, self.selection.seeds, tests):
            # With no next item every fixture is made anew, and so draws from the new seed.
            session.config.hook.pytest_runtest_protocol(item=session.items[at], nextitem=None)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, Any]:
        def run_again() -> Result:
            runtestprotocol(item, log=False, nextitem=nextitem)
            return combined(self._results)

        values = self.collection.values.get(item, ())
        self.worker.begin(self.selection.id_of(item.nodeid), body=body_of(item), values=values)
        self._start(item)
        try:
            handled = yield
        except pytest.exit.Exception as error:
            exited = Result(Outcome.NOT_JUDGED, f"it called pytest.exit: {error.msg}")
            self.worker.end(combined([*self._results, exited]))
            raise
        result = dataclasses.replace(combined(self._results), subtests=self._subtests.results())
        self.worker.look_further(result, run_again)
        self.worker.end(result)
        return handled

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "setup":  # also when another plugin runs the test again
            self._start(item)
        if not report.passed:
            error = call.excinfo.value if call.excinfo else None
            self._results += results_of(report, error, item, self.worker.settings)
        if report.failed:  # while its fixtures stand, since they may steer the compiler
            self.worker.settle()
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        # Only now does the report that was just made say that it is a subtest's.
        context = getattr(report, "context", None)
        if not hasattr(context, "kwargs"):
            return
        result = Result(Outcome.PASSED) if report.passed else None
        if report.skipped and self._results:
            result = self._results.pop()
        elif report.failed and self._results:
            self._results[-1] = in_subtest(self._results[-1], context)
        name = portable(name_of_subtest(context), self.worker.settings.top)
        self._subtests.add(name[:SUBTEST_CHARACTERS], result)

    def _start(self, item: pytest.Item) -> None:
        self._results = []
        self._subtests = Subtests(self.selection.id_of(item.nodeid), self.collection.ids)
