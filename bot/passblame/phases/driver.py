"""The order of a run's phases. `docs/internals/architecture.md` lists them.

The terminal asks for the next job in a loop, and runs each at once. The service asks once in a
turn, and rebuilds `Progress` from its database when the job has ended.
"""

from collections.abc import Callable
from dataclasses import replace

from passblame.compare import Comparison, compare
from passblame.phases.configs import plan_configs, with_configs
from passblame.phases.follow_up import plan_follow_up
from passblame.phases.model import Planned, Progress, Rules, StoredBase
from passblame.phases.remeasure import current_base, plan_remeasure
from passblame.phases.retry import plan_retry, plan_trials, with_notes
from passblame.phases.selection import narrowed
from passblame.spec import JobSpec, Phase


def comparison(progress: Progress, rules: Rules) -> Comparison:
    base, left = current_base(progress), progress.results
    left_out = 0
    if base and progress.selected:
        base, left_out = narrowed(base, progress.selected)
    base = base and with_configs(base, progress, "base")
    head = with_configs(progress.head, progress, "head")
    retries = [left[phase] for phase in (Phase.RETRY, Phase.TRIALS) if phase in left]
    result = compare(
        base and with_notes(base, left.get(Phase.RETRY), "base"),
        with_notes(head, left.get(Phase.RETRY), "head"),
        base_retries=[each.side("base") for each in retries],
        head_retries=[each.side("head") for each in retries],
        last_retry=Phase.TRIALS in left,
        accepted=rules.accepted,
        blocking=rules.blocking,
        profiling=rules.profiling,
        follow_up=left.get(Phase.FOLLOW_UP),
        history=rules.history,
        drift=rules.scheduled,
        rounds=left.get(Phase.RETRY),
        sharded=rules.sharded,
    )
    return replace(result, tests_left_out=left_out)


def next_job(
    progress: Progress,
    so_far: Comparison,
    rules: Rules,
    spec: JobSpec,
    stored: StoredBase | None = None,
) -> Planned | None:
    """None when `so_far` is the verdict. `spec` holds every side, for one job to run."""
    plans: dict[Phase, Callable[[], Planned | None]] = {
        Phase.REMEASURE: lambda: plan_remeasure(so_far, rules, spec, stored),
        Phase.CONFIGS: lambda: plan_configs(so_far, spec),
        Phase.RETRY: lambda: plan_retry(progress, so_far, rules, spec, stored),
        Phase.TRIALS: lambda: plan_trials(so_far, rules, spec),
        Phase.FOLLOW_UP: lambda: plan_follow_up(so_far, spec),
    }
    passed = max((list(plans).index(phase) + 1 for phase in progress.results), default=0)
    return next(filter(None, (plan() for plan in list(plans.values())[passed:])), None)
