"""Each table, read and written as its dataclass."""

import dataclasses
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import sqlalchemy as sa
from sqlalchemy.dialects import postgresql, sqlite

from passblame.store import model, tables

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

T = TypeVar("T", bound="DataclassInstance")


def upsert(dialect: str, table: sa.Table) -> postgresql.Insert | sqlite.Insert:
    """An INSERT that takes ON CONFLICT, which both databases have and Core does not."""
    return sqlite.insert(table) if dialect == "sqlite" else postgresql.insert(table)


class Rows(Generic[T]):
    def __init__(self, table: sa.Table, kind: type[T]) -> None:
        self.table, self.c, self._kind = table, table.c, kind

    def load(self, row: sa.Row[Any]) -> T:
        return self._kind(**row._asdict())

    def all(self, db: sa.Connection, *where: sa.ColumnElement[bool], **equal: Any) -> list[T]:
        """In the order of the primary key."""
        query = self.table.select().where(*where).filter_by(**equal)
        return [self.load(row) for row in db.execute(query.order_by(*self.table.primary_key))]

    def find(self, db: sa.Connection, **equal: Any) -> T | None:
        row = db.execute(self.table.select().filter_by(**equal)).first()
        return None if row is None else self.load(row)

    def get(self, db: sa.Connection, **equal: Any) -> T:
        return self.load(db.execute(self.table.select().filter_by(**equal)).one())

    def add(self, db: sa.Connection, **values: Any) -> T:
        return self.load(db.execute(self.table.insert().returning(self.table), values).one())

    def change(self, db: sa.Connection, row: T, **values: Any) -> T:
        """Writes only the columns given, so it undoes no other writer's change."""
        db.execute(self.table.update().filter_by(**self.key(row)), values)
        return dataclasses.replace(row, **values)

    def remove(self, db: sa.Connection, row: T) -> None:
        db.execute(self.table.delete().filter_by(**self.key(row)))

    def key(self, row: T) -> dict[str, Any]:
        return {column.name: getattr(row, column.name) for column in self.table.primary_key}


repositories = Rows(tables.repositories, model.Repository)
subjects = Rows(tables.subjects, model.Subject)
runs = Rows(tables.runs, model.Run)
jobs = Rows(tables.jobs, model.Job)
attempts = Rows(tables.attempts, model.Attempt)
requests = Rows(tables.requests, model.Request)
acceptances = Rows(tables.acceptances, model.Acceptance)
posts = Rows(tables.posts, model.Post)
tasks = Rows(tables.tasks, model.Task)
