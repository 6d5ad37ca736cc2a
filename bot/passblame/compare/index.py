"""One side's records, arranged to say what they show of a test or a fault of the other side."""

from collections import Counter
from collections.abc import Container, Sequence
from enum import Enum, auto
from functools import cached_property

from passblame.compare.configs import Configs
from passblame.compare.identity import file_of, function_of
from passblame.compare.renames import Cause, cause_of
from passblame.results import Section
from passblame_runner.records import (
    Confidence,
    Depth,
    Kind,
    Launch,
    Outcome,
    Problem,
    Test,
    Verdict,
)

STOPS_THE_LAUNCH = (Kind.CRASH, Kind.RESOURCES)
SURVEYED = ("out-of-bounds-read", "out-of-bounds-write", "race")  # in every instance
NOT_RUN = (Outcome.DESELECTED, Outcome.SKIPPED)
_OUTCOMES = (*NOT_RUN, Outcome.PASSED, Outcome.NOT_JUDGED, Outcome.FAILED)  # the worst counts
_VERDICT_WEIGHT = {Verdict.NOT_JUDGED: 0, Verdict.AGREES: 1, Verdict.FAULTY: 2}


class Seen(Enum):
    RIGHT = auto()
    WRONG = auto()
    NOT_JUDGED = auto()
    NOT_REACHED = auto()  # the side, the test or the launch stopped before it could show
    ABSENT = auto()


def problems_of(launch: Launch) -> tuple[Problem, ...]:
    if launch.verdict is Verdict.FAULTY and not launch.problems:
        return (Problem(Kind.KERNEL_FAULT, launch.reason or ""),)  # never let it pass as clean
    return launch.problems


def troubled_tests(sections: Sequence[Section]) -> set[str]:
    """The tests that failed in any of these, or have a launch that was not found right."""
    agrees = Verdict.AGREES
    launches = (launch for section in sections for launch in section.launches)
    return {each.test for each in launches if each.verdict is not agrees or each.problems} | {
        test.id for section in sections for test in section.tests if test.outcome is Outcome.FAILED
    }


def _identity(launch: Launch) -> tuple[object, ...]:
    shapes = tuple(shape.rpartition(": ")[2] for shape in launch.shapes)  # less arguments' names
    return (launch.test, launch.kernel, launch.ordinal, shapes)


def _covers(match: Launch, launch: Launch, problem: Problem) -> bool:
    """Whether `match` was checked wherever `launch` may have shown its problem."""
    if not (problem.configs or set(match.configs_left_out).isdisjoint(launch.configs)):
        return False
    if problem.ptx is not None and match.depth is not Depth.PTX:
        return False
    if match.surveyed and problem.fault in SURVEYED:
        return True
    same_sample = launch.sampled and launch.grid == match.grid
    return not match.sampled or same_sample or problem.kind in STOPS_THE_LAUNCH


def _same(a: tuple[Launch, Problem], b: tuple[Launch, Problem]) -> bool:
    """Of one launch. The pass's name may change between releases, unless both were confirmed."""
    if cause_of(*a) == cause_of(*b):
        return True
    sure = all(p.culprit and p.culprit.confidence is Confidence.CONFIRMED for _, p in (a, b))
    buffers = {problem.values.buffer for _, problem in (a, b) if problem.values}
    return cause_of(*a)[:-1] == cause_of(*b)[:-1] and not sure and len(buffers) < 2


class Index:
    def __init__(self, section: Section, troubled: Container[str] = ()) -> None:
        """Only the launches of `troubled` tests are ever looked up, so only they are kept."""
        self.section, self.configs = section, Configs(section)
        self.tests = {test.id: test for test in section.tests}
        if len(self.tests) < len(section.tests):  # such as an error in teardown
            for id, records in self.records.items():
                self.tests[id] = max(records, key=lambda t: (_OUTCOMES.index(t.outcome), t.message))
        self.failed = [test for test in section.tests if test.outcome is Outcome.FAILED]
        self.launches = [launch for launch in section.launches if launch.test in troubled]
        self.problems = [(each, p) for each in self.launches for p in problems_of(each)]
        ranked = sorted(self.launches, key=lambda launch: _VERDICT_WEIGHT[launch.verdict])
        self._launches = {_identity(launch): launch for launch in ranked}

    @cached_property
    def records(self) -> dict[str, list[Test]]:
        found: dict[str, list[Test]] = {}
        for test in self.section.tests:
            found.setdefault(test.id, []).append(test)
        return found

    @cached_property
    def failures(self) -> dict[str, list[Test]]:
        """By test function."""
        found: dict[str, list[Test]] = {}
        for test in self.failed:
            found.setdefault(function_of(test.id), []).append(test)
        return found

    @cached_property
    def cases(self) -> dict[str, list[str]]:
        """Each function's tests that gave an answer."""
        found: dict[str, list[str]] = {}
        for id, test in self.tests.items():
            if test.outcome in (Outcome.PASSED, Outcome.FAILED):
                found.setdefault(function_of(id), []).append(id)
        return found

    @cached_property
    def counts(self) -> Counter[tuple[str, Cause]]:
        """How many launches of each test have each fault."""
        causes = ((e.test, {cause_of(e, p) for p in problems_of(e)}) for e in self.launches)
        return Counter((test, cause) for test, own in causes for cause in own)

    @cached_property
    def launch_counts(self) -> Counter[str]:
        return Counter(launch.test for launch in self.launches)

    @cached_property
    def causes(self) -> set[Cause]:
        return {cause for _, cause in self.counts}

    @cached_property
    def judged(self) -> set[tuple[str, str]]:
        """Tests, with each kernel of which a launch was judged in them."""
        return {(e.test, e.kernel) for e in self.launches if e.verdict is not Verdict.NOT_JUDGED}

    @cached_property
    def _files(self) -> set[str]:
        return {
            file_of(t.id) for t in self.tests.values() if t.outcome not in NOT_RUN and "::" in t.id
        }

    def has_file(self, path: str) -> bool:
        return path in self._files

    def holder(self, test_id: str) -> Test | None:
        """A class, file or folder that is skipped whole, or not collected, has the one record."""
        path = function_of(test_id)
        while path := path.rpartition("::" if "::" in path else "/")[0]:
            if (test := self.tests.get(path)) and test.outcome is not Outcome.PASSED:
                return test
        return None

    def match(self, launch: Launch) -> Launch | None:
        return self._launches.get(_identity(launch))

    def generated_rightly(self, launch: Launch) -> bool:
        """Whether this side's kernels for the same function agree, however they are fused."""
        return self._generated.get((launch.test, launch.origin), False)

    @cached_property
    def _generated(self) -> dict[tuple[str, str | None], bool]:
        found: dict[tuple[str, str | None], bool] = {}
        for each in (each for each in self.launches if each.origin):
            key = each.test, each.origin
            found[key] = found.get(key, True) and each.verdict is Verdict.AGREES
        return found

    def test(self, test_id: str) -> Seen:
        if test := self.tests.get(test_id):
            return {
                Outcome.PASSED: Seen.RIGHT,
                Outcome.FAILED: Seen.WRONG,
                Outcome.NOT_JUDGED: Seen.NOT_JUDGED,
            }.get(test.outcome, Seen.ABSENT)
        if self.has_file(test_id):
            return Seen.RIGHT  # the other side could not collect this file, and this one could
        holder = self.holder(test_id)
        if not self.section.complete or (holder and holder.outcome not in NOT_RUN):
            return Seen.NOT_REACHED
        return Seen.ABSENT

    def problem(self, launch: Launch, problem: Problem) -> Seen:
        """What the launch's own match shows."""
        match = self.match(launch)
        if match is None:
            ran_out = self.test(launch.test) in (Seen.RIGHT, Seen.ABSENT)
            return Seen.ABSENT if ran_out else Seen.NOT_REACHED
        theirs = problems_of(match)
        if any(_same((match, each), (launch, problem)) for each in theirs):
            return Seen.WRONG
        if problem.kind is not Kind.CRASH and any(p.kind is Kind.CRASH for p in theirs):
            return Seen.NOT_REACHED
        shown = (self.configs.shows(match, name, problem.kind) for name in problem.configs)
        if problem.configs and not any(shown):
            return Seen.NOT_JUDGED
        if theirs:
            return Seen.NOT_REACHED if match.reason else Seen.RIGHT
        if match.verdict is Verdict.AGREES and _covers(match, launch, problem):
            return Seen.RIGHT
        return Seen.NOT_JUDGED

    def further_configs(self, launch: Launch, problem: Problem) -> tuple[str, ...]:
        """This side has the launch's problem. With which of its autotune configs has it not?"""
        if not problem.configs:
            return ()
        match = self.match(launch)
        own = [(match, each) for each in match.problems] if match else []
        old = [each for each in own if _same(each, (launch, problem))]
        old = old or self._by_cause.get(cause_of(launch, problem), [])
        return self.configs.beyond(problem, match, old)

    @cached_property
    def _by_cause(self) -> dict[Cause, list[tuple[Launch, Problem]]]:
        found: dict[Cause, list[tuple[Launch, Problem]]] = {}
        for each in self.problems:
            found.setdefault(cause_of(*each), []).append(each)
        return found

    def compiles(self, test_id: str, other: "Index") -> list[tuple[Launch | None, Launch]]:
        """The other side's match of each compile of the test, with the compile."""
        return [(other.match(each), each) for each in self._compiles.get(test_id, ())]

    @cached_property
    def _compiles(self) -> dict[str, list[Launch]]:
        compiles: dict[str, list[Launch]] = {}
        for launch in self._launches.values():
            if launch.stages:
                compiles.setdefault(launch.test, []).append(launch)
        return compiles
