"""Holds each bad test and launch of one side against the other side."""

from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import cached_property

from passblame.compare.candidates import narrowed
from passblame.compare.identity import failure_id, file_of, finding_id
from passblame.compare.model import Basis, Change, Status
from passblame.results import Section
from passblame_runner.records import (
    Culprit,
    Kind,
    Launch,
    Location,
    Oracle,
    Outcome,
    Problem,
    Test,
    Verdict,
)

_OUTCOME_WEIGHT = {
    Outcome.DESELECTED: -1,
    Outcome.SKIPPED: 0,
    Outcome.PASSED: 1,
    Outcome.NOT_JUDGED: 2,
    Outcome.FAILED: 3,
}
_VERDICT_WEIGHT = {Verdict.NOT_JUDGED: 0, Verdict.AGREES: 1, Verdict.FAULTY: 2}
_STOPS_THE_LAUNCH = (Kind.CRASH, Kind.RESOURCES)


class Seen(Enum):
    """What one side says about a bad row of the other. The most telling comes first."""

    RIGHT = auto()
    WRONG = auto()
    NOT_JUDGED = auto()
    NOT_REACHED = auto()  # the side, the test or the launch stopped before it could show
    ABSENT = auto()


_ON_HEAD = {
    Seen.RIGHT: Basis.RIGHT_ON_BASE,
    Seen.WRONG: Basis.WRONG_ON_BASE,
    Seen.NOT_JUDGED: Basis.BASE_NOT_JUDGED,
    Seen.NOT_REACHED: Basis.BASE_NOT_JUDGED,
    Seen.ABSENT: Basis.ADDED,
}
_ON_BASE = {
    Seen.RIGHT: Basis.RIGHT_ON_HEAD,
    Seen.WRONG: None,  # head's own row reports it
    Seen.NOT_JUDGED: Basis.HEAD_NOT_JUDGED,
    Seen.NOT_REACHED: Basis.GONE,
    Seen.ABSENT: Basis.GONE,
}


@dataclass(slots=True)
class Occurrence:
    """One problem of one launch, or one failed test."""

    id: str
    basis: Basis
    test: str
    problem: Problem
    location: Location | None
    launch: Launch | None = None
    change: Change | None = None
    rank: tuple[float, ...] = ()  # of a cause's changes, the lowest is its example


def problems_of(launch: Launch) -> tuple[Problem, ...]:
    if launch.verdict is Verdict.FAULTY and not launch.problems:
        return (Problem(Kind.KERNEL_FAULT, launch.reason or ""),)  # never let it pass as clean
    return launch.problems


def troubled_tests(sections: Sequence[Section]) -> set[str]:
    """The tests that have a faulty launch in any of these."""
    faulty = Verdict.FAULTY
    launches = (launch for section in sections for launch in section.launches)
    return {launch.test for launch in launches if launch.verdict is faulty or launch.problems} | {
        test.id for section in sections for test in section.tests if test.culprit
    }


def _identity(launch: Launch) -> tuple[object, ...]:
    return (launch.test, launch.kernel, launch.ordinal, launch.shapes)


def _cause(launch: Launch, problem: Problem) -> str:
    return finding_id(problem.kind, launch.kernel, problem.culprit and problem.culprit.name)


def _covers(twin: Launch, launch: Launch, problem: Problem) -> bool:
    """Whether `twin` was checked wherever `launch` may have shown its problem."""
    if not set(twin.configs_left_out).isdisjoint(launch.configs):
        return False
    same_sample = launch.sampled and launch.grid == twin.grid
    return not twin.sampled or same_sample or problem.kind in _STOPS_THE_LAUNCH


class Index:
    """One section, arranged for look-up."""

    def __init__(self, section: Section, troubled: Container[str]) -> None:
        """Only the launches of `troubled` tests are ever looked up, so only they are kept."""
        self.section = section
        self.tests: dict[str, Test] = {}
        for test in section.tests:
            twin = self.tests.setdefault(test.id, test)
            if twin is not test:  # such as an error in teardown: the worst one counts
                self.tests[test.id] = max(
                    twin, test, key=lambda t: (_OUTCOME_WEIGHT[t.outcome], t.message)
                )
        self.failed = [test for test in self.tests.values() if test.outcome is Outcome.FAILED]
        launches = [launch for launch in section.launches if launch.test in troubled]
        self.problems = [(each, problem) for each in launches for problem in problems_of(each)]
        launches.sort(key=lambda launch: _VERDICT_WEIGHT[launch.verdict])
        self._launches = {_identity(launch): launch for launch in launches}

    @cached_property
    def _causes(self) -> set[tuple[str, str, str | None]]:
        return {(launch.test, _cause(launch, p), p.fault) for launch, p in self.problems}

    @cached_property
    def _files(self) -> set[str]:
        return {file_of(t.id) for t in self.tests.values() if t.outcome is not Outcome.SKIPPED}

    def has_file(self, path: str) -> bool:
        return path in self._files

    def twin(self, launch: Launch) -> Launch | None:
        return self._launches.get(_identity(launch))

    def test(self, test_id: str) -> Seen:
        if test := self.tests.get(test_id):
            return {
                Outcome.PASSED: Seen.RIGHT,
                Outcome.FAILED: Seen.WRONG,
                Outcome.NOT_JUDGED: Seen.NOT_JUDGED,
                Outcome.SKIPPED: Seen.ABSENT,
                Outcome.DESELECTED: Seen.ABSENT,
            }[test.outcome]
        if self.has_file(test_id):
            return Seen.RIGHT  # the other side could not collect this file, and this one could
        file = self.tests.get(file_of(test_id))
        if not self.section.complete or (file and file.outcome is not Outcome.SKIPPED):
            return Seen.NOT_REACHED
        return Seen.ABSENT

    def problem(self, launch: Launch, problem: Problem) -> Seen:
        twin = self.twin(launch)
        if twin is None:
            if (launch.test, _cause(launch, problem), problem.fault) in self._causes:
                return Seen.WRONG  # the test had this fault; only its launches moved
            ran_out = self.test(launch.test) in (Seen.RIGHT, Seen.ABSENT)
            return Seen.ABSENT if ran_out else Seen.NOT_REACHED
        theirs = problems_of(twin)
        # Not by pass: its name and our confidence may change while the launch stays wrong.
        if any((p.kind, p.fault) == (problem.kind, problem.fault) for p in theirs):
            return Seen.WRONG
        if any(p.kind is Kind.CRASH for p in theirs):
            return Seen.NOT_REACHED
        if theirs:
            return Seen.NOT_REACHED if twin.reason else Seen.RIGHT
        if twin.verdict is Verdict.AGREES and _covers(twin, launch, problem):
            return Seen.RIGHT
        return Seen.NOT_JUDGED

    def twins(self, test_id: str, other: "Index") -> list[tuple[Launch | None, Launch]]:
        """The other side's twin of each compile of the test, with the compile."""
        return [(other.twin(each), each) for each in self._compiles.get(test_id, ())]

    @cached_property
    def _compiles(self) -> dict[str, list[Launch]]:
        compiles: dict[str, list[Launch]] = {}
        for launch in self._launches.values():
            if launch.stages:
                compiles.setdefault(launch.test, []).append(launch)
        return compiles

    def clears(self, launch: Launch) -> bool:
        """Whether the whole launch was found right. A sample proves nothing against a fault."""
        twin = self.twin(launch)
        if twin is None or twin.sampled or twin.configs_left_out:
            return False
        return twin.verdict is Verdict.AGREES and not twin.problems


@dataclass(frozen=True)
class Side:
    first: Index
    retries: Sequence[Index]

    def test(self, test_id: str) -> set[Seen]:
        """What each run that had this test says."""
        again = (run for run in self.retries if test_id in run.tests or run.has_file(test_id))
        return {run.test(test_id) for run in (self.first, *again)}


def occurrences(base: Side | None, head: Side) -> Iterator[Occurrence]:
    yield from _bad_rows(head, base, on_head=True)
    if base:
        yield from _bad_rows(base, head, on_head=False)
    # A test that passed at first and failed when run again.
    for test in (test for run in head.retries for test in run.failed):
        if head.first.test(test.id) is Seen.RIGHT:
            yield _failure(test, Basis.BOTH_OUTCOMES)


def _bad_rows(own: Side, other: Side | None, on_head: bool) -> Iterator[Occurrence]:
    environment = own.first.section.environment
    on_gpu = environment is not None and environment.device != "cpu"
    explaining: dict[str, list[Basis | None]] = {}
    for launch, problem in own.first.problems:
        basis = _problem_basis(launch, problem, own, other, on_head)
        # With no GPU a test sees the source's values, so a miscompile cannot have failed it.
        name = problem.culprit.compiler if problem.culprit else None
        ran = on_gpu or (environment and environment.compiler_named(name).oracle is Oracle.TEST)
        if ran or problem.kind is not Kind.WRONG_VALUES:
            explaining.setdefault(launch.test, []).append(basis)
        if basis:
            location = problem.location or launch.location
            if basis is Basis.RIGHT_ON_BASE and (culprit := problem.culprit):
                culprit = _narrowed(culprit, launch.test, own, other) or culprit
                problem = replace(problem, culprit=culprit)
            yield Occurrence(_cause(launch, problem), basis, launch.test, problem, location, launch)
    for test in own.first.failed:
        basis = _failure_basis(test, own, other, on_head)
        if basis and not _explained(basis, explaining.get(test.id, [])):
            if basis is Basis.RIGHT_ON_BASE and test.culprit:
                test = replace(test, culprit=_narrowed(test.culprit, test.id, own, other))
            yield _failure(test, basis)


def _narrowed(culprit: Culprit, test_id: str, head: Side, base: Side | None) -> Culprit | None:
    twins = head.first.twins(test_id, base.first) if base and not culprit.name else []
    return narrowed(culprit, twins) if twins and culprit.candidates else culprit


def _explained(failure: Basis, problems: list[Basis | None]) -> bool:
    """A problem that both sides have does not explain why the test changed."""
    if failure.status in (Status.NEW, Status.FIXED):
        return any(basis and basis.status is failure.status for basis in problems)
    return bool(problems)


def _problem_basis(
    launch: Launch, problem: Problem, own: Side, other: Side | None, on_head: bool
) -> Basis | None:
    if any(run.clears(launch) for run in own.retries):
        return Basis.BOTH_OUTCOMES
    if other is None:
        return Basis.NO_BASE
    seen = other.first.problem(launch, problem)
    if any(run.problem(launch, problem) is Seen.WRONG for run in other.retries):
        if seen is Seen.RIGHT:
            return Basis.BOTH_OUTCOMES
        seen = Seen.WRONG
    # Whatever its values, the launch did compile and start there if its test fails only here.
    if seen is Seen.NOT_JUDGED and problem.kind in _STOPS_THE_LAUNCH:
        outcomes = (own.first.test(launch.test), other.first.test(launch.test))
        seen = Seen.RIGHT if outcomes == (Seen.WRONG, Seen.RIGHT) else seen
    return (_ON_HEAD if on_head else _ON_BASE)[seen]


def _failure_basis(test: Test, own: Side, other: Side | None, on_head: bool) -> Basis | None:
    seen = other.test(test.id) if other else set()
    if not on_head and Seen.WRONG in seen:
        return None
    if Seen.RIGHT in own.test(test.id) or {Seen.RIGHT, Seen.WRONG} <= seen:
        return Basis.BOTH_OUTCOMES
    if other is None:
        return Basis.NO_BASE
    return (_ON_HEAD if on_head else _ON_BASE)[min(seen, key=lambda each: each.value)]


def _failure(test: Test, basis: Basis) -> Occurrence:
    culprit = None if basis is Basis.BOTH_OUTCOMES else test.culprit
    problem = Problem(
        Kind.TEST_FAILURE, test.message, culprit, location=test.location, log=test.log
    )
    return Occurrence(failure_id(test), basis, test.id, problem, test.location)
