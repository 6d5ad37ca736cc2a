"""Narrows pytest's collection to a worker's selection, and records what others took from it."""

import os
import sys
from collections.abc import Generator
from dataclasses import replace
from pathlib import Path
from types import FrameType
from typing import Any

import pytest

from passblame_runner.artifacts import one_line
from passblame_runner.recording.journal import Task
from passblame_runner.recording.selection import Selection
from passblame_runner.records import Outcome, Test
from passblame_runner.worker.reports import body_of, combined, results_of
from passblame_runner.worker.values import Digests
from passblame_runner.worker.worker import Worker

DROPPED = "dropped by a conftest or a plugin, in pytest_collection_modifyitems"


class Collection:
    def __init__(self, worker: Worker, selection: Selection) -> None:
        self.worker, self.selection = worker, selection
        self._collected: dict[pytest.Item, str] = {}  # with why it is gone, if it turns out to be
        self._unread: list[Path] = []
        self.values: dict[pytest.Item, tuple[str, ...]] = {}  # before a test can change them
        self.ids: set[str] = set()  # of all that were collected, wanted or not

    @pytest.hookimpl(tryfirst=True, specname="pytest_make_collect_report")
    def pytest_pass_over(self, collector: pytest.Collector) -> Any:
        """Does not import a file that killed an earlier worker, or that holds no wanted test."""
        id = collector.nodeid
        unwanted = isinstance(collector, pytest.File) and not self.selection.wants_file(id)
        if unwanted or (id in self.selection.died and not isinstance(collector, pytest.Session)):
            self._unread.append(collector.path)
            return pytest.CollectReport(id, "passed", None, [])
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> Generator[None, Any, Any]:
        if isinstance(collector, pytest.Session):
            report = yield
            self._forgive_absent(collector)
            return report
        self.worker.begin(collector.nodeid, Task.COLLECT)
        report = yield
        if report.passed:
            self.worker.end(None)
        else:
            self._unread.append(collector.path)
            call = getattr(report, "call", None)
            error = call.excinfo.value if call and call.excinfo else None
            result = combined(results_of(report, error, collector, self.worker.settings))
            self.worker.look_further(result, lambda: result)  # a file is imported only once
            self.worker.end(result)
        return report

    def _forgive_absent(self, session: pytest.Session) -> None:
        """pytest runs nothing if an argument matches no test. Only head must have them all."""
        any_may_lack = self.selection.only or self.worker.settings.drop_absent
        session._notfound[:] = [
            (argument, collectors)
            for argument, collectors in session._notfound
            if not any_may_lack
            if not any(map(Path(argument.partition("::")[0]).is_relative_to, self._unread))
        ]

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        self._collected[item] = DROPPED

    def pytest_deselected(self, items: list[pytest.Item]) -> None:
        if items:
            why = _who_deselects(sys._getframe(1), items[0].config, self.worker.settings.root)
            self._collected.update(dict.fromkeys(items, f"deselected by {why}"))

    # Not in `pytest_collection_modifyitems`, where no hook can be sure to come last.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> Generator[None, Any, Any]:
        selection, shard = self.selection, session.config.getoption("passblame_shard") or (1, 1)
        ids = {item: selection.id_of(item.nodeid) for item in (*self._collected, *session.items)}
        self.ids = set(ids.values())
        kept = {ids[item] for item in session.items}
        digests = Digests(self.worker.settings.top)
        for item, why in self._collected.items():
            if ids[item] not in kept and selection.wants(ids[item], shard):
                test = Test(ids[item], Outcome.DESELECTED, one_line(why), body=body_of(item))
                self.worker.deselect(replace(test, values=digests.of(item)))
        items = [item for item in session.items if selection.wants(ids[item], shard)]
        if last := set(selection.up_to):
            while items and ids[items[-1]] not in last:
                items.pop()
        session.items[:] = items
        self.values = {item: digests.of(item) for item in items}
        self.worker.expect(len({ids[item] for item in items}))
        return (yield)


def _who_deselects(frame: FrameType, config: pytest.Config, root: str) -> str:
    """The hook is not told, but its caller shows it."""
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("pluggy"):
        frame = frame.f_back
    code, module = frame.f_code, str(frame.f_globals.get("__name__"))
    if code.co_name == "deselect_by_keyword":
        return f"-k {config.option.keyword!r}"
    if code.co_name == "deselect_by_mark":
        return f"-m {config.option.markexpr!r}"
    if module == "_pytest.main":
        return "--deselect"
    inside = code.co_filename.startswith(root + os.sep) and "site-packages" not in code.co_filename
    return os.path.relpath(code.co_filename, root) if inside else module
