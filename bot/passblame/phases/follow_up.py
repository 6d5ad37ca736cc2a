"""The follow-up: the job that times, traces and finds whose change a loss is."""

from dataclasses import replace

from passblame.compare import Comparison
from passblame.phases.model import Planned
from passblame.spec import JobKind, JobSpec, Phase, selecting


def plan_follow_up(comparison: Comparison, spec: JobSpec) -> Planned | None:
    tests = tuple(sorted({*comparison.tests_to_explain, *comparison.tests_to_time}))
    if not (tests or comparison.to_time or comparison.to_trace):
        return None
    job = replace(
        selecting(spec, tests),
        kind=JobKind.FOLLOW_UP if tests else JobKind.TRACE,
        reduce=False,
        profile=comparison.to_time,
        every_call=comparison.to_time,
        trace=comparison.to_trace,
    )
    return Planned(Phase.FOLLOW_UP, job)
