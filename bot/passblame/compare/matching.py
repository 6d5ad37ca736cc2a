"""Holds each failed test and faulty launch of one side against the other side."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from passblame.compare import failures
from passblame.compare.candidates import narrowed
from passblame.compare.chance import Retries, Ruling
from passblame.compare.identity import Ids, failure_ids, function_of, problem_ids
from passblame.compare.index import STOPS_THE_LAUNCH, Index, Seen
from passblame.compare.model import Basis, Change, Retried, Status
from passblame.compare.renames import Renames, cause_of
from passblame_runner.records import Culprit, Kind, Launch, Location, Problem, Test

MAX_SIBLINGS = 3  # of base's cases, to stand in a retry for one that head adds

_ON_HEAD = {
    Seen.RIGHT: Basis.RIGHT_ON_BASE,
    Seen.WRONG: Basis.WRONG_ON_BASE,
    Seen.NOT_JUDGED: Basis.BASE_NOT_JUDGED,
    Seen.NOT_REACHED: Basis.BASE_NOT_JUDGED,
    Seen.ABSENT: Basis.ADDED,
}
_ON_BASE = {
    Seen.RIGHT: Basis.RIGHT_ON_HEAD,
    Seen.WRONG: None,  # head's own occurrence reports it
    Seen.NOT_JUDGED: Basis.HEAD_NOT_JUDGED,
    Seen.NOT_REACHED: Basis.GONE,
    Seen.ABSENT: Basis.GONE,
}


@dataclass(slots=True)
class Occurrence:
    """One problem of one launch, or one failure of one test."""

    ids: Ids
    basis: Basis
    test: str
    problem: Problem
    location: Location | None
    launch: Launch | None = None
    change: Change | None = None
    rank: tuple[float, ...] = ()  # of a cause's occurrences, the lowest is its example
    retried: Retried | None = None


@dataclass
class Matching:
    """`base` is in head's terms. The sets are filled as `occurrences` is gone through."""

    head: Index
    base: Index | None = None
    renames: Renames | None = None
    retries: Retries | None = None
    to_retry: set[str] = field(default_factory=set)
    in_doubt: set[str] = field(default_factory=set)  # of those tests, after a retry
    by_chance: set[str] = field(default_factory=set)

    def occurrences(self) -> list[Occurrence]:
        problems = [self._problem(launch, problem) for launch, problem in self.head.problems]
        found = _folded(problems, [self._failure(test) for test in self.head.failed])
        if self.base:
            found += _folded(
                list(self._old_problems(self.base)), list(self._old_failures(self.base))
            )
        return found

    def on_base(self, test_id: str) -> list[str]:
        """Base's tests that stand for one of head's: its match, or other cases of its function."""
        if self.base is None:
            return []
        if self.base.test(test_id) in (Seen.RIGHT, Seen.WRONG):
            return [test_id]
        return sorted(self.base.cases.get(function_of(test_id), ()))[:MAX_SIBLINGS]

    def _problem(self, launch: Launch, problem: Problem) -> Occurrence:
        ids, basis = problem_ids(launch, problem), Basis.NO_BASE
        if self.base and self.renames:
            basis = _ON_HEAD[self._seen(launch, problem, self.head, self.base)]
            again = self.retries.base if self.retries else ()
            if any(run.problem(launch, problem) is Seen.WRONG for run in again):
                basis = Basis.WRONG_ON_BASE  # which does not show it every time
            if former := self.renames.former_ids.get(cause_of(launch, problem)):
                ids = Ids(ids.id, (*ids.aliases, former))
        if basis is Basis.RIGHT_ON_BASE and (culprit := problem.culprit):
            problem = replace(problem, culprit=self._narrowed(culprit, launch.test) or culprit)
        location = problem.location or launch.location
        return Occurrence(ids, basis, launch.test, problem, location, launch)

    def _old_problems(self, base: Index) -> Iterator[Occurrence]:
        for launch, problem in base.problems:
            if basis := _ON_BASE[self._seen(launch, problem, base, self.head)]:
                ids, location = problem_ids(launch, problem), problem.location or launch.location
                yield Occurrence(ids, basis, launch.test, problem, location, launch)

    def _seen(self, launch: Launch, problem: Problem, own: Index, other: Index) -> Seen:
        seen, test, cause = other.problem(launch, problem), launch.test, cause_of(launch, problem)
        if seen is not Seen.WRONG and cause in other.causes:
            # The other side has this very fault. It has spread if it took in what was right there.
            if other.counts[test, cause] >= own.counts[test, cause]:
                return Seen.WRONG  # only the launches moved
            if not (problem.site or (problem.culprit and problem.culprit.name)):
                spread = True  # with no statement or pass, it may be another
            elif self.renames and test in self.renames.other_parameters:
                match = other.match(launch)
                spread = seen is Seen.RIGHT and match is not None and match.inputs == launch.inputs
            else:
                was_right = (test, launch.kernel) in other.judged and not other.counts[test, cause]
                spread = seen is Seen.RIGHT or (seen is Seen.ABSENT and was_right)
            return seen if spread else Seen.WRONG
        # Whatever its values, the launch did compile and start there if its test fails only here.
        if seen is Seen.NOT_JUDGED and problem.kind in STOPS_THE_LAUNCH:
            outcomes = (own.test(test), other.test(test))
            return Seen.RIGHT if outcomes == (Seen.WRONG, Seen.RIGHT) else seen
        return seen

    def _failure(self, test: Test) -> Occurrence:
        if self.base is None:
            return _failed(test, failure_ids(test), Basis.NO_BASE)
        ids, seen = failure_ids(test), self.base.test(test.id)
        basis, unsure = _ON_HEAD[seen], False
        alike = [
            e for e in self.base.failures.get(function_of(test.id), ()) if failures.same(e, test)
        ]
        old = next((each for each in alike if each.id == test.id), None)
        if seen is Seen.WRONG and old is None:
            basis = Basis.OTHER_FAILURE
        elif old and failures.far_worse(test, old) and not self._other_parameters(test.id):
            basis = Basis.WORSE_FAILURE
        elif old:
            # Base may have failed by chance, and head for good.
            unsure = not failures.identical(test, old)
        elif seen is Seen.ABSENT and alike and test.id not in self.base.tests:
            basis = Basis.WRONG_ON_BASE  # a new case of a function that fails so
        if former := old or (alike and basis is Basis.WRONG_ON_BASE and alike[0]):
            ids = Ids(ids.id, (*ids.aliases, failure_ids(self._original(former)).id))
        if basis is Basis.RIGHT_ON_BASE and test.culprit:
            test = replace(test, culprit=self._narrowed(test.culprit, test.id))
        found = _failed(test, ids, basis)
        retried = unsure or (basis.status is Status.NEW and basis is not Basis.WORSE_FAILURE)
        return self._after_retries(found, test) if retried else found

    def _after_retries(self, found: Occurrence, test: Test) -> Occurrence:
        self.to_retry.add(test.id)
        if self.retries is None:
            return found
        ruling, found.retried = self.retries.rule(test, self.on_base(test.id))
        old = found.basis is Basis.WRONG_ON_BASE
        found.rank = (not found.retried.needs,)
        if ruling is Ruling.OPEN:
            self.in_doubt.add(test.id)
        elif ruling is Ruling.CHANCE:
            self.by_chance.add(test.id)
            found.basis, found.problem = Basis.BOTH_OUTCOMES, replace(found.problem, culprit=None)
        elif ruling is Ruling.UNSURE and (not old or found.retried.base.passed):
            found.basis = Basis.RETRY_UNSURE
        elif ruling is Ruling.REAL and old and found.retried.base.passed:
            found.basis = Basis.WORSE_FAILURE
        return found

    def _old_failures(self, base: Index) -> Iterator[Occurrence]:
        for test in base.failed:
            seen, now = self.head.test(test.id), self.head.failures.get(function_of(test.id), ())
            moved = seen is Seen.ABSENT and any(failures.same(each, test) for each in now)
            if (basis := _ON_BASE[seen]) and not moved:
                yield _failed(test, failure_ids(test), basis)

    def _other_parameters(self, test_id: str) -> bool:
        return self.renames is not None and test_id in self.renames.other_parameters

    def _original(self, test: Test) -> Test:
        originals = self.renames.originals if self.renames else {}
        return replace(test, id=originals.get(test.id, test.id))

    def _narrowed(self, culprit: Culprit, test_id: str) -> Culprit | None:
        matched = self.head.compiles(test_id, self.base) if self.base and not culprit.name else []
        return narrowed(culprit, matched) if matched and culprit.candidates else culprit


def _failed(test: Test, ids: Ids, basis: Basis) -> Occurrence:
    evidence = (test.message, test.culprit)
    problem = Problem(
        Kind.TEST_FAILURE, *evidence, location=test.location, log=test.log, site=test.site
    )
    return Occurrence(ids, basis, test.id, problem, test.location)


def _folded(problems: list[Occurrence], failed: list[Occurrence]) -> list[Occurrence]:
    """A test's first failure goes into a problem that was shown to cause it, and is as new."""
    causes: dict[str, list[Occurrence]] = {}
    for each in problems:
        if each.problem.fails_test:
            causes.setdefault(each.test, []).append(each)
    kept = []
    for failure in failed:
        own = causes.pop(failure.test, [])
        for each in own:
            each.retried = failure.retried
            # Values that differ from the source's were seen, however seldom they come.
            seen = each.problem.kind is Kind.WRONG_VALUES and each.launch and not each.launch.stages
            if failure.basis is Basis.BOTH_OUTCOMES and not seen:
                each.basis = failure.basis
        status = failure.basis.status
        if not any(each.basis.status is status or not status.is_open for each in own):
            kept.append(failure)
    return [*problems, *kept]
