"""Gives the subtests that did not fail records of their own, so that a new skip shows."""

from collections import Counter
from collections.abc import Container
from dataclasses import replace

from passblame_runner.records import Outcome
from passblame_runner.worker.worker import Result

MAX_SUBTESTS = 500  # recorded for one test
FURTHER = "further subtests"


class Subtests:
    """Of one run of a test."""

    def __init__(self, test: str = "", taken: Container[str] = ()) -> None:
        """`taken` holds the ids of real tests, which a subtest's may happen to spell."""
        self._test, self._taken = test, taken
        self._named: Counter[str] = Counter()
        self._kept: list[Result] = []
        self._further: Counter[Outcome] = Counter()

    def add(self, name: str, result: Result | None) -> None:
        """One that failed has no result here, and still takes its number among its namesakes."""
        name = " ".join(name.split()) or "subtest"
        self._named[name] += 1
        if (number := self._named[name]) > 1 or self._id_of(name) in self._taken:
            name = f"{name} #{number}"
        if result and len(self._kept) < MAX_SUBTESTS:
            self._kept.append(replace(result, subtest=name))
        elif result:
            self._further[result.outcome] += 1

    def results(self) -> dict[str, Result]:
        rest = []
        if skipped := self._further[Outcome.SKIPPED]:
            why = f"{skipped} of {self._further.total()} were skipped"
            rest = [Result(Outcome.SKIPPED, why, subtest=FURTHER)]
        elif self._further:
            rest = [Result(Outcome.PASSED, subtest=FURTHER)]
        return {self._id_of(each.subtest): each for each in (*self._kept, *rest)}

    def _id_of(self, name: str) -> str:
        test = self._test
        return f"{test[:-1]}-{name}]" if test.endswith("]") else f"{test}[{name}]"
