"""Validates the autotune configs that the first jobs checked by their source alone."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace

from passblame.compare import Comparison
from passblame.compare.configs import Configs, validated
from passblame.compare.identity import function_of
from passblame.compare.model import Unvalidated
from passblame.compare.renames import cause_of
from passblame.phases.model import Planned, Progress, Retry
from passblame.results import Section
from passblame.spec import JobSpec, Phase, selecting, validating
from passblame_runner.records import Launch, Verdict, config_id

# Each config gets one test. More are run until this many launches of configs are planned.
MORE_LAUNCHES = 200
UNREACHED = "the job that was to validate it did not get that far"


def plan_configs(so_far: Comparison, spec: JobSpec) -> Planned | None:
    wanted = _within_budget(so_far.unvalidated)
    if not wanted or spec.sides[-1].recipe.command:
        return None
    on_base = not all(each.added for each in wanted)
    own = {each.test for each in wanted}
    theirs = {id for each in wanted if not each.added for id in so_far.on_base.get(each.test, ())}
    ids = {config_id(each.kernel, name) for each in wanted for name in each.configs}
    plan = Retry(tuple(sorted(own | theirs)), on_base, configs=tuple(sorted(ids)))
    job = replace(
        validating(selecting(spec, plan.tests), plan.configs),
        sides=tuple(side for side in spec.sides if on_base or side.name == "head"),
        reduce=False,
    )
    return Planned(Phase.CONFIGS, job, plan)


def _within_budget(unvalidated: Iterable[Unvalidated]) -> list[Unvalidated]:
    """One case of each test function comes first."""
    cases: dict[str, dict[str, int]] = {}

    def rank(each: Unvalidated) -> int:
        own = cases.setdefault(function_of(each.test), {})
        return own.setdefault(each.test, len(own))

    chosen, planned = [], Counter[tuple[str, str, bool]]()
    for each in sorted(unvalidated, key=lambda each: (each.extra, rank(each))):
        own = [(each.kernel, name, each.added) for name in each.configs]
        needed = not (each.extra or all(map(planned.get, own)))
        if needed or planned.total() + len(own) <= MORE_LAUNCHES:
            chosen.append(each)
            planned.update(own)
    return chosen


def with_configs(first: Section, progress: Progress, side: str) -> Section:
    """Only what that job showed of further configs counts: its tests ran without the others."""
    plan = progress.plans.get(Phase.CONFIGS)
    if plan is None or (side == "base" and not plan.on_base):
        return first
    job = progress.results[Phase.CONFIGS].side(side)
    again = {_key(each): each for each in job.launches if each.configs}
    launches = [_merged(e, again.pop(_key(e), None)) if e.configs else e for e in first.launches]
    merged = Configs(replace(first, launches=(*launches, *again.values())))
    asked, why = set(plan.configs), job.end and job.end.error
    missed = {
        kernel: {name for name in names if config_id(kernel, name) in asked}
        for kernel, names in merged.source_only.items()
    }
    why = f"{UNREACHED}: {why}" if why else UNREACHED
    reasons = {each.kernel: each.configs_reason for each in job.launches if each.configs_reason}
    marked = (
        _left_out(each, missed.get(each.kernel, ()), reasons.get(each.kernel, why))
        for each in merged.section.launches
    )
    return replace(first, launches=tuple(marked))


def _key(launch: Launch) -> tuple[object, ...]:
    return launch.test, launch.kernel, launch.ordinal, launch.shapes


def _merged(first: Launch, again: Launch | None) -> Launch:
    if again is None:
        return first
    settled = {*first.configs, *first.configs_unfit}
    whole = [name for name in validated(again) if name not in settled]
    unfit = [name for name in again.configs_unfit if name not in settled]
    settled |= {*whole, *unfit}
    left_out = {*again.configs_left_out, *first.configs_left_out} - settled
    known = {(cause_of(first, p), name) for p in first.problems for name in p.configs}
    problems = [p for p in first.problems if not p.configs]
    for problem in first.problems:
        if kept := tuple(name for name in problem.configs if name not in unfit):
            problems.append(replace(problem, configs=kept))
    for problem in again.problems:
        cause = cause_of(again, problem)
        if more := tuple(n for n in problem.configs if n in whole and (cause, n) not in known):
            problems.append(replace(problem, configs=more))
    sound = Verdict.NOT_JUDGED if first.reason else Verdict.AGREES
    return replace(
        first,
        verdict=Verdict.FAULTY if problems else sound,
        problems=tuple(problems),
        configs=(*first.configs, *whole),
        configs_unfit=(*first.configs_unfit, *unfit),
        configs_source_only=tuple(
            name for name in first.configs_source_only if name not in settled | left_out
        ),
        configs_left_out=tuple(sorted(left_out)),
        configs_reason=(again.configs_reason or first.configs_reason) if left_out else None,
    )


def _left_out(launch: Launch, names: Collection[str], why: str) -> Launch:
    own = [name for name in launch.configs_source_only if name in names]
    if not own:
        return launch
    return replace(
        launch,
        configs_source_only=tuple(n for n in launch.configs_source_only if n not in names),
        configs_left_out=(*own, *launch.configs_left_out),
        configs_reason=why,
    )
