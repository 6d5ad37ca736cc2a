"""Fixtures for a conversation with the bot. A `conftest.py` imports them."""

import logging
import re

import pytest

from passblame.compare import FINDING_ID
from tests.service.bots import Bot, variables
from tests.service.gpus import KERNEL, Gpus

CONFIG_PATH = ".github/passblame.yml"
CONFIG = "tests: tests\nengine: actions\n"
TWO_CELLS = CONFIG + "matrix:\n- {name: h100, labels: [h100]}\n- {name: a100, labels: [a100]}\n"
FILES = {CONFIG_PATH: CONFIG, KERNEL: "ok"}
CLEAN, MISCOMPILE = {KERNEL: "ok tidied"}, {KERNEL: "miscompile"}


def cells(count):
    """A config of so many cells, which all want the same runners."""
    return CONFIG + "matrix:\n" + "".join(f"- name: cell-{number}\n" for number in range(count))


def concluded(change):
    """Waits for the newest check run of its newest commit to end."""
    return change.hub.wait_for(lambda: (check := change.check) and check.conclusion and check)


def becomes(change, conclusion):
    change.hub.wait_for(lambda: (check := change.check) and check.conclusion == conclusion)
    return change.check


def finding_in(comment):
    return re.search(FINDING_ID, comment.body)[0]


def answer(pull, command, by="maintainer"):
    """The text of the bot's next comment."""
    before = len(pull.bot_comments)
    pull.comment(command, by=by)
    return pull.hub.wait_for(lambda: pull.bot_comments[before:])[0].body


@pytest.fixture
def repo(hub):
    return hub.create_repo("kernels/attention", FILES, workflow=True)


@pytest.fixture
def gpus(hub):
    gpus = Gpus(hub)
    gpus.automatic()
    return gpus


@pytest.fixture
def start_bot(hub, tmp_path, caplog):
    """Any error that a bot logs fails the test."""
    caplog.set_level(logging.INFO, "passblame")
    bots = []

    def start(**settings):
        bots.append(Bot(hub, variables(hub, tmp_path / "data", **settings)))
        return bots[-1]

    yield start
    for bot in bots:
        bot.stop()
    records = caplog.get_records("setup") + caplog.get_records("call")
    errors = [logging.Formatter().format(r) for r in records if r.levelno >= logging.ERROR]
    assert not errors, "\n".join(errors)


@pytest.fixture
def bot(repo, gpus, start_bot):
    """Past its first resync, so that only webhooks tell it anything."""
    bot = start_bot()
    bot.settle()
    return bot
