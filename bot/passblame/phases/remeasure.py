"""Measures a stored base again when the runners have changed since it ran."""

from dataclasses import replace

from packaging.utils import canonicalize_name

from passblame.compare import Comparison
from passblame.compare.coverage import differences
from passblame.compare.identity import file_of
from passblame.phases.model import Planned, Progress, Retry, Rules, StoredBase
from passblame.results import Section
from passblame.spec import JobKind, JobSpec, Phase, selecting
from passblame_runner.records import Outcome, Test


def plan_remeasure(
    so_far: Comparison, rules: Rules, spec: JobSpec, stored: StoredBase | None
) -> Planned | None:
    """Sides of one job differ by their commits and recipes alone. For a schedule, a change of the
    runners is the news that it runs for.
    """
    if stored is None or rules.scheduled or not (so_far.differences and so_far.on_base):
        return None
    explained = set(map(canonicalize_name, stored.moved_pins()))
    names = (each.name for each in so_far.differences)
    drift = tuple(name for name in names if canonicalize_name(name) not in explained)
    if not drift:
        return None
    # Whole files, so that a test has the ones before it.
    tests = (id for test, on_base in so_far.on_base.items() for id in (test, *on_base))
    files = tuple(sorted(set(map(file_of, tests))))
    chosen = spec if spec.sides[-1].recipe.command else selecting(spec, files)
    job = replace(chosen, kind=JobKind.RETRY, reduce=False)
    return Planned(Phase.REMEASURE, job, Retry(files, True, drift))


def is_stale(progress: Progress) -> bool:
    """Whether base has been shown to get another environment now."""
    again = progress.results.get(Phase.REMEASURE)
    if progress.base is None or again is None or not (base := again.side("base")).complete:
        return False
    return bool(differences(progress.base.environment, base.environment))


def current_base(progress: Progress) -> Section | None:
    stored, plan = progress.base, progress.plans.get(Phase.REMEASURE)
    if stored is None or plan is None:
        return stored
    base, head = (progress.results[Phase.REMEASURE].side(name) for name in ("base", "head"))
    files, again = set(plan.tests), {test.id for test in base.tests}
    outdated = {test.id for test in stored.tests if file_of(test.id) in files or test.id in again}
    if not base.complete:
        why = f"base ran with another {', '.join(plan.drift[:5])}, and could not be run again"
        return replace(_replaced(stored, outdated, Section()), damage=why)
    current = stored
    if is_stale(progress):
        current = replace(_replaced(stored, outdated, base), environment=base.environment)
    if not differences(progress.head.environment, head.environment):
        return current
    # This job met another machine than head did. Where that tells, base was not seen on head's.
    moved = _troubles(head) ^ _troubles(progress.head)
    unseen = {test for test, _ in moved if file_of(test) in files}
    why = "it ran on another machine than head"
    stand_ins = tuple(Test(id, Outcome.NOT_JUDGED, why) for id in sorted(unseen))
    return _replaced(current, unseen, Section(tests=stand_ins))


def _troubles(side: Section) -> set[tuple[str, object]]:
    failed = {(test.id, test.outcome) for test in side.tests if test.outcome is Outcome.FAILED}
    return {*failed, *((e.test, (e.kernel, p.kind)) for e in side.launches for p in e.problems)}


def _replaced(first: Section, tests: set[str], again: Section) -> Section:
    return replace(
        first,
        tests=(*(test for test in first.tests if test.id not in tests), *again.tests),
        launches=(*(each for each in first.launches if each.test not in tests), *again.launches),
    )
