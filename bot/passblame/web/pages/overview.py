"""The queue and the recent runs, of one repository or of all that the visitor may see."""

import time

import sqlalchemy as sa

from passblame.report.html.page import Values
from passblame.service.schedules import state
from passblame.service.urls import Access
from passblame.store import rows
from passblame.store.model import JobState, Repository, RunState, Subject, SubjectKind
from passblame.store.tables import jobs, run_jobs, runs, subjects
from passblame.web.pages.visit import Visit

RUNS_PER_PAGE, MAX_JOBS = 30, 100


def everything(visit: Visit) -> Values:
    with visit.database.read() as db:
        every = rows.repositories.all(db)
        shown = [each for each in every if visit.access(each) in (Access.PUBLIC, Access.KEYED)]
        keyed = next((each for each in shown if visit.key(each)), None)
        return _activity(visit, db, shown) | {"repository": None, "keyed": keyed}


def repository(visit: Visit, id: int) -> Values:
    with visit.database.read() as db:
        one = visit.enter(db, id)
        return _activity(visit, db, [one]) | {"repository": one, "keyed": one}


def _activity(visit: Visit, db: sa.Connection, shown: list[Repository]) -> Values:
    by_id = {each.id: each for each in shown}
    here = subjects.c.repository_id.in_(by_id)
    about = (runs.c.id, subjects.c.repository_id, subjects.c.kind, subjects.c.key)

    facts = (
        runs.c.subject_id,
        runs.c.state,
        runs.c.head_commit,
        runs.c.created_at,
        runs.c.reason,
        runs.c.outcome,
    )
    query = sa.select(*about, *facts).join_from(runs, subjects).where(here)
    if before := visit.number("before", 0):
        query = query.where(runs.c.id < before)
    recent = db.execute(query.order_by(runs.c.id.desc()).limit(RUNS_PER_PAGE + 1)).all()

    step = (run_jobs.c.job_id, run_jobs.c.cell, run_jobs.c.role)
    waiting = db.execute(
        sa.select(*about, *step, jobs.c.state, jobs.c.created_at, jobs.c.error)
        .select_from(runs.join(subjects).join(run_jobs).join(jobs, jobs.c.id == run_jobs.c.job_id))
        .where(here, runs.c.state == RunState.RUNNING)
        .where(jobs.c.state.in_([each for each in JobState if not each.over]))
        .order_by(runs.c.id.desc())
    )
    # A baseline that several runs wait for is one job, listed with the oldest of them.
    queue = sorted(
        {row.job_id: row for row in waiting}.values(),
        key=lambda row: (
            row.state is not JobState.RUNNING,
            row.kind not in (SubjectKind.PULL, SubjectKind.MERGE_GROUP),
            row.created_at,
        ),
    )
    regressions = state.open_regressions(db, by_id)
    schedules = rows.subjects.all(db, here, kind=SubjectKind.SCHEDULE)
    return {
        "repositories": by_id,
        "regressions": regressions,
        "schedules": [_schedule(each, regressions) for each in schedules],
        "runs": [
            run._asdict() | {"unfixed": len(state.during(regressions, run.subject_id, run.id))}
            for run in recent[:RUNS_PER_PAGE]
        ],
        "older": recent[RUNS_PER_PAGE - 1].id if len(recent) > RUNS_PER_PAGE else None,
        "queue": queue[:MAX_JOBS],
        "unlisted": max(len(queue) - MAX_JOBS, 0),
        "running": sum(row.state is JobState.RUNNING for row in queue),
        "queued": sum(row.state is JobState.QUEUED for row in queue),
        "now": time.time(),
    }


def _schedule(schedule: Subject, regressions: list[state.OpenRegression]) -> Values:
    return vars(schedule) | {
        "stopped": state.is_stopped(schedule),
        "breaking": state.keeps_breaking(schedule),
        "unfixed": len(state.during(regressions, schedule.id)),
    }
