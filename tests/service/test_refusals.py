"""GitHub keeps refusing something, and the bot still gives its verdict or says why it has none."""

import pytest

from passblame.service.loop import GIVE_UP_AFTER
from tests.service.gpus import KERNEL
from tests.service.world import CLEAN, CONFIG, CONFIG_PATH, MISCOMPILE, becomes, concluded

ALWAYS = 1000


@pytest.fixture
def bot(repo, gpus, start_bot):
    bot = start_bot(poll_seconds=0.1)
    bot.settle()
    return bot


def test_with_no_diff_the_run_is_due_and_has_the_true_merge_base(hub, repo, gpus, bot):
    fork_point = repo.commit({CONFIG_PATH: CONFIG + "triggers: {paths: [src/**]}\n"})
    repo.slow_diffs = 422
    with hub.acting():
        pull = repo.open_pull(MISCOMPILE)
        repo.commit(MISCOMPILE)  # against the target's tip, the fault would pass for an old one
    assert concluded(pull).conclusion == "failure"
    assert [run.spec.sides[0].commit for run in gpus.runs("base")] == [fork_point]


@pytest.mark.parametrize(
    ("route", "status"), [("compare", 404), ("contents", 403), ("compare", 502)]
)
def test_the_check_names_the_refusal_until_it_ends(hub, repo, bot, route, status):
    hub.faults.next("GET", route, status, times=ALWAYS)
    pull = repo.open_pull(MISCOMPILE)
    check = becomes(pull, "action_required")
    assert check.title.startswith("Not tested") and f": {status}" in check.summary
    hub.faults.clear()
    pull.comment("/passblame status")
    becomes(pull, "failure")


def test_a_skip_does_not_outlast_a_refusal(hub, repo, bot):
    pull = repo.open_pull(MISCOMPILE, draft=True)
    becomes(pull, "skipped")
    hub.faults.next("GET", "compare", 403, times=ALWAYS)
    pull.set_draft(False)
    becomes(pull, "action_required")


def test_a_pull_request_that_can_only_be_listed_is_tested(hub, repo, bot):
    hub.faults.next("GET", r"pulls/1$", 403, times=ALWAYS)
    assert concluded(repo.open_pull(MISCOMPILE)).conclusion == "failure"


def test_a_command_that_cannot_be_checked_does_not_hold_up_the_verdict(hub, repo, bot):
    hub.faults.next("GET", "permission", 403, times=ALWAYS)
    with hub.acting():
        pull = repo.open_pull(CLEAN)
        pull.comment("/passblame cancel")
    assert concluded(pull).conclusion == "success"


def test_with_issues_off_a_regression_is_bisected_and_then_left_alone(hub, nights):
    repo = nights.begin()
    repo.has_issues = False
    nights.night()
    fault = repo.commit({KERNEL: "miscompile"})
    repo.commit({"README.md": "after"})
    nights.night()
    (regression,) = nights.bot.rows("regressions")
    assert fault[:7] in regression.culprit
    assert [check.conclusion for check in repo.checks.values()][-1] == "failure"
    assert not any(task.failures for task in nights.bot.rows("tasks"))

    repo.has_issues = True
    repo.commit({"README.md": "later"})
    nights.night()
    assert fault[:7] in nights.issue.body


QUICK = {"poll_seconds": 0.01, "resync_seconds": 0.5}


def wait_for_many_refusals(hub, bot):
    def failures():
        return max((task.failures for task in bot.rows("tasks", kind="subject")), default=0)

    hub.wait_for(lambda: failures() > GIVE_UP_AFTER + 1)


@pytest.mark.full("waits for many turns")
def test_a_run_ends_once_the_token_is_renewed(hub, repo, gpus, start_bot):
    gpus.automatic(False)
    bot = start_bot(app=False, **QUICK)
    pull = repo.open_pull(MISCOMPILE)
    gpus.wait_for("head"), gpus.wait_for("base")
    hub.wait_for(lambda: pull.shown == "pending")
    caller = hub.tokens.pop(hub.token)  # it expires: 401
    gpus.automatic()
    for run in hub.runs:
        gpus.finish(run)
    wait_for_many_refusals(hub, bot)
    bot.stop()
    hub.tokens[hub.token] = caller
    bot.start()
    hub.wait_for(lambda: pull.shown in ("failure", "error"))


@pytest.mark.full("waits for many turns")
def test_a_skip_does_not_outlast_a_red_verdict(hub, repo, gpus, start_bot):
    bot = start_bot(**QUICK)
    pull = repo.open_pull(MISCOMPILE, draft=True)
    becomes(pull, "skipped")
    for verb in ("POST", "PATCH"):  # the App has lost `checks: write`
        hub.faults.next(verb, "check-runs", 403, times=ALWAYS)
    pull.set_draft(False)
    hub.wait_for(lambda: pull.bot_comments)
    wait_for_many_refusals(hub, bot)
    hub.faults.clear()
    becomes(pull, "failure")
