"""The shipped workflows: their own `run:` steps on the stand-in's runner, and two linters."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from passblame.config import Workflow
from passblame.engines import State
from passblame.engines.actions import ActionsEngine
from passblame.setup.origin import Pin
from passblame.setup.workflows import FOLDER, JOB_WORKFLOW, TRIAGE_WORKFLOW, pinned
from passblame.spec import Recipe, Side
from tests.engines.jobs import NAME, job_of, wait_until_over
from tests.github_standin import files_of
from tests.github_standin.runs import Run

ROOT = Path(__file__).resolve().parents[2]
PASSES, FAILS = "def test_a(): pass", "def test_a(): assert 1 + 1 == 3"


def outcomes(hub, engine, job):
    handle = engine.start(job)
    progress = wait_until_over(hub, engine, job, handle, 600)
    assert progress.state is State.FINISHED, hub.runs[-1].log
    sections = engine.collect(job, handle).results.sections
    return {each.environment.commit: [test.outcome for test in each.tests] for each in sections}


def test_the_job_workflow_runs_a_forks_commit_and_keeps_no_token(hub):
    test = """
import os, pathlib

def test_a():
    source = pathlib.Path(os.environ["RUNNER_TEMP"], "source.git")
    assert "extraheader" not in (source / "config").read_text()
    assert b"stand-in-" not in pathlib.Path(f"/proc/{os.getppid()}/environ").read_bytes()
"""
    repo = hub.create_repo(NAME, private=True, workflow=True)
    pull = repo.open_pull({"test_a.py": test}, fork=True)
    hub.add_runner(["self-hosted", "a100"], env={"PATH": ""})  # not the one that is asked for
    hub.add_runner(["self-hosted", "linux", "h100"])
    job = job_of(repo, head=pull.head_sha, labels=("self-hosted", "h100"))
    assert outcomes(hub, ActionsEngine(hub.client(app=True)), job) == {pull.head_sha: ["passed"]}


def test_a_workflow_in_a_private_repository_fetches_both_sides_of_a_public_one(hub):
    repo = hub.create_repo(NAME, {"side": "on base"})
    hub.create_repo("kernels/runners", private=True, workflow=True)
    pull = repo.open_pull({"side": "on head $(touch x) 'quoted'"})
    shows = Recipe(install="cat side; exit 1")  # quicker than a suite
    sides = (Side("base", repo.head(), shows), Side("head", pull.head_sha, shows))
    job = replace(job_of(repo), spec=replace(job_of(repo).spec, sides=sides))
    hub.add_runner()
    engine = ActionsEngine(hub.client(app=True), Workflow("kernels/runners"))

    handle = engine.start(job)
    wait_until_over(hub, engine, job, handle)

    logs = [each.end.log for each in engine.collect(job, handle).results.sections]
    assert logs == ["on base", "on head $(touch x) 'quoted'"]


def test_a_workflow_that_init_did_not_fill_in_says_so(hub):
    job = job_of(hub.create_repo(NAME, workflow=True))
    hub.add_runner(preinstalled=False)
    engine = ActionsEngine(hub.client())
    progress = wait_until_over(hub, engine, job, engine.start(job))
    assert progress.state is State.BROKEN and '"Install passblame" failed' in progress.detail
    assert "run passblame init" in hub.runs[0].log


@pytest.mark.full("installs passblame and its dependencies")
def test_the_job_workflow_installs_passblame_from_its_pinned_commit(hub):
    listed = ["git", "ls-files", "-co", "--exclude-standard", "bot", "runners", "templates"]
    listed += ["workflows", "pyproject.toml", "README.md", "LICENSE"]
    names = subprocess.run(listed, cwd=ROOT, capture_output=True, text=True).stdout.splitlines()
    if not names:
        pytest.skip("this is not a git checkout")
    files = {name: (ROOT / name).read_bytes() for name in names if (ROOT / name).is_file()}
    for link in ("templates", "workflows"):
        files |= {f"bot/passblame/{link}/{k}": v for k, v in files_of(ROOT / link).items()}
    source = hub.create_repo("tools/passblame", files)
    pin = Pin(f"{source.html_url}.git", source.head())
    source.commit({"pyproject.toml": "a later commit that must not be installed"})
    workflow = {f"{FOLDER}/{JOB_WORKFLOW}": pinned(JOB_WORKFLOW, pin)}
    repo = hub.create_repo(NAME, {"test_a.py": PASSES, **workflow})
    # This runner's Python with Triton is a venv's, which only the active environment reveals.
    hub.add_runner(preinstalled=False, env={"VIRTUAL_ENV": sys.prefix})
    assert outcomes(hub, ActionsEngine(hub.client()), job_of(repo)) == {repo.head(): ["passed"]}


@pytest.mark.full("runs a suite four times")
def test_the_serverless_workflow_reports_in_the_step_summary(hub):
    path = f"{FOLDER}/{TRIAGE_WORKFLOW}"
    files = {".github/passblame.yml": "tests: test_a.py", "test_a.py": PASSES}
    repo = hub.create_repo(NAME, files | {path: (ROOT / "workflows" / TRIAGE_WORKFLOW).read_text()})
    base, pull = repo.head(), repo.open_pull({"test_a.py": FAILS}, fork=True)
    repo.commit({"test_a.py": FAILS + "\n"})  # the target has moved on, and must not be the base
    event = {"pull_request": {"number": 1, "head": {"sha": pull.head_sha}}}
    with hub.acting():
        run = Run(repo, path, "main", "contributor", event="pull_request", base_ref="main")
        run.github["event"] = event
    hub.add_runner(["ubuntu-latest"])

    assert hub.wait_for(lambda: run.conclusion, 300) == "failure"

    assert "test_a" in run.step_summary and base[:7] in run.step_summary, run.log


@pytest.mark.full("runs a suite four times")
def test_the_serverless_workflow_judges_all_that_a_merge_group_would_merge(hub):
    path = f"{FOLDER}/{TRIAGE_WORKFLOW}"
    files = {".github/passblame.yml": "tests: test_a.py", "test_a.py": PASSES}
    repo = hub.create_repo(NAME, files | {path: (ROOT / "workflows" / TRIAGE_WORKFLOW).read_text()})
    ahead = repo.open_pull({"test_a.py": FAILS}).enqueue()
    group = repo.open_pull({"README.md": "words"}).enqueue(behind=ahead)
    branch = group.ref.removeprefix("refs/heads/")
    with hub.acting():
        run = Run(repo, path, branch, "maintainer", event="merge_group", base_ref="")
        run.github |= {"sha": group.head_sha, "event": hub.hooks.last("merge_group").payload}
    assert run.event in run.workflow["on"]
    hub.add_runner(["ubuntu-latest"])

    assert hub.wait_for(lambda: run.conclusion, 300) == "failure"

    assert "test_a" in run.step_summary and repo.head()[:7] in run.step_summary, run.log


@pytest.fixture
def written(tmp_path):
    """Both workflows, as `init` writes them."""
    paths = [tmp_path / FOLDER / name for name in (JOB_WORKFLOW, TRIAGE_WORKFLOW)]
    paths[0].parent.mkdir(parents=True)
    for path in paths:
        path.write_text(pinned(path.name, Pin("https://example.com/passblame.git", "1" * 40)))
    return paths


@pytest.mark.full("needs actionlint")
def test_actionlint(program, written):
    done = subprocess.run([program("actionlint"), *written], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_zizmor(program, written):
    command = [program("zizmor"), "--offline", "--strict-collection", *written]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
