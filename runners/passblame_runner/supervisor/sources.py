"""Lists what a checkout defines, whole or not at all: what a list lacks reads as deleted."""

import contextlib
import os
import subprocess
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from passblame_runner.records import Source
from passblame_runner.supervisor.definitions import defined_in, may_define

MAX_FILES = 50_000  # of Python
MAX_PARSED_BYTES = 32 << 20
MAX_SECONDS = 60
_INSTALLED = ("site-packages", "dist-packages", "node_modules", "__pycache__")
_BUILT = ("build", "_build", "dist")  # unless they are packages
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


class Scan:
    """Runs beside the tests, so that they do not wait for it."""

    def __init__(self, top: Path) -> None:
        self._sources: list[Source] = []
        self._until = time.monotonic() + MAX_SECONDS
        self._thread = threading.Thread(target=self._scan, args=(top,), daemon=True)
        self._thread.start()

    def result(self, deadline: float) -> list[Source]:
        self._thread.join(max(0, min(deadline, self._until) - time.monotonic()))
        return self._sources

    def _scan(self, top: Path) -> None:
        with contextlib.suppress(Exception):  # it must never fail the run
            self._sources = sources_of(top, self._until)


def sources_of(top: Path, until: float) -> list[Source]:
    sources, room = [], MAX_PARSED_BYTES
    for count, path in enumerate(_python_files(top, "", _ignored(top)), 1):
        with (top / path).open("rb") as file:
            text = file.read(MAX_PARSED_BYTES + 1)
        telling = len(text) > MAX_PARSED_BYTES or may_define(path, text)
        room -= len(text) if telling else 0
        if count > MAX_FILES or room < 0 or time.monotonic() > until:
            return []
        if telling and ((source := defined_in(path, text)).tests or source.kernels):
            sources.append(source)
    return sources


def _python_files(top: Path, folder: str, ignored: set[str]) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(top / folder), key=lambda entry: entry.name)
    except (FileNotFoundError, PermissionError):  # nor could a test be collected from it
        return
    names = {entry.name for entry in entries}
    built = Path(folder).name in _BUILT and "__init__.py" not in names
    if folder and (built or not names.isdisjoint(_MARKS_OF_AN_ENVIRONMENT)):
        return
    for entry in entries:
        path = folder + entry.name
        if entry.name.startswith(".") or entry.name in _INSTALLED or path in ignored:
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _python_files(top, f"{path}/", ignored)
        elif path.endswith(".py") and entry.is_file():
            yield path


def _ignored(top: Path) -> set[str]:
    command = [
        "git",
        "ls-files",
        "-z",
        "--others",
        "--ignored",
        "--exclude-standard",
        "--directory",
    ]
    try:
        listed = subprocess.run(
            command, cwd=top, stdin=subprocess.DEVNULL, capture_output=True, timeout=MAX_SECONDS / 4
        )
    except (OSError, subprocess.SubprocessError):
        return set()
    return {path.rstrip("/") for path in os.fsdecode(listed.stdout).split("\0")}
