"""Lists a repository's runs on Actions together, and wakes the jobs whose webhook was lost."""

import sqlalchemy as sa

from passblame.engines.actions import ActionsEngine
from passblame.service.context import Turn
from passblame.service.repo_config import run_config
from passblame.store import tables, tasks
from passblame.store.model import AttemptState, JobState, TaskKind

_jobs, _attempts = tables.jobs.c, tables.attempts.c
_DISPATCHED = (
    sa.select(_jobs.id, _jobs.state, _jobs.config, _attempts.handle, _attempts.created_at)
    .join_from(tables.jobs, tables.attempts)
    .where(_attempts.state == AttemptState.ACTIVE, _attempts.handle.is_not(None))
    .where(_attempts.replica.is_(None))  # only a local job has one
)


def keep_listing(turn: Turn) -> None:
    with turn.write() as db:
        wanted = [(turn.repository.id, TaskKind.RUN_LIST, "")]
        tasks.wake_all(db, wanted, within=turn.settings.poll_seconds)


def reconcile(turn: Turn) -> None:
    with turn.read() as db:
        dispatched = db.execute(_DISPATCHED.where(_jobs.repository_id == turn.repository.id)).all()
    for workflow in {run_config(job.config).workflow for job in dispatched}:
        jobs = [job for job in dispatched if run_config(job.config).workflow == workflow]
        engine = ActionsEngine(turn.service.github, workflow)
        listed = engine.runs_since(turn.repository.name, min(job.created_at for job in jobs))
        ended = {str(run.id) for run in listed if run.completed}
        running = {str(run.id) for run in listed if run.status == "in_progress"}
        with turn.write() as db:
            for job in jobs:
                if job.handle in ended or (job.handle in running and job.state is JobState.QUEUED):
                    turn.wake(db, TaskKind.JOB, job.id)
        turn.again_in(turn.settings.poll_seconds)
