"""Runs a selection of tests to its end, and starts another worker when one dies."""

import dataclasses
import os
from collections.abc import Generator, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from passblame_runner import excerpts
from passblame_runner.artifacts import one_line, tail
from passblame_runner.processes.fork import describe_exit
from passblame_runner.processes.group import Ended
from passblame_runner.recording import evidence
from passblame_runner.recording.journal import (
    AGAIN,
    EXITED,
    SELECTED,
    TOUCHED,
    Entry,
    Notes,
    Task,
    drain,
)
from passblame_runner.recording.selection import Haste, Selection
from passblame_runner.recording.settings import RESTART
from passblame_runner.records import Outcome, Test
from passblame_runner.supervisor.deaths import ORDINARY_EXITS, record_of_death
from passblame_runner.supervisor.workers import Workers

MAX_DEATHS = 50
STARTING_AGAIN = "passblame: a test ran ahead of a compile or check that failed; starting again"
SPOILT = "failed after pytest had started again, perhaps on what the first start left behind"
PYTEST_EXITS = {2: "pytest was interrupted", 3: "pytest failed itself", 4: "pytest could not start"}


@dataclass
class Suite:
    workers: Workers
    selection: Selection
    deadline: float
    too_late: str = "the time ran out"
    error: str | None = None  # why it did not reach its end
    log: str | None = None  # the last worker's last words
    notes: Notes = field(default_factory=dict)
    died: list[str] = field(default_factory=list)
    _done: dict[str, Task] = field(default_factory=dict)
    _again: Selection | None = None  # for a worker that does the last one's work over
    # Tests that meet what their first run left behind. After a new start, any test may.
    _spoilt: set[str | None] = field(default_factory=set)
    _doubted: str | None = None  # one of them that failed

    def run(self) -> Iterator[Entry]:
        """A test that killed its process comes with a record too."""
        again = True
        while again:
            again = yield from self._run_worker()
        if self._doubted and not self.error:
            self.error = f"{self._doubted} {SPOILT}"

    def _run_worker(self) -> Generator[Entry, None, bool]:
        """Returns whether another is needed."""
        selection = dataclasses.replace(self.selection, done=list(self._done), died=self.died)
        selection, self._again = self._again or selection, None
        ended = self.workers.run(selection, self.deadline)
        notes: Notes = {}
        ran, unfinished, unchecked = set(), {}, []
        for entry in drain(Path(self.workers.settings.journals), notes):
            if entry.unchecked:  # it is not done, so the next worker runs it again
                unchecked.append(entry)
                continue
            if entry.task is Task.RUN:
                ran.add(entry.id)
            if not entry.ended:
                unfinished[entry.id] = entry
            elif self._is_new(entry):
                if entry.tests:
                    self._done[entry.id] = entry.task
                yield entry if self._spoilt.isdisjoint((None, entry.id)) else self._in_doubt(entry)
        self.notes |= notes
        self.log = self._cut(excerpts.last_words(ended.uncoloured))
        if (TOUCHED,) in notes:
            self._spoilt |= {None} if (AGAIN,) in notes else {entry.id for entry in unchecked}
        if self.workers.stopped or ended.code is None:
            yield from map(_cut_short, filter(self._has_news, (*unchecked, *unfinished.values())))
        elif (AGAIN,) in notes and selection.haste:
            # From its first test, so that each meets the process that it would have met.
            haste = Haste(selection.haste - 1)
            self.selection = dataclasses.replace(self.selection, haste=haste)
            self._again = dataclasses.replace(selection, haste=haste)
            evidence.forget(self.workers.settings)
            print(f"\n{STARTING_AGAIN}", flush=True)
            return True
        self.error = self._exited(notes) or self._broke(ended, list(unfinished))
        if self.error or ended.code is None:
            return False
        code, script = ended.code, self.workers.script
        if code == RESTART and len(self._done) > len(selection.done) and not unfinished:
            return not script
        fresh = list(filter(self._is_new, unfinished.values()))
        for entry in fresh:
            entry.tests = [record_of_death(entry, ended, self.workers.settings, len(fresh) == 1)]
            self._done[entry.id] = entry.task
            self.died.append(entry.id)
            yield entry
        if not fresh:
            if unchecked:
                self.error = f"pytest died before the launches of {unchecked[0].id} were checked"
            elif code == 1 and not self._done:
                self.error = self._complaint("pytest could not start", ended)
            # A crash while the interpreter shuts down comes after every test has had its say.
            elif code not in ORDINARY_EXITS and not self.workers.finished:
                self.error = (
                    f"{'the script' if script else 'pytest'} died with {describe_exit(code)}"
                )
            return False
        if script or (ran and (SELECTED, str(len(ran))) in notes):
            return False
        if len(self.died) >= MAX_DEATHS:
            self.error = f"gave up after {len(self.died)} tests killed their process"
        return not self.error

    def _in_doubt(self, entry: Entry) -> Entry:
        if not any(test.outcome is Outcome.FAILED for test in entry.tests):
            return entry
        self._doubted = entry.id
        test = dataclasses.replace(
            entry.tests[0], outcome=Outcome.NOT_JUDGED, message=f"it {SPOILT}"
        )
        return dataclasses.replace(entry, tests=[test])

    def _has_news(self, entry: Entry) -> bool:
        return bool(entry.found) and self._is_new(entry)

    def _is_new(self, entry: Entry) -> bool:
        # Every xdist worker collects every file, and so does a restarted worker.
        repeated = self.selection.seeds is not None and entry.task is Task.RUN
        return repeated or entry.id not in self._done

    def _exited(self, notes: Notes) -> str | None:
        for kind, *words in notes:
            if kind == EXITED:
                self.log = None  # pytest's banner would read as a traceback
                return one_line(self._cut(f"pytest.exit ended the run early: {words[0]}"))
        return None

    def _broke(self, ended: Ended, unfinished: list[str]) -> str | None:
        if self.workers.stopped or ended.code is None:
            where = "".join(f", in {test}" for test in unfinished[:1])
            return (self.workers.stopped or self.too_late) + where
        # A test that exits its process may choose one of pytest's own codes.
        by_pytest = not self.workers.script and (self.workers.finished or not unfinished)
        if by_pytest and ended.code in PYTEST_EXITS:
            return self._complaint(PYTEST_EXITS[ended.code], ended)
        return None

    def _complaint(self, what: str, ended: Ended) -> str:
        why, log = excerpts.complaint(ended.uncoloured)
        self.log = self._cut(log)
        return f"{what}: {one_line(self._cut(why))}"

    def _cut(self, text: str) -> str:
        return tail(text.replace(self.workers.settings.root + os.sep, ""))


def _cut_short(entry: Entry) -> Entry:
    why = "the run was stopped before it had ended and been checked"
    test = Test(entry.id, Outcome.NOT_JUDGED, why, body=entry.body, values=entry.values)
    return dataclasses.replace(entry, launches=entry.found, tests=[test], hold=False)
