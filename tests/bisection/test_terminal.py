"""`passblame bisect`, with real git and the real runner."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

CASE = Path(__file__).parents[1] / "cases" / "pooled-history"
SUITE = """
from pathlib import Path
import limits

def test_limit():
    assert limits.MOST == 1

def test_other():
    with open({log!r}, "a") as log:
        log.write("x")
"""


def bisect(folder, *arguments):
    command = [sys.executable, "-m", "passblame", "bisect", "--device", "cpu", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


class History:
    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.git("init", "-q", "-b", "main")

    def git(self, *arguments):
        who = ["-c", "user.name=maintainer", "-c", "user.email=maintainer@invalid"]
        return subprocess.check_output(
            ["git", *who, *arguments], cwd=self.folder, text=True
        ).strip()

    def commit(self, name, text):
        (self.folder / name).write_text(text)
        self.git("add", name)
        self.git("commit", "-qm", f"Change {name}")
        return self.git("rev-parse", "HEAD")


@pytest.fixture
def history(tmp_path):
    made = History(tmp_path / "project")
    made.commit("limits.py", "MOST = 1\n")
    made.good = made.commit("test_limits.py", SUITE.format(log=str(tmp_path / "log")))
    return made


@pytest.mark.full("runs a suite at many commits")
def test_a_merge_is_blamed_with_its_pull_request_past_a_broken_commit(history, tmp_path):
    history.git("checkout", "-qb", "topic")
    history.commit("limits.py", "MOST = 2\n")
    history.git("checkout", "-q", "main")
    history.commit("conftest.py", "import missing\n")
    before = history.commit("conftest.py", "")
    history.git("merge", "-q", "--no-ff", "topic", "-m", "Merge pull request #41 from a/topic")
    merge = history.git("rev-parse", "HEAD")

    done = bisect(history.folder, "--good", history.good, "--format", "json")

    answer = json.loads(done.stdout)
    assert (done.returncode, answer["outcome"]) == (1, "found"), done.stderr
    assert (answer["commit"]["sha"], answer["commit"]["pull"]) == (merge, 41)
    assert answer["last_good"]["commit"] == before
    assert [p["mark"] for p in answer["probes"]] == ["bad", "good", "skip", "good", "bad", "good"]
    assert (tmp_path / "log").read_text() == "xx"  # the unaffected test ran at the two ends alone


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--good", "HEAD"], "--good must be older than --bad"),
        (["--good", "nowhere"], "git knows no commit 'nowhere'"),
        (["--package", "triton", "--releases", "3.4.0,new"], "'new' is not a release"),
    ],
)
def test_mistakes_are_said_in_the_format_asked_for(history, arguments, words):
    done = bisect(history.folder, *arguments, "--format", "json")
    assert (done.returncode, json.loads(done.stdout)["outcome"]) == (2, "failed")
    assert words in json.loads(done.stdout)["error"]


@pytest.mark.full("installs four releases of Triton")
def test_releases_are_bisected_to_the_first_bad_one_and_its_pass(tmp_path):
    shutil.copy(CASE / "case.py", tmp_path / "test_case.py")
    truth = json.loads((CASE / "truth.json").read_text())

    done = bisect(tmp_path, "--package", "triton", "--good", "3.4.0", "--bad", "3.8.0")

    assert done.returncode == 1, done.stdout + done.stderr
    assert done.stdout.startswith(f"Bisected to triton {truth['bad'][0]}, pass {truth['pass']}\n")
    assert "triton 3.5.1 is right and 3.6.0 is wrong" in done.stdout
