"""The order of a run's phases: validate each side, retry, follow up.

The terminal asks for the next job in a loop, and runs each at once. The service asks once in a
turn, and rebuilds `Progress` from its database when the job has ended.
"""

from passblame.compare import Comparison, compare
from passblame.phases.follow_up import plan_follow_up
from passblame.phases.model import Planned, Progress, Rules, StoredBase
from passblame.phases.retry import plan_retry, with_retry
from passblame.spec import JobSpec


def comparison(progress: Progress, rules: Rules) -> Comparison:
    runs = with_retry(progress)
    return compare(
        runs.base,
        runs.head,
        base_retries=runs.base_retries,
        head_retries=runs.head_retries,
        accepted=rules.accepted,
        blocking=rules.blocking,
        profiling=rules.profiling,
        follow_up=progress.follow_up,
        history=rules.history,
        drift=rules.scheduled,
        rounds=progress.retried,
    )


def next_job(
    progress: Progress,
    so_far: Comparison,
    rules: Rules,
    spec: JobSpec,
    stored: StoredBase | None = None,
) -> Planned | None:
    """None when `so_far` is the verdict. `spec` holds every side, for one job to run."""
    if progress.follow_up is not None:
        return None
    may_retry = progress.base is not None and progress.retry is None
    retry = plan_retry(so_far, rules, spec, stored) if may_retry else None
    return retry or plan_follow_up(so_far, spec)
