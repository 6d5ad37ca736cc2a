import os
import socket
import sys
from pathlib import Path

import pytest

from passblame.environments import sandbox
from passblame.environments.process import Shell
from passblame.environments.sandbox import Sandbox
from tests.environments.projects import write

needs_bubblewrap = pytest.mark.full("needs bubblewrap")


def inside(box, script):
    assert sandbox.why_unusable() is None
    return Shell({"PATH": os.defpath}, box.command).run(["sh", "-c", script], Path("/"))


@needs_bubblewrap
def test_only_what_is_given_can_be_read_or_written(tmp_path):
    files = ["shown/open", "shown/key", "shown/data/db", "shown/data/job/own", "elsewhere"]
    write(tmp_path, {name: f"{name}\n" for name in files})
    (tmp_path / "alias").symlink_to(tmp_path / "shown")
    box = Sandbox(
        readable=(tmp_path / "shown", tmp_path / "alias"),
        writable=(tmp_path / "shown/data/job",),
        hidden=(tmp_path / "shown/key", tmp_path / "alias/data"),
    )
    paths = " ".join([*files, "alias/key", "alias/data/db"])
    done = inside(box, f"exec 2>&-; cd {tmp_path}; cat {paths}; touch shown/x shown/data/job/x")
    assert done.tail.split() == ["shown/open", "shown/data/job/own"]
    assert [path.parent.name for path in (tmp_path / "shown").rglob("x")] == ["job"]


@needs_bubblewrap
def test_our_processes_and_ports_are_out_of_reach():
    assert inside(Sandbox(), f"test -e /proc/{os.getpid()}/environ").code == 1
    with socket.create_server(("127.0.0.1", 0)) as server:
        script = f"import socket; socket.create_connection({server.getsockname()!r})"
        pythons = (Path(sys.prefix), Path(sys.base_prefix))
        codes = [
            inside(Sandbox(pythons, network=network), f'{sys.executable} -c "{script}"').code
            for network in (False, True)
        ]
    assert codes == [1, 0]


@pytest.mark.parametrize(
    ("program", "words"),
    [(None, "is not installed"), ("echo No permissions >&2; exit 1", "(No permissions)")],
)
def test_the_probe_says_why(tmp_path, monkeypatch, program, words):
    if program:
        (write(tmp_path, {"bwrap": f"#!/bin/sh\n{program}"}) / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert words in sandbox.why_unusable.__wrapped__()
