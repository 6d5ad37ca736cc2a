"""The pytest plugin. The supervisor loads it with `-p`; suites do not name it."""

import argparse
import dataclasses
import hashlib
import json
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from passblame_runner.recording.journal import FINISHED
from passblame_runner.recording.settings import Limits, Settings
from passblame_runner.records import Location, Outcome
from passblame_runner.worker.worker import Result, Worker, gap_in_stand_in

BLAME_SECONDS = 300.0
# A compiler may rebuild a traceback from its text, where pytest cannot hide our hooks' frames.
OWN_FRAME = re.compile(r"^\S*/passblame_runner/\S+:\d+: in watched\n(?: .*\n)*", re.MULTILINE)
HELP = {
    "configs": "autotune configs to validate each time that a kernel is tuned",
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
    worker = Worker(Settings.from_environment(), limits_of(early_config))
    early_config.pluginmanager.register(Plugin(worker))


class Plugin:
    def __init__(self, worker: Worker) -> None:
        self.worker = worker
        selection = json.loads(Path(worker.settings.selection).read_text(encoding="utf-8"))
        self.only, self.done = set(selection["only"]), set(selection["done"])
        self.died = set(selection["died"])
        self.result = Result(Outcome.PASSED)

    @pytest.hookimpl(tryfirst=True)
    def pytest_configure(self, config: pytest.Config) -> None:
        config.pluginmanager.register(PassOver(self.died, self.only))
        config.option.maxfail = 0  # a test that never ran could hide a regression

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not hasattr(session.config, "workerinput"):
            Path(self.worker.settings.journals, FINISHED).touch()

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if not isinstance(collector, pytest.File | pytest.Directory):
            return (yield)
        self.worker.begin(collector.nodeid)
        report = yield
        call = getattr(report, "call", None)
        error = call.excinfo.value if call and call.excinfo else None
        result = None if report.passed else _result(report, error)
        if result and result.outcome is Outcome.FAILED:
            self.worker.explain_failure(result, lambda: result)  # a file is imported only once
        self.worker.end(result)
        return report

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(
        self, config: pytest.Config, items: list[pytest.Item]
    ) -> None:
        part, parts = config.getoption("passblame_shard") or (1, 1)

        def wanted(test: str) -> bool:
            if self.only:
                return test in self.only or test.split("::")[0] in self.only
            # By its id alone, so that a test stays in its shard as others come and go.
            digest = hashlib.sha256(test.encode(errors="replace")).hexdigest()
            return int(digest, 16) % parts == part - 1

        items[:] = [item for item in items if item.nodeid not in self.done and wanted(item.nodeid)]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self.worker.expect(len(session.items) + sum("::" in test for test in self.done))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(
        self, item: pytest.Item, nextitem: pytest.Item | None
    ) -> Generator[None, Any, Any]:
        def run_again() -> Result:
            self.result = Result(Outcome.PASSED)
            runtestprotocol(item, log=False, nextitem=nextitem)
            return self.result

        self.worker.begin(item.nodeid)
        self.result = Result(Outcome.PASSED)
        handled = yield
        result = self.result
        if result.outcome is Outcome.PASSED:
            self.worker.try_other_configs(run_again)
        elif result.outcome is Outcome.FAILED:
            self.worker.explain_failure(result, run_again)
        self.worker.end(result)
        return handled

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if report.when == "setup":  # also when another plugin runs the test again
            self.result = Result(Outcome.PASSED)
        if not report.passed and self.result.outcome is not Outcome.FAILED:
            self.result = _result(report, call.excinfo.value if call.excinfo else None)
        return report


class PassOver:
    """Does not import a file that killed an earlier worker, or that holds no wanted test."""

    def __init__(self, died: set[str], only: set[str]) -> None:
        self.died = died
        self.files = {test.split("::")[0] for test in only}

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Any:
        unwanted = self.files and collector.nodeid not in self.files
        if collector.nodeid in self.died or (unwanted and isinstance(collector, pytest.File)):
            return pytest.CollectReport(collector.nodeid, "passed", None, [])
        return None


def _result(report: Any, error: BaseException | None) -> Result:
    if report.skipped:
        why = report.longrepr[2] if isinstance(report.longrepr, tuple) else "expected to fail"
        return Result(Outcome.SKIPPED, why.removeprefix("Skipped: "))
    if gap := gap_in_stand_in(error):
        return Result(Outcome.NOT_JUDGED, f"needs a real GPU: {gap}")
    log = OWN_FRAME.sub("", report.longreprtext)
    crash = getattr(report.longrepr, "reprcrash", None)
    if crash:
        return Result(Outcome.FAILED, crash.message, log, _own_line(report) or _line(crash), error)
    errors = [line[1:] for line in log.splitlines() if line.startswith("E ")]
    return Result(Outcome.FAILED, (errors or log.splitlines() or [""])[-1], log, None, error)


def _own_line(report: Any) -> Location | None:
    """The deepest line of the traceback that is the suite's and not a library's."""
    entries = getattr(getattr(report.longrepr, "reprtraceback", None), "reprentries", [])
    for entry in reversed(entries):
        place = getattr(entry, "reprfileloc", None)
        if place and not place.path.startswith(("/", "..")) and "site-packages" not in place.path:
            return _line(place)
    return None


def _line(place: Any) -> Location:
    return Location(str(place.path), place.lineno)
