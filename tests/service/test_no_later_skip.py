"""A commit that was found broken must not pass later as skipped, with the same code and base."""

import pytest

from tests.service.world import CONFIG, CONFIG_PATH, MISCOMPILE, becomes

LABELLED = CONFIG + "triggers: {labels: [gpu]}\n"


@pytest.fixture
def bot(repo, gpus, start_bot):
    repo.commit({CONFIG_PATH: LABELLED})
    bot = start_bot(poll_seconds=0.1)
    bot.settle()
    return bot


@pytest.fixture
def red(repo, bot):
    """It lacks the label, and a maintainer has asked for a run."""
    pull = repo.open_pull(MISCOMPILE)
    becomes(pull, "skipped")
    pull.comment("/passblame run")
    becomes(pull, "failure")
    bot.settle()
    return pull


def last_word(bot, pull):
    pull.hub.wait_for(lambda: pull.shown not in ("pending", "action_required", "cancelled"))
    bot.settle()
    return pull.shown


def test_after_an_outage(hub, repo, bot, red):
    hub.faults.next("GET", "compare", 502, times=1000)
    repo.push({"NEWS": "an ordinary push to main"})
    becomes(red, "action_required")
    hub.faults.clear()
    assert last_word(bot, red) == "failure"


def test_after_a_mistake_in_the_config(hub, repo, bot, red):
    repo.push({CONFIG_PATH: LABELLED + "tets: typo\n"})
    red.comment("/passblame run")
    becomes(red, "action_required")
    repo.push({CONFIG_PATH: LABELLED})
    assert last_word(bot, red) == "failure"


def test_after_closing_and_reopening_during_a_second_run(hub, repo, gpus, bot, red):
    gpus.automatic(False)
    red.comment("/passblame run")
    gpus.wait_for("head", count=2)
    red.close()
    becomes(red, "cancelled")
    gpus.automatic()
    red.reopen()
    assert last_word(bot, red) == "failure"
