"""A finding as something to look for in other results: to bisect it, or to see it fixed."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any

from passblame.compare import Basis, Comparison, Finding, Status
from passblame.compare.calls import has_pace
from passblame.compare.configs import checked
from passblame.compare.identity import digests, failure_ids, file_of, named_in
from passblame.compare.index import NOT_RUN, problems_of
from passblame.compare.lost import GONE
from passblame.results import Section
from passblame_runner.records import (
    Culprit,
    Kind,
    Launch,
    Outcome,
    Pace,
    Problem,
    Test,
    Timed,
    Verdict,
    Word,
)

MAX_TESTS = 20  # of those that show a finding; more would only make each probe longer
MAX_CONFIGS = 3
MAX_LOST_ROWS = 500  # all of them must come back


class Evidence(Word):
    """Where a finding shows. The last three show only beside a side that lacks it."""

    TEST = "test"
    LAUNCH = "launch"
    VALUES = "values"  # in rows of a benchmark that have none
    RESOURCES = "resources"  # in a binary's figures
    TIME = "time"  # in the paired timing of a call
    ROWS = "rows"  # in a benchmark's numbers

    @property
    def relative(self) -> bool:
        return self not in (Evidence.TEST, Evidence.LAUNCH, Evidence.VALUES)


class Sight(Word):
    """The most telling comes first."""

    WRONG = "wrong"
    UNKNOWN = "unknown"
    RIGHT = "right"
    SKIPPED = "skipped"
    ABSENT = "absent"  # there is no such test, or it launches no such kernel


@dataclass(frozen=True)
class Seen:
    sight: Sight
    why: str | None = None  # nothing could be told; plain text from the job
    culprit: Culprit | None = None


@dataclass(frozen=True)
class Target:
    id: str
    kind: Kind
    evidence: Evidence
    kernel: str | None
    fault: str | None
    tests: tuple[str, ...]  # or a benchmark's rows
    launches: tuple[tuple[str, int], ...] = ()  # the test and ordinal of those that showed it
    compiler: str | None = None  # its package, where a suite uses several
    older: bool = False  # other tests had it before, and so say nothing of this regression
    argument: str | None = None  # that a kernel's fault touches
    statement: str | None = None  # if the kernel has such a fault in another statement too
    needs: tuple[str, ...] = ()  # tests that must run before it shows
    configs: tuple[str, ...] = ()  # the autotune configs that showed it
    other_configs: bool = False  # had it before
    function: str | None = None  # whose call is slower

    @classmethod
    def of(cls, finding: Finding, head: Section) -> "Target":
        tests, kind, fault = finding.tests[:MAX_TESTS], finding.kind, finding.problem.fault
        launches = tuple(
            (each.test, each.ordinal)
            for each in head.launches
            if each.test in tests and each.kernel == finding.kernel
            if any((p.kind, p.fault) == (kind, fault) for p in problems_of(each))
        )
        if finding.rows:
            tests = tuple(dict.fromkeys(row.series.name for row in finding.rows))[:MAX_TESTS]
            evidence = Evidence.ROWS
        elif finding.loss:
            tests, evidence = finding.tests[:MAX_LOST_ROWS], Evidence.VALUES
        elif kind in (Kind.TEST_FAILURE, Kind.LOST_COVERAGE):
            evidence = Evidence.TEST
        elif launches:
            evidence = Evidence.LAUNCH
        else:
            evidence = Evidence.TIME if kind is Kind.SLOWDOWN else Evidence.RESOURCES
        older = bool({Status.EXISTING, Status.FLAKY} & finding.elsewhere.keys())
        compiler = finding.problem.culprit.compiler if finding.problem.culprit else None
        where = (finding.kernel, fault, tests, launches[:100])
        problem, needs = finding.problem, finding.retried.needs if finding.retried else ()
        id = finding.spread_from[0] if finding.spread_from else finding.id
        function = finding.call.timed.function if finding.call else None
        target = cls(id, kind, evidence, *where, compiler, older, needs=needs, function=function)
        configs, other = finding.configs[:MAX_CONFIGS], finding.basis is Basis.OTHER_CONFIG
        target = replace(target, configs=configs, other_configs=other)
        if kind is not Kind.KERNEL_FAULT:
            return target
        target = replace(target, argument=named_in(problem))
        own = (p for each in head.launches if each.kernel == finding.kernel for p in each.problems)
        statements = {each.site.statement for each in own if each.site and target.is_like(each)}
        several = problem.site and len(statements) > 1
        return replace(
            target, statement=problem.site.statement if problem.site and several else None
        )

    def stored(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Target":
        typed: dict[str, Any] = {
            "kind": Kind(stored["kind"]),
            "evidence": Evidence(stored["evidence"]),
            "tests": tuple(stored["tests"]),
            "needs": tuple(stored.get("needs", ())),
            "configs": tuple(stored.get("configs", ())),
            "launches": tuple(map(tuple, stored["launches"])),
        }
        return cls(**stored | typed)

    def is_like(self, problem: Problem) -> bool:
        """Not by pass, whose name may change while the launch stays wrong."""
        return (
            (problem.kind, problem.fault) == (self.kind, self.fault)
            and self.argument in (None, named_in(problem))
            and self.statement in (None, problem.site and problem.site.statement)
            and not (self.other_configs and set(self.configs).isdisjoint(problem.configs))
        )

    def calls_among(self, calls: Iterable[Timed]) -> list[Timed]:
        """In its tests, those of its function or kernel. Under another name it may be any."""
        own = [call for call in calls if call.test in self.tests]
        named = [call for call in own if self.function in (call.function, *call.formerly)]
        return named or [c for c in own if any(self.is_about(p.name) for p in c.parts)] or own

    def is_about(self, kernel: str | None) -> bool:
        """By its own name, so that a kernel is followed from one module to another."""
        return (kernel or "").rpartition(".")[2] == (self.kernel or "").rpartition(".")[2]


def look_for(target: Target, section: Section) -> Seen:
    """Whether one side shows a finding whose evidence is not relative."""
    if not section.complete:
        return Seen(Sight.UNKNOWN, why_broken(section))
    if target.evidence is Evidence.VALUES:
        rows = [row for row in section.measurements if (row.value or 0) > 0]
        back = {name for row in rows for name in (row.series, f"{row.series} on {row.gpu}")}
        return Seen(Sight.RIGHT if back.issuperset(target.tests) else Sight.WRONG)
    tests: dict[str, Test] = {}
    for test in section.tests:
        if test.id not in tests or test.outcome is Outcome.FAILED:
            tests[test.id] = test
    launches: dict[str, list[Launch]] = {}
    for launch in section.launches:
        if target.is_about(launch.kernel):
            launches.setdefault(launch.test, []).append(launch)

    def in_test(id: str) -> Seen:
        if target.kind is Kind.LOST_COVERAGE:
            return _lost(target, tests.get(id) or tests.get(file_of(id)), launches.get(id, []))
        if target.evidence is Evidence.TEST:
            return _failure(target, id, tests)
        return _fault(target, id, tests, launches.get(id, []))

    seen = [in_test(id) for id in target.tests]
    if not target.older and target.kind is not Kind.LOST_COVERAGE:
        elsewhere = map(in_test, sorted((tests.keys() | launches.keys()) - set(target.tests)))
        seen += [each for each in elsewhere if each.sight is Sight.WRONG]
    return _most_telling(seen)


def look_between(target: Target, comparison: Comparison, head: Section) -> Seen:
    """Whether a comparison with a side that lacks the finding shows it."""
    for doubt in comparison.doubts:
        return Seen(Sight.UNKNOWN, doubt.detail or doubt.gap.value)
    if target.evidence is Evidence.TIME and comparison.profile and comparison.profile.calls:
        return _in_calls(target, comparison, target.calls_among(comparison.profile.calls))
    for finding in comparison.findings:
        if finding.kind is target.kind and target.is_about(finding.kernel):
            if finding.status is Status.NEW:
                return Seen(Sight.WRONG, culprit=finding.problem.culprit)
            if finding.status is Status.SUSPECTED:
                return Seen(Sight.UNKNOWN, finding.problem.message)
    if target.evidence is Evidence.ROWS:
        for lost in (finding for finding in comparison.findings if finding.loss):
            return Seen(Sight.UNKNOWN, lost.problem.message)
        measured = {each.series for each in head.measurements if each.value is not None}
        return Seen(Sight.ABSENT if measured.isdisjoint(target.tests) else Sight.RIGHT)
    own = [e for e in head.launches if e.test in target.tests and target.is_about(e.kernel)]
    if any(launch.resources for launch in own):
        return Seen(Sight.RIGHT)
    tests = {test.id: test for test in head.tests}
    return _most_telling(not_launched(id, tests) for id in target.tests)


def _in_calls(target: Target, comparison: Comparison, calls: list[Timed]) -> Seen:
    slower = {call.test for call in calls if has_pace(call, Pace.SLOWER)}
    if slower:
        found = (f for f in comparison.findings if f.call and slower.intersection(f.tests))
        culprits = (f.problem.culprit for f in found if target.is_about(f.kernel))
        return Seen(Sight.WRONG, culprit=next(culprits, None))
    if any(call.timing for call in calls):
        return Seen(Sight.RIGHT)
    why = next((call.detail for call in calls if call.detail), None)
    return Seen(Sight.UNKNOWN, why or "its call has no match at the good end")


def why_broken(section: Section) -> str:
    return (section.end and section.end.error) or section.damage or "the results are cut off"


def _most_telling(seen: Iterable[Seen]) -> Seen:
    order = list(Sight)
    return min(seen, key=lambda each: (order.index(each.sight), each.culprit is None))


def _failure(target: Target, id: str, tests: dict[str, Test]) -> Seen:
    test = tests.get(id)
    if test and test.outcome is Outcome.FAILED:
        ids = failure_ids(test)
        if any(digests(each) & digests(target.id) for each in (ids.id, *ids.aliases)):
            return Seen(Sight.WRONG, culprit=test.culprit)
    if test and test.outcome is Outcome.PASSED:
        return Seen(Sight.RIGHT)
    # A file that could not be collected has its own id, and no record once it can be.
    if test is None and "::" not in id and any(file_of(other) == id for other in tests):
        return Seen(Sight.RIGHT)
    return not_launched(id, tests)


def _lost(target: Target, test: Test | None, launches: list[Launch]) -> Seen:
    if test is None:
        return Seen(Sight.WRONG if target.fault in GONE else Sight.ABSENT)
    judged = all(
        each.verdict is not Verdict.NOT_JUDGED
        and set(target.configs).isdisjoint(each.configs_left_out)
        for each in launches
    )
    return Seen(Sight.RIGHT if test.outcome is Outcome.PASSED and judged else Sight.WRONG)


def _fault(target: Target, id: str, tests: dict[str, Test], launches: list[Launch]) -> Seen:
    for problem in (each for launch in launches for each in problems_of(launch)):
        if target.is_like(problem):
            return Seen(Sight.WRONG, culprit=problem.culprit)
    witnesses = [each for each in launches if (id, each.ordinal) in target.launches]
    passed = id in tests and tests[id].outcome is Outcome.PASSED
    if not witnesses and not (launches and passed):
        return not_launched(id, tests)
    for launch in witnesses or launches:
        own = set(target.configs).intersection(launch.configs_offered) - {*launch.configs_unfit}
        if (
            own
            and launch.verdict is Verdict.AGREES
            and own.isdisjoint(checked(launch, target.kind))
        ):
            return Seen(Sight.UNKNOWN, launch.configs_reason or "its config was not validated")
    if passed and target.kind in (Kind.CRASH, Kind.RESOURCES):
        return Seen(Sight.RIGHT)  # whatever its values, it did compile and start
    for launch in witnesses or launches:
        problems = problems_of(launch)
        if stopped := [p for p in problems if p.kind in (Kind.CRASH, Kind.RESOURCES)]:
            return Seen(Sight.UNKNOWN, stopped[0].message)
        if launch.verdict is Verdict.NOT_JUDGED or (problems and launch.reason):
            return Seen(Sight.UNKNOWN, launch.reason)
    return Seen(Sight.RIGHT)


def not_launched(id: str, tests: dict[str, Test]) -> Seen:
    test = tests.get(id) or tests.get(file_of(id))
    if test is None or test.outcome is Outcome.PASSED:
        return Seen(Sight.ABSENT)
    return Seen(Sight.SKIPPED if test.outcome in NOT_RUN else Sight.UNKNOWN, test.message)
