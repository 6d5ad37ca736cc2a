"""Runs the real runner on a suite, and reads its results as the bot does."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from passblame.environments.overlay import overlay
from passblame.results import read_results

TESTS = Path(__file__).parent
RELEASES = ["3.4.0", "3.5.1", "3.6.0", "3.7.1", "3.8.0", "3.9.0"]


def environment(triton=None):
    folders = overlay([f"triton=={triton}"], sys.executable) if triton else []
    path = [*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(path),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }


def run_suite(folder, *pytest_args, triton=None, options=(), device="cpu", echo=print):
    """The section that the runner writes for the tests in `folder`."""
    out = Path(folder, "out")
    shutil.rmtree(out, ignore_errors=True)
    command = [sys.executable, "-m", "passblame_runner", "--out", out, "--device", device, *options]
    done = subprocess.run(
        [*command, "--", *pytest_args],
        cwd=folder,
        env=environment(triton),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    echo(done.stdout + done.stderr[-6000:])
    return read_results(out / "results.jsonl").side("head")


def copy_suite(source, folder):
    shutil.copy(source, Path(folder, f"test_{Path(source).stem}.py"))
    return folder


def copy_cases(folder, names):
    for name in names:
        shutil.copy(TESTS / "cases" / name / "case.py", Path(folder, case_file(name)))
    return folder


def case_file(name):
    return f"test_{name.replace('-', '_')}.py"


def truth(name):
    return json.loads((TESTS / "cases" / name / "truth.json").read_text())


def launches_of(section, test):
    return [launch for launch in section.launches if test in launch.test]


def problems_of(section, test):
    return [problem for launch in launches_of(section, test) for problem in launch.problems]


def outcome_of(section, test):
    (record,) = [record for record in section.tests if record.id.endswith(test)]
    return record
