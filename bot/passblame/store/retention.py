"""Deletes what is older than the operator wants kept, and nothing that is still shown."""

import time

import sqlalchemy as sa

from passblame.store.model import JobState, RunState, TaskKind
from passblame.store.tables import deliveries, jobs, replicas, run_jobs, runs, subjects, tasks

DAY = 86_400
DELIVERY_DAYS = 8  # Enterprise Server can deliver again for seven


def prune(db: sa.Connection, repository_id: int, days: float) -> None:
    cutoff = time.time() - days * DAY
    here = subjects.c.repository_id == repository_id
    running = sa.select(runs.c.subject_id).where(runs.c.state == RunState.RUNNING)
    closed = ~subjects.c.open & (subjects.c.updated_at < cutoff) & subjects.c.id.not_in(running)
    db.execute(subjects.delete().where(here, closed))

    # The newest run in each state stays: the check, the comment and `accept` rest on those.
    ours = runs.c.subject_id.in_(sa.select(subjects.c.id).where(here))
    newest = (
        sa.select(sa.func.max(runs.c.id))
        .where(ours, runs.c.filter.is_(None))
        .group_by(runs.c.subject_id, runs.c.state)
    )
    old = runs.c.published & (runs.c.created_at < cutoff)
    db.execute(runs.delete().where(ours, old, runs.c.id.not_in(newest.correlate(None))))

    # Files, attempts and baselines go with their job.
    db.execute(
        jobs.delete().where(
            jobs.c.repository_id == repository_id,
            jobs.c.created_at < cutoff,
            jobs.c.state.in_([state for state in JobState if state.over]),
            ~sa.exists().where(run_jobs.c.job_id == jobs.c.id),
            jobs.c.id.not_in(sa.select(tasks.c.key).where(tasks.c.kind == TaskKind.JOB)),
        )
    )


def prune_shared(db: sa.Connection) -> None:
    """What belongs to no repository."""
    cutoff = time.time() - DELIVERY_DAYS * DAY
    db.execute(replicas.delete().where(replicas.c.alive_until < cutoff))
    db.execute(deliveries.delete().where(deliveries.c.received_at < cutoff))
