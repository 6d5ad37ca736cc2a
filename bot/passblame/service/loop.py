"""The reconcile loop: hands due tasks to worker threads, and decides when a failed one is due."""

import logging
import queue
import random
import threading
import time
from collections import Counter
from collections.abc import Callable

import sqlalchemy as sa

from passblame.github.errors import GitHubError, RateLimited, Transient
from passblame.service import attempts, resync, run_list, subjects
from passblame.service.context import Service, Turn, logger
from passblame.store import rows, tasks
from passblame.store.model import Task, TaskKind

HANDLERS: dict[TaskKind, Callable[[Turn], None]] = {
    TaskKind.SUBJECT: subjects.reconcile,
    TaskKind.JOB: attempts.reconcile,
    TaskKind.REPOSITORY: resync.reconcile,
    TaskKind.RUN_LIST: run_list.reconcile,
}
TICK_SECONDS = 0.25  # how soon a timer, or news at another replica, is noticed
SHORTEST_LEASE_SECONDS = 10
GIVE_UP_AFTER = 16  # refusals in a row, for a closed subject; its next event tries again


class Loop:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._lease = max(SHORTEST_LEASE_SECONDS, service.settings.poll_seconds)
        self._renewed_at = 0.0
        self._held: set[Task] = set()
        self._failing: set[int] = set()  # repositories whose last turn failed
        self._queue: queue.SimpleQueue[Task | None] = queue.SimpleQueue()
        self._stopping = threading.Event()
        work = [self._dispatch, self._keep_house] + [self._work] * service.settings.workers
        self._threads = [threading.Thread(target=target, daemon=True) for target in work]

    @property
    def healthy(self) -> bool:
        """Whether the lease is being renewed, which takes a working loop and database."""
        return time.time() < self._renewed_at + self._lease

    def start(self) -> None:
        self._renew()
        for thread in self._threads:
            thread.start()

    def stop(self, seconds: float) -> None:
        """Lets the turns under way end. Jobs go on, and the next start picks them up."""
        deadline = time.monotonic() + seconds
        self._stopping.set()
        self._service.news.set()
        for thread in filter(threading.Thread.is_alive, self._threads):
            thread.join(max(0.0, deadline - time.monotonic()))

    def _dispatch(self) -> None:
        service = self._service
        while not self._stopping.is_set():
            service.news.clear()
            try:
                if time.time() > self._renewed_at + self._lease / 4:
                    self._renew()
                if task := self._claim():
                    self._held.add(task)
                    self._queue.put(task)
                    continue
            except sa.exc.SQLAlchemyError as error:
                logger.warning("the database does not answer: %s", error)
                self._stopping.wait(1)
            service.news.wait(TICK_SECONDS)
        for _ in range(service.settings.workers):
            self._queue.put(None)

    def _renew(self) -> None:
        now = time.time()
        with self._service.database.write() as db:
            tasks.renew(db, self._service.replica.id, self._lease)
        self._renewed_at = now

    def _claim(self) -> Task | None:
        """No repository gets every worker, and one that is failing gets just one."""
        held, workers = self._held.copy(), self._service.settings.workers
        if len(held) >= workers:
            return None
        counts = Counter(task.repository_id for task in held)
        busy = [r for r, count in counts.items() if count >= workers - 1 or r in self._failing]
        self._service.right_of_way.give()
        with self._service.database.write() as db:
            return tasks.claim(db, self._service.replica.id, held, busy)

    def _work(self) -> None:
        while task := self._queue.get():
            try:
                self._take_turn(task)
            except tasks.LeaseLost:
                logger.warning("another replica took over %s %s", task.kind, task.key)
            except Exception:  # it is no longer held here, so it is claimed again
                logger.exception("could not finish with %s %s", task.kind, task.key)
                self._stopping.wait(1)
            finally:
                self._held.remove(task)
                self._service.news.set()

    def _take_turn(self, task: Task) -> None:
        service = self._service
        with service.database.read() as db:
            turn = Turn(service, task, rows.repositories.get(db, id=task.repository_id))
        result, failures, paused_until = "ok", 0, None
        try:
            if service.settings.allows(turn.repository.name):
                HANDLERS[task.kind](turn)
            else:  # it has left the list, and may come back
                turn.again_in(service.settings.resync_seconds)
        except tasks.LeaseLost:
            raise
        except RateLimited as limit:
            result, failures, paused_until = "rate-limited", task.failures, limit.retry_at
            turn.log("rate limited", logging.WARNING, seconds=round(limit.retry_at - time.time()))
            turn.again_in(0)
        except Exception as error:
            result, failures = "failed", task.failures + 1
            self._back_off(turn, error)
        (self._failing.add if result == "failed" else self._failing.discard)(task.repository_id)
        service.metrics.turns.labels(task.kind.value, result).inc()
        with service.database.write(task.repository_id) as db:
            if paused_until:
                rows.repositories.change(db, turn.repository, paused_until=paused_until)
            tasks.release(db, task, min(turn.alarms, default=None), failures)

    def _back_off(self, turn: Turn, error: Exception) -> None:
        poll, failures = turn.settings.poll_seconds, turn.task.failures
        passing = isinstance(error, Transient | sa.exc.OperationalError)
        level = logging.WARNING if passing or isinstance(error, GitHubError) else logging.ERROR
        if not passing and failures >= GIVE_UP_AFTER and subjects.is_closed(turn):
            turn.log("giving up until the next event", level, error=error)
            turn.alarms.clear()
            return
        longest = poll * (5 if passing else 60)
        seconds = min(min(1, poll / 4) * 2 ** min(failures, 30), longest) * random.uniform(0.5, 1)
        turn.log("will try again", level, error=error, seconds=round(seconds, 1))
        turn.again_in(seconds)

    def _keep_house(self) -> None:
        seconds = 0.0
        while not self._stopping.wait(seconds):
            seconds = self._service.settings.resync_seconds
            try:
                resync.keep_house(self._service)
                seconds *= 12
            except (GitHubError, sa.exc.SQLAlchemyError) as error:
                logger.warning("could not list the App's repositories: %s", error)
