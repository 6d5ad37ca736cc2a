"""What base's run has shown, by key. It goes to head's run as one artifact, and never back."""

import contextlib
import gzip
import hashlib
import json
import zlib
from functools import cached_property
from pathlib import Path
from typing import Any

from passblame_runner import __version__
from passblame_runner.artifacts import EVIDENCE_SUFFIX, Artifacts
from passblame_runner.recording.journal import append
from passblame_runner.recording.settings import Settings

KEPT_FILE = "evidence"
MAX_BYTES = 16 << 20  # of one run, unpacked: some 100,000 launches. The rest is not reused.


class Evidence:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.evidence
        self._kept = Path(settings.journals, KEPT_FILE)
        self.is_kept, self.is_given = settings.keep_evidence, settings.evidence is not None
        self.in_use = self.is_kept or self.is_given

    @staticmethod
    def key(*parts: object) -> str:
        return hashlib.sha256(repr((__version__, parts)).encode(errors="replace")).hexdigest()[:32]

    def keep(self, key: str, shown: object) -> None:
        if self.is_kept:
            append(self._kept, json.dumps([key, shown], separators=(",", ":")) + "\n")

    def given(self, key: str | None) -> Any:
        line = self._lines.get(key) if key else None
        return line and json.loads(line)[1]

    @cached_property
    def _lines(self) -> dict[str, bytes]:
        """A file that cannot be read is only so much that must be shown again."""
        lines: dict[str, bytes] = {}
        for path in sorted(Path(self._folder).glob(f"*{EVIDENCE_SUFFIX}")) if self._folder else ():
            with contextlib.suppress(OSError, EOFError, ValueError, IndexError, zlib.error):
                with gzip.open(path) as file:
                    text = file.read(MAX_BYTES + 1)
                lines |= {line.split(b'"')[1].decode(): line for line in text.splitlines()}
        return lines


def forget(settings: Settings) -> None:
    Path(settings.journals, KEPT_FILE).unlink(missing_ok=True)


def store(settings: Settings) -> None:
    with contextlib.suppress(FileNotFoundError):
        with Path(settings.journals, KEPT_FILE).open("rb") as file:
            lines = dict.fromkeys(file.read(MAX_BYTES).split(b"\n")[:-1])
        Artifacts(Path(settings.out)).put(
            gzip.compress(b"\n".join(lines), mtime=0), EVIDENCE_SUFFIX
        )
