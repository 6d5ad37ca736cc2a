"""The client against `emulate`, a GitHub written by others, so that we are not our only judge."""

import base64
import json
import socket
import subprocess
import time
from dataclasses import replace

import pytest
import requests

from passblame.config import EngineName
from passblame.github.auth import AppAuth
from passblame.github.client import GitHub
from passblame.github.errors import Refused
from passblame.github.model import (
    Annotation,
    CheckState,
    CheckStatus,
    Conclusion,
    Level,
)
from passblame.setup import app
from tests.github_standin.access import app_key_pem

pytestmark = pytest.mark.full("needs the emulate server")
NAME = "kernels/attention"


@pytest.fixture
def url(program, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    bot = {"app_id": 7, "slug": "passblame", "name": "passblame", "private_key": app_key_pem()}
    bot["permissions"] = app.permissions(EngineName.ACTIONS)
    bot["installations"] = [{"installation_id": 100, "account": "kernels"}]
    github = {
        "users": [{"login": "kernels"}],
        "repos": [{"owner": "kernels", "name": "attention", "auto_init": True}],
        "apps": [bot],
    }
    seed = tmp_path / "seed.json"
    seed.write_text(json.dumps({"tokens": {"owner": {"login": "kernels"}}, "github": github}))
    url = f"http://127.0.0.1:{port}"
    command = [program("emulate"), "start", "--service=github", "--host=127.0.0.1"]
    command += [f"--port={port}", f"--base-url={url}", f"--seed={seed}"]
    with subprocess.Popen(command, cwd=tmp_path) as server:
        try:
            for _ in range(300):
                assert server.poll() is None
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            yield url
        finally:
            server.kill()


def as_owner(url, verb, path, **body):
    headers = {"Authorization": "token owner"}
    reply = requests.request(verb, f"{url}/repos/{NAME}{path}", headers=headers, json=body or None)
    assert reply.ok, reply.text
    return reply.json()


def test_an_app_reads_a_pull_request_comments_and_checks(url):
    base = as_owner(url, "GET", "/git/ref/heads/main")["object"]["sha"]
    as_owner(url, "POST", "/git/refs", ref="refs/heads/change", sha=base)
    content = base64.b64encode(b"kernel").decode()
    as_owner(url, "PUT", "/contents/kernel.py", message="Add", content=content, branch="change")
    number = as_owner(url, "POST", "/pulls", title="Change", head="change", base="main")["number"]
    as_owner(url, "POST", f"/issues/{number}/comments", body="<!-- mark --> pasted")
    github = GitHub(url, AppAuth("7", app_key_pem()))
    repo = github.repo(NAME)

    assert [installation.id for installation in github.installations()] == [100]
    (pull,) = repo.open_pulls()
    assert (pull.number, pull.from_fork) == (number, False)
    assert repo.merge_base(pull.base_ref, pull.head_sha) == base
    assert (repo.file("kernel.py"), repo.file("kernel.py", "change")) == (None, b"kernel")

    made = repo.comments.create(number, "<!-- mark --> first")
    repo.comments.edit(made.id, "<!-- mark --> second")
    (ours,) = repo.comments.ours(number, "<!-- mark -->")
    assert (ours.author, ours.body) == ("passblame[bot]", "<!-- mark --> second")

    running = CheckState(CheckStatus.IN_PROGRESS, "Running", "0 of 1 cells")
    check = repo.checks.create(pull.head_sha, "passblame", "run-1", running)
    note = Annotation("kernel.py", 1, Level.FAILURE, "Wrong values", "128 of 128 differ")
    done = CheckState(CheckStatus.COMPLETED, "1 miscompile", "...", Conclusion.FAILURE, (note,))
    # emulate lists annotations in an object where GitHub's description has an array, so an update
    # that must first read them cannot be tried here.
    repo.checks.update(check.id, replace(done, annotations=()))
    assert repo.checks.find(pull.head_sha, "passblame", "run-1").conclusion == "failure"
    again = repo.checks.create(pull.head_sha, "passblame", "run-2", done)
    assert as_owner(url, "GET", f"/check-runs/{again.id}")["output"]["annotations_count"] == 1

    with pytest.raises(Refused, match="401"):
        GitHub(url, AppAuth("8", app_key_pem())).installations()
