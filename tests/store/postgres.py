"""A real PostgreSQL server on loopback, and a fixture for each kind of database."""

import os
import secrets
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

NOBODY = 65534
BOTH = ["sqlite", pytest.param("postgresql", marks=pytest.mark.full("starts PostgreSQL"))]


def _program(name):
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)
    tools = Path(__file__).resolve().parents[2] / ".tools" / "bin"
    found = shutil.which(name, path=os.pathsep.join(map(str, [*debian, os.environ["PATH"], tools])))
    return found or pytest.skip("there is no PostgreSQL: run scripts/install-tools")


@pytest.fixture(scope="session")
def postgres():
    """Gives a function that makes an empty database and returns its URL."""
    psycopg = pytest.importorskip("psycopg")
    initdb, postgres = _program("initdb"), _program("postgres")
    # It refuses to run as root, and pytest's own folders are closed to other users.
    user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    base = f"postgresql://passblame@127.0.0.1:{port}"
    with tempfile.TemporaryDirectory(prefix="passblame-postgres-") as folder:
        if user:
            os.chown(folder, NOBODY, NOBODY)
        options = {"cwd": folder, "stdout": subprocess.DEVNULL, **user}
        setup = ["--no-sync", "--auth=trust", "--username=passblame", "--no-locale", "-EUTF8"]
        subprocess.run([initdb, *setup, "data"], check=True, **options)
        command = [postgres, "-Ddata", "-F", "-h127.0.0.1", f"-p{port}", "-k", ""]
        command += ["-clog_min_messages=fatal"]
        server = subprocess.Popen(command, **options)

        def create():
            name, deadline = f"test_{secrets.token_hex(4)}", time.monotonic() + 60
            while True:
                try:
                    with psycopg.connect(f"{base}/postgres", autocommit=True) as connection:
                        connection.execute(f"CREATE DATABASE {name}")
                    return f"{base}/{name}"
                except psycopg.OperationalError:
                    assert server.poll() is None and time.monotonic() < deadline
                    time.sleep(0.1)

        try:
            yield create
        finally:
            server.send_signal(signal.SIGINT)
            server.wait()


@pytest.fixture(params=BOTH)
def database_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/passblame.db"
    return request.getfixturevalue("postgres")()
