"""Which pull requests are run, and against what."""

from tests.service.gpus import KERNEL
from tests.service.world import (
    CLEAN,
    CONFIG,
    CONFIG_PATH,
    FILES,
    MISCOMPILE,
    becomes,
    concluded,
)


def test_a_repository_with_no_config_is_left_alone(hub, repo, bot):
    repo.commit({CONFIG_PATH: None})
    pull = repo.open_pull(MISCOMPILE | {CONFIG_PATH: CONFIG})
    pull.comment("/passblame run")
    bot.settle()
    assert not [(v, path) for v, path in hub.requests if v != "GET" and "/repos/" in path]


def test_a_repository_off_the_list_is_left_alone(hub, bot):
    other = hub.create_repo("kernels/other", FILES, workflow=True)
    other.open_pull(MISCOMPILE)
    bot.settle()
    assert hub.hooks.last("pull_request").statuses == [200]
    assert not [path for _, path in hub.requests if "other" in path]


def test_the_config_is_the_default_branchs(repo, gpus, bot):
    pull = repo.open_pull(MISCOMPILE | {CONFIG_PATH: CONFIG + "block: []\n"})
    assert concluded(pull).conclusion == "failure"


def test_a_mistake_is_reported_and_mending_it_starts_the_run(repo, gpus, start_bot):
    repo.commit({CONFIG_PATH: "tests: tests\nengine: action\n"})
    start_bot(resync_seconds=0.3)
    pull = repo.open_pull(CLEAN)
    assert "line 2" in becomes(pull, "action_required").title
    (comment,) = pull.comments
    assert "Line 2" in comment.body and "local" in comment.body and "actions" in comment.body
    repo.commit({CONFIG_PATH: CONFIG})
    becomes(pull, "success")
    assert pull.comments == [comment] and "Line 2" not in comment.body


def test_a_skipped_pull_request_does_not_hang_a_required_check(hub, repo, bot):
    triggers = "triggers: {ignore-paths: [docs], ignore-labels: [no-gpu]}\n"
    repo.commit({CONFIG_PATH: CONFIG + triggers})
    docs = repo.open_pull({"docs/a.md": "words"}, fork=True)
    draft, labelled = repo.open_pull(CLEAN, draft=True), repo.open_pull(CLEAN, labels=["no-gpu"])
    for pull, why in [(docs, "path"), (draft, "draft"), (labelled, "no-gpu")]:
        assert why in becomes(pull, "skipped").title
    draft.label("other")
    bot.settle()
    assert not hub.runs and len(draft.checks) == 1
    draft.set_draft(False)
    labelled.unlabel("no-gpu")
    becomes(draft, "success"), becomes(labelled, "success")


def test_under_a_token_a_skip_passes_and_a_fork_waits(hub, repo, gpus, start_bot):
    start_bot(app=False)
    draft, fork = repo.open_pull(CLEAN, draft=True), repo.open_pull(CLEAN, fork=True)
    hub.wait_for(lambda: draft.status and fork.status)
    assert (draft.status["state"], fork.status["state"]) == ("success", "pending")
    assert fork.status["description"].endswith(f"/passblame approve {fork.head_sha}")


def test_closing_cancels_and_reopening_runs_again(hub, repo, gpus, bot):
    gpus.automatic(False)
    pull = repo.open_pull(CLEAN)
    gpus.wait_for("head"), gpus.wait_for("base")
    pull.close()
    hub.wait_for(lambda: all(run.conclusion == "cancelled" for run in hub.runs))
    gpus.automatic()
    pull.reopen()
    becomes(pull, "success")


def test_a_retargeted_pull_request_is_compared_with_its_new_base(repo, gpus, bot):
    repo.commit({KERNEL: "miscompile"}, branch="stack")
    repo.commit({"README.md": "same fork point"}, branch="release")
    pull = repo.open_pull({"README.md": "on top"}, base="stack")
    becomes(pull, "success")
    pull.retarget("main")
    becomes(pull, "failure")
    pull.retarget("release")
    bot.settle()
    assert len(pull.checks) == len(gpus.runs("head")) == 2


def test_a_merge_group_gets_a_check_and_no_comment(hub, repo, gpus, bot):
    pull = repo.open_pull(MISCOMPILE, fork=True)
    repo.commit({"README.md": "main moves on"})
    group = pull.enqueue()
    assert concluded(group).conclusion == "failure"
    assert gpus.runs("base", group.base_sha) and pull.comments == []

    gpus.automatic(False)
    group = repo.open_pull(CLEAN, fork=True).enqueue()
    run = gpus.wait_for("head", group.head_sha)
    group.destroy()
    hub.wait_for(lambda: run.conclusion == "cancelled")


def test_a_draft_made_ready_while_the_config_is_missing_is_run(hub, repo, gpus, start_bot):
    bot = start_bot(resync_seconds=3600)
    pull = repo.open_pull(MISCOMPILE, draft=True)
    becomes(pull, "skipped")
    bot.settle()
    hub.faults.next("GET", "contents/.github/passblame.yml", 404)
    pull.set_draft(False)
    bot.settle()
    repo.push({"NEWS": "which brings a resync"})
    becomes(pull, "failure")


def test_one_retargeted_while_the_config_is_missing_is_run(hub, repo, bot):
    repo.commit(MISCOMPILE, branch="stack")
    pull = repo.open_pull({"README.md": "on top"}, base="stack")
    becomes(pull, "success")
    repo.push({CONFIG_PATH: None})
    pull.retarget("main")
    bot.settle()
    repo.push({CONFIG_PATH: CONFIG})
    becomes(pull, "failure")


def test_a_merge_group_made_while_the_config_is_missing_is_run(hub, repo, bot):
    pull = repo.open_pull({"README.md": "words"})
    becomes(pull, "success")
    bot.settle()
    hub.faults.next("GET", "contents/.github/passblame.yml", 404)
    group = pull.enqueue()
    bot.settle()
    repo.push({"NEWS": "which brings a resync"})
    becomes(group, "success")
