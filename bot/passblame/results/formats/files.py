"""A run's results from a file or a folder, whichever tool wrote them."""

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import IO

from passblame.encoding import NotText, decoded
from passblame.results import limits
from passblame.results.formats import Opened, UnknownFormat, open_text
from passblame.results.formats.model import Detailed, Origin
from passblame.results.formats.namesakes import told_apart
from passblame.results.formats.source import HEAD_BYTES, content, start_of
from passblame.results.formats.table import Table
from passblame.results.jsonl import read_results
from passblame.results.model import Results, ResultsError, Section
from passblame_runner import __version__
from passblame_runner.collector import collector_paused
from passblame_runner.records import RESULTS_FILE, End, Environment, Launch, Measurement, Test

MAX_FILES = 10_000
_RESULTS_NAME = re.compile(r"(.*)\.(?:jsonl?|ndjson|xml|csv|tsv)(?:\.gz)?", re.IGNORECASE)


def read_run(path: Path, side: str) -> Results:
    """Our own results as they are, or another tool's as one section named `side`."""
    if path.is_dir():
        own = [each for each in (RESULTS_FILE, f"{RESULTS_FILE}.gz") if (path / each).is_file()]
        if not own or not _is_ours(path / own[0]):
            return Results((import_files(files_in(path), side, path),))
        path = path / own[0]
    elif path.exists() and not path.is_file():  # a pipe can be read only once
        with path.open("rb") as stream, tempfile.NamedTemporaryFile() as copy:
            copy.write(stream.read(limits.MAX_RESULTS_BYTES + 1))
            copy.flush()
            return read_run(Path(copy.name), side)
    return read_results(path) if _is_ours(path) else Results((import_files({"": path}, side),))


def read_log(path: Path) -> Sequence[tuple[datetime | None, Measurement]]:
    """Every row of a file that holds several runs of another tool's. Empty for any other file."""
    if not path.is_file() or _is_ours(path):
        return ()
    try:
        with path.open("rb") as stream:
            rows = _Run().open(stream).rows
            return [each for row in rows if isinstance(row, Origin) for each in row.log]
    except ResultsError as error:
        raise ResultsError(f"{path}: {error}") from None


def without_rows(path: Path) -> bytes:
    """What a tool that adds to this file needs of it: a table's header, or an empty list."""
    with path.open("rb") as stream:
        text = decoded(stream.read(HEAD_BYTES), "replace")
    first = text[start_of(text) :][:1]
    if path.suffix == ".gz" or first in ("", "{", "<"):
        return b""
    if first == "[":
        return b"[]\n"
    try:
        return "".join(text.splitlines(keepends=True)[: Table(text).header_line]).encode()
    except ResultsError:
        return b""


def files_in(folder: Path) -> dict[str, Path]:
    """The files below it that may hold results, by their names in it."""
    found: dict[str, Path] = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if _RESULTS_NAME.fullmatch(name)):
            if path.is_file() and not path.name.startswith("."):
                found[path.relative_to(folder).as_posix()] = path
        if len(found) > MAX_FILES:
            raise ResultsError(f"{folder}: more than {MAX_FILES:,} results files")
    return dict(sorted(found.items()))


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as stream:
            text = decoded(content(stream, HEAD_BYTES, whole=False), "replace")
    except OSError:
        return True  # our own reader says why
    text = text[start_of(text) :]
    try:
        first = json.JSONDecoder().raw_decode(text)[0]
    except (ValueError, RecursionError):
        return re.match(r'\{\s*"type"\s*:', text) is not None
    return type(first) is dict and "type" in first and not {"metric", "nodeid"} & first.keys()


@collector_paused()
def import_files(files: Mapping[str, Path], side: str, folder: Path | None = None) -> Section:
    """One section from all of them. In a `folder`, files of no known format are passed over."""
    run = _Run()
    for name, path in files.items():
        try:
            with path.open("rb") as stream:
                run.add(run.open(stream), name)
        except OSError as error:
            raise ResultsError(f"{path}: {error.strerror or error}") from None
        except ResultsError as error:
            if folder is None or not isinstance(error, UnknownFormat):
                raise ResultsError(f"{path}: {error}") from None
            run.passed_over += [name] if path.stat().st_size else []
    if not run.tools:
        raise ResultsError(f"{folder}: no results of a known format are there")
    return run.section(side)


class _Run:
    def __init__(self) -> None:
        self.tools: set[str] = set()
        self.passed_over: list[str] = []
        self._room = limits.MAX_RESULTS_BYTES
        self._records = 0
        self._tests: list[Test] = []
        self._launches: list[Launch] = []
        self._measurements: list[Measurement] = []
        self._detailed: list[Detailed] = []
        self._origins: list[Origin] = []

    def open(self, stream: IO[bytes]) -> Opened:
        data = content(stream, self._room + 1)
        self._room -= len(data)
        if self._room < 0:
            size = limits.MAX_RESULTS_BYTES // limits.MIB
            raise ResultsError(f"the results are larger than {size} MiB")
        try:
            text = decoded(data, whole=False)  # a killed writer tears its last line
        except NotText as error:
            open_text(decoded(data, "replace"))  # raises for a file that holds no results at all
            raise ResultsError(str(error)) from None
        del data  # it may be large
        return open_text(text)

    def add(self, opened: Opened, name: str) -> None:
        self.tools.add(opened.tool)
        stem = _RESULTS_NAME.sub(r"\1", name) if opened.named_by_file else ""
        for row in opened.rows:
            self._records += 1
            if self._records > limits.MAX_RECORDS:
                raise ResultsError(f"the results hold more than {limits.MAX_RECORDS:,} records")
            if isinstance(row, Measurement):
                if stem:
                    row = replace(row, series=f"{stem} {row.series}", group=f"{stem} {row.group}")
                self._measurements.append(row)
            elif isinstance(row, Detailed):
                self._detailed.append(row)
            elif isinstance(row, Launch):
                self._launches.append(row)
            elif isinstance(row, Test):
                self._tests.append(row)
            else:
                self._origins.append(row)

    def section(self, side: str) -> Section:
        tests, launches = tuple(self._tests), tuple(self._launches)
        rows = (*self._measurements, *told_apart(self._detailed))
        gpus = sorted({row.gpu for row in rows if row.gpu})
        latest = max((each.measured for each in self._origins if each.measured), default=None)
        commits = {each.commit for each in self._origins if each.commit}
        commit = commits.pop() if len(commits) == 1 else ""
        unknown = ", ".join(self.passed_over[:5]) + (", …" if self.passed_over[5:] else "")
        environment = replace(
            imported_environment(side, ", ".join(sorted(self.tools))),
            commit=commit if re.fullmatch("[0-9a-f]{7,64}", commit) else None,
            gpu=", ".join(gpus[:8]) or None,
            measured=latest.isoformat(timespec="seconds") if latest else None,
            notes=(f"Passed over, being of no known format: {unknown}",) if unknown else (),
        )
        damage = next((each.damage for each in self._origins if each.damage), None)
        end = End(len(tests), len(launches), measurements=len(rows))
        return Section(environment, tests, launches, end, damage, measurements=rows)


def imported_environment(side: str, tool: str) -> Environment:
    """Other tools do not say what they ran with."""
    return Environment(side, None, "", "", None, "", "", __version__, tool=tool)
