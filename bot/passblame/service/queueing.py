"""Holds jobs until a runner can take them, and lets pull requests go first.

GitHub's own queue has no priorities, and each job in it costs requests.
"""

import sqlalchemy as sa

from passblame.config import Config, EngineName
from passblame.spec import JobSpec
from passblame.store import jobs, rows, tables, tasks
from passblame.store.model import (
    Attempt,
    AttemptState,
    Job,
    JobState,
    RunState,
    SubjectKind,
    TaskKind,
)

# Of one repository and pool, beyond as many as are running: so the number can double while there
# are idle runners. Only an admin may ask GitHub how many there are.
WAITING_AT_RUNNERS = 4

_URGENT = tables.subjects.c.kind.in_([SubjectKind.PULL, SubjectKind.MERGE_GROUP])
_jobs, _attempts = tables.jobs.c, tables.attempts.c
_NEEDED = (
    sa.select(_jobs.id, _jobs.repository_id, _jobs.pool, _URGENT.label("urgent"))
    .select_from(tables.runs.join(tables.subjects).join(tables.run_jobs))
    .join(tables.jobs, _jobs.id == tables.run_jobs.c.job_id)
    .where(tables.runs.c.state == RunState.RUNNING)
)
_ACTIVE = (_attempts.job_id == _jobs.id) & (_attempts.state == AttemptState.ACTIVE)
_SENT = sa.exists().where(_ACTIVE)
_TRIED = sa.exists().where(_attempts.job_id == _jobs.id)
_QUEUED = (
    _NEEDED.add_columns(sa.select(_attempts.number).where(_ACTIVE).scalar_subquery().label("turn"))
    .where(_jobs.state == JobState.QUEUED)
    .order_by(_jobs.created_at, _jobs.id)
)


def pool_of(config: Config, spec: JobSpec) -> str:
    """Names the runners that can take a job: the engine, then a label on each line."""
    labels = {label.lower() for label in spec.cell.labels} - {"self-hosted"}
    return "\n".join(
        [config.engine, *(sorted(labels) if config.engine != EngineName.LOCAL else ())]
    )


def must_wait(db: sa.Connection, job: Job, first_attempt: bool) -> bool:
    """A job for no pull request waits for those that are, and for one of its own pool."""
    if db.execute(_NEEDED.where(_jobs.id == job.id, _URGENT)).first():
        return first_attempt and job.pool != EngineName.LOCAL and not _has_room(db, job)
    local = job.pool == EngineName.LOCAL
    queued = _QUEUED if local else _QUEUED.where(_jobs.repository_id == job.repository_id)
    others = [row for row in db.execute(queued) if row.id != job.id]
    if any(row.urgent and _overlap(row.pool, job.pool) for row in others):
        return True
    return first_attempt and any(row.pool == job.pool and row.turn for row in others)


def _has_room(db: sa.Connection, job: Job) -> bool:
    unfinished = _jobs.state.in_([JobState.QUEUED, JobState.RUNNING])
    # Between two attempts an urgent job keeps its place. Any other waits for those that are held.
    urgent = _NEEDED.with_only_columns(_jobs.id).where(_URGENT).correlate(None)
    placed = _SENT | (_TRIED & _jobs.id.in_(urgent))
    states = db.scalars(sa.select(_jobs.state).where(_beside(job), unfinished, placed)).all()
    return states.count(JobState.QUEUED) < WAITING_AT_RUNNERS + states.count(JobState.RUNNING)


def wake_next(db: sa.Connection, job: Job) -> None:
    """A job has moved on, so the first that is held in each pool may have its turn."""
    held = _QUEUED.where(_jobs.repository_id == job.repository_id, ~_SENT)
    first: dict[str, str] = {}
    for row in sorted(db.execute(held), key=lambda row: not row.urgent):
        first.setdefault(row.pool, row.id)
    tasks.wake_all(db, [(job.repository_id, TaskKind.JOB, id) for id in first.values()])


def behind_others(db: sa.Connection, job: Job, attempt: Attempt, repository: str) -> bool:
    """Whether a runner that could take the job seems to be busy with another of the bot's."""
    prefix = repository.partition("/")[0] + "/"
    owner = tables.repositories.c.name.startswith(prefix, autoescape=True)
    running = (
        sa.select(_jobs.repository_id, _jobs.pool, _attempts.created_at)
        .select_from(tables.jobs.join(tables.repositories).join(tables.attempts, _ACTIVE))
        .where(owner, _jobs.state == JobState.RUNNING, _jobs.id != job.id)
    )
    ours = set(job.pool.split("\n"))
    for row in db.execute(running):
        theirs = set(row.pool.split("\n"))
        if theirs >= ours and row.repository_id == job.repository_id:
            return True
        # That runner may or may not have our labels, so only jobs that came first count. They run
        # out.
        if row.pool != EngineName.LOCAL and row.created_at <= attempt.created_at:
            return True
    return False


def fail_held(db: sa.Connection, job: Job, attempt: Attempt, error: str) -> None:
    """No runner came for a job's last attempt, so none came for those held behind it meanwhile."""
    waited = (_beside(job), ~_TRIED, _jobs.created_at <= attempt.created_at)
    for held in rows.jobs.all(db, *waited, state=JobState.QUEUED):
        rows.jobs.change(db, held, state=JobState.FAILED, error=error)
        jobs.forget_baseline(db, held)
        jobs.wake_runs(db, held)


def _beside(job: Job) -> sa.ColumnElement[bool]:
    return (_jobs.repository_id == job.repository_id) & (_jobs.pool == job.pool)


def _overlap(one: str, other: str) -> bool:
    """Whether one runner may well serve both."""
    (engine, *ours), (their_engine, *theirs) = one.split("\n"), other.split("\n")
    return engine == their_engine and (not ours or not theirs or not set(ours).isdisjoint(theirs))
