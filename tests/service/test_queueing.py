"""Who waits for whom, on the bot's own machine and on labelled runners."""

import pytest

from passblame.service.queueing import must_wait
from passblame.store import inbox, jobs, rows
from passblame.store.database import Database
from passblame.store.model import JobState, Role, RunState, SubjectKind

H100, A100 = "actions\nh100", "actions\na100"


@pytest.fixture
def db(database_url):
    database = Database(database_url)
    with database.write() as db:
        yield db
    database.close()


def queue(db, kind, pool, repository="kernels/attention", started=False, state=JobState.QUEUED):
    id, home = f"job{len(rows.jobs.all(db))}", inbox.watch(db, repository).id
    both = {"config": b"", "untrusted": False, "created_at": 0}
    about = {"subject_id": inbox.subject(db, home, kind, id).id, "head_commit": "", "target": ""}
    run = rows.runs.add(db, **both, **about, state=RunState.RUNNING, asked_at=0)
    job = rows.jobs.add(db, **both, id=id, repository_id=home, spec="", pool=pool, state=state)
    jobs.link(db, run, jobs.Step("cell", Role.HEAD, job))
    if started:
        rows.attempts.add(db, job_id=id, number=1, created_at=0)
    return job


@pytest.mark.parametrize(
    ("urgent", "own", "elsewhere", "waits"),
    [
        (H100, H100, False, True),
        ("actions", H100, False, True),
        (A100, H100, False, False),
        (H100, H100, True, False),
        ("local", "local", True, True),
    ],
)
def test_a_schedule_waits_for_a_pull_request_that_may_want_its_runner(
    db, urgent, own, elsewhere, waits
):
    nightly = queue(db, SubjectKind.SCHEDULE, own)
    pull = queue(
        db, SubjectKind.PULL, urgent, "kernels/other" if elsewhere else "kernels/attention"
    )
    assert (must_wait(db, nightly, True), must_wait(db, pull, True)) == (waits, False)


def test_one_at_a_time_waits_at_the_runners_unless_there_are_none(db):
    queue(db, SubjectKind.SCHEDULE, H100, started=True)
    second, apart = (queue(db, SubjectKind.BISECTION, pool) for pool in (H100, A100))
    assert (must_wait(db, second, True), must_wait(db, apart, True)) == (True, False)
    queue(db, SubjectKind.SCHEDULE, H100, state=JobState.FAILED)
    assert not must_wait(db, second, True)
