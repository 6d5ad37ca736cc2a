"""The job that times, traces and explains. Planning it is pure: `triage` and the bot share it."""

from dataclasses import dataclass, replace

from passblame.compare import Comparison
from passblame.phases.retry import selecting
from passblame.spec import JobKind, JobSpec


@dataclass(frozen=True)
class FollowUp:
    tests: tuple[str, ...]  # to run again with their launches saved; none when it only traces
    profile: bool
    trace: str | None

    def job(self, spec: JobSpec, id: str) -> JobSpec:
        """`spec` holds every side. They share a job, and so a GPU."""
        return replace(
            spec,
            id=id,
            kind=JobKind.FOLLOW_UP if self.tests else JobKind.TRACE,
            only_tests=selecting(self.tests, spec),
            reduce=False,
            profile=self.profile,
            trace=self.trace,
        )


def plan_follow_up(comparison: Comparison) -> FollowUp | None:
    """Give it the comparison after any retry. Then compare again, with the job's results."""
    tests = tuple(sorted({*comparison.tests_to_explain, *comparison.tests_to_time}))
    if not tests and not comparison.to_trace:
        return None
    return FollowUp(tests, bool(comparison.tests_to_time), comparison.to_trace)
