"""Find a Python, and learn what it has installed without importing any of it."""

import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from passblame.environments import SetupError, describe

OLDEST_PYTHON = (3, 10)


@dataclass(frozen=True)
class Installed:
    version: str
    info: str  # its `.dist-info` or `.egg-info`


@dataclass(frozen=True)
class Interpreter:
    executable: str
    version: str
    abi: str  # such as `cpython-311-x86_64-linux-gnu`
    prefixes: tuple[str, ...]
    path: tuple[str, ...]
    markers: dict[str, str]

    def installed(self) -> dict[str, Installed]:
        return installed_in(self.path)


def installed_in(folders: Iterable[str | Path]) -> dict[str, Installed]:
    """Distributions by canonical name, from folder names alone. The first on the path wins."""
    found: dict[str, Installed] = {}
    for folder in folders:
        try:
            entries = sorted(os.listdir(folder))
        except OSError:
            continue
        for entry in entries:
            if entry.endswith((".dist-info", ".egg-info")):
                name, _, rest = entry.rpartition(".")[0].partition("-")
                info = os.path.join(folder, entry)
                version = rest.partition("-")[0] or _egg_version(info)
                found.setdefault(canonicalize_name(name), Installed(version, info))
    return found


def _egg_version(info: str) -> str:
    try:
        text = Path(info, "PKG-INFO").read_text(errors="replace")
    except OSError:
        return "0"
    return match[1] if (match := re.search(r"^Version: *(\S+)", text, re.M)) else "0"


def active_python() -> str:
    """The activated environment's Python, else passblame's own."""
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        if prefix := os.environ.get(variable):
            python = os.path.join(prefix, "bin", "python")
            if os.path.exists(python):
                return python
    return sys.executable


def find_python(wanted: str | None, default: str) -> str:
    """The executable for a version such as `3.12`, a command, or a path to one or to its venv."""
    if wanted is None:
        return default
    if re.fullmatch(r"\d+(\.\d+){0,2}", wanted):
        for python in (default, shutil.which("python" + ".".join(wanted.split(".")[:2]))):
            if python and f"{inspect(python).version}.".startswith(f"{wanted}."):
                return python
        raise SetupError(f"Python {wanted} is not on this machine's PATH")
    wanted = os.path.expanduser(wanted)
    found = shutil.which(wanted) or shutil.which(os.path.join(wanted, "bin", "python"))
    if found is None:
        raise SetupError(f"there is no Python at {wanted}")
    return os.path.abspath(found)  # not resolved: a venv's Python is a link to one outside it


def inspect(python: str | Path) -> Interpreter:
    python = os.fspath(python)
    facts: dict[str, Any] = describe.describe() if _is_this_one(python) else _ask(python)
    if tuple(map(int, facts["version"].split(".")[:2])) < OLDEST_PYTHON:
        raise SetupError(f"{python} is Python {facts['version']}; the runner needs 3.10 or newer")
    facts.update(prefixes=tuple(facts["prefixes"]), path=tuple(facts["path"]))
    return Interpreter(**facts)


def _is_this_one(python: str) -> bool:
    beside = os.path.dirname(python) == os.path.dirname(sys.executable)
    return beside and os.path.realpath(python) == os.path.realpath(sys.executable)


def _ask(python: str) -> dict[str, Any]:
    try:
        done = subprocess.run(
            [python, describe.__file__],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=60,
            env={k: v for k, v in os.environ.items() if k != "PYTHONSAFEPATH"},
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SetupError(f"{python} could not be started: {error}") from None
    try:
        return dict(json.loads(done.stdout.splitlines()[-1]))
    except (ValueError, TypeError, IndexError):
        log = done.stderr.decode(errors="replace")[-2000:]
        raise SetupError(f"{python} is not a working Python 3", log or None) from None
