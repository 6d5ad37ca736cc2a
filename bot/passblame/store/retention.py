"""Deletes what is older than the operator wants kept, and nothing that is still shown."""

import time

import sqlalchemy as sa

from passblame.store import tables
from passblame.store.model import JobState, RegressionState, RunState, TaskKind
from passblame.store.tables import deliveries, jobs, replicas, run_jobs, runs, subjects, tasks

DAY = 86_400
HISTORY_DAYS = 730  # of what schedules found and measured, unless all is kept for longer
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
    # So does the run that an open regression began with, to bisect from.
    tracked = tables.regressions.c
    origins = sa.select(tracked.run_id).where(tracked.state == RegressionState.OPEN)
    kept = runs.c.id.in_(newest.correlate(None)) | runs.c.id.in_(origins)
    db.execute(runs.delete().where(ours, old, ~kept))
    bases = _prune_history(db, repository_id, time.time() - max(days, HISTORY_DAYS) * DAY)

    # Files, attempts and baselines go with their job.
    db.execute(
        jobs.delete().where(
            jobs.c.repository_id == repository_id,
            jobs.c.created_at < cutoff,
            jobs.c.state.in_([state for state in JobState if state.over]),
            ~sa.exists().where(run_jobs.c.job_id == jobs.c.id),
            jobs.c.id.not_in(bases),
            jobs.c.id.not_in(sa.select(tasks.c.key).where(tasks.c.kind == TaskKind.JOB)),
        )
    )


def _prune_history(db: sa.Connection, repository_id: int, cutoff: float) -> list[str]:
    """Returns the jobs that the next scheduled runs will be compared with."""
    cells, series, points = tables.cell_runs, tables.series, tables.points
    here = sa.select(subjects.c.id).where(subjects.c.repository_id == repository_id)
    ours = cells.c.subject_id.in_(here)
    # Every point has its cell's run, and there are far fewer of those to look through.
    if db.execute(cells.delete().where(ours, cells.c.at < cutoff)).rowcount:
        own = series.c.subject_id.in_(here)
        old = points.c.series_id.in_(sa.select(series.c.id).where(own)) & (points.c.at < cutoff)
        db.execute(points.delete().where(old))
        db.execute(
            series.delete().where(own, ~sa.exists().where(points.c.series_id == series.c.id))
        )
    place = (cells.c.subject_id, cells.c.cell)
    last = sa.select(*place, sa.func.max(cells.c.run_id)).where(ours, cells.c.broken.is_(None))
    newest = sa.tuple_(*place, cells.c.run_id).in_(last.group_by(*place).correlate(None))
    return list(db.scalars(sa.select(cells.c.job_id).where(newest)))


def prune_shared(db: sa.Connection) -> None:
    """What belongs to no repository."""
    cutoff = time.time() - DELIVERY_DAYS * DAY
    db.execute(replicas.delete().where(replicas.c.alive_until < cutoff))
    db.execute(deliveries.delete().where(deliveries.c.received_at < cutoff))
