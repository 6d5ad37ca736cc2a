"""The stand-in changes torch for a whole process, so its checks run in a process of their own."""

import subprocess
import sys
from pathlib import Path

import pytest

from passblame_runner.gpus import GPUS, KIB, MIB
from passblame_runner.records import Outcome, Verdict
from tests.harness import copy_suite, launches_of, outcome_of, run_suite

CHECKS = Path(__file__).with_name("checks")
ROOT = CHECKS.parents[2]


def check(*arguments):
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *arguments]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_torch_answers_as_beside_one_gpu():
    status, output = check("-p", "tests.standin.installed", *sorted(CHECKS.glob("check_*.py")))
    assert status == 0, output


@pytest.mark.gpu
def test_a_real_gpu_accepts_and_refuses_the_same_calls():
    status, output = check("--noconftest", CHECKS / "check_devices.py")
    assert status == 0, output


def test_a_suite_sees_the_gpu_through_the_whole_runner(tmp_path):
    section = run_suite(copy_suite(CHECKS.with_name("suite.py"), tmp_path))
    launches = launches_of(section, "test_both_directions")
    assert [(each.grid[0], each.verdict) for each in launches] == [(132, Verdict.AGREES)] * 2
    outcomes = {
        "test_both_directions": Outcome.PASSED,
        "test_too_tight": Outcome.NOT_JUDGED,
        "test_wrong": Outcome.FAILED,
        "test_graph": Outcome.NOT_JUDGED,
    }
    assert {name: outcome_of(section, name).outcome for name in outcomes} == outcomes


def test_the_manual_lists_each_gpu():
    manual = (ROOT / "docs/guides/suites.md").read_text().splitlines()
    for arch, gpu in GPUS.items():
        (row,) = (line for line in manual if line.startswith(f"| `{arch}`"))
        sizes = f"{gpu.memory // MIB:,} | {gpu.shared_per_block // KIB}"
        assert row.endswith(f"| {gpu.multiprocessors} | {sizes} |")
