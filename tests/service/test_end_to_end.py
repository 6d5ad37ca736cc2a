"""From a signed webhook to the comment, with the real runner and real compilers."""

import io
import re
import sys
import zipfile
from pathlib import Path

import pytest

from passblame.environments.overlay import overlay
from tests.github_standin import files_of
from tests.service.bots import BotProcess, get, variables
from tests.service.nights import Nights
from tests.service.world import CONFIG_PATH

EXAMPLE = files_of(Path(__file__).parents[2] / "examples" / "pooling")
BUMP = {"requirements.txt": "triton==3.8.0\n"}
NAMED = "compiler pass `tritongpu-fuse-nested-loops`"
SECONDS = 600


@pytest.fixture
def hub(checked_hub):
    return checked_hub


@pytest.fixture(autouse=True)
def releases():
    for release in ("triton==3.5.1", "triton==3.8.0"):
        overlay([release], sys.executable)


def test_a_pin_bump_is_blamed_on_its_pass_and_a_second_push_edits_the_comment(hub, tmp_path):
    config = "tests: tests/test_pooling.py\nrequirements: requirements.txt\n"
    repo = hub.create_repo("example/pooling", EXAMPLE | {CONFIG_PATH: config}, private=True)
    environment = variables(hub, tmp_path / "data", app=False, local_jobs=2)
    with BotProcess(environment, tmp_path / "log") as bot:
        hub.wait_for(lambda: bot.listening, SECONDS)
        hub.hooks.url = f"{bot.url}/webhook"
        pull = repo.open_pull(BUMP)

        def state():
            return pull.status and pull.status["state"] != "pending" and pull.status["state"]

        assert hub.wait_for(state, SECONDS) == "failure", pull.comments
        (comment,) = pull.comments
        assert NAMED in comment.body and "3.5.1 → 3.8.0" in comment.body
        status, bundle, _ = get(bot.url + re.search(r"`(/artifacts/\S+)`", comment.body)[1])
        assert status == 200 and "manifest.json" in zipfile.ZipFile(io.BytesIO(bundle)).namelist()

        pull.push({"requirements.txt": "triton==3.5.1  # for now\n"})
        assert hub.wait_for(state, SECONDS) == "success", pull.comments
        assert pull.comments == [comment] and "1 fixed" in comment.body
        assert bot.log.read_text().count('msg="job started"') == 3
        assert not bot.errors


@pytest.mark.full("runs the suite twice more")
def test_from_dispatch_through_the_shipped_workflow_to_the_comment(hub, start_bot):
    config = EXAMPLE[CONFIG_PATH] + b"engine: actions\n"
    repo = hub.create_repo("example/pooling", EXAMPLE | {CONFIG_PATH: config}, workflow=True)
    hub.add_runner()
    start_bot()
    pull = repo.open_pull(BUMP, fork=True)
    pull.comment(f"/passblame approve {pull.head_sha}")
    hub.wait_for(lambda: pull.bot_comments, SECONDS)
    assert NAMED in pull.bot_comments[0].body, [run.log for run in hub.runs]
    hub.wait_for(lambda: pull.check.conclusion == "failure")
    assert [mark["path"] for mark in pull.check.annotations] == ["kernels/pooling.py"]
    assert [run.conclusion for run in hub.runs] == ["success", "success"]


@pytest.mark.full("runs the suite some fifteen times")
def test_two_weeks_of_nightlies_with_the_real_runner(clock, hub, start_bot):
    config = "tests: tests/test_pooling.py\nrequirements: requirements.txt\nreduce: false\n"
    config += "schedules: [{name: nightly, cron: 30 2 * * *, timezone: Europe/Berlin}]\n"
    kernel = EXAMPLE["kernels/pooling.py"].decode()
    plain = {"kernels/pooling.py": kernel.replace(", flatten=True", "")}
    nights = Nights(hub, clock, start_bot, seconds=SECONDS)
    repo = nights.begin(config, EXAMPLE | {CONFIG_PATH: config} | BUMP | plain)
    states = []
    for day in range(1, 15):
        if day == 5:
            repo.commit({"README.md": "before"})
            pull = repo.open_pull({"kernels/pooling.py": kernel}, draft=True)
            fault = pull.merge()
            repo.commit({"README.md": "after"})
        if day == 8:
            repo.commit({"README.md": "meanwhile"})
        if day == 11:
            repo.commit(plain)
        nights.night()
        states.append([issue.open for issue in repo.bot_issues])
    assert states == [[]] * 4 + [[True]] * 6 + [[False]] * 4
    culprit = f"commit `{fault[:7]}` (#{pull.number}), pass `tritongpu-fuse-nested-loops`"
    assert culprit in nights.issue.body
