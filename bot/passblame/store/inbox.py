"""How news enters the store, from a webhook or from the resync. All of it is safe to repeat."""

import time
from collections.abc import Collection
from functools import cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.sql.dml import ReturningInsert

from passblame.store import rows, tables, tasks
from passblame.store.model import Repository, Subject, SubjectKind, TaskKind


@cache
def _new_deliveries(dialect: str) -> ReturningInsert[str]:
    insert = rows.upsert(dialect, tables.deliveries).on_conflict_do_nothing()
    return insert.returning(tables.deliveries.c.id)


def first_seen(db: sa.Connection, deliveries: Collection[str]) -> set[str]:
    """Records these deliveries and returns those that had not come before."""
    now = time.time()
    values = [{"id": delivery, "received_at": now} for delivery in sorted(deliveries)]
    return set(db.scalars(_new_deliveries(db.dialect.name), values))


def watch(db: sa.Connection, name: str) -> Repository:
    """The repository, with its first resync due if it is new."""
    insert = rows.upsert(db.dialect.name, tables.repositories).on_conflict_do_nothing()
    values = {"name": name.lower(), "watched_since": time.time()}
    if new := db.scalar(insert.returning(tables.repositories.c.id), values):
        tasks.wake(db, new, TaskKind.REPOSITORY)
    return rows.repositories.get(db, name=name.lower())


def subject(
    db: sa.Connection, repository_id: int, kind: SubjectKind, key: object, **if_new: Any
) -> Subject:
    identity = {"repository_id": repository_id, "kind": kind, "key": str(key)}
    known = rows.subjects.find(db, **identity)
    return known or rows.subjects.add(db, **identity, updated_at=time.time(), **if_new)


def wake(db: sa.Connection, subject: Subject) -> None:
    tasks.wake(db, subject.repository_id, TaskKind.SUBJECT, subject.id)
