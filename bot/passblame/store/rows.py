"""Each table, read and written as its dataclass."""

import dataclasses
from collections.abc import Sequence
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


def _is(column: sa.Column[Any]) -> sa.ColumnElement[bool]:
    return column == sa.bindparam(f"is_{column.name}")


class Rows(Generic[T]):
    def __init__(self, table: sa.Table, kind: type[T]) -> None:
        self.table, self.c, self._kind = table, table.c, kind
        # Building a statement costs more than running it, so the plain ones are kept.
        self._update = table.update().where(*(_is(column) for column in table.primary_key))
        self._selects: dict[tuple[tuple[str, bool], ...], sa.Select[Any]] = {}

    def load(self, row: sa.Row[Any]) -> T:
        return self._kind(**row._asdict())

    def all(self, db: sa.Connection, *where: sa.ColumnElement[bool], **equal: Any) -> list[T]:
        """In the order of the primary key."""
        return [self.load(row) for row in self._select(db, where, equal)]

    def find(self, db: sa.Connection, **equal: Any) -> T | None:
        row = self._select(db, (), equal).first()
        return None if row is None else self.load(row)

    def get(self, db: sa.Connection, **equal: Any) -> T:
        return self.load(self._select(db, (), equal).one())

    def add(self, db: sa.Connection, **values: Any) -> T:
        return self.load(db.execute(self.table.insert().returning(self.table), values).one())

    def change(self, db: sa.Connection, row: T, **values: Any) -> T:
        """Writes only the columns given, so it undoes no other writer's change."""
        key = {f"is_{name}": value for name, value in self.key(row).items()}
        db.execute(self._update, key | values)
        return dataclasses.replace(row, **values)

    def remove(self, db: sa.Connection, row: T) -> None:
        db.execute(self.table.delete().filter_by(**self.key(row)))

    def key(self, row: T) -> dict[str, Any]:
        return {column.name: getattr(row, column.name) for column in self.table.primary_key}

    def _select(
        self, db: sa.Connection, where: Sequence[sa.ColumnElement[bool]], equal: dict[str, Any]
    ) -> sa.Result[Any]:
        shape = tuple((name, value is None) for name, value in equal.items())
        if (query := self._selects.get(shape)) is None:
            tests = (self.c[name].is_(None) if null else _is(self.c[name]) for name, null in shape)
            query = self.table.select().where(*tests).order_by(*self.table.primary_key)
            self._selects[shape] = query
        values = {f"is_{name}": value for name, value in equal.items() if value is not None}
        return db.execute(query.where(*where) if where else query, values)


repositories = Rows(tables.repositories, model.Repository)
subjects = Rows(tables.subjects, model.Subject)
runs = Rows(tables.runs, model.Run)
jobs = Rows(tables.jobs, model.Job)
attempts = Rows(tables.attempts, model.Attempt)
requests = Rows(tables.requests, model.Request)
acceptances = Rows(tables.acceptances, model.Acceptance)
posts = Rows(tables.posts, model.Post)
cell_runs = Rows(tables.cell_runs, model.CellRun)
series = Rows(tables.series, model.Series)
points = Rows(tables.points, model.Point)
regressions = Rows(tables.regressions, model.Regression)
tasks = Rows(tables.tasks, model.Task)
