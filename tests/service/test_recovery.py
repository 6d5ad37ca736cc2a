"""Lost events, lost replies, rate limits and restarts, one at a time."""

import contextlib
import threading

import pytest

from tests.service.gpus import KERNEL
from tests.service.world import (
    CLEAN,
    CONFIG,
    CONFIG_PATH,
    FILES,
    MISCOMPILE,
    answer,
    becomes,
    concluded,
)

DAY = 86_400


def test_with_no_webhook_at_all_the_resync_does_everything(hub, repo, gpus, start_bot):
    hub.hooks.hold = True
    start_bot(resync_seconds=0.3, poll_seconds=0.3)
    pull = repo.open_pull(MISCOMPILE)
    becomes(pull, "failure")
    with hub.acting():
        edited = pull.comment("Hello")
        edited.edit("/passblame run")
    assert "1 miscompile" in answer(pull, "/passblame status")
    pull.push(CLEAN)
    becomes(pull, "success")
    becomes(pull.enqueue(), "success")
    gpus.automatic(False)
    run = gpus.wait_for("head", pull.push({KERNEL: "crash"}))
    pull.close()
    hub.wait_for(lambda: run.conclusion == "cancelled")
    assert len(pull.bot_comments) == 2 and not edited.reactions


def test_old_pull_requests_lie_until_someone_asks(hub, repo, gpus, start_bot):
    pushed, asked, labelled = (repo.open_pull(CLEAN, age=DAY) for _ in range(3))
    old_command = labelled.comment("/passblame run")
    old_command.created_at = old_command.updated_at = labelled.updated_at = labelled.created_at
    bot = start_bot()
    bot.settle()
    labelled.label("stale")
    bot.settle()
    assert not hub.runs and not repo.checks
    pushed.push({KERNEL: "ok now"})
    asked.comment("/passblame run")
    becomes(pushed, "success"), becomes(asked, "success")
    assert not labelled.checks


def test_adding_a_config_does_not_run_what_was_open(hub, repo, gpus, start_bot):
    repo.commit({CONFIG_PATH: None})
    bot = start_bot(resync_seconds=0.2)
    pull = repo.open_pull(CLEAN)
    bot.settle()
    repo.commit({CONFIG_PATH: CONFIG})
    hub.wait_for(lambda: bot.rows("repositories")[0].synced_until)
    bot.settle()
    assert not hub.runs
    pull.push({KERNEL: "ok now"})
    becomes(pull, "success")


def test_an_app_finds_its_repositories(hub, repo, gpus, start_bot):
    hub.hooks.hold = True
    other = hub.create_repo("compilers/backend", FILES, workflow=True)
    hub.create_repo("strangers/miner", FILES, workflow=True).open_pull(CLEAN)
    pulls = [repo.open_pull(CLEAN), other.open_pull(MISCOMPILE)]
    start_bot(repositories="Kernels/*, compilers/*", poll_seconds=0.3)
    assert [concluded(pull).conclusion for pull in pulls] == ["success", "failure"]
    assert not [path for _, path in hub.requests if "strangers" in path]


def test_late_and_repeated_events_change_nothing(hub, repo, gpus, bot):
    pull = repo.open_pull(MISCOMPILE)
    concluded(pull)
    answer(pull, "/passblame help")
    pull.push(CLEAN)
    becomes(pull, "success")
    bot.settle()
    before = len(hub.requests)
    for number, delivery in enumerate(reversed(list(hub.hooks.log))):
        delivery.guid = f"late-{number}"
        assert delivery.send() in (200, 202)
    bot.settle()
    assert {verb for verb, path in hub.requests[before:] if "/repos/" in path} == {"GET"}


@pytest.mark.parametrize("fault", ["lost", 502])
def test_an_uncertain_write_is_not_doubled(hub, repo, gpus, bot, fault):
    for path in ("/comments$", "/check-runs$", "/dispatches$"):
        hub.faults.next("POST", path, fault)
    hub.faults.next("PATCH", "/check-runs/", fault, times=2)
    pull = repo.open_pull(MISCOMPILE)
    hub.wait_for(lambda: pull.comments)
    becomes(pull, "failure")
    hub.faults.next("POST", "/comments$", fault)
    answer(pull, "/passblame help")
    bot.settle()
    assert (len(pull.bot_comments), len(pull.checks), len(hub.runs)) == (2, 1, 2)
    assert len(pull.check.annotations) == 1


def test_a_doubled_dispatch_is_cancelled_and_never_counted(hub, repo, gpus, start_bot):
    bot = start_bot(poll_seconds=0.5)
    pull = repo.open_pull(CLEAN)
    concluded(pull)
    gpus.automatic(False)
    hub.listing_delay = 3600
    hub.faults.next("POST", "/dispatches$", "lost")
    commit = pull.push(MISCOMPILE)
    counted = gpus.wait_for("head", commit, count=2)
    hidden = gpus.runs("head", commit)[0]
    hidden.listed_at = 0
    hub.wait_for(lambda: hidden.conclusion == "cancelled")
    gpus.finish(counted)
    becomes(pull, "failure")
    assert len(bot.rows("attempts")) == 3


def test_a_restart_carries_on(hub, repo, gpus, bot):
    gpus.automatic(False)
    pull = repo.open_pull(MISCOMPILE)
    runs = gpus.wait_for("head"), gpus.wait_for("base")
    bot.stop()
    for run in runs:
        gpus.finish(run)
    bot.start()
    becomes(pull, "failure")
    assert (len(hub.runs), len(pull.comments), len(pull.checks)) == (2, 1, 1)


@pytest.mark.parametrize("trouble", ["rate-limit", 500, "hang"])
def test_one_repositorys_trouble_holds_up_no_other(hub, repo, gpus, start_bot, trouble):
    troubled = hub.create_repo("compilers/backend", FILES, workflow=True)
    bot = start_bot()
    bot.settle()
    released = threading.Event()
    hub.faults.retry_after = 3600
    if trouble == "hang":
        hub.before_reply = lambda verb, path: "backend" in path and released.wait()
    else:
        hub.faults.next("GET", "backend", trouble, times=1000)
    try:
        for _ in range(6):
            troubled.open_pull(CLEAN)
        assert concluded(repo.open_pull(CLEAN)).conclusion == "success"
    finally:
        released.set()
    if trouble == "rate-limit":
        assert len(hub.faults.injected) < bot.service.settings.workers


def test_work_goes_on_after_a_rate_limit(hub, repo, bot):
    for path in ("/dispatches$", "/comments$"):
        hub.faults.next("POST", path, "rate-limit")
    pull = repo.open_pull(MISCOMPILE)
    becomes(pull, "failure")
    assert (len(hub.runs), len(pull.comments)) == (2, 1)


def test_a_renamed_repository_keeps_its_comments(hub, repo, gpus, start_bot):
    bot = start_bot(app=False, resync_seconds=0.2)
    pull = repo.open_pull(MISCOMPILE)
    hub.wait_for(lambda: pull.comments)
    bot.settle()

    class BothNames(str):
        """GitHub goes on answering reads under the old name."""

        def lower(self):
            return self

        def __eq__(self, other):
            return other in ("kernels/attention", "kernels/flash")

        __hash__ = str.__hash__

    with hub.acting():
        hub.repos["kernels/flash"], repo.name = repo, BothNames("kernels/flash")
    hub.wait_for(lambda: bot.rows("repositories")[0].name == "kernels/flash")
    pull.push(CLEAN)
    hub.wait_for(lambda: pull.status and pull.status["state"] == "success")
    assert len(pull.comments) == 1 and "1 fixed" in pull.comments[0].body


def test_a_pull_request_that_github_deletes_has_its_jobs_cancelled(hub, repo, gpus, start_bot):
    start_bot(resync_seconds=0.3, poll_seconds=0.2)
    gpus.automatic(False)
    pull = repo.open_pull(CLEAN)
    runs = gpus.wait_for("head"), gpus.wait_for("base")
    del repo.pulls[pull.number]
    hub.wait_for(lambda: all(run.conclusion == "cancelled" for run in runs))


@pytest.mark.full("waits for many turns")
def test_a_run_outlasts_a_rename_whose_first_news_is_a_push(hub, repo, gpus, start_bot):
    bot = start_bot(poll_seconds=0.3, resync_seconds=3, repositories="kernels/*")
    bot.settle()
    gpus.automatic(False)
    gpus.kernel = lambda spec, side: repo.git.read(side.commit, KERNEL)
    pull = repo.open_pull(MISCOMPILE, age=600)  # its run began ten minutes ago
    gpus.wait_for("head"), gpus.wait_for("base")
    hub.wait_for(lambda: pull.shown == "pending")
    repo.rename("kernels/flash")
    repo.push({"NEWS": "renamed"})
    hub.wait_for(lambda: [each.name for each in bot.rows("repositories")] == ["kernels/flash"])
    gpus.automatic()
    for run in hub.runs:
        gpus.finish(run)
    with contextlib.suppress(AssertionError):
        hub.wait_for(lambda: pull.shown != "pending", 10)
    dormant = [each.key for each in bot.rows("subjects", dormant=True)]
    assert pull.shown == "failure", f"{dormant=}"
