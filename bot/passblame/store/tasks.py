"""The queue of turns that are due, shared by all replicas.

A replica holds its tasks for as long as it renews its lease. Each claim has a fence, so one that
was only slow, and has been replaced, can commit nothing.
"""

import secrets
import time
from collections.abc import Collection, Iterable

import sqlalchemy as sa

from passblame.store import rows, tables
from passblame.store.model import Task, TaskKind

_c = tables.tasks.c


class LeaseLost(Exception):
    """Another replica has taken the task over."""


def wake(db: sa.Connection, repository_id: int, kind: TaskKind, key: object = "") -> None:
    """Asks for a turn. If one is under way, another follows it."""
    wake_all(db, [(repository_id, kind, str(key))])


def wake_all(
    db: sa.Connection, wanted: Iterable[tuple[int, TaskKind, str]], within: float = 0
) -> None:
    at = time.time() + within
    values = [{"repository_id": r, "kind": k, "key": key, "due_at": at} for r, k, key in wanted]
    if values:
        db.execute(_WAKE[db.dialect.name], values)


def _wake(dialect: str) -> sa.Insert:
    insert = rows.upsert(dialect, tables.tasks)
    now = insert.excluded.due_at
    return insert.on_conflict_do_update(
        index_elements=list(tables.tasks.primary_key),
        set_={"due_at": sa.case((_c.due_at < now, _c.due_at), else_=now)},
    )


def _next_task() -> sa.Select[int, TaskKind, str]:
    now, me = sa.bindparam("now", type_=sa.Double), sa.bindparam("me", type_=sa.Text)
    replicas, repositories, attempts = tables.replicas.c, tables.repositories.c, tables.attempts.c
    others = sa.select(replicas.id).where(replicas.alive_until > now, replicas.id != me)
    free = _c.fence.is_(None) & (_c.due_at <= now)
    # Its holder has died, or is this replica before a restart.
    orphaned = (
        _c.fence.is_not(None)
        & _c.replica.not_in(others)
        & _c.fence.not_in(sa.bindparam("held", expanding=True))
    )
    elsewhere = sa.select(attempts.job_id).where(attempts.replica.in_(others))
    return (
        sa.select(_c.repository_id, _c.kind, _c.key)
        .where(
            free | orphaned,
            _c.repository_id.in_(sa.select(repositories.id).where(repositories.paused_until < now)),
            _c.repository_id.not_in(sa.bindparam("busy", expanding=True)),
            (_c.kind != TaskKind.JOB) | _c.key.not_in(elsewhere),
        )
        .order_by(_c.due_at.nulls_first())
        .limit(1)
        .with_for_update(skip_locked=True, of=tables.tasks)
    )


# Built once: these run for every event and every turn.
_WAKE = {dialect: _wake(dialect) for dialect in ("sqlite", "postgresql")}
_NEXT_TASK = _next_task()


def claim(
    db: sa.Connection, replica: str, held: Collection[Task] = (), busy: Collection[int] = ()
) -> Task | None:
    """Takes the task that has waited longest, outside the `busy` repositories."""
    fences = [task.fence for task in held]
    given = {"now": time.time(), "me": replica, "held": fences, "busy": list(busy)}
    row = db.execute(_NEXT_TASK, given).first()
    if row is None:
        return None
    update = tables.tasks.update().filter_by(**row._asdict()).returning(tables.tasks)
    values = {"replica": replica, "fence": secrets.token_hex(8), "due_at": None}
    return rows.tasks.load(db.execute(update, values).one())


def hold(db: sa.Connection, task: Task) -> Task:
    """A transaction that begins with this commits only while the task is still ours."""
    query = tables.tasks.select().filter_by(**rows.tasks.key(task), fence=task.fence)
    row = db.execute(query.with_for_update()).first()
    if row is None:
        raise LeaseLost
    return rows.tasks.load(row)


def release(db: sa.Connection, task: Task, due_at: float | None, failures: int = 0) -> None:
    """Ends a turn. A wake that came meanwhile stands."""
    times = [at for at in (hold(db, task).due_at, due_at) if at is not None]
    if times:
        rows.tasks.change(db, task, due_at=min(times), failures=failures, replica=None, fence=None)
    else:
        rows.tasks.remove(db, task)


def renew(db: sa.Connection, replica: str, seconds: float) -> None:
    lease = {"alive_until": time.time() + seconds}
    insert = rows.upsert(db.dialect.name, tables.replicas).values(id=replica, **lease)
    db.execute(insert.on_conflict_do_update(index_elements=["id"], set_=lease))


def overdue(db: sa.Connection) -> tuple[int, float]:
    """How many turns are due, and for how many seconds the oldest has been."""
    now = time.time()
    query = sa.select(sa.func.count(), sa.func.min(_c.due_at)).where(_c.due_at <= now)
    count, oldest = db.execute(query).one()
    return count, now - (oldest or now)
