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
_NUMBER = re.compile(r"0x[\da-f]+|[-+]?(?:\b(?:nan|inf)\b|\d+\.?\d*(?:e[-+]?\d+)?)", re.IGNORECASE)
# Past its opening, a message prints values, and is cut wherever they happen to end.
_OPENING_CHARACTERS = 80

Way = tuple[Site | None, str]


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
    runs: dict[str, list[list[Test]]] = {test.id: [] for test in tests}
    for entry in Suite(
        workers, Selection(list(runs), outcomes_only=True, seeds=seeds), limit
    ).run():
        if entry.task is Task.RUN and entry.id in runs:
            runs[entry.id].append(entry.tests)
    return {test.id: _counted(test, runs[test.id]) for test in tests}


def way_of(failure: Test) -> Way:
    """Equal for failures that differ only in their numbers."""
    error = _NUMBER.sub("#", failure.message.partition(" + where ")[0])
    return failure.site, re.sub(r"#(?:[ ,]*#)*", "#", error)[:_OPENING_CHARACTERS]


def _counted(test: Test, runs: list[list[Test]]) -> Test:
    ways: dict[Way, list[Test]] = {}
    for run in runs:
        failed = {way_of(each): each for each in run[::-1] if each.outcome is Outcome.FAILED}
        for way, failure in reversed(failed.items()):
            ways.setdefault(way, []).append(failure)
    failures = tuple(Failure(each[0].message, each[0].site, len(each)) for each in ways.values())
    passes = sum(run[0].outcome is Outcome.PASSED for run in runs)
    return dataclasses.replace(test, passes=passes, failures=failures)
