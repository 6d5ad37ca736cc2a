"""Drives the phases over prepared results."""

from passblame.phases import Progress, Rules, StoredBase, comparison, next_job
from passblame.phases.follow_up import plan_follow_up
from passblame.results import Results
from passblame.spec import Cell, JobKind, JobSpec, Side

SIDES = (Side("base", "a" * 40), Side("head", "b" * 40))
SPEC = JobSpec("1", JobKind.VALIDATE, "o/n", Cell(), SIDES, reduce=True)


def stored(*moved_pins):
    return StoredBase(lambda: moved_pins, lambda runs: None)


def planned(base, head, origin=None, **rules):
    """The job that follows the first."""
    progress, rules = Progress(base, head), Rules(**rules)
    return next_job(progress, comparison(progress, rules), rules, SPEC, origin)


def drive(base, head, origin=None, rules=None, **left):
    """The last comparison, and the jobs by phase. `left` has the sections that each one leaves."""
    progress, rules, jobs = Progress(base, head), rules or Rules(), {}
    while job := next_job(progress, so_far := comparison(progress, rules), rules, SPEC, origin):
        jobs[job.phase.value] = job.spec
        progress = progress.after(job, Results(left.get(job.phase.value, ())))
    return so_far, jobs


def follow_up_of(so_far):
    job = plan_follow_up(so_far, SPEC)
    return job and (job.spec.only_tests, job.spec.profile, job.spec.trace)
