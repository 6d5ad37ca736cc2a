"""The retry and the trials: the affected tests again, before anything is blamed."""

from dataclasses import replace

from passblame.compare import Basis, Comparison
from passblame.history.rounds import ROUNDS
from passblame.phases.model import Planned, Progress, Retry, Rules, StoredBase
from passblame.results import Results, Section
from passblame.spec import JobKind, JobSpec, Phase, selecting

# A few seeds tell a test that always fails. It takes many to tell two rates of failure apart.
RETRY_SEEDS, TRIAL_SEEDS = 6, 100


def plan_retry(
    progress: Progress, so_far: Comparison, rules: Rules, spec: JobSpec, stored: StoredBase | None
) -> Planned | None:
    if progress.base is None:
        return None
    if so_far.rows and so_far.rows.to_repeat:
        rows = tuple(sorted({*so_far.tests_to_retry, *so_far.rows.to_repeat}))
        return _planned(Phase.RETRY, Retry(rows, True, rounds=ROUNDS), spec)
    if so_far.tests_to_retry:
        seeds = 1 if spec.sides[-1].recipe.command else RETRY_SEEDS
        return _planned(Phase.RETRY, _again(so_far.tests_to_retry, so_far, rules, seeds), spec)
    return _across_a_slow_loss(so_far, spec, stored) if stored else None


def plan_trials(so_far: Comparison, rules: Rules, spec: JobSpec) -> Planned | None:
    if not so_far.tests_in_doubt:
        return None
    retry = _again(so_far.tests_in_doubt, so_far, rules, TRIAL_SEEDS)
    if spec.sides[-1].recipe.command:  # we cannot seed it, but can run its tests in their order
        retry = replace(retry, tests=spec.only_tests, rounds=1)
    return _planned(Phase.TRIALS, retry, spec)


def _again(tests: tuple[str, ...], so_far: Comparison, rules: Rules, seeds: int) -> Retry:
    # What a new driver breaks is a schedule's news, though its last commit breaks too.
    news = rules.scheduled and so_far.differences
    on_base = {id for test in tests for id in so_far.on_base.get(test, ()) if not news}
    return Retry(tuple(sorted({*tests, *on_base})), bool(on_base), rounds=seeds)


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
    return _planned(Phase.RETRY, retry, replace(spec, sides=(before, spec.sides[-1])))


def _planned(phase: Phase, retry: Retry, spec: JobSpec) -> Planned:
    job = replace(
        selecting(spec, retry.tests),
        kind=JobKind(phase.value),
        sides=tuple(side for side in spec.sides if retry.on_base or side.name == "head"),
        reduce=False,
        rounds=retry.rounds,
    )
    return Planned(phase, job, retry)


def with_notes(first: Section, retried: Results | None, side: str) -> Section:
    """Such as why a job ran fewer rounds than it was asked for."""
    again = retried.side(side) if retried else Section()
    if not (first.environment and again.environment and again.environment.tool):
        return first
    error = again.end and again.end.error
    failed = (f"The second run of {again.environment.side} failed: {error}",) if error else ()
    notes = (*first.environment.notes, *again.environment.notes, *failed)
    return replace(first, environment=replace(first.environment, notes=notes))
