"""What the whole service shares, and what one look at one thing is handed."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa

from passblame.github.client import GitHub
from passblame.github.repo import Repo
from passblame.jobs.metrics import Metrics
from passblame.jobs.replica import Replica
from passblame.jobs.wording import Wording
from passblame.settings import Settings
from passblame.store import tasks
from passblame.store.database import Database
from passblame.store.model import Repository, Task, TaskKind

logger = logging.getLogger("passblame")


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    github: GitHub
    replica: Replica
    metrics: Metrics
    wording: Wording
    news: threading.Event = field(default_factory=threading.Event)  # a task may be due


@dataclass
class Look:
    """One turn of one task. It may die at any line, and the next turn carries on."""

    service: Service
    task: Task
    repository: Repository
    labels: dict[str, object] = field(default_factory=dict)  # for each line that it logs
    due_at: float | None = None

    @property
    def settings(self) -> Settings:
        return self.service.settings

    @property
    def repo(self) -> Repo:
        return self.service.github.repo(self.repository.name)

    def read(self) -> sa.Connection:
        return self.service.database.read()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Raises `LeaseLost` if another replica has taken the task over."""
        with self.service.database.write(self.repository.id) as db:
            tasks.hold(db, self.task)
            yield db
        self.service.news.set()

    def wake(self, db: sa.Connection, kind: TaskKind, key: object) -> None:
        tasks.wake(db, self.repository.id, kind, key)

    def again_in(self, seconds: float) -> None:
        """Asks for another look even if nothing wakes the task."""
        at = time.time() + seconds
        self.due_at = at if self.due_at is None else min(at, self.due_at)

    def log(self, message: str, level: int = logging.INFO, **labels: object) -> None:
        fields = {"repository": self.repository.name, **self.labels, **labels}
        logger.log(level, message, extra={"fields": fields}, exc_info=level >= logging.ERROR)
