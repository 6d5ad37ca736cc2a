"""What the whole service shares, and what one turn of one task is handed."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import sqlalchemy as sa

from passblame.github.client import GitHub
from passblame.github.repo import Repo
from passblame.service.metrics import Metrics
from passblame.service.overrides import Wording
from passblame.service.replica import Replica
from passblame.settings import Settings
from passblame.store import tasks
from passblame.store.database import Database
from passblame.store.model import Repository, Task, TaskKind

logger = logging.getLogger("passblame")


class RightOfWay:
    """Lets the listener store its deliveries without fighting the workers for the GIL."""

    LONGEST_WAIT = 0.05  # so that a flood slows the loop down and cannot stop it

    def __init__(self) -> None:
        self._clear = threading.Event()
        self._clear.set()

    @contextmanager
    def taken(self) -> Iterator[None]:
        self._clear.clear()
        try:
            yield
        finally:
            self._clear.set()

    def give(self) -> None:
        self._clear.wait(self.LONGEST_WAIT)


@dataclass(frozen=True)
class Service:
    settings: Settings
    database: Database
    github: GitHub
    replica: Replica
    metrics: Metrics
    wording: Wording
    news: threading.Event = field(default_factory=threading.Event)  # a task may be due
    right_of_way: RightOfWay = field(default_factory=RightOfWay)


@dataclass
class Turn:
    """One turn of one task. It may die at any line, and the next turn carries on."""

    service: Service
    task: Task
    repository: Repository
    labels: dict[str, object] = field(default_factory=dict)  # for each line that it logs
    alarms: list[float] = field(default_factory=list)  # when it asked for another turn

    @property
    def settings(self) -> Settings:
        return self.service.settings

    @property
    def repo(self) -> Repo:
        return self.service.github.repo(self.repository.name)

    def read(self) -> sa.Connection:
        self.service.right_of_way.give()
        return self.service.database.read()

    @contextmanager
    def write(self) -> Iterator[sa.Connection]:
        """Raises `LeaseLost` if another replica has taken the task over."""
        self.service.right_of_way.give()
        with self.service.database.write(self.repository.id) as db:
            tasks.hold(db, self.task)
            yield db
        self.service.news.set()

    def wake(self, db: sa.Connection, kind: TaskKind, key: object) -> None:
        tasks.wake(db, self.repository.id, kind, key)

    def again_in(self, seconds: float) -> None:
        """Asks for another turn even if nothing wakes the task."""
        self.alarms.append(time.time() + seconds)

    def log(self, message: str, level: int = logging.INFO, **labels: object) -> None:
        fields = {"repository": self.repository.name, **self.labels, **labels}
        logger.log(level, message, extra={"fields": fields}, exc_info=level >= logging.ERROR)
