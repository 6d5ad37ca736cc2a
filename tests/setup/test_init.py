import json
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
import yaml

from passblame.config import parse_config
from passblame.setup import origin
from passblame.setup.origin import Pin
from tests.setup.checkouts import COMMIT, PIN, call, checkout

CONFIG, WORKFLOW = Path(".github/passblame.yml"), Path(".github/workflows/passblame-job.yml")


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(checkout(tmp_path / "attention"))


def installed_from(monkeypatch, record):
    distribution = SimpleNamespace(read_text=lambda name: record and json.dumps(record))
    monkeypatch.setattr(origin.metadata, "distribution", lambda name: distribution)


def test_it_writes_a_config_and_a_pinned_workflow_and_links_to_the_least_permissions():
    Path("requirements.txt").touch()
    options = ["--label", "gpu", "--label", "on", "--public-url", "https://bot.example.com/"]

    code, said = call("init", *PIN, *options, "--arch", "sm_100")

    config = parse_config(CONFIG.read_bytes())
    assert (code, config.tests, config.engine) == (0, ("tests",), "actions")
    assert config.recipe.requirements == "requirements.txt"
    assert [(c.cell.arch, c.cell.labels) for c in config.matrix] == [("sm_100", ("gpu", "on"))]
    variables = yaml.safe_load(WORKFLOW.read_text())["env"]
    assert (variables["PASSBLAME_GIT_URL"], variables["PASSBLAME_COMMIT"]) == (PIN[1], COMMIT)
    link = urlsplit(next(word for word in said.split() if "apps/new" in word))
    form = parse_qs(link.query)
    assert link.path == "/organizations/kernels/settings/apps/new"
    assert form["webhook_url"] == ["https://bot.example.com/webhook"]
    assert {key for key in form if form[key] == ["write"]} == {
        "actions",
        "checks",
        "issues",
        "pull_requests",
    }


def test_nothing_is_overwritten_unless_it_is_named():
    call("init", *PIN)
    WORKFLOW.write_bytes(b"\xef\xbb\xbf" + WORKFLOW.read_bytes().replace(b"\n", b"\r\n"))
    assert call("init", *PIN)[1].count("Unchanged") == 2
    CONFIG.write_text(mine := "tests: tests\nengine: actions\n")

    _, said = call("init", *PIN[:3], "2b" * 20, "--label", "h100")
    assert said.count("Kept") == 2 and "Your options are not in it" in said
    assert COMMIT in WORKFLOW.read_text()

    call("init", *PIN[:3], "2b" * 20, "--overwrite", "workflow")
    assert "2b" * 20 in WORKFLOW.read_text() and CONFIG.read_text() == mine


def test_the_local_engine_needs_no_workflow_and_no_actions_permission(monkeypatch):
    installed_from(monkeypatch, None)
    Path("tests/my kernels").mkdir()
    monkeypatch.chdir("tests")
    code, said = call("init", "--engine", "LOCAL", "--tests", "my kernels")
    assert code == 0 and "actions" not in said and not (".." / WORKFLOW).exists()
    assert parse_config((".." / CONFIG).read_bytes()).tests == ("tests/my kernels",)


def test_serverless_needs_no_app():
    _, said = call("init", "--serverless", *PIN)
    assert "App" not in said
    assert [path.name for path in WORKFLOW.parent.iterdir()] == ["passblame-triage.yml"]


def test_the_workflow_can_go_to_another_checkout(tmp_path):
    runners = checkout(tmp_path / "runners", "https://github.com/kernels/runners")
    call("init", *PIN, "--workflow-in", runners)
    assert parse_config(CONFIG.read_bytes()).workflow.repository == "kernels/runners"
    assert (runners / WORKFLOW).exists() and not WORKFLOW.exists()


def test_enterprise_server_and_a_checkout_with_no_remote(tmp_path, monkeypatch):
    monkeypatch.chdir(checkout(tmp_path / "a", "ssh://git@git.example.com:2222/kernels/norm.git"))
    assert "PASSBLAME_GITHUB_URL=https://git.example.com/api/v3" in call("init", *PIN)[1]
    monkeypatch.chdir(checkout(tmp_path / "b", None))
    assert "PASSBLAME_REPOSITORIES=OWNER/NAME" in call("init", *PIN)[1]


def test_the_pin_is_where_passblame_was_installed_from(monkeypatch, tmp_path):
    url = "https://user:password@example.com/passblame.git"
    installed_from(monkeypatch, {"url": url, "vcs_info": {"commit_id": COMMIT}})
    assert origin.installed_pin() == Pin("https://example.com/passblame.git", COMMIT)
    installed_from(monkeypatch, {"url": Path.cwd().as_uri(), "dir_info": {}})
    assert origin.installed_pin().url == "https://github.com/kernels/attention.git"


@pytest.mark.parametrize(
    ("host", "pinned"),
    [
        ("git.example.com:2222", "https://git.example.com/tools/passblame.git"),
        ("ssh.github.com:443", "https://github.com/tools/passblame.git"),
        ("work", None),
        ("github.com-work", None),
    ],
)
def test_a_copy_that_came_over_ssh_pins_a_url_that_needs_no_key(monkeypatch, host, pinned):
    url = f"ssh://git@{host}/tools/passblame.git"
    installed_from(monkeypatch, {"url": url, "vcs_info": {"commit_id": COMMIT}})
    code, said = call("init")
    if pinned:
        assert yaml.safe_load(WORKFLOW.read_text())["env"]["PASSBLAME_GIT_URL"] == pinned
    else:
        assert code == 2 and "Pass --git-url" in said


def test_an_ssh_url_that_is_asked_for_is_kept_with_a_warning():
    _, said = call("init", "--git-url", "git@example.com:tools/passblame.git", *PIN[2:])
    assert "takes an SSH key" in said and "ssh://git@example.com/" in WORKFLOW.read_text()


@pytest.mark.parametrize(
    ("options", "why"),
    [
        ([], "Pass --git-url and --commit"),
        ([*PIN[:3], "main"], "a branch or a short SHA can move"),
        (["--git-url", "https://example.com/${{ x }}", *PIN[2:]], "not a plain git URL"),
        ([*PIN, "--tests", "absent"], "there is no absent"),
        ([*PIN, "--serverless", "--label", "gpu"], "are for the actions engine"),
    ],
)
def test_a_mistake_writes_nothing(monkeypatch, options, why):
    installed_from(monkeypatch, None)
    code, said = call("init", *options)
    assert code == 2 and why in said and not Path(".github").exists()
