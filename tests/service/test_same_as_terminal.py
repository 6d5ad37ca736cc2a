"""The terminal and the service drive the same phases, and so come to the same findings."""

import json
import subprocess

import pytest

from passblame.report import View, render
from passblame.service.runs.stored_report import stored_report
from tests.harness import TESTS
from tests.pairing.projects import passblame
from tests.service.world import CONFIG_PATH

SECONDS = 600
SUITE = (TESTS / "pairing/suites/idle.py").read_text().replace("0, 4)", "0, LIMIT)")
SUITE += "\n\ndef test_limit():\n    assert LIMIT == 4\n"
CONFIG = "tests: test_idle.py\nreduce: false\n"


@pytest.mark.full("runs a suite some ten times")
def test_two_commits_give_equal_findings_after_a_retry_and_a_follow_up(hub, start_bot, tmp_path):
    files = {CONFIG_PATH: CONFIG, "test_idle.py": f"LIMIT = 4\n{SUITE}"}
    repo = hub.create_repo("example/idle", files, private=True)
    bot = start_bot(local_jobs=2)
    pull = repo.open_pull({"test_idle.py": f"LIMIT = 1\n{SUITE}"})
    hub.wait_for(lambda: pull.check and pull.check.conclusion, SECONDS)
    (run,) = bot.rows("runs", head_commit=pull.head_sha)
    served = json.loads(render(stored_report(bot.service.database, run), View.JSON))

    clone = tmp_path / "clone"
    subprocess.run(["git", "clone", "-q", repo.git.path, clone], check=True)
    subprocess.run(["git", "fetch", "-q", "origin", pull.head_sha], cwd=clone, check=True)
    commits = ["--base", repo.head(), "--head", pull.head_sha]
    local = passblame(clone, "triage", *commits, "--out", tmp_path / "out")

    kinds = sorted(json.loads(job.spec)["kind"] for job in bot.rows("jobs"))
    assert kinds == ["pair", "retry", "validate", "validate"]
    assert all((tmp_path / "out" / phase).is_dir() for phase in ("retry", "follow-up"))
    resources, failure = served["findings"]
    assert (resources["change"]["owner"], failure["retried"]["head"]["failed"]) == ("pr", 6)
    assert (local["verdict"], local["findings"]) == (served["verdict"], served["findings"])
