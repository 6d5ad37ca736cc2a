"""A worker's records, written so that its death loses nothing but the test that it was in.

Each process has a file of its own. A line is a record, or a note that begins with a word.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from passblame_runner.records import Launch, Outcome, Test, to_line

FINISHED = "finished"  # the file that says that pytest reached the end of its session
# What a worker may tell the supervisor, once each.
IMPORTED, USED, LIMIT = "imported", "used", "limit"
SELECTED = "selected"  # how many tests there are to run
HOLD = "hold"  # from here on, a test that fails waits for a rerun


class Journal:
    def __init__(self, folder: Path | None) -> None:
        self._path = folder / f"{os.getpid()}.journal" if folder else Path(os.devnull)
        self._noted: set[tuple[str | None, ...]] = set()

    def note(self, *words: str | None) -> None:
        if words not in self._noted:
            self._noted.add(words)
            self._write(f"note {json.dumps(words)}\n")

    def begin(self, test: str) -> None:
        self._write(f"begin {json.dumps(test)}\n")

    def end(self, records: Iterable[Launch | Test] = ()) -> None:
        self._write("".join(map(to_line, records)) + "end\n")

    def _write(self, text: str) -> None:
        # Not through `open`, which tests mock.
        file = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
        try:
            rest = text.encode()
            while rest:
                rest = rest[os.write(file, rest) :]
        finally:
            os.close(file)


@dataclass
class Tally:
    tests: dict[str, None] = field(default_factory=dict)
    launches: int = 0
    notes: dict[tuple[str, ...], None] = field(default_factory=dict)
    held: dict[str, list[str]] = field(default_factory=dict)  # records not yet written, by test
    to_hold: set[str] = field(default_factory=set)  # of the unfinished tests

    def write(self, results: TextIO, lines: list[str]) -> None:
        results.writelines(lines)
        self.launches += sum(line.startswith('{"type":"launch"') for line in lines)


def drain(folder: Path, results: TextIO, tally: Tally) -> list[str]:
    """Move the journals into the results, and return the tests that began and never ended."""
    unfinished = []
    for path in sorted(folder.glob("*.journal")):
        current, hold = None, False
        lines: list[str] = []
        with path.open(encoding="utf-8") as file:
            for line in file:
                if line.startswith("begin ") and line.endswith("\n"):
                    current = json.loads(line.removeprefix("begin "))
                elif line.startswith("note ") and line.endswith("\n"):
                    note = tuple(json.loads(line.removeprefix("note ")))
                    tally.notes[note], hold = None, hold or note == (HOLD,)
                elif line == "end\n":
                    # Every xdist worker collects every file, and so does a restarted worker.
                    if lines and current is not None and current not in tally.tests:
                        if hold and json.loads(lines[-1])["outcome"] == Outcome.FAILED:
                            tally.held[current] = lines
                        else:
                            tally.write(results, lines)
                        tally.tests[current] = None
                    current, lines = None, []
                else:
                    lines.append(line)
        if current is not None:
            unfinished.append(current)
            if hold:
                tally.to_hold.add(current)
        path.unlink()
    return unfinished
