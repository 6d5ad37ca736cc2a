"""Keeps evidence beside the results, by content and within limits."""

import hashlib
import os
from dataclasses import dataclass
from pathlib import Path

from passblame_runner.records import ARTIFACTS_FOLDER

MAX_FILE_BYTES = 8 << 20
MAX_TOTAL_BYTES = 64 << 20
MAX_FILES = 500
MESSAGE_CHARACTERS = 400
TEXT_CHARACTERS = 6000
EVIDENCE_SUFFIX = ".evidence"  # of the artifact with what base has shown, for head to reuse

# Files that a job leaves in a side's `--save` folder beforehand, when that part is not needed.
NO_ARGUMENTS, NO_MODULES = "no-arguments", "no-modules"


@dataclass(frozen=True)
class Artifacts:
    out: Path

    def put(self, content: bytes, suffix: str) -> str | None:
        """The stored file's name, or None when it would pass a limit."""
        folder = self.out / ARTIFACTS_FOLDER
        folder.mkdir(parents=True, exist_ok=True)
        name = hashlib.sha256(content).hexdigest() + suffix
        if (folder / name).exists():
            return name
        sizes = [entry.stat().st_size for entry in os.scandir(folder)]
        room = min(MAX_FILE_BYTES, MAX_TOTAL_BYTES - sum(sizes))
        if len(content) > room or len(sizes) >= MAX_FILES:
            return None
        partial = self.out / f".{name}.{os.getpid()}"
        partial.write_bytes(content)
        partial.replace(folder / name)
        return name


def head(text: str, limit: int = TEXT_CHARACTERS) -> str:
    if len(text) <= limit:
        return text
    kept = text[:limit].rsplit("\n", 1)[0]
    more = text.count("\n", len(kept))
    return f"{kept}\n[{more} more lines]"


def tail(text: str, limit: int = TEXT_CHARACTERS) -> str:
    return text if len(text) <= limit else "[...]\n" + text[-limit:].split("\n", 1)[-1]


def one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= MESSAGE_CHARACTERS else line[:MESSAGE_CHARACTERS] + "..."
