"""Takes one side through its steps, and writes the records between its opening and its end."""

import math
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from passblame_runner.environment import restate
from passblame_runner.recording import evidence, held
from passblame_runner.recording.journal import LOST, USES, Entry, Task
from passblame_runner.recording.selection import Haste, Selection
from passblame_runner.records import End, Outcome, Source, Test, Use, to_line
from passblame_runner.supervisor.order import InOrder
from passblame_runner.supervisor.seeds import with_other_seeds
from passblame_runner.supervisor.sources import Scan
from passblame_runner.supervisor.suite import Suite
from passblame_runner.supervisor.workers import Workers

RERUN_SHARE = 0.4  # of the time that is left, of which the other side needs its part
SEEDS_SHARE = 1 / 3  # of the side's time


@dataclass(frozen=True)
class Plan:
    only: Sequence[str]
    seconds: float | None
    seeds: int  # further runs of a test
    seed_seconds: float
    in_order: bool
    shard: tuple[int, int]
    selected: bool  # `only` stands for the whole suite, so what the checkout defines is listed


@dataclass
class Section:
    workers: Workers
    plan: Plan
    results: TextIO
    _counts: Counter[str] = field(default_factory=Counter)
    _waiting: list[Entry] = field(default_factory=list)  # whose tests' records may yet change

    def run(self) -> End:
        plan, started = self.plan, time.monotonic()
        seconds = plan.seconds or math.inf
        self.workers.stop_on_signals()
        scan = None if plan.only and not plan.selected else Scan(Path(self.workers.settings.top))
        too_late = f"the time limit of {seconds:g} s was reached"
        # Saved launches need their binaries at once.
        haste = Haste.NONE if self.workers.settings.save else Haste.GUESS
        selection = Selection(list(plan.only), shard=plan.shard, haste=haste)
        suite = Suite(self.workers, selection, started + seconds, too_late)
        failed, answered = [], False
        for entry in suite.run():
            answered = answered or (bool(entry.tests) and entry.task is not Task.DESELECT)
            if entry.hold and entry.tests and entry.tests[0].outcome is Outcome.FAILED:
                failed.append(entry)
            else:
                self._take(entry)
        restate(self.results, suite.notes)
        if not suite.error:
            evidence.store(self.workers.settings)
            self._write(_uses(suite) if self.workers.settings.trace_uses else ())
        if failed:
            self._rerun(failed, suite)
        if self._waiting:
            self._retry(suite, seconds)
        self._write(scan.result(suite.deadline) if scan and not self.workers.stopped else ())
        return End(
            self._counts["Test"],
            self._counts["Launch"],
            suite.error or self.workers.stopped,
            suite.log if suite.error or not answered else None,
            round(time.monotonic() - started, 3),
            sources=self._counts["Source"],
            uses=self._counts["Use"],
        )

    def _take(self, entry: Entry) -> None:
        self.results.writelines(entry.launches)
        self._counts["Launch"] += len(entry.launches)
        entry.launches = []
        if entry.task is Task.RUN and (self.plan.seeds or self.plan.in_order):
            self._waiting.append(entry)
        else:
            self._write(entry.tests)

    def _write(self, records: Iterable[Test | Source | Use]) -> None:
        for record in records:
            self.results.write(to_line(record))
            self._counts[type(record).__name__] += 1
        self.results.flush()

    def _rerun(self, failed: list[Entry], suite: Suite) -> None:
        """Whatever becomes of the rerun, each held test is recorded."""
        now, settings = time.monotonic(), self.workers.settings
        if not self.workers.stopped and now < suite.deadline:
            held.write_cases(settings, failed)
            until = now + RERUN_SHARE * (suite.deadline - now)
            selection = Selection([entry.id for entry in failed])
            self.workers.run(selection, until, held.RERUN, ("-qq", "-s"))
        for entry in held.amended(settings, failed):
            self._take(entry)

    def _retry(self, suite: Suite, seconds: float) -> None:
        """Only now, and in other processes, so that no test's first run is changed by it."""
        plan, firsts = self.plan, {entry.id: entry.tests[0] for entry in self._waiting}
        worth = set(Outcome) - {Outcome.SKIPPED} if plan.only else {Outcome.FAILED}
        again = [
            test
            for test in firsts.values()
            if test.outcome in worth and test.id not in suite.died
            if (LOST, test.id) not in suite.notes
        ]
        limit = min(suite.deadline, time.monotonic() + SEEDS_SHARE * seconds)
        counted = with_other_seeds(self.workers, again, plan.seeds, plan.seed_seconds, limit)
        for entry in self._waiting:
            self._write([counted.get(entry.id, entry.tests[0]), *entry.tests[1:]])
        # With no `only`, they have just run in their order.
        if plan.in_order and plan.only and not self.workers.script:
            passed = [test for test in firsts.values() if test.outcome is Outcome.PASSED]
            self._write(InOrder(self.workers, suite.deadline).check(passed, plan.only))


def _uses(suite: Suite) -> list[Use]:
    noted = (note[1:] for note in suite.notes if note[0] == USES)
    untraced = {test.partition("::")[0] for test in suite.died}
    return [
        *(Use(by, path, int(line)) for by, path, line in noted),
        *(Use(by, Use.ANY) for by in untraced),
    ]
