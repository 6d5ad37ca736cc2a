"""The stand-in changes torch for a whole process, so its checks run in a process of their own."""

import subprocess
import sys
from pathlib import Path

CHECKS = Path(__file__).with_name("checks")


def test_torch_answers_as_beside_one_gpu():
    files = sorted(CHECKS.glob("check_*.py"))
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.capture.standin.installed"]
    done = subprocess.run(
        [*command, "-p", "no:cacheprovider", *files],
        cwd=CHECKS.parents[3],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
