"""Holds each failed test and faulty launch of one side against the other side."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from passblame.compare import failures
from passblame.compare.candidates import narrowed
from passblame.compare.chance import Retries, Ruling
from passblame.compare.identity import Ids, by_name, failure_ids, function_of, problem_ids
from passblame.compare.index import STOPS_THE_LAUNCH, Index, Seen
from passblame.compare.model import Basis, Change, Retried, SlowerCall
from passblame.compare.renames import Renames, cause_of
from passblame_runner.records import UNRESTORED, Culprit, Kind, Launch, Location, Problem, Test

MAX_SIBLINGS = 3  # of base's cases, to stand in a retry for one that head adds

_RETRIED = (Basis.RIGHT_ON_BASE, Basis.ADDED, Basis.OTHER_FAILURE)
_ELEMENTS = re.compile(r"([\d,]+) elements? (\w+)")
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
    call: SlowerCall | None = None
    rank: tuple[float, ...] = ()  # of a cause's occurrences, the lowest is its example
    retried: Retried | None = None
    on_base: str | None = None  # the message, where base is wrong there too
    grown: bool = False  # base has a fault of this id, which this may be more than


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
        further: tuple[str, ...] = ()
        if self.base and self.renames:
            basis = _ON_HEAD[self._seen(launch, problem, self.head, self.base)]
            if basis is Basis.ADDED and launch.origin and self.base.generated_rightly(launch):
                basis = Basis.RIGHT_ON_BASE
            again = self.retries.base if self.retries else ()
            # Base may not show it every time.
            wrong = [run for run in again if run.problem(launch, problem) is Seen.WRONG]
            if wrong := wrong + [self.base] * (basis is Basis.WRONG_ON_BASE):
                further = min((run.further_configs(launch, problem) for run in wrong), key=len)
                basis = Basis.OTHER_CONFIG if further else Basis.WRONG_ON_BASE
                problem = replace(problem, configs=further) if further else problem
            if former := self.renames.former_ids.get(cause_of(launch, problem)):
                ids = Ids(ids.id, (*ids.aliases, former))
        if basis is Basis.RIGHT_ON_BASE and (culprit := problem.culprit):
            problem = replace(problem, culprit=self._narrowed(culprit, launch.test) or culprit)
        location = problem.location or launch.location
        found = Occurrence(ids, basis, launch.test, problem, location, launch, grown=bool(further))
        match = self.base.match(launch) if self.base and problem.site else None
        place = problem.fault, problem.site
        old = [
            each for each in (match.problems if match else ()) if (each.fault, each.site) == place
        ]
        if old and not further and all(_further(problem, each) for each in old):
            found.basis, found.on_base, found.grown = Basis.WORSE_FAILURE, old[0].message, True
        return found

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
            if problem.fault == UNRESTORED:
                return Seen.WRONG  # it shows in whichever test tunes the kernel first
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
        found = _failed(test, failure_ids(test), Basis.NO_BASE)
        if self.base is None:
            return found
        seen, family = self.base.test(test.id), self.base.failures.get(function_of(test.id), [])
        own = [each for each in family if each.id == test.id]
        old = next((e for e in own if failures.same(e, test) or failures.reworded(e, test)), None)
        found.basis, settled = _ON_HEAD[seen], True
        if old:
            found.basis, settled = self._against(old, test, self.base)
        elif own:
            found.basis = Basis.OTHER_FAILURE
            if self.retries and any(self._words_vary(self.retries, each, test) for each in own):
                found.basis = Basis.WRONG_ON_BASE
        elif seen is Seen.ABSENT and test.id not in self.base.tests:
            old = next((each for each in family if failures.same(each, test)), None)
            found.basis = Basis.WRONG_ON_BASE if old else found.basis  # a new case of an old one
        if found.basis is Basis.RIGHT_ON_BASE and test.culprit:
            found.problem = replace(found.problem, culprit=self._narrowed(test.culprit, test.id))
        if before := old or next(iter(own), None):
            former = failure_ids(self._original(before)).id
            found.on_base = before.message
            found.grown = old is not None or by_name(former) == by_name(found.ids.id)
            found.ids = Ids(found.ids.id, (*found.ids.aliases, former)) if old else found.ids
        if not settled or found.basis in _RETRIED:
            self._after_retries(found, test, old)
        return found

    def _against(self, old: Test, test: Test, base: Index) -> tuple[Basis, bool]:
        """Of the same error at the same statement. Also whether a retry could tell no more."""
        if failures.identical(test, old):
            return Basis.WRONG_ON_BASE, True
        if self.renames and self.renames.has_siblings(test.id):
            return Basis.WRONG_ON_BASE, False  # a new parameter may well change the values
        if self.head.launch_counts[test.id] < base.launch_counts[test.id]:
            return Basis.OTHER_FAILURE, True  # sooner, as in an earlier round of a loop
        if failures.far_worse(test, old):
            return Basis.WORSE_FAILURE, True
        return Basis.WRONG_ON_BASE, False  # base may have failed by chance, and head for good

    def _words_vary(self, retries: Retries, old: Test, test: Test) -> bool:
        """As when a message holds the name of a temporary file."""
        again = retries.again_on_base(old)
        return failures.at_one_statement(old, test) and any(
            not failures.same(e, old) for e in again
        )

    def _after_retries(self, found: Occurrence, test: Test, old: Test | None) -> None:
        self.to_retry.add(test.id)
        if self.retries is None:
            return
        ruling, found.retried = self.retries.rule(test, self.on_base(test.id))
        found.rank = (not found.retried.needs,)
        if ruling is Ruling.OPEN:
            self.in_doubt.add(test.id)
        elif ruling is Ruling.CHANCE:
            self.by_chance.add(test.id)
            found.basis, found.problem = Basis.BOTH_OUTCOMES, replace(found.problem, culprit=None)
        elif found.basis is not Basis.WRONG_ON_BASE:
            unsure = ruling is Ruling.UNSURE and old is None
            found.basis = Basis.RETRY_UNSURE if unsure else found.basis
        elif ruling is Ruling.NOT_RUN or found.retried.base.passed:
            found.basis = Basis.WORSE_FAILURE if ruling is Ruling.REAL else Basis.RETRY_UNSURE
        elif old and self._unexplained(self.retries, old, test):
            found.basis = Basis.OTHER_VALUES

    def _unexplained(self, retries: Retries, old: Test, test: Test) -> bool:
        """Base fails on the same values each time, and nothing shows head's to be no worse."""
        if self.renames and self.renames.has_siblings(test.id):
            return False
        steady = all(failures.identical(each, old) for each in retries.again_on_base(old))
        return steady and failures.far_worse(test, old) is None

    def _old_failures(self, base: Index) -> Iterator[Occurrence]:
        for test in base.failed:
            seen, now = self.head.test(test.id), self.head.failures.get(function_of(test.id), ())
            moved = seen is Seen.ABSENT and any(failures.same(each, test) for each in now)
            if (basis := _ON_BASE[seen]) and not moved:
                yield _failed(test, failure_ids(test), basis)

    def _original(self, test: Test) -> Test:
        originals = self.renames.originals if self.renames else {}
        return replace(test, id=originals.get(test.id, test.id))

    def _narrowed(self, culprit: Culprit, test_id: str) -> Culprit | None:
        matched = self.head.compiles(test_id, self.base) if self.base and not culprit.name else []
        return narrowed(culprit, matched) if matched and culprit.candidates else culprit


def _further(problem: Problem, old: Problem) -> bool:
    """Whether an access out of bounds takes in far more than it did, or the other side too."""
    now, was = _ELEMENTS.search(problem.message), _ELEMENTS.search(old.message)
    if not (now and was):
        return False
    more, count = (int(each[1].replace(",", "")[:18] or 0) for each in (now, was))
    return more > failures.WORSE * max(count, 32) or was[2] not in (now[2], "outside")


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
