"""Describes the environment under test without importing any of it."""

import os
import platform
import re
import shutil
import subprocess
import sys

from passblame_runner import __version__
from passblame_runner.compilers.triton import release
from passblame_runner.records import Environment

DIST_INFO = re.compile(r"(.+?)-([^-]+)\.dist-info")


def describe(side: str, commit: str | None, device: str, arch: str) -> Environment:
    version = release.installed()
    gpu, driver = _gpu()
    return Environment(
        side=side,
        commit=commit,
        python=platform.python_version(),
        compiler="triton",
        compiler_version=version,
        device=device,
        arch=arch,
        runner_version=__version__,
        gpu=gpu,
        driver=driver,
        packages=_packages(),
        notes=release.notes(version),
    )


def _packages() -> dict[str, str]:
    """From the folders' names, which is a hundred times quicker than reading their metadata."""
    packages: dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for found in filter(None, map(DIST_INFO.fullmatch, os.listdir(folder))):
            packages.setdefault(re.sub(r"[_.]+", "-", found[1]).lower(), found[2])
    return dict(sorted(packages.items()))


def _gpu() -> tuple[str | None, str | None]:
    if not shutil.which("nvidia-smi"):
        return None, None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    try:
        answer = subprocess.run(query, capture_output=True, text=True, timeout=20, check=True)
        name, driver = answer.stdout.splitlines()[0].rsplit(", ", 1)
    except (OSError, subprocess.SubprocessError, IndexError, ValueError):
        return None, None
    return name, driver
