"""The local engine with the real `passblame job`."""

import os
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from passblame import engines
from passblame.engines import BadResults, State, local_job
from passblame.engines.local import LocalEngine
from passblame.spec import Recipe, to_json
from tests.engines.jobs import NAME, job_of, wait_until_over

# An install command is the quickest way to run a repository's code.
WAITS = Recipe(install="echo waiting; sleep 600")


@pytest.fixture
def repo(hub):
    return hub.create_repo(NAME, {"test_a.py": "def test_a(): pass"}, private=True)


@pytest.fixture
def engine(hub, tmp_path):
    engine = LocalEngine(hub.client(app=True), tmp_path / "jobs")
    yield engine
    for folder in engine.folder.glob("job-*"):
        (folder / "cancel").touch()


def processes_in(folder):
    found = []
    for link in Path("/proc").glob("[0-9]*/cwd"):
        try:
            if link.readlink().is_relative_to(folder):
                found.append(int(link.parent.name))
        except OSError:
            continue
    return found


def wait_for_log(hub, engine, job, text):
    log = engine.folder / job.spec.id / "log"
    hub.wait_for(lambda: text in log.read_text(), 120)


def test_a_job_outlives_the_bot_that_started_it_and_gets_none_of_its_secrets(hub, repo, engine):
    test = """
import os, pathlib

def test_finds_no_secret():
    assert not [name for name, value in os.environ.items() if "stand-in" in value]
    files = [path for path in pathlib.Path(".git").glob("*") if path.is_file()]
    assert not [path for path in files if b"Authorization" in path.read_bytes()]
"""
    # The bot may be started in a project, whose config must neither apply nor get in the way.
    (engine.folder.parent / "pyproject.toml").write_text(
        "[tool.pytest.ini_options]\naddopts = '-k no'"
    )
    pull = repo.open_pull({"test_a.py": test})
    job = job_of(repo, head=pull.head_sha)
    bot = f"""
import os, pathlib, sys
from passblame.github.auth import TokenAuth
from passblame.github.client import GitHub
from passblame.engines import Job, local
from passblame.spec import from_json

github = GitHub(os.environ["PASSBLAME_GITHUB_URL"], TokenAuth(os.environ["PASSBLAME_GITHUB_TOKEN"]))
local.LocalEngine(github, pathlib.Path(sys.argv[1])).start(Job(from_json(sys.argv[2]), False, 0, 0))
os.kill(os.getpid(), {signal.SIGKILL})
"""
    environment = os.environ | hub.bot_environment() | {"ANY_NAME": hub.token}
    assert engine.find(job) is None
    command = [sys.executable, "-c", bot, engine.folder, to_json(job.spec)]
    assert subprocess.run(command, env=environment).returncode == -signal.SIGKILL

    handle = engine.find(job)
    assert engine.start(job) == handle  # and no second process
    assert wait_until_over(hub, engine, job, handle).state is State.FINISHED

    head = engine.collect(job, handle).results.side("head")
    assert [(test.id, test.outcome) for test in head.tests] == [
        ("test_a.py::test_finds_no_secret", "passed")
    ]
    assert head.environment.commit == pull.head_sha
    assert engine.cancel(job, handle) and not list(engine.folder.glob("job-*"))
    with pytest.raises(BadResults, match="gone"):
        engine.collect(job, handle)


@pytest.mark.full("needs bubblewrap")
def test_a_forks_code_cannot_read_the_bots_files_or_variables(hub, repo, engine, tmp_path):
    key, database = tmp_path / "app.pem", tmp_path / "passblame.db"
    key.write_text("key"), database.write_text("rows")
    paths = [key, database, engine.folder / "job-1/order.json", f"/proc/{os.getpid()}/environ"]
    tries = "".join(f"cat {path} >/dev/null 2>&1 && echo read || echo denied; " for path in paths)
    pull = repo.open_pull({"a": "1"}, fork=True)
    job = job_of(repo, head=pull.head_sha, fork=True, recipe=Recipe(install=f"{tries} exit 1"))
    engine = replace(engine, secrets=(key, database))

    handle = engine.start(job)
    wait_until_over(hub, engine, job, handle)

    assert engine.collect(job, handle).results.side("head").end.log.split() == ["denied"] * 4


def test_jobs_wait_for_a_slot_and_a_cancel_ends_every_process(hub, repo, engine):
    first, second = job_of(repo, recipe=WAITS), job_of(repo, id="job-2", head="0" * 39 + "1")
    handle = engine.start(first)
    engine.start(second)
    wait_for_log(hub, engine, first, "waiting")
    assert [engine.poll(job, handle).state for job in (first, second)] == ["running", "queued"]
    assert processes_in(engine.folder)

    hub.wait_for(lambda: engine.cancel(first, handle))

    hub.wait_for(lambda: not processes_in(engine.folder))
    progress = wait_until_over(hub, engine, second, handle)
    assert progress.state is State.LOST and "could not be fetched" in progress.detail


def test_a_job_whose_supervisor_is_killed_is_lost(hub, repo, engine):
    job = job_of(repo, recipe=WAITS)
    handle = engine.start(job)
    wait_for_log(hub, engine, job, "waiting")
    (child,) = [
        pid
        for pid in processes_in(engine.folder)
        if local_job.__name__ in Path(f"/proc/{pid}/cmdline").read_text()
    ]

    os.kill(child, signal.SIGKILL)

    assert wait_until_over(hub, engine, job, handle).state is State.LOST
    hub.wait_for(lambda: not processes_in(engine.folder))


def test_a_job_is_stopped_at_its_limit(hub, repo, engine, monkeypatch):
    monkeypatch.setattr(engines, "GRACE_SECONDS", 1 - 3600)
    job = job_of(repo, recipe=WAITS)
    assert wait_until_over(hub, engine, job, engine.start(job)).state is State.TIMED_OUT


def test_a_replica_with_another_folder_leaves_the_job_alone(repo, engine, tmp_path):
    job, other = job_of(repo), replace(engine, folder=tmp_path / "other")
    handle = replace(engine, slots=0).start(job)

    assert other.poll(job, handle).state is State.RUNNING and not other.cancel(job, handle)
    assert other.poll(replace(job, asked_at=0), handle).state is State.LOST
    assert engine.cancel(job, handle)
    assert engine.poll(job, handle).state is State.LOST
