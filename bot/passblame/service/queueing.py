"""Pull requests go first. Other jobs are held here, as a runner's own queue has no priorities."""

import sqlalchemy as sa

from passblame.config import Config, EngineName
from passblame.spec import JobSpec
from passblame.store import tables, tasks
from passblame.store.model import AttemptState, Job, JobState, RunState, SubjectKind, TaskKind

_URGENT = tables.subjects.c.kind.in_([SubjectKind.PULL, SubjectKind.MERGE_GROUP])
_jobs, _attempts = tables.jobs.c, tables.attempts.c
_NEEDED = (
    sa.select(_jobs.id, _jobs.repository_id, _jobs.pool, _URGENT.label("urgent"))
    .select_from(tables.runs.join(tables.subjects).join(tables.run_jobs))
    .join(tables.jobs, _jobs.id == tables.run_jobs.c.job_id)
    .where(tables.runs.c.state == RunState.RUNNING)
)
_ACTIVE = (_attempts.job_id == _jobs.id) & (_attempts.state == AttemptState.ACTIVE)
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
        return False
    local = job.pool == EngineName.LOCAL
    queued = _QUEUED if local else _QUEUED.where(_jobs.repository_id == job.repository_id)
    others = [row for row in db.execute(queued) if row.id != job.id]
    if any(row.urgent and _overlap(row.pool, job.pool) for row in others):
        return True
    if not first_attempt or not any(row.pool == job.pool and row.turn == 1 for row in others):
        return False
    # With no runner at all, each would wait out its attempts only after the one before it.
    here = (_jobs.repository_id == job.repository_id, _jobs.pool == job.pool)
    return not db.execute(_NEEDED.where(*here, _jobs.state == JobState.FAILED)).first()


def wake_next(db: sa.Connection, job: Job) -> None:
    """A job has left the queue, so the first that is held in each pool may have its turn."""
    held = _QUEUED.where(
        ~_URGENT, _jobs.repository_id == job.repository_id, ~sa.exists().where(_ACTIVE)
    )
    first: dict[str, str] = {}
    for row in db.execute(held):
        first.setdefault(row.pool, row.id)
    tasks.wake_all(db, [(job.repository_id, TaskKind.JOB, id) for id in first.values()])


def _overlap(one: str, other: str) -> bool:
    """Whether one runner may well serve both."""
    (engine, *ours), (their_engine, *theirs) = one.split("\n"), other.split("\n")
    return engine == their_engine and (not ours or not theirs or not set(ours).isdisjoint(theirs))
