"""The second look before anything is blamed. Pure, and shared by `triage` and the bot."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from packaging.utils import canonicalize_name

from passblame.compare import Basis, Comparison, Profiling, compare
from passblame.compare.coverage import differences
from passblame.compare.model import NO_PROFILING
from passblame.history import History
from passblame.history.rounds import ROUNDS
from passblame.results import Results, Section
from passblame.spec import JobKind, JobSpec
from passblame_runner.records import Kind

# A workflow's inputs may total 65,535 characters. Past this, the whole selection runs again.
MAX_ID_CHARACTERS = 30_000


@dataclass(frozen=True)
class Retry:
    tests: tuple[str, ...]
    on_base: bool  # head always runs again; base too, unless it has none of these tests
    drift: tuple[str, ...] = ()  # what differs between the sides that the PR does not explain
    rounds: int = 1  # more when `tests` names rows of a benchmark

    def job(self, spec: JobSpec, id: str) -> JobSpec:
        """`spec` holds both sides. They share a job, and so a machine."""
        return replace(
            spec,
            id=id,
            kind=JobKind.RETRY,
            sides=tuple(side for side in spec.sides if self.on_base or side.name == "head"),
            only_tests=selecting(self.tests, spec),
            reduce=False,
            rounds=self.rounds,
        )


def selecting(tests: tuple[str, ...], spec: JobSpec) -> tuple[str, ...]:
    """The tests for a spec's `only_tests`, or the spec's own selection if they cannot go there."""
    fits = len(ascii(tests)) <= MAX_ID_CHARACTERS and not any("\n" in test for test in tests)
    return tests if fits else spec.only_tests


def plan_retry(
    comparison: Comparison, *, same_job: bool, explained: Collection[str] = ()
) -> Retry | None:
    """What to run again after the first comparison, if anything.

    Sides of the `same_job` differ by their commits and recipes alone. Otherwise the machine may
    have changed between them: `explained` names the packages whose pins the PR moves.
    """
    names = {canonicalize_name(name) for name in explained}
    differing = () if same_job else (each.name for each in comparison.differences)
    drift = tuple(name for name in differing if canonicalize_name(name) not in names)
    changed = {
        test
        for finding in comparison.findings
        if finding.is_open and finding.basis is Basis.RIGHT_ON_BASE
        for test in finding.tests
    }
    tests = {*comparison.tests_to_retry, *(changed if drift else ())}
    if comparison.rows and comparison.rows.to_repeat:
        return Retry(tuple(sorted({*tests, *comparison.rows.to_repeat})), True, drift, ROUNDS)
    return Retry(tuple(sorted(tests)), bool(tests & changed), drift) if tests else None


def settle(
    base: Section,
    head: Section,
    retry: Retry,
    again: Results | None,
    *,
    accepted: Mapping[str, str] | None = None,
    blocking: Collection[Kind] | None = None,
    profiling: Profiling = NO_PROFILING,
    follow_up: Results | None = None,
    history: History | None = None,
    drift: bool = False,
) -> Comparison:
    """The final comparison. `again` is what the retry's job wrote, or None if it was lost."""
    again = again or Results(())
    base_again, head_again = again.side("base"), again.side("head")
    if retry.drift and retry.on_base and not base_again.complete:
        why = f"base ran with another {', '.join(retry.drift[:5])}, and could not be run again"
        base = replace(_replaced(base, Section(), set(retry.tests)), damage=why)
    base, base_retries = _merged(base, base_again)
    head, head_retries = _merged(head, head_again)
    return compare(
        base,
        head,
        base_retries=base_retries,
        head_retries=head_retries,
        accepted=accepted,
        blocking=blocking,
        profiling=profiling,
        follow_up=follow_up,
        history=history,
        drift=drift,
        rounds=again,
    )


def _merged(first: Section, again: Section) -> tuple[Section, list[Section]]:
    """Two outcomes are flaky only in one environment. In another, the newer one stands."""
    if not differences(first.environment, again.environment):
        return _with_notes(first, again), [again] if again.tests else []
    if not again.complete:
        return _with_notes(first, again), []
    tests = {test.id for test in again.tests}
    return replace(_replaced(first, again, tests), environment=again.environment), []


def _with_notes(first: Section, again: Section) -> Section:
    """Such as why a job ran fewer rounds than it was asked for."""
    if not (first.environment and again.environment and again.environment.tool):
        return first
    error = again.end and again.end.error
    failed = (f"The second run of {again.environment.side} failed: {error}",) if error else ()
    notes = (*first.environment.notes, *again.environment.notes, *failed)
    return replace(first, environment=replace(first.environment, notes=notes))


def _replaced(first: Section, again: Section, tests: set[str]) -> Section:
    # A retry does not reduce, so a launch that is wrong again keeps its first, fuller record.
    fuller = {
        (launch.test, launch.kernel, launch.ordinal): launch
        for launch in first.launches
        if any(problem.reproducer for problem in launch.problems)
    }
    newer = (
        fuller.get((launch.test, launch.kernel, launch.ordinal), launch)
        if launch.problems
        else launch
        for launch in again.launches
    )
    return replace(
        first,
        tests=(*(test for test in first.tests if test.id not in tests), *again.tests),
        launches=(*(launch for launch in first.launches if launch.test not in tests), *newer),
    )
