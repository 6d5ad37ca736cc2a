"""Capture with real pytest and real processes. test_gpu.py has the real tools."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from passblame_runner.processes.group import run_group
from passblame_runner.traces.capture import CaptureError, capture, injection
from passblame_runner.traces.capture.__main__ import main
from tests.traces.samples import DATA, summary_of, text_of

SLOW = pytest.mark.full("runs pytest three times")
TRACE = {"a/iket_pid_0x1.trace.json": text_of("iket-4.6-base"), "a/iket_pid_0x1.pftrace": b"\n"}
LAUNCHERS = {"iket_pid_0x2.trace.json": b'{"graphLaunches":{},"launches":[]}'}
STATISTICS = {"run-iket.stats.json": (DATA / "run-iket.stats.json").read_bytes()}
SUITE = """
import os, pytest
from passblame_runner.traces.capture.injection import current_pass
PASS = current_pass(os.environ)
def test_kernel():
    {}
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A suite of one test, and an installed `run-iket` that leaves the given files."""

    def make(body="pass", files=TRACE, version="4.8.0", entry=True):
        (tmp_path / "test_suite.py").write_text(SUITE.format(body))
        info = tmp_path / f"nvidia_cutlass_dsl_libs_base-{version}.dist-info"
        info.mkdir()
        (info / "METADATA").write_text(f"Name: nvidia-cutlass-dsl-libs-base\nVersion: {version}\n")
        if entry:
            (info / "entry_points.txt").write_text("[console_scripts]\nrun-iket = tool:entrypoint")
        (packages := tmp_path / "nvidia_cutlass_dsl/dsl_packages").mkdir(parents=True)
        shutil.copy(Path(__file__).with_name("iket_standin.py"), packages / "tool.py")
        (tmp_path / "written/a").mkdir(parents=True)
        for name, content in files.items():
            (tmp_path / "written" / name).write_bytes(content)
        monkeypatch.setenv("STANDIN_VARIABLE", injection.CONFIG_VARIABLES[version < "4.8"])
        monkeypatch.syspath_prepend(tmp_path)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    return make


def refusal(tool="iket", seconds=120):
    with pytest.raises(CaptureError) as caught:
        capture(tool, ["test_suite.py"], Path("out"), seconds)
    return caught.value


def ends(pid):
    for _ in range(500):
        try:
            if Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z":
                return True
        except OSError:
            return True
        time.sleep(0.02)
    return False


@pytest.mark.parametrize("version", ["4.8.0", pytest.param("4.6.0", marks=SLOW)])
def test_a_capture_keeps_the_traces_and_children_get_every_variable(version, project, monkeypatch):
    names = (*injection.CONFIG_VARIABLES, injection.TVM_VARIABLE)
    note = f"print(PASS, *(bool(os.getenv(n)) for n in {names}), file=open('seen', 'a'))"
    project(note, TRACE | LAUNCHERS | STATISTICS, version)
    monkeypatch.setenv(injection.TVM_VARIABLE, "1")
    captured = capture("iket", ["test_suite.py"], Path("out"), 120)
    assert Path("seen").read_text().splitlines() == [
        "None False False False",
        "tracker True True True",
        "iket True True True",
    ]
    assert captured.files == (Path("out/iket-1.trace.json.gz"),)
    assert captured.perfetto == (Path("out/iket-1.pftrace"),)
    assert captured.summary == summary_of("out")
    assert captured.summary.kernels[0].ranges[0].name == "compute"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("assert PASS", "test_suite.py::test_kernel failed untraced"),
        ("assert PASS != 'iket'", "test_kernel failed in IKET's pass 2 (iket)"),
        *(
            pytest.param(*case, marks=SLOW)
            for case in [
                ("assert PASS != 'tracker'", "test_kernel failed in IKET's pass 1 (tracker)"),
                ("pytest.skip()", "no test ran"),
                ("PASS and pytest.skip()", "1 passed untraced, but only 0 in IKET's pass 1"),
                ("PASS == 'iket' and os._exit(0)", "pass 2 (iket): their process died"),
                ("(", "did not finish untraced: pytest ended with exit status 2"),
            ]
        ),
    ],
)
def test_the_tests_must_pass_in_every_run(body, message, project):
    project(body)
    error = refusal()
    assert message in str(error)
    assert "test_suite.py" in error.log


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (STATISTICS, "statistics, but no trace"),
        pytest.param({}, "wrote no trace", marks=SLOW),
        pytest.param(LAUNCHERS, "trace is empty", marks=SLOW),
        pytest.param({"x.trace.json": b'{"launches":['}, "x.trace.json: it is cut off", marks=SLOW),
    ],
)
def test_no_trace_is_an_error_with_the_tools_last_lines(files, message, project):
    project(files=files)
    error = refusal()
    assert message in str(error)
    assert error.log.endswith("[run-iket] done")


@pytest.mark.parametrize(
    ("installed", "message"),
    [
        ({"version": "4.5.2"}, "4.6 or newer, not 4.5.2"),
        ({"version": "4.10.0", "entry": False}, "the CUTLASS DSL 4.10.0 has none"),
    ],
)
def test_the_tool_is_checked_before_anything_runs(installed, message, project):
    project("open('ran', 'w')", **installed)
    assert message in str(refusal())
    assert not Path("ran").exists()


def test_an_old_triton_is_refused(project):
    project()
    Path("triton-3.4.0.dist-info").mkdir()
    Path("triton-3.4.0.dist-info/METADATA").write_text("Name: triton\nVersion: 3.4.0\n")
    assert "triton 3.5 or newer, not 3.4.0" in str(refusal("proton"))


@pytest.mark.full("imports torch and Triton")
@pytest.mark.parametrize("tool", ["proton", "torch"])
def test_a_profiler_with_no_gpu_says_so(tool, project, monkeypatch):
    project()
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "the profiler failed" in str(refusal(tool))


@pytest.mark.parametrize("variable", injection.VARIABLES)
@pytest.mark.parametrize("tool", ["iket", "proton", "torch"])
def test_nested_injection_is_refused(variable, tool, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv(variable, "x")
    assert main([tool, "--out", str(tmp_path), "--", "-k", "x"]) == 2
    assert f"{variable} is set" in capsys.readouterr().err


def test_the_new_variable_wins_and_an_empty_one_falls_back():
    new, old = injection.CONFIG_VARIABLES
    assert injection.config_path({new: "new", old: "old"}) == "new"
    assert injection.config_path({new: "", old: "old"}) == "old"


def test_a_used_folder_is_refused_and_left_alone(project):
    project()
    Path("out").mkdir()
    Path("out/notes").write_text("mine")
    assert "not empty" in str(refusal())
    assert Path("out/notes").read_text() == "mine"


def test_the_time_limit_is_named(project):
    project()
    assert "time limit of 0.01 s in the untraced run" in str(refusal(seconds=0.01))


def stubborn(pid_file):
    script = f"trap '' TERM; echo started; sleep 600 & echo $! >{pid_file}.new; "
    return ["sh", "-c", script + f"mv {pid_file}.new {pid_file}; wait"]


def test_the_whole_group_ends_with_the_time_limit(tmp_path):
    pid_file = tmp_path / "pid"
    ended = run_group(stubborn(pid_file), os.environ, pid_file.exists)
    assert (ended.code, ended.tail) == (None, "started")
    assert ends(int(pid_file.read_text()))


def test_the_whole_group_ends_when_its_caller_is_killed(tmp_path):
    pid_file = tmp_path / "pid"
    caller = f"""
import os, signal
from passblame_runner.processes.group import run_group
die = lambda: os.path.exists({str(pid_file)!r}) and os.kill(os.getpid(), signal.SIGKILL)
run_group({stubborn(pid_file)!r}, os.environ, die)
"""
    assert subprocess.run([sys.executable, "-c", caller]).returncode == -signal.SIGKILL
    assert ends(int(pid_file.read_text()))
