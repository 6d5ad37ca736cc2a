"""A verdict holds for one merge base, and a push to the target branch can change that."""

import pytest

from tests.service.world import CLEAN, CONFIG, CONFIG_PATH, FILES, MISCOMPILE, becomes

README = {"README.md": "on top"}


@pytest.mark.parametrize("webhooks", [True, False])
@pytest.mark.parametrize("branch", ["main", "release"])
def test_a_fault_that_leaves_the_target_is_the_pull_requests(
    hub, repo, gpus, start_bot, branch, webhooks
):
    start_bot(resync_seconds=3600 if webhooks else 0.3)
    good = repo.head()
    repo.commit(MISCOMPILE, branch=branch)
    pull = repo.open_pull(README, base=branch)
    becomes(pull, "success")
    hub.hooks.hold = not webhooks
    repo.move(branch, good)
    becomes(pull, "failure")


def test_a_skip_by_paths_does_not_outlast_its_base(repo, bot):
    good = repo.commit({CONFIG_PATH: CONFIG + "triggers: {ignore-paths: [README.md]}\n"})
    repo.commit(MISCOMPILE)
    pull = repo.open_pull(README)
    becomes(pull, "skipped")
    repo.move("main", repo.git.commit(["refs/heads/redone"], [good], {"NEWS": "instead"}))
    becomes(pull, "failure")


def test_a_push_that_takes_in_part_of_a_pull_request_moves_its_base(repo, gpus, bot):
    pull = repo.open_pull(MISCOMPILE)
    first = pull.head_sha
    pull.push(README)
    becomes(pull, "failure")
    repo.push({"NEWS": "unrelated"})
    bot.settle()
    repo.move("main", repo.git.commit(["refs/heads/merged"], [repo.head(), first], MISCOMPILE))
    becomes(pull, "success")
    assert gpus.runs("base", first)


def test_a_new_base_does_not_turn_a_red_draft_into_a_skip(repo, gpus, bot):
    older = repo.head()
    repo.commit({"NEWS": "soon taken back"})
    pull = repo.open_pull(MISCOMPILE)
    becomes(pull, "failure")
    pull.set_draft(True)
    repo.move("main", older)
    repo.hub.wait_for(lambda: len(pull.checks) == 2 and pull.check.conclusion)
    assert pull.check.conclusion == "failure" and gpus.runs("base", older)


def test_an_ordinary_push_asks_nothing_about_any_pull_request(hub, repo, gpus, bot):
    pulls = [repo.open_pull(CLEAN | {"NEWS": str(number)}) for number in range(5)]
    for pull in pulls:
        becomes(pull, "success")
    repo.push({"README.md": "the first commit on their base"})
    bot.settle()
    before = len(hub.requests)
    repo.push({"README.md": "the second"})
    bot.settle()
    paths = [path for _, path in hub.requests[before:]]
    assert sum("/compare/" in path for path in paths) == 1
    assert not [path for path in paths if "/pulls/" in path]
    assert len(gpus.runs("head")) == len(pulls)

    before = len(hub.requests)
    repo.move(pulls[0].branch, pulls[0].head_sha)  # the target of nothing
    bot.settle()
    assert hub.requests[before:] == []


def test_a_verdict_does_not_outlast_a_base_that_cannot_be_found(hub, repo, gpus, start_bot):
    start_bot(poll_seconds=0.1)
    pull = repo.open_pull(CLEAN)
    becomes(pull, "success")
    repo.move("main", repo.git.commit(["refs/heads/afresh"], [], FILES))
    assert becomes(pull, "action_required").title.startswith("Not tested")
