"""A check belongs to a commit, and so to every pull request of that commit."""

import threading

import pytest

from tests.service.gpus import KERNEL
from tests.service.world import CLEAN, CONFIG, CONFIG_PATH, MISCOMPILE, finding_in

DAY = 86_400
PASSING = {"success", "skipped"}


@pytest.fixture(params=["app", "token"])
def bot(request, repo, gpus, start_bot):
    bot = start_bot(app=request.param == "app")
    bot.settle()
    return bot


@pytest.fixture
def seen(hub, repo):
    """All that any commit has shown, after each request."""
    seen = set()

    def look(verb, path):
        with hub.lock:
            seen.update((pull.head_sha, pull.shown) for pull in repo.pulls.values())

    hub.before_reply = look
    return lambda pull: {shown for commit, shown in [*seen] if commit == pull.head_sha}


def shows(pull, *states):
    pull.hub.wait_for(lambda: pull.shown in states)


def on_a_miscompile(repo):
    """Broken as a pull request to `main`. To `stack`, it changes only the README."""
    repo.commit(MISCOMPILE, branch="stack")
    pull = repo.open_pull({"README.md": "on top"}, base="stack")
    pull.retarget("main")
    return pull


@pytest.mark.parametrize("second", ["branch", "draft", "paths", "accepted", "closed", "filtered"])
def test_a_second_pull_request_leaves_a_red_check_red(hub, repo, bot, seen, second):
    if second == "paths":
        repo.commit({CONFIG_PATH: CONFIG + "triggers: {ignore-paths: [README.md]}\n"})
    with hub.acting():
        red = on_a_miscompile(repo)
    shows(red, "failure")
    twin = red.twin("main" if second == "accepted" else "stack", draft=second == "draft")
    if second == "accepted":
        hub.wait_for(lambda: twin.comments)
        twin.comment(f"/passblame accept {finding_in(twin.comments[0])} only an experiment")
    elif second == "filtered":
        twin.comment("/passblame run -k norm")
    elif second == "closed":
        twin.close()
    bot.settle()
    hub.wait_for(lambda: not bot.rows("runs", state="running"))
    bot.settle()
    assert red.shown == "failure" and not seen(red) & PASSING


@pytest.mark.parametrize("end", ["close", "accept", "push"])
def test_the_check_comes_right_when_the_red_one_ends(hub, repo, bot, end):
    with hub.acting():
        red = on_a_miscompile(repo)
        twin = red.twin("stack")
    shows(twin, "failure")
    hub.wait_for(lambda: (twin.check.title if twin.check else twin.status["description"])[0] == "#")
    if end == "accept":
        red.comment(f"/passblame accept {finding_in(red.comments[0])} known upstream")
    elif end == "push":
        red.push({KERNEL: "crash"})
    else:
        red.close()
    shows(twin, "success")
    assert not twin.check or not twin.check.annotations or end == "accept"
    if end == "close":
        red.reopen()
        shows(twin, "failure")


def test_a_pending_check_stays_pending_and_closing_a_twin_cancels_nothing(repo, gpus, bot, seen):
    gpus.automatic(False)
    pull = repo.open_pull(CLEAN)
    runs = [gpus.wait_for("head"), gpus.wait_for("base")]
    pull.twin(draft=True)
    twin = pull.twin()
    gpus.wait_for("head", count=2)
    twin.close()
    bot.settle()
    assert seen(pull) == {None, "pending"}
    for run in runs:
        gpus.finish(run)
    shows(pull, "success")


def test_a_green_check_is_taken_back_for_a_new_pull_request(repo, gpus, bot):
    repo.commit(MISCOMPILE, branch="stack")
    green = repo.open_pull({"README.md": "on top"}, base="stack")
    shows(green, "success")
    green.twin("main", fork=True)
    shows(green, "action_required", "pending")


@pytest.mark.parametrize("unheard", ["opened", "ready", "queued"])
def test_nothing_passes_ahead_of_a_lost_webhook(hub, repo, bot, seen, unheard):
    hub.hooks.hold = unheard != "ready"
    red = repo.open_pull(MISCOMPILE, draft=unheard == "ready")
    if unheard == "ready":
        shows(red, *PASSING)
        hub.hooks.hold = True
        red.set_draft(False)
    elif unheard == "queued":
        group, red = red.enqueue(), repo.open_pull({}, draft=True)
        red.head_sha = group.head_sha
    hub.hooks.hold = False
    red.twin(draft=True)
    shows(red, "failure")
    assert unheard == "ready" or not seen(red) & PASSING


def test_a_pull_request_older_than_the_bot_gets_no_pass_from_a_draft(repo, gpus, start_bot, seen):
    old = repo.open_pull(MISCOMPILE, age=DAY)
    start_bot().settle()
    old.twin(draft=True)
    shows(old, "failure")
    assert not seen(old) & PASSING


@pytest.mark.parametrize("app", [True, False])
def test_one_replicas_slow_write_does_not_outlast_anothers_verdict(hub, repo, gpus, start_bot, app):
    start_bot(app=app).settle()
    asked, go_on = threading.Event(), threading.Event()

    def hold_the_list(verb, path):
        if path.endswith("/pulls") and not asked.is_set():
            asked.set()
            go_on.wait()

    hub.before_reply = hold_the_list
    try:
        draft = repo.open_pull(MISCOMPILE, draft=True)
        hub.wait_for(asked.is_set)
        other = start_bot(app=app)
        red = draft.twin()
        hub.wait_for(lambda: red.comments)
    finally:
        go_on.set()
    other.settle()
    assert red.shown == "failure"
