"""Counts what the running workers have written so far, for a terminal to show."""

import json
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from passblame_runner.recording.journal import SELECTED, Task
from passblame_runner.records import Outcome

EVERY_SECONDS = 0.2


class Progress:
    def __init__(self, journals: Path, file: Path) -> None:
        self._journals, self._file, self._due = journals, file, 0.0
        self._read: Counter[Path] = Counter()  # bytes
        self._open: dict[Path, str | None] = {}  # the running test
        self._launches: dict[str, int] = {}  # by the tests that have ended
        self._findings: set[object] = set()
        self._total = 0

    def update(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + EVERY_SECONDS
        for path in self._journals.glob("*.journal"):
            with path.open("rb") as file:
                file.seek(self._read[path])
                for line in (each for each in file if each.endswith(b"\n")):
                    self._read[path] += len(line)
                    self._count(path, line.decode())
        counts = len(self._launches), self._total, sum(self._launches.values()), len(self._findings)
        partial = self._file.with_suffix(".partial")
        partial.write_text(json.dumps(counts))
        partial.replace(self._file)

    def _count(self, path: Path, line: str) -> None:
        word, _, rest = line.rstrip().partition(" ")
        test = self._open.get(path)
        if word == "begin":
            id, task, *_ = json.loads(rest)
            self._open[path] = id if task == Task.RUN else None
            if id in self._launches:  # its records follow, or it runs again
                self._launches[id] = 0
        elif word == "note" and (note := json.loads(rest))[0] == SELECTED:
            self._total = max(self._total, int(note[1]))
        elif word in ("end", "later") and test:
            self._launches.setdefault(test, 0)
        elif word == "found" or word.startswith("{"):
            record = json.loads(rest if word == "found" else line)
            if word != "found" and record["type"] == "launch" and test:
                self._launches[test] = self._launches.get(test, 0) + 1
            self._findings |= set(_causes(record))


def _causes(record: dict[str, Any]) -> Iterator[object]:
    """Roughly as the report will fold them."""
    if record.get("outcome") == Outcome.FAILED:
        yield record["id"].partition("[")[0]
    for problem in record.get("problems", ()):
        yield record["kernel"], problem["kind"], problem["fault"]
