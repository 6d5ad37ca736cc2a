"""Leases and fences, on both databases."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from passblame.store import inbox, rows, tasks
from passblame.store.database import Database
from passblame.store.model import TaskKind


@pytest.fixture
def database(database_url):
    """With one task due, and the replicas `a` and `b` alive."""
    database = Database(database_url)
    with database.write() as db:
        inbox.watch(db, "kernels/attention")
        for replica in "ab":
            tasks.renew(db, replica, 600)
    yield database
    database.close()


def test_each_task_has_one_holder(database):
    with database.write() as db:
        tasks.wake_all(db, [(1, TaskKind.SUBJECT, str(key)) for key in range(30)])

    def take_all(replica):
        held = []
        while True:
            with database.write() as db:
                if not (task := tasks.claim(db, replica, held)):
                    return [task.key for task in held]
            held.append(task)

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(take_all, "ab")
    assert len(first + second) == len({*first, *second}) == 31


def test_a_replaced_holder_can_write_nothing(database):
    with database.write() as db:
        slow = tasks.claim(db, "a")
        assert tasks.claim(db, "b") is None
        tasks.renew(db, "a", -1)
        taken = tasks.claim(db, "b")
        assert tasks.hold(db, taken) == taken
        for write in (lambda: tasks.hold(db, slow), lambda: tasks.release(db, slow, None)):
            with pytest.raises(tasks.LeaseLost):
                write()


def test_a_restarted_replica_need_not_wait_for_its_own_lease(database):
    with database.write() as db:
        task = tasks.claim(db, "a")
        assert tasks.claim(db, "a", held=[task]) is None
        assert tasks.claim(db, "a", held=[]).key == task.key


def test_a_wake_during_a_look_is_not_lost(database):
    with database.write() as db:
        task = tasks.claim(db, "a")
        tasks.wake(db, task.repository_id, task.kind, task.key)
        assert tasks.claim(db, "b") is None
        tasks.release(db, task, time.time() + 600)
        tasks.release(db, tasks.claim(db, "b"), None)
        assert rows.tasks.all(db) == []


def test_a_paused_or_busy_repository_is_passed_over(database):
    with database.write() as db:
        other = inbox.watch(db, "compilers/backend")
        rows.repositories.change(db, other, paused_until=time.time() + 600)
        assert tasks.claim(db, "a", busy=[1]) is None


def test_a_local_job_stays_with_its_replica_while_that_lives(database):
    with database.write() as db:
        tasks.release(db, tasks.claim(db, "a"), None)
        job = {"spec": "{}", "config": b"", "untrusted": False, "created_at": 0}
        rows.jobs.add(db, id="j", repository_id=1, **job)
        rows.attempts.add(db, job_id="j", number=1, replica="a", created_at=0)
        tasks.wake(db, 1, TaskKind.JOB, "j")
        assert tasks.claim(db, "b") is None
        tasks.renew(db, "a", -1)
        assert tasks.claim(db, "b").key == "j"
