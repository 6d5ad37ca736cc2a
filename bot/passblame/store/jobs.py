"""Jobs as runs share them: who needs which, the baselines, and the files that they leave."""

import dataclasses
import zlib
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa

from passblame.store import rows, tables, tasks
from passblame.store.model import BaselineKey, Job, Role, Run, RunState, TaskKind

_links = tables.run_jobs
_SHARD = "/"  # no cell's name has one


@dataclass(frozen=True)
class Step:
    cell: str
    role: Role
    job: Job
    plan: dict[str, Any] | None = None  # why a follow-up was asked for
    shard: int = 0  # from 1, where a side has several jobs


def link(db: sa.Connection, run: Run, step: Step) -> None:
    cell = f"{step.cell}{_SHARD}{step.shard}" if step.shard else step.cell
    place = {"run_id": run.id, "cell": cell, "role": step.role}
    db.execute(_links.insert(), place | {"job_id": step.job.id, "plan": step.plan})


def steps(db: sa.Connection, run: Run) -> list[Step]:
    query = (
        sa.select(_links.c.cell, _links.c.role, _links.c.plan, tables.jobs)
        .join(tables.jobs)
        .where(_links.c.run_id == run.id)
    )
    found = (
        Step(cell, role, Job(*job), plan, int(shard or 0))
        for place, role, plan, *job in db.execute(query)
        for cell, _, shard in [place.partition(_SHARD)]
    )
    return sorted(found, key=lambda step: (step.cell, step.role.value, step.shard))


def waiting_runs(db: sa.Connection, job_id: str) -> list[Run]:
    """The runs that still need this job. With none, it is cancelled."""
    linked = sa.select(_links.c.run_id).where(_links.c.job_id == job_id)
    return rows.runs.all(db, rows.runs.c.id.in_(linked), state=RunState.RUNNING)


def wake_runs(db: sa.Connection, job: Job) -> None:
    for run in waiting_runs(db, job.id):
        tasks.wake(db, job.repository_id, TaskKind.SUBJECT, run.subject_id)


def baseline(db: sa.Connection, key: BaselineKey) -> Job | None:
    """The job that has made this baseline, or is making it."""
    query = sa.select(tables.baselines.c.job_id).filter_by(**dataclasses.asdict(key))
    job_id = db.scalar(query)
    return None if job_id is None else rows.jobs.get(db, id=job_id)


def set_baseline(db: sa.Connection, key: BaselineKey, job: Job) -> None:
    db.execute(tables.baselines.insert(), {**dataclasses.asdict(key), "job_id": job.id})


def forget_baseline(db: sa.Connection, job: Job) -> None:
    """The next run that needs it makes it anew."""
    db.execute(tables.baselines.delete().filter_by(job_id=job.id))


def pack(content: bytes) -> bytes:
    """Apart from `put_file`, so that it can be done before the transaction."""
    return zlib.compress(content, 3)


def put_file(db: sa.Connection, job_id: str, name: str, packed: bytes) -> None:
    db.execute(tables.files.delete().filter_by(job_id=job_id, name=name))
    db.execute(tables.files.insert(), {"job_id": job_id, "name": name, "deflated": packed})


def read_file(db: sa.Connection, job_id: str, name: str) -> bytes | None:
    packed = db.scalar(sa.select(tables.files.c.deflated).filter_by(job_id=job_id, name=name))
    return None if packed is None else zlib.decompress(packed)


def file_names(db: sa.Connection, job_id: str) -> set[str]:
    return set(db.scalars(sa.select(tables.files.c.name).filter_by(job_id=job_id)))
