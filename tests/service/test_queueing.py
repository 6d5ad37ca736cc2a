"""Who waits for whom, on the bot's own machine and on labelled runners."""

import time

import pytest

from passblame.service.attempts import MAX_ATTEMPTS
from passblame.service.queueing import WAITING_AT_RUNNERS, behind_others, must_wait
from passblame.store import inbox, jobs, rows
from passblame.store.database import Database
from passblame.store.model import JobState, Role, RunState, SubjectKind
from tests.service.gpus import Gpus
from tests.service.nights import DAY, NO_BISECT
from tests.service.world import CLEAN, CONFIG, CONFIG_PATH, FILES, cells, concluded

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


def test_one_at_a_time_waits_at_the_runners(db):
    queue(db, SubjectKind.SCHEDULE, H100, started=True)
    second, apart = (queue(db, SubjectKind.BISECTION, pool) for pool in (H100, A100))
    assert (must_wait(db, second, True), must_wait(db, apart, True)) == (True, False)


def test_more_wait_at_the_runners_as_more_are_running(db):
    for _ in range(WAITING_AT_RUNNERS):
        queue(db, SubjectKind.PULL, H100, started=True)
    held, apart = (queue(db, SubjectKind.PULL, pool) for pool in (H100, A100))
    assert (must_wait(db, held, True), must_wait(db, apart, True)) == (True, False)
    queue(db, SubjectKind.PULL, H100, started=True, state=JobState.RUNNING)
    assert not must_wait(db, held, True)


@pytest.mark.parametrize(
    ("pool", "repository", "came_first", "behind"),
    [
        (H100, "kernels/attention", False, True),
        (H100, "kernels/other", True, True),
        (H100, "kernels/other", False, False),
        (H100, "others/other", True, False),
        ("actions", "kernels/attention", True, True),
        ("actions", "kernels/attention", False, False),
        (A100, "kernels/attention", True, True),  # one runner may have both labels
        (A100, "kernels/attention", False, False),
    ],
)
def test_a_job_is_behind_those_that_may_hold_its_runner(db, pool, repository, came_first, behind):
    queue(db, SubjectKind.PULL, pool, repository, started=True, state=JobState.RUNNING)
    job = queue(db, SubjectKind.PULL, H100)
    attempt = rows.attempts.add(db, job_id=job.id, number=1, created_at=1 if came_first else -1)
    assert behind_others(db, job, attempt, "kernels/attention") == behind


def test_a_long_queue_is_held_here_and_is_not_taken_for_a_missing_runner(hub, repo, start_bot):
    repo.commit({CONFIG_PATH: cells(4)})
    gpus, bot = Gpus(hub), start_bot(pickup_minutes=0.02, poll_seconds=0.2)
    hub.on_dispatch = lambda run: run is hub.runs[0] and run.pick_up()
    pull = repo.open_pull(CLEAN)
    hub.wait_for(lambda: len(hub.runs) == WAITING_AT_RUNNERS + 2)
    time.sleep(2.5)
    assert [each.number for each in bot.rows("attempts")] == [1] * (WAITING_AT_RUNNERS + 2)
    hub.hooks.url = None  # the list of runs must do
    gpus.automatic()
    for run in hub.runs:
        gpus.finish(run)
    assert concluded(pull).conclusion == "success"


def test_with_no_runner_the_held_jobs_fail_without_being_sent(hub, repo, start_bot):
    repo.commit({CONFIG_PATH: cells(8)})
    bot = start_bot(pickup_minutes=0.005, poll_seconds=0.3)
    assert concluded(repo.open_pull(CLEAN)).conclusion == "action_required"
    assert all("no runner labelled self-hosted" in job.error for job in bot.rows("jobs"))
    assert len(hub.runs) == WAITING_AT_RUNNERS * MAX_ATTEMPTS


@pytest.mark.full("waits for many turns")
def test_lost_nightly_jobs_and_a_held_pull_request_do_not_wait_for_each_other(
    clock, hub, start_bot
):
    config = NO_BISECT + "  matrix: {shards: 4}\n"
    repo = hub.create_repo("kernels/attention", FILES | {CONFIG_PATH: config}, workflow=True)
    gpus, bot = Gpus(hub), start_bot(poll_seconds=0.2, resync_seconds=1000 * DAY)
    bot.settle()

    # Four runners take the four shards of the nightly.
    hub.on_dispatch = lambda run: run.pick_up()
    clock.shift(DAY)
    hub.wait_for(lambda: len(bot.rows("jobs", state="running")) == 4)
    hub.on_dispatch = None
    nightly = hub.runs

    # One pull request waits for a runner. The machine with the runners reboots.
    first = repo.open_pull(CLEAN)
    gpus.wait_for("head", first.head_sha), gpus.wait_for("base")
    for run in nightly:
        run.lose()
    hub.wait_for(lambda: not bot.rows("jobs", state="running"))
    second = repo.open_pull(CLEAN | {"NEWS": "another"})
    hub.wait_for(lambda: second.check)

    # The runners are back, and finish all that they are sent at once.
    gpus.automatic()
    for run in hub.runs:
        gpus.finish(run)
    deadline = time.monotonic() + 20  # a hundred polls
    while second.shown == "pending" and time.monotonic() < deadline:
        time.sleep(0.1)
    waiting = len(bot.rows("jobs", state="queued"))
    at_github = [run for run in hub.runs if run.status != "completed"]
    assert second.shown == "success", f"{waiting} held, {at_github} sent, {WAITING_AT_RUNNERS=}"


MATRIX = "matrix:\n- {name: a, labels: [gpu, h100]}\n- {name: b, labels: [gpu, cuda12]}\n"


@pytest.mark.full("waits for many turns")
def test_waiting_behind_a_cell_of_other_labels_is_not_no_runner(hub, repo, start_bot):
    repo.commit({CONFIG_PATH: CONFIG + MATRIX})
    gpus, bot = Gpus(hub), start_bot(pickup_minutes=0.02, poll_seconds=0.2)
    pull = repo.open_pull(CLEAN)
    hub.wait_for(lambda: len(hub.runs) >= 4)
    hub.runs[0].pick_up()
    time.sleep(8)
    gpus.automatic()
    for run in hub.runs:
        gpus.finish(run)
    assert concluded(pull).conclusion == "success", [job.error for job in bot.rows("jobs")]
