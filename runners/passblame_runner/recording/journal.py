"""A worker's records, written so that its death loses no more than the tests that were open.

Each process has a file of its own. A line is a record, or a note that begins with a word.
"""

import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

from passblame_runner.decode import Decoder
from passblame_runner.records import Launch, Test, to_line

FINISHED = "finished"  # the file that says that pytest reached the end of its session
# What a worker may tell the supervisor, once each.
IMPORTED, USED, LIMIT = "imported", "used", "limit"
SELECTED = "selected"  # how many tests this worker has to run
HOLD = "hold"  # from here on, a test that fails waits for a rerun
LOST = "lost"  # the test that cost this worker its GPU
EXITED = "exited"  # why the suite called `pytest.exit`
AGAIN = "again"  # it ran ahead of a check that did not bear that out
TOUCHED = "touched"  # the suite has changed something that a new start would not undo
USES = "uses"  # the fields of a `Use`

Notes = dict[tuple[str, ...], None]


class Task(str, Enum):
    RUN = "run"
    COLLECT = "collect"
    DESELECT = "deselect"


class Journal:
    def __init__(self, folder: Path | None) -> None:
        self._path = folder / f"{os.getpid()}.journal" if folder else Path(os.devnull)
        self._noted: set[tuple[str | None, ...]] = set()
        self._opening = ""

    def note(self, *words: str | None) -> None:
        if words not in self._noted:
            self._noted.add(words)
            self._write(f"note {json.dumps(words)}\n")

    def begin(
        self, test: str, task: Task = Task.RUN, body: str | None = None, values: Sequence[str] = ()
    ) -> None:
        self._opening = f"begin {json.dumps([test, task, body, values])}\n"
        self._write(self._opening)

    def end(self, records: Iterable[Launch | Test] = ()) -> None:
        self._write(_closing(records))

    def put_off(self) -> Callable[[Iterable[Launch | Test]], None]:
        """The test has ended, and its checks have not. Returns its `end`, for between two tests."""
        opening = self._opening
        self._write("later\n")
        return lambda records: self._write(opening + _closing(records))

    def found(self, launch: Launch) -> None:
        """It stands only if the run is stopped before its test has a record."""
        self._write(f"found {to_line(launch)}")

    def _write(self, text: str) -> None:
        append(self._path, text)


def append(path: Path, text: str) -> None:
    """Not through `open`, which tests mock."""
    file = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o644)
    try:
        rest = text.encode()
        while rest:
            rest = rest[os.write(file, rest) :]
    finally:
        os.close(file)


def _closing(records: Iterable[Launch | Test]) -> str:
    return "".join(map(to_line, records)) + "end\n"


@dataclass
class Entry:
    """What became of one test, or of one file, class or folder as it was collected."""

    id: str
    task: Task
    body: str | None
    launches: list[str] = field(default_factory=list)  # as lines of the results
    tests: list[Test] = field(default_factory=list)  # its own, the worst first, then its subtests'
    ended: bool = False  # if not, its process died
    hold: bool = False
    values: tuple[str, ...] = ()
    unchecked: bool = False  # it ended, and its process died before its launches were checked
    found: list[str] = field(default_factory=list)  # if it has no record: its faulty launches


def drain(folder: Path, notes: Notes) -> Iterator[Entry]:
    """Reads the journals, and removes them."""
    for path in sorted(folder.glob("*.journal")):
        with path.open(encoding="utf-8") as file:
            yield from _entries((line for line in file if line.endswith("\n")), notes)
        path.unlink()


def _entries(lines: Iterable[str], notes: Notes) -> Iterator[Entry]:
    entry, hold, as_test = None, False, Decoder().check_for(Test)
    put_off: dict[str, Entry] = {}
    found: dict[str, dict[object, str]] = {}
    for line in lines:
        if line.startswith("begin "):
            test, task, body, values = json.loads(line.removeprefix("begin "))
            entry = Entry(test, Task(task), body, hold=hold, values=tuple(values))
        elif line.startswith("note "):
            note = tuple(json.loads(line.removeprefix("note ")))
            notes[note], hold = None, hold or note == (HOLD,)
            if entry:
                entry.hold = hold
        elif line.startswith("found "):
            launch = json.loads(line := line.removeprefix("found "))
            found.setdefault(launch["test"], {})[launch["kernel"], launch["ordinal"]] = line
        elif entry and line == "end\n":
            entry.ended = True
            found.pop(entry.id, None)
            put_off.pop(entry.id, None)
            yield entry
            entry = None
        elif entry and line == "later\n":
            entry.unchecked, put_off[entry.id] = True, entry
            entry = None
        elif entry and line.startswith('{"type":"test"'):
            entry.tests.append(as_test(json.loads(line)))
        elif entry:
            entry.launches.append(line)
    if entry and entry.id not in put_off:
        put_off[entry.id] = Entry(entry.id, entry.task, entry.body, hold=hold, values=entry.values)
    for entry in put_off.values():
        entry.found = list(found.get(entry.id, {}).values())
        yield entry
