"""The retry: the affected tests again, before anything is blamed."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from packaging.utils import canonicalize_name

from passblame.compare import Basis, Comparison
from passblame.compare.coverage import differences
from passblame.history.rounds import ROUNDS
from passblame.phases.model import Planned, Progress, Retry, Rules, StoredBase
from passblame.results import Results, Section
from passblame.spec import JobKind, JobSpec, selecting


class Runs(NamedTuple):
    base: Section | None
    head: Section
    base_retries: Sequence[Section] = ()
    head_retries: Sequence[Section] = ()


def plan_retry(
    comparison: Comparison, rules: Rules, spec: JobSpec, stored: StoredBase | None
) -> Planned | None:
    """Sides of one job differ by their commits and recipes alone. A stored base may have run on
    another machine, which for a schedule is the news that it runs for.
    """
    drift: tuple[str, ...] = ()
    if stored and comparison.differences and not rules.scheduled:
        drift = _unexplained(comparison, stored.moved_pins())
    changed = {
        test
        for finding in comparison.findings
        if finding.is_open and finding.basis is Basis.RIGHT_ON_BASE
        for test in finding.tests
    }
    tests = {*comparison.tests_to_retry, *(changed if drift else ())}
    if comparison.rows and comparison.rows.to_repeat:
        rows = tuple(sorted({*tests, *comparison.rows.to_repeat}))
        return _planned(Retry(rows, True, drift, ROUNDS), spec)
    if tests:
        # What a new driver breaks is a schedule's news, though its last commit breaks too.
        on_base = bool(tests & changed) and not rules.scheduled
        return _planned(Retry(tuple(sorted(tests)), on_base, drift), spec)
    return _across_a_slow_loss(comparison, spec, stored) if stored else None


def _unexplained(comparison: Comparison, moved_pins: Collection[str]) -> tuple[str, ...]:
    explained = set(map(canonicalize_name, moved_pins))
    names = (each.name for each in comparison.differences)
    return tuple(name for name in names if canonicalize_name(name) not in explained)


def _across_a_slow_loss(
    comparison: Comparison, spec: JobSpec, stored: StoredBase
) -> Planned | None:
    """It does not show beside the last run, so head runs beside one from before it."""
    drifted = [f for f in comparison.findings if f.is_open and f.basis is Basis.DRIFTED]
    shifts = [shift for finding in drifted for shift in finding.rows]
    if not shifts or not (before := stored.side_before(max(shift.runs for shift in shifts))):
        return None
    rows = tuple(sorted({shift.series.name for shift in shifts}))
    retry = Retry(rows, True, rounds=ROUNDS, since=before.commit)
    return _planned(retry, replace(spec, sides=(before, spec.sides[-1])))


def _planned(retry: Retry, spec: JobSpec) -> Planned:
    job = replace(
        selecting(spec, retry.tests),
        kind=JobKind.RETRY,
        sides=tuple(side for side in spec.sides if retry.on_base or side.name == "head"),
        reduce=False,
        rounds=retry.rounds,
    )
    return Planned(job, retry)


def with_retry(progress: Progress) -> Runs:
    base, head, retry = progress.base, progress.head, progress.retry
    if base is None or retry is None:
        return Runs(base, head)
    again = progress.retried or Results(())
    base_again = again.side("base")
    if retry.drift and retry.on_base and not base_again.complete:
        why = f"base ran with another {', '.join(retry.drift[:5])}, and could not be run again"
        base = replace(_replaced(base, Section(), set(retry.tests)), damage=why)
    base, base_retries = _merged(base, base_again)
    head, head_retries = _merged(head, again.side("head"))
    return Runs(base, head, base_retries, head_retries)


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
