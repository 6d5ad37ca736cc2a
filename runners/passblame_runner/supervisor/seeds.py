"""Counts how tests end with other seeds, which tells a coin toss from a fault."""

import dataclasses
import re
import time
from collections.abc import Sequence

from passblame_runner.recording.journal import Task
from passblame_runner.recording.selection import Seeds, Selection
from passblame_runner.records import Failure, Outcome, Site, Test
from passblame_runner.supervisor.suite import Suite
from passblame_runner.supervisor.workers import Workers

FEW_TESTS, RUNS_FOR_FEW = 20, 2
FRESH_RUNS = 5  # of a test that may fail only the first time in a process
_NUMBER = re.compile(r"0x[\da-f]+|[-+]?(?:\b(?:nan|inf)\b|\d+\.?\d*(?:e[-+]?\d+)?)", re.IGNORECASE)
# Past its opening, a message prints values, and is cut wherever they happen to end.
_OPENING_CHARACTERS = 80

Way = tuple[Site | None, str]
Run = list[Test]  # the records of one run of a test


def with_other_seeds(
    workers: Workers, tests: Sequence[Test], count: int, seconds: float, limit: float
) -> dict[str, Test]:
    """The tests by id, with their `passes` and `failures`. No run goes on past `limit`."""
    now = time.monotonic()
    if not tests or not count or workers.stopped or now >= limit:
        return {}
    costs = {test.id: test.seconds for test in tests}
    at_least = RUNS_FOR_FEW if len(tests) <= FEW_TESTS else 0
    seeds = Seeds(count, at_least, min(now + seconds, limit), limit, costs)
    selection = Selection(list(costs), outcomes_only=True, seeds=seeds)
    runs = _runs(workers, selection, limit)
    # A fault of the first call, such as in filling a cache, would pass for chance.
    if cold := [test.id for test in tests if _failed_only_at_first(test, runs[test.id])]:
        runs |= {test: runs[test][:1] for test in cold}
        for number in range(2, min(count, FRESH_RUNS) + 1):
            once = Seeds(1, 1, limit, limit, costs, first=number)
            fresh = _runs(workers, dataclasses.replace(selection, up_to=cold, seeds=once), limit)
            runs |= {test: runs[test] + fresh[test] for test in cold}
    return {test.id: _counted(test, runs[test.id]) for test in tests}


def _runs(workers: Workers, selection: Selection, limit: float) -> dict[str, list[Run]]:
    runs: dict[str, list[Run]] = {test: [] for test in selection.only}
    for entry in Suite(workers, selection, limit).run():
        if entry.task is Task.RUN and entry.id in runs:
            runs[entry.id].append(entry.tests)
    return runs


def _failed_only_at_first(test: Test, runs: list[Run]) -> bool:
    failed = [run[0].outcome is Outcome.FAILED for run in ([test], *runs)]
    return len(failed) > 2 and all(failed[:2]) and not any(failed[2:])


def _way_of(failure: Test) -> Way:
    """Equal for failures that differ only in their numbers."""
    error = _NUMBER.sub("#", failure.message.partition(" + where ")[0])
    return failure.site, re.sub(r"#(?:[ ,]*#)*", "#", error)[:_OPENING_CHARACTERS]


def _counted(test: Test, runs: list[Run]) -> Test:
    ways: dict[Way, list[Test]] = {}
    for run in runs:
        failed = {_way_of(each): each for each in run[::-1] if each.outcome is Outcome.FAILED}
        for way, failure in reversed(failed.items()):
            ways.setdefault(way, []).append(failure)
    failures = tuple(Failure(each[0].message, each[0].site, len(each)) for each in ways.values())
    passes = sum(run[0].outcome is Outcome.PASSED for run in runs)
    return dataclasses.replace(test, passes=passes, failures=failures)
