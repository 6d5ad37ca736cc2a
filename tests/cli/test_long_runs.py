"""What spares a user's time in a terminal: selection, the progress bar, and stopping early."""

import json
import os
import pty
import select
import signal
import subprocess
import sys
import time

import pytest

from tests.cli.test_terminal import _plain_surroundings, report  # noqa: F401
from tests.environments.projects import commit, write

COPY = """import torch, triton, triton.language as tl
from helpers import limit

@triton.jit
def copy_kernel(x, out, n):
    at = tl.arange(0, 128)
    tl.store(out + at, tl.load(x + at, at < limit(n)), at < n)

def copy():
    x = torch.randn(64, device="cuda")
    copy_kernel[(1,)](x, torch.empty_like(x), 64)
"""
HELPERS = "import triton\n\n@triton.jit\ndef limit(n):\n    return n\n"
USES_COPY = "from ops import copy\n\ndef test_copy():\n    copy()\n"
PROJECT = {
    ".gitignore": "__pycache__",
    "ops.py": COPY,
    "helpers.py": HELPERS,
    "sizes.py": "def size():\n    return 1\n",
    "conftest.py": "import pytest, sizes\n@pytest.fixture(scope='session')\n"
    "def size():\n    return sizes.size()\n",
    "test_a.py": USES_COPY + "def test_size(size):\n    assert size\n",
    "test_b.py": USES_COPY,  # its kernel was compiled for another file
    "test_c.py": "import ops\n\ndef test_size(size):\n    assert size == 1\n",
    "test_d.py": "import subprocess\n\ndef test_program():\n    subprocess.run(['true'])\n",
}
OVER_READ = {"helpers.py": HELPERS.replace("return n", "return n + 1")}


def test_selection_runs_those_who_use_the_edit_or_may(tmp_path):
    commit(tmp_path / "p", PROJECT)
    found = report(write(tmp_path / "p", OVER_READ), "triage", "--select")
    (finding,) = found["findings"]
    assert finding["tests"] == ["test_a.py::test_copy", "test_b.py::test_copy"]
    assert (found["verdict"], found["tests"]["passed"], found["tests_left_out"]) == (
        "regressed",
        4,
        1,
    )


@pytest.mark.full("imports torch's compiler")
def test_only_a_compiled_call_hides_what_a_test_uses(tmp_path):
    calls = "import torch._dynamo\n\ndef test_it():\n    {}(lambda x: x + 1)(torch.ones(1).cuda())"
    more = {"test_e.py": calls.format("torch.compiler.disable")}
    more["test_f.py"] = calls.format("torch.compile(backend='eager')")
    commit(tmp_path / "p", PROJECT | more)
    found = report(write(tmp_path / "p", OVER_READ), "triage", "--select")
    assert (found["tests"]["passed"], found["tests_left_out"]) == (5, 2)


@pytest.mark.full("imports torch's compiler")
@pytest.mark.parametrize(("call", "left_out"), [("", 2), ("(torch.ones(1).cuda())", 0)])
def test_compiling_in_an_import_selects_everything(tmp_path, call, left_out):
    code = f"import torch\nmade = torch.compile(lambda x: x + 1, backend='eager'){call}\n"
    commit(tmp_path / "p", PROJECT | {"test_e.py": code + "def test_it():\n    pass\n"})
    found = report(write(tmp_path / "p", OVER_READ), "triage", "--select")
    assert found["tests_left_out"] == left_out


@pytest.mark.full("runs a suite twice")
def test_a_program_of_the_whole_session_selects_everything(tmp_path):
    conftest = PROJECT["conftest.py"].replace("return", "import os; os.system('true'); return")
    commit(tmp_path / "p", PROJECT | {"conftest.py": conftest})
    assert report(write(tmp_path / "p", OVER_READ), "triage", "--select")["tests_left_out"] == 0


@pytest.mark.full("runs a suite four times")
def test_what_a_session_shares_selects_everything(tmp_path):
    commit(tmp_path / "p", PROJECT)
    edit = {"sizes.py": "def size():\n    return 2\n"}
    found = report(write(tmp_path / "p", edit), "triage", "--select")
    assert [each["tests"] for each in found["findings"]] == [["test_c.py::test_size"]]
    assert (found["tests_left_out"], found["launches"]["reused"]) == (0, 2)


HANGS = """import glob, json, os, time
from ops import copy

def test_passes():
    pass

def test_hangs():
    copy()
    journals = json.loads(os.environ["PASSBLAME_WORKER"])["journals"] + "/*.journal"
    while not any("found {" in open(path).read() for path in glob.glob(journals)):
        time.sleep(0.05)
    open("checked", "w").close()
    time.sleep(600)
"""


def test_a_stopped_run_shows_its_progress_and_reports_what_it_has(tmp_path):
    write(tmp_path, {"ops.py": COPY, "test_it.py": HANGS} | OVER_READ)
    screen, terminal = pty.openpty()
    command = [sys.executable, "-m", "passblame", "run", "--format", "json"]
    variables = os.environ | {"TERM": "xterm", "COLUMNS": "100"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=variables) as run:
        shown, deadline = b"", time.monotonic() + 120
        try:
            while not (b"1 finding" in shown and (tmp_path / "checked").exists()):
                shown += os.read(screen, 4096)
                assert time.monotonic() < deadline, shown
        finally:
            run.send_signal(signal.SIGTERM)
        while run.poll() is None:  # a terminal that nobody reads would hold it up
            if select.select([screen], [], [], 0.1)[0]:
                os.read(screen, 4096)
        found = json.load(run.stdout)
    os.close(screen), os.close(terminal)
    assert all(words in shown for words in (b"1/2 tests", b"collected 2 items")), shown[-900:]
    assert (run.returncode, found["verdict"]) == (1, "regressed")
    assert [each["tests"] for each in found["findings"]] == [["test_it.py::test_hangs"]]
    assert (found["tests"]["passed"], found["tests"]["not_judged"]) == (1, 1)
