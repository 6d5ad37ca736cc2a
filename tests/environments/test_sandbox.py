import functools
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from passblame.environments import sandbox
from passblame.environments.process import Shell
from passblame.environments.sandbox import Sandbox, bubblewrap, kernel, landlock
from passblame.environments.sandbox.model import Reach
from passblame.environments.variables import untrusted_variables
from tests.environments.projects import write
from tests.environments.sandboxes import needs_landlock

PYTHONS = (Path(sys.prefix), Path(sys.base_prefix))


@pytest.fixture(
    params=[
        pytest.param("bubblewrap", marks=pytest.mark.full("needs bubblewrap")),
        pytest.param("landlock", marks=needs_landlock),
        pytest.param("oldest landlock", marks=needs_landlock),
    ]
)
def inside(request, monkeypatch):
    if request.param == "oldest landlock":
        monkeypatch.setattr(kernel, "landlock_abi", lambda: landlock.OLDEST_ABI)
    tool = bubblewrap if request.param == "bubblewrap" else landlock

    def run(reach, script, program="sh"):
        shell = Shell({"PATH": os.defpath}, functools.partial(tool.command_line, reach))
        return shell.run([program, "-c", script], Path("/"))

    return run


def test_only_what_is_given_can_be_read_or_written(inside, tmp_path):
    files = ["shown/open", "shown/key", "shown/data/db", "shown/data/job/own", "elsewhere"]
    write(tmp_path, {name: f"{name}\n" for name in files})
    (tmp_path / "alias").symlink_to(tmp_path / "shown")
    (tmp_path / "shown/link").symlink_to(tmp_path / "shown/key")
    reach = Reach(
        readable=(tmp_path / "shown", tmp_path / "alias"),
        writable=(tmp_path / "shown/data/job",),
        hidden=(tmp_path / "shown/key", tmp_path / "alias/data"),
    )
    paths = " ".join([*files, "alias/key", "alias/data/db", "shown/link", "shown/data/job/hard"])
    script = f"exec 2>&-; cd {tmp_path}; ln shown/key shown/data/job/hard; cat {paths}; "
    done = inside(reach, script + "touch shown/x shown/data/job/x; truncate -s0 shown/open")
    assert done.tail.split() == ["shown/open", "shown/data/job/own"]
    assert [path.parent.name for path in (tmp_path / "shown").rglob("x")] == ["job"]
    assert (tmp_path / "shown/open").read_text()


def test_another_processs_variables_and_files_are_out_of_reach(inside, tmp_path):
    """As those of another job's `git fetch` must be, which hold a token."""
    write(tmp_path, {"file": "canary"})
    with (
        (tmp_path / "file").open() as file,
        subprocess.Popen(["/bin/sleep", "60"], env={"A": "canary"}, stdin=file) as other,
    ):
        script = f"cd /proc/{other.pid} && cat environ fd/0 root{tmp_path}/file"
        try:
            assert subprocess.check_output(["sh", "-c", script]).count(b"canary") == 3
            assert "canary" not in inside(Reach(), script).tail
        finally:
            other.kill()


def test_the_kernels_settings_cannot_be_written_even_under_root(inside):
    script = "test -w /proc/sys/kernel/core_pattern || echo refused >/dev/stdout"
    assert inside(Reach(), script).tail == "refused"


@pytest.mark.parametrize(("network", "reached"), [(False, []), (True, ["port"])])
def test_only_an_install_has_ports_and_nothing_has_our_sockets(
    inside, network, reached, tmp_path_factory
):
    path = str(tmp_path_factory.mktemp("s") / "s")
    with (
        socket.create_server(("127.0.0.1", 0)) as port,
        socket.create_server(path, family=socket.AF_UNIX),
    ):
        os.chmod(path, 0o777)
        script = f"""
import contextlib, socket
with contextlib.suppress(OSError):
    socket.create_connection({port.getsockname()!r})
    print("port")
with contextlib.suppress(OSError):
    socket.socket(socket.AF_UNIX).connect({path!r})
    print("socket")
"""
        done = inside(Reach(PYTHONS, network=network), script, sys.executable)
    assert (done.code, done.tail.split()) == (0, reached)


def test_a_command_has_a_temporary_folder_and_a_pool_of_processes(inside):
    script = """
import multiprocessing, tempfile
with multiprocessing.get_context("fork").Pool(1) as pool:
    print(pool.map(abs, [-1]), tempfile.mkstemp()[1])
"""
    mapped, file = inside(Reach(PYTHONS), script, sys.executable).tail.split()
    assert mapped == "[1]" and not os.path.exists(file)


def daemon(folder):
    """Holds a lock for as long as it lives."""
    start = f"cd {folder}; setsid flock lock sh -c 'touch up; sleep 60' >/dev/null 2>&1 &"
    return f"{start} until test -e {folder}/up; do sleep 0.01; done"


def test_nothing_outlives_its_command(inside, tmp_path):
    assert inside(Reach(writable=(tmp_path,)), f"{daemon(tmp_path)}; exit 3").code == 3
    assert subprocess.run(["flock", "-w", "5", tmp_path / "lock", "true"]).returncode == 0


@needs_landlock
def test_nothing_outlives_a_launcher_that_is_killed(tmp_path):
    job = f"""
import os, pathlib, shutil, threading, time
from passblame.environments.sandbox import Sandbox, launcher
from passblame.environments.sandbox.model import Reach

folder = pathlib.Path({str(tmp_path)!r})
def kill():
    while not (folder / "up").exists():
        time.sleep(0.01)
    os.kill(min(launcher._children()), 9)
threading.Thread(target=kill, daemon=True).start()
shell = Sandbox.LANDLOCK.shell({{"PATH": os.defpath}}, Reach(writable=(folder,)))
done = shell.run(["sh", "-c", "echo $TMPDIR; " + {daemon(tmp_path)!r} + "; sleep 60"], folder)
os.rmdir(done.tail)
assert done.code == -9
"""
    subprocess.run([sys.executable, "-c", job], check=True, timeout=30)
    assert subprocess.run(["flock", "-n", tmp_path / "lock", "true"]).returncode == 0


def test_a_checkout_cannot_lend_a_library_to_the_program_that_confines_it(tmp_path):
    given = untrusted_variables({"LD_LIBRARY_PATH": "/cuda:", "PATH": ".:/bin"}, tmp_path, True)
    assert (given["LD_LIBRARY_PATH"], given["PATH"]) == ("/cuda", "/bin")


@pytest.mark.parametrize(
    ("program", "words"),
    [(None, "no `bwrap` on the PATH"), ("echo No permissions >&2; exit 1", "(No permissions)")],
)
def test_the_probe_says_why(tmp_path, monkeypatch, program, words):
    if program:
        (write(tmp_path, {"bwrap": f"#!/bin/sh\n{program}"}) / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert words in sandbox.why_unusable.__wrapped__(Sandbox.BUBBLEWRAP)
