"""What `/metrics` shows. `docs/guides/deployment.md` describes each."""

from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from passblame.store import tables, tasks
from passblame.store.database import Database
from passblame.store.model import JobState


class Metrics:
    """No label names a repository or a person."""

    def __init__(self, database: Database) -> None:
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self.registry.register(_Backlog(database))
        self.webhooks = self._counter("webhooks", "Deliveries answered.", "result")
        self.turns = self._counter("looks", "Turns of the reconcile loop.", "kind", "result")
        self.runs = self._counter("runs", "Runs that reached a verdict.", "verdict")
        self.attempts = self._counter("attempts", "Attempts at a job that ended.", "result")
        self.baselines = self._counter("baselines", "Baselines that runs needed.", "result")
        self.webhook_seconds = Histogram(
            "passblame_webhook_seconds", "Time to answer a delivery.", registry=self.registry
        )

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"passblame_{name}", meaning, labels, registry=self.registry)


class _Backlog(Collector):
    """Read from the database, so every replica shows the same."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def collect(self) -> Iterator[GaugeMetricFamily]:
        jobs = GaugeMetricFamily("passblame_jobs", "Jobs that have not ended.", labels=["state"])
        with self._database.read() as db:
            due, oldest = tasks.overdue(db)
            for state in (JobState.QUEUED, JobState.RUNNING):
                count = sa.select(sa.func.count()).where(tables.jobs.c.state == state)
                jobs.add_metric([state.value], db.scalar(count) or 0)
        yield jobs
        yield GaugeMetricFamily("passblame_due_tasks", "Turns that wait for a worker.", due)
        yield GaugeMetricFamily("passblame_lag_seconds", "The longest such wait.", oldest)
