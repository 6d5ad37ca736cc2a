"""No repository's code reaches the bot's secrets, and none of them is posted or kept."""

import json
import os
import shlex
import shutil
import sys
from dataclasses import replace

import pytest

from passblame.environments import sandbox
from passblame.environments.sandbox import kernel
from passblame.service.redaction import MASK, redaction
from passblame.settings import Settings
from passblame.store import jobs
from passblame.templating import escape
from tests.service.world import CLEAN, CONFIG_PATH, concluded

SECRET = "canary_of*the<webhook>"


@pytest.fixture
def machine(monkeypatch, tmp_path):
    """Makes this machine one that has only the given sandbox."""

    def having(tool):
        if tool == "bubblewrap":
            assert shutil.which("bwrap")
        else:  # as on Ubuntu 24.04
            (tmp_path / "bwrap").write_text("#!/bin/sh\necho no user namespaces >&2; exit 1\n")
            (tmp_path / "bwrap").chmod(0o755)
            monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
        if tool == "landlock" and (why := sandbox.landlock.missing()):
            pytest.skip(why)
        if tool is None:
            monkeypatch.setattr(kernel, "landlock_abi", lambda: 0)
        sandbox.why_unusable.cache_clear()

    yield having
    sandbox.why_unusable.cache_clear()


@pytest.fixture
def thief(repo, start_bot, tmp_path, monkeypatch):
    """A pull request whose install command prints what it can read of the bot's."""
    data, secret = tmp_path / "data", tmp_path / "webhook-secret"
    data.mkdir()
    (data / "planted").write_text("canary-in-data")
    secret.write_text(repo.hub.hooks.secret)
    (tmp_path / "environment").write_text("canary-in-file")
    monkeypatch.setenv("PASSBLAME_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CANARY", "canary-in-variables")
    (tmp_path / "cache").mkdir()
    places = {
        "secret": secret,
        "file": tmp_path / "environment",
        "data": data / "planted",
        "database": data / "passblame.db",
        "job": f"{data}/replica-1/jobs/*/order.json",
        "variables": f"/proc/{os.getpid()}/environ",
    }
    script = [f"cat {path} >/dev/null && echo stole-{name}" for name, path in places.items()]
    script += [f"touch {tmp_path}/cache/x && echo stole-cache", "env | grep canary"]
    script += [f"cat {secret}", "echo", "echo tried", "exit 1"]
    install = f"sh -c {shlex.quote('; '.join(script))} 2>/dev/null"
    repo.commit({CONFIG_PATH: json.dumps({"tests": "tests", "install": install})})

    def steal(fork=False, **settings):
        bot = start_bot(webhook_secret="", webhook_secret_file=secret, **settings)
        pull = repo.open_pull(CLEAN, fork=fork)
        if fork:
            pull.comment(f"/passblame approve {pull.head_sha}")
        pull.hub.wait_for(lambda: pull.bot_comments and not bot.rows("tasks", kind="job"), 120)
        assert concluded(pull).conclusion != "success"
        return bot, "\n".join(comment.body for comment in pull.bot_comments)

    return steal


@pytest.mark.parametrize(
    "tool", [pytest.param("bubblewrap", marks=pytest.mark.full("needs bubblewrap")), "landlock"]
)
def test_a_default_job_reads_no_canary(machine, thief, tool):
    machine(tool)
    _, said = thief()
    assert "tried" in said
    assert not [word for word in ("stole-", "canary-", MASK) if word in said]


def test_with_no_sandbox_the_job_is_refused_with_what_to_install(machine, thief, caplog):
    machine(None)
    _, said = thief()
    assert "tried" not in said and "Install bubblewrap" in said and "offers no Landlock" in said
    logged = [getattr(record, "fields", {}).get("error") or "" for record in caplog.records]
    assert any("Install bubblewrap" in error for error in logged)


@pytest.mark.parametrize(
    ("fork", "setting"), [(True, "auto"), (True, "none"), (False, "bubblewrap")]
)
def test_who_needs_bubblewrap_gets_nothing_less(machine, thief, fork, setting):
    machine("landlock")
    _, said = thief(fork, sandbox=setting)
    assert "tried" not in said and "no user namespaces" in said


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_with_the_sandbox_off_all_is_read_but_the_secret_is_neither_posted_nor_kept(hub, thief):
    bot, said = thief(sandbox="none")
    places = ("secret", "file", "data", "database", "job", "variables", "cache")
    assert [place for place in places if f"stole-{place}" not in said] == []
    assert MASK in said and hub.hooks.secret not in said
    with bot.service.database.read() as db:
        kept = [jobs.read_file(db, job.id, "results.jsonl") or b"" for job in bot.rows("jobs")]
    assert any(MASK.encode() in content for content in kept)
    assert not any(hub.hooks.secret.encode() in content for content in kept)


def test_a_secret_that_came_from_no_job_is_not_posted_either(hub, repo, bot):
    repo.commit({CONFIG_PATH: f"tests: tests\nengine: {hub.hooks.secret}\n"})
    check = concluded(repo.open_pull(CLEAN))
    assert MASK in check.summary and hub.hooks.secret not in check.summary + check.title


def test_each_secret_is_known_however_a_report_spells_it():
    key = f"-----BEGIN PRIVATE KEY-----\n{'k' * 64}\n-----END PRIVATE KEY-----"
    url = "postgresql://bot:long%2Fenough%2Fpassword@db/passblame"
    settings = Settings(webhook_secret=SECRET, github_token="t" * 40, app_key=key, database_url=url)
    spelt = [SECRET, escape.text(SECRET), "t" * 40, "k" * 64, "long/enough/password"]
    spelt += ["ghs_" + "a1" * 18]
    assert redaction(settings).text(" ".join(spelt)).split() == [MASK] * len(spelt)

    weak = redaction(replace(settings, database_url="postgresql://passblame:passblame@db/x"))
    assert (
        weak.text("<!-- passblame --> //passblame:passblame@db") == f"<!-- passblame --> //{MASK}"
    )


@pytest.fixture
def printed(hub, repo, start_bot, tmp_path, monkeypatch):
    """The bot's comment, after an install command that runs the script."""
    monkeypatch.setenv("PASSBLAME_CACHE_DIR", str(tmp_path / "cache"))

    def run(script, **config):
        install = f"sh -c {shlex.quote(f'{script}; echo tried; exit 1')} 2>/dev/null"
        repo.commit({CONFIG_PATH: json.dumps({"tests": "tests", "install": install, **config})})
        bot, pull = start_bot(), repo.open_pull(CLEAN)
        hub.wait_for(lambda: pull.bot_comments and not bot.rows("tasks", kind="job"), 120)
        return pull.bot_comments[0].body

    return run


def test_a_repositorys_config_cannot_open_the_bots_folders(machine, printed, tmp_path):
    machine("landlock")
    files = [tmp_path / "etc-passblame" / "environment", tmp_path / "data" / "backups" / "db"]
    for file in files:
        file.parent.mkdir(mode=0o700, parents=True)
        file.write_text(f"canary-{file.name}\n")
        file.chmod(0o600)
    said = printed(f"cat {files[0]} {files[1]}", packages=[str(file.parent) for file in files])
    assert "canary-" not in said and "may not read" in said
