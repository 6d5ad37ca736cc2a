"""Runs tests that pass alone in their real order, and finds what those that then fail need."""

import contextlib
import dataclasses
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field

from passblame_runner.artifacts import one_line
from passblame_runner.node_ids import holders_of
from passblame_runner.recording.journal import Entry, Task
from passblame_runner.recording.selection import Selection
from passblame_runner.records import Outcome, Test
from passblame_runner.supervisor.suite import Suite
from passblame_runner.supervisor.workers import Workers

SEARCH_SECONDS = 300  # for all the tests together
MAX_NEEDS = 4


class _NoAnswer(Exception):
    pass


@dataclass
class InOrder:
    workers: Workers
    deadline: float
    _found: list[list[str]] = field(default_factory=list)

    def check(self, passed: Sequence[Test], asked: Collection[str]) -> Iterator[Test]:
        """A further record for each of the tests that did not pass in its order."""
        if not passed:
            return
        up_to = [test.id for test in passed]
        suite = Suite(self.workers, Selection(up_to=up_to, outcomes_only=True), self.deadline)
        entries = {entry.id: entry for entry in suite.run()}
        until = min(self.deadline, time.monotonic() + SEARCH_SECONDS)
        told: set[str] = set()
        for test in passed:
            endings = _endings(test.id, entries)
            if failures := [each for each in endings if each.outcome is Outcome.FAILED]:
                needs = self._needs(test.id, failures[0], _suspects(test.id, entries), until)
                # A file that could not be collected may be what was asked about.
                ids = {test.id, *({failures[0].id} & set(asked))} - told
                told |= ids
                for id, failure in ((id, each) for id in sorted(ids) for each in failures):
                    own = test if id == test.id else failures[0]
                    failure = dataclasses.replace(failure, id=id, body=own.body, values=own.values)
                    yield dataclasses.replace(failure, in_order=True, needs=needs)
            elif not endings:
                why = suite.error or "the whole selection does not hold it"
                message = one_line(f"it passes alone, and could not be run in its order: {why}")
                yield _not_judged(test, message, suite.log)
            elif (ending := endings[0]).outcome is not Outcome.PASSED:
                how = f"{ending.outcome.value.replace('-', ' ')} in its order: {ending.message}"
                message = one_line(f"it passes alone, and was {how}")
                yield _not_judged(test, message, ending.log)

    def _needs(
        self, test: str, failure: Test, suspects: list[str], until: float
    ) -> tuple[str, ...]:
        """Empty unless the test fails twice in the same place with them, and passes without."""

        def ending(others: Collection[str]) -> list[Test]:
            if self.workers.stopped or time.monotonic() > until:
                raise _NoAnswer
            tests, files = ([x for x in others if ("::" in x) is want] for want in (True, False))
            selection = Selection([*tests, test], files, up_to=[test], outcomes_only=True)
            entries = {each.id: each for each in Suite(self.workers, selection, until).run()}
            if endings := _endings(test, entries):
                return endings
            raise _NoAnswer

        def fails(others: Collection[str]) -> bool:
            return (Outcome.FAILED, failure.site) in ((x.outcome, x.site) for x in ending(others))

        with contextlib.suppress(_NoAnswer):
            if suspects and ending([])[0].outcome is Outcome.PASSED:
                known = (each for each in self._found if set(each) <= set(suspects))
                needs = next(filter(fails, known), None)
                if needs is None:
                    needs = _fewest(suspects, [], fails, MAX_NEEDS)
                    if not fails(needs):
                        return ()
                    self._found.append(needs)
                # A search that chance has led ends on a bystander.
                return tuple(needs) if fails(needs) else ()
        return ()


def _not_judged(test: Test, message: str, log: str | None) -> Test:
    return Test(test.id, Outcome.NOT_JUDGED, message, log, body=test.body, values=test.values)


def _endings(test: str, entries: dict[str, Entry]) -> list[Test]:
    """Its own records, or those of the class, file or folder that could not be collected."""
    if test in entries:
        return entries[test].tests
    holders = (entries[id].tests for id in holders_of(test) if id in entries)
    return next((x for x in holders if x and x[0].outcome is not Outcome.PASSED), [])


def _suspects(test: str, entries: dict[str, Entry]) -> list[str]:
    """The other files that were imported, and then the tests that ran before it."""
    files, tests, own = [], [], holders_of(test)
    for entry in entries.values():
        if entry.id == test:
            break
        if not entry.ended:
            continue
        if entry.task is Task.COLLECT and entry.id.endswith(".py") and entry.id not in own:
            files.append(entry.id)
        elif entry.task is Task.RUN and test in entries:
            tests.append(entry.id)
    return files + tests


def _fewest(
    suspects: list[str], kept: list[str], fails: Callable[[list[str]], bool], room: int
) -> list[str]:
    """Delta debugging: the at most `room` suspects that make the test fail beside `kept`."""
    if len(suspects) == 1:
        return suspects
    early, late = suspects[: len(suspects) // 2], suspects[len(suspects) // 2 :]
    for half in (early, late):
        if fails(kept + half):
            return _fewest(half, kept, fails, room)
    if room < 2:
        raise _NoAnswer
    first = _fewest(early, kept + late, fails, room - 1)
    return first + _fewest(late, kept + first, fails, room - len(first))
