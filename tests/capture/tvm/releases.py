"""Runs the real runner with a release of TVM ahead of the environment's own packages."""

import os
import sys
from unittest import mock

from passblame.environments.overlay import overlay
from passblame_runner.tvm_releases import FFI_RELEASES
from tests.harness import run_suite

USUAL = "0.25.0.post1"  # the only one for unmarked tests: it has the most known bugs
RELEASES = [USUAL, "0.26.0", "0.27.0.post1"]
# tvm-ffi imports torch if it can, which takes most of each process's time.
NO_TORCH = {"torch.py": "raise ImportError('hidden from this suite')\n"}


def packages(release=USUAL):
    pins = [f"apache-tvm=={release}", f"apache-tvm-ffi=={FFI_RELEASES[release[:4]][1]}"]
    return overlay(pins, sys.executable)


def run_with_tvm(folder, *pytest_args, release=USUAL, torch=False):
    if not torch:
        (folder / "torch.py").write_text(NO_TORCH["torch.py"])
    path = os.pathsep.join(map(str, packages(release)))
    with mock.patch.dict(os.environ, PYTHONPATH=path):
        return run_suite(folder, *pytest_args)
