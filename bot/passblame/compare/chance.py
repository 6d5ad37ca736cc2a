"""Whether a test's failure is chance, from what its retries showed on each side."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum, auto

from passblame.compare import failures
from passblame.compare.index import Index
from passblame.compare.model import Retried, Tally
from passblame.results import Section
from passblame_runner.records import Outcome, Test

SIGNIFICANCE = 0.001  # for each test, of calling equal rates of failure different


class Ruling(Enum):
    REAL = auto()
    CHANCE = auto()
    UNSURE = auto()  # more runs would not tell
    OPEN = auto()  # more runs would
    NOT_RUN = auto()


@dataclass(frozen=True)
class Retries:
    base: Sequence[Index]
    head: Sequence[Index]
    last: bool  # no further one can be had
    seeded: bool  # they are our runner's, which shows a coin toss again

    def rule(self, failure: Test, on_base: Sequence[str]) -> tuple[Ruling, Retried]:
        """`on_base` names base's tests that stand for the failed one."""
        records = [each for run in self.head for each in run.records.get(failure.id, ())]
        after = _Runs.of(self.head, [failure.id], None)
        before = _Runs.of(self.base, on_base, failure)
        if not after.all.runs:
            return Ruling.NOT_RUN, Retried(trouble=self._trouble(records))
        ordered = next((each for each in records if each.in_order), None)
        if (
            ordered
            and ordered.outcome is Outcome.FAILED
            and not after.all.failed + before.all.failed
        ):
            return Ruling.REAL, Retried(in_order=True, needs=ordered.needs)
        ruling = self._ruling(before, after)
        unfinished = any(each.outcome is Outcome.NOT_JUDGED for each in records)
        lost = self.last and not _Runs.of(self.head[-1:], [failure.id], None).all.runs
        cleared = ruling is Ruling.CHANCE or (ruling is Ruling.UNSURE and not after.all.failed)
        if cleared and (lost or (unfinished and not before.all.failed)):
            return Ruling.NOT_RUN, Retried(after.all, before.all, trouble=self._trouble(records))
        return ruling, Retried(after.all, before.all)

    def _ruling(self, base: "_Runs", head: "_Runs") -> Ruling:
        always = not head.all.passed
        if always and not base.all.failed:
            return Ruling.REAL
        if always and not base.all.passed:
            return Ruling.UNSURE  # it needs something that neither side has in the retry
        if _more_often(head.other_seeds, base.other_seeds):
            return Ruling.REAL
        if not self.last:
            return Ruling.OPEN
        if base.all.failed:
            return Ruling.UNSURE if always else Ruling.CHANCE
        if head.all.failed:
            return Ruling.REAL
        # What fails just once may fail in every fresh checkout, as when it fills a cache.
        return Ruling.UNSURE if self.seeded else Ruling.CHANCE

    def again_on_base(self, old: Test) -> list[Test]:
        """How base's test failed at that statement when it was run again with the usual seed."""
        again = (each for run in self.base for each in run.records.get(old.id, ()))
        return [
            e for e in again if e.outcome is Outcome.FAILED and failures.at_one_statement(e, old)
        ]

    def _trouble(self, records: Sequence[Test]) -> str:
        section = self.head[-1].section if self.head else Section()
        said = (each.message for each in records if each.outcome is not Outcome.PASSED)
        error = section.end.error if section.end else None
        return error or section.damage or next(said, "") or "the retry did not find the test"


@dataclass(frozen=True)
class _Runs:
    all: Tally
    other_seeds: Tally  # the usual seed was picked for having failed, and so is no fair sample

    @classmethod
    def of(cls, runs: Sequence[Index], ids: Sequence[str], like: Test | None) -> "_Runs":
        """With `like`, other failures count for nothing: they cannot excuse this one."""
        first, others = Tally(), Tally()
        for run in runs:
            further = Tally()
            for id in ids:
                alone = [each for each in run.records.get(id, ()) if not each.in_order]
                failed = [each for each in alone if each.outcome is Outcome.FAILED]
                passed = any(each.outcome is Outcome.PASSED for each in alone) or run.has_file(id)
                counted = any(like is None or failures.same(each, like) for each in failed)
                first += Tally(passed and not failed, counted)
                for test in alone:
                    ways = (way for way in test.failures if not like or failures.same(way, like))
                    further += Tally(test.passes, sum(way.count for way in ways))
            # Each retry begins with the same seeds.
            others = max(others, further, key=lambda each: each.runs)
        return cls(first + others, others)


def _more_often(head: Tally, base: Tally) -> bool:
    """Fisher's exact test, one-sided."""
    if min(head.passed, head.failed, base.passed, base.failed) < 0 or head.runs + base.runs > 5000:
        return True  # no runner counts so
    failed, runs = head.failed + base.failed, head.runs + base.runs
    as_many = range(head.failed, min(failed, head.runs) + 1)
    ways = sum(math.comb(head.runs, n) * math.comb(base.runs, failed - n) for n in as_many)
    return ways / math.comb(runs, failed) <= SIGNIFICANCE
