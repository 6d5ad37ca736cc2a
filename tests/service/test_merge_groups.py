"""GitHub can merge a whole queue on the check of its last entry."""

import pytest

from tests.service.gpus import KERNEL
from tests.service.world import (
    CLEAN,
    CONFIG,
    CONFIG_PATH,
    MISCOMPILE,
    becomes,
    concluded,
    finding_in,
)

README = {"README.md": "words"}


def jobs_of(bot, group):
    return [job for job in bot.rows("jobs") if group.head_sha in job.spec]


@pytest.mark.parametrize("squash", [False, True])
def test_a_group_answers_for_the_entries_ahead_and_takes_their_acceptances(repo, gpus, bot, squash):
    bad, harmless = repo.open_pull(MISCOMPILE), repo.open_pull(README)
    first = bad.enqueue(squash=squash)
    last = harmless.enqueue(behind=first, squash=squash)
    assert concluded(last).conclusion == "failure"
    assert not gpus.runs("base", first.head_sha)

    concluded(bad)
    bad.comment(f"/passblame accept {finding_in(bad.comments[0])} known upstream")
    becomes(last, "success")


def test_an_acceptance_elsewhere_in_the_queue_does_not_count(repo, bot):
    accepted, other = repo.open_pull(MISCOMPILE), repo.open_pull({KERNEL: "miscompile too"})
    concluded(accepted)
    accepted.comment(f"/passblame accept {finding_in(accepted.comments[0])} known upstream")
    becomes(accepted, "success")
    with repo.hub.acting():
        first = other.enqueue()
        accepted.enqueue(behind=first)
    assert concluded(first).conclusion == "failure"


@pytest.mark.parametrize(
    ("triggers", "labels"), [("ignore-paths: ['*.md']", []), ("labels: [gpu]", ["gpu"])]
)
def test_a_group_is_skipped_only_if_all_of_it_is(repo, bot, triggers, labels):
    repo.commit({CONFIG_PATH: CONFIG + f"triggers: {{{triggers}}}\n"})
    first = repo.open_pull(README).enqueue()
    second = repo.open_pull({"NEWS.md": "words"}).enqueue(behind=first)
    bad = repo.open_pull(MISCOMPILE, labels=labels).enqueue(behind=second)
    last = repo.open_pull({"FAQ.md": "words"}).enqueue(behind=bad)
    shown = [concluded(group).conclusion for group in (first, second, bad, last)]
    assert shown == ["skipped", "skipped", "failure", "failure"]


def test_a_group_with_more_changes_than_github_lists_is_run(repo, bot):
    repo.commit({CONFIG_PATH: CONFIG + "triggers: {ignore-paths: [docs]}\n"})
    pages = {f"docs/{number}.md": str(number) for number in range(300)}
    assert concluded(repo.open_pull(pages | MISCOMPILE).enqueue()).conclusion == "failure"


def test_a_fork_is_untrusted_in_every_group_that_holds_it(hub, repo, bot):
    with hub.acting():
        first = repo.open_pull(README).enqueue()
        fork = repo.open_pull(CLEAN, fork=True).enqueue(behind=first)
        last = repo.open_pull({"NEWS.md": "words"}).enqueue(behind=fork)
    for group, untrusted in [(first, False), (fork, True), (last, True)]:
        concluded(group)
        assert [job.untrusted for job in jobs_of(bot, group)] == [untrusted]


def test_a_group_built_on_an_entry_that_has_left_is_run_and_untrusted(hub, repo, bot):
    repo.commit({CONFIG_PATH: CONFIG + "triggers: {labels: [gpu]}\n"})
    with hub.acting():
        gone = repo.open_pull(MISCOMPILE, fork=True, labels=["gpu"]).enqueue()
        last = repo.open_pull(README).enqueue(behind=gone)
        gone.destroy()
    assert concluded(last).conclusion == "failure"
    assert [job.untrusted for job in jobs_of(bot, last)] == [True]


def test_a_run_goes_on_when_the_entry_ahead_is_merged(repo, gpus, bot):
    ahead = repo.open_pull(MISCOMPILE)
    concluded(ahead)
    ahead.comment(f"/passblame accept {finding_in(ahead.comments[0])} known upstream")
    becomes(ahead, "success")
    gpus.automatic(False)
    first = ahead.enqueue()
    last = repo.open_pull(README).enqueue(behind=first)
    run = gpus.wait_for("head", last.head_sha)
    first.merge()
    bot.settle()
    gpus.automatic()
    gpus.finish(run)
    assert concluded(last).conclusion == "success"
    assert gpus.runs("head", last.head_sha) == [run]


def test_the_entry_ahead_may_merge_while_the_queue_is_read(hub, repo, bot):
    ahead, harmless = repo.open_pull(MISCOMPILE), repo.open_pull({"README.md": "words"})
    concluded(ahead)
    ahead.comment(f"/passblame accept {finding_in(ahead.comments[0])} known upstream")
    first = ahead.enqueue()
    becomes(first, "success")
    bot.settle()

    def merge_once(verb, path):
        if "/compare/" in path and first.ref in repo.git.refs:
            with hub.lock:
                first.merge()

    hub.before_reply = merge_once
    last = harmless.enqueue(behind=first)
    concluded(last)
    bot.settle()
    untrusted = [job.untrusted for job in bot.rows("jobs") if last.head_sha in job.spec]
    assert (last.shown, any(untrusted)) == ("success", False)


@pytest.mark.parametrize("asked_by", ["label", "command"])
def test_a_skip_ends_when_one_of_its_pull_requests_is_run(repo, bot, asked_by):
    repo.commit({CONFIG_PATH: CONFIG + "triggers: {labels: [gpu]}\n"})
    pull = repo.open_pull(MISCOMPILE)
    becomes(pull, "skipped")
    group = pull.enqueue()
    becomes(group, "skipped")
    pull.label("gpu") if asked_by == "label" else pull.comment("/passblame run")
    becomes(pull, "failure")
    becomes(group, "failure")
