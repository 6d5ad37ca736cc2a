"""The earlier runs in a file or a folder, as a history."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from passblame.history import History, Series, history_of, levels, measurements
from passblame.history.change_points import DRIFT_WINDOW
from passblame.results import ResultsError, Section
from passblame.results.formats.files import MAX_FILES, read_log, read_run
from passblame.results.formats.model import moment
from passblame_runner.records import Measurement

_DATE = re.compile(r"(?:19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d")


@dataclass(frozen=True)
class Earlier:
    history: History
    runs: int
    later: int  # runs left out for having been measured after base
    unread: tuple[str, ...]  # why not, for each file


@dataclass(frozen=True)
class _Run:
    path: Path
    measured: datetime | None
    levels: dict[Series, float]


def read_earlier(path: Path, base: Section, head: Section, compared: Sequence[Path]) -> Earlier:
    """Each file or folder in `path` is a run. The `compared` paths, and copies, are left out."""
    try:
        entries = [e for e in path.iterdir() if e.name[0] != "."] if path.is_dir() else [path]
        if len(entries) > MAX_FILES:
            raise ResultsError(f"{path}: more than {MAX_FILES:,} runs")
        own = {each.resolve() for each in compared}
        entries = _in_order([entry for entry in entries if entry.resolve() not in own])
    except OSError as error:
        raise ResultsError(f"{error.filename or path}: {error.strerror or error}") from None
    sides = [_Run(path, _time(side), levels(measurements(side))) for side in (base, head)]
    if log := read_log(path):
        return _from_log(log, *sides)
    wanted = {series: series for series in sides[1].levels}
    runs, unread, later = [], [], 0
    copies = [side for side, given in zip(sides, compared, strict=True) if not _is_in(given, path)]
    for entry in reversed(entries):
        try:
            sections = read_run(entry, "head").sections
        except ResultsError as error:
            unread.append(str(error))
            continue
        for section in reversed(sections):
            found = levels(measurements(section))
            run = (_time(section), found)
            if copy := next((side for side in copies if (side.measured, side.levels) == run), None):
                copies.remove(copy)
            elif run[0] and sides[0].measured and run[0] > sides[0].measured:
                later += 1
            elif kept := {wanted[s]: value for s, value in found.items() if s in wanted}:
                runs.append(_Run(entry, run[0], kept))
    if unread and len(unread) == len(entries):
        raise ResultsError(unread[0])
    runs.reverse()
    if all(run.measured for run in runs):
        runs.sort(key=lambda run: run.measured or datetime.min)
    history = history_of(run.levels for run in runs)
    last = {series: values[-DRIFT_WINDOW:] for series, values in history.items()}
    return Earlier(last, len(runs), later, tuple(reversed(unread)))


def _from_log(
    log: Sequence[tuple[datetime | None, Measurement]], base: _Run, head: _Run
) -> Earlier:
    if all(at for at, _ in log):
        log = sorted(log, key=lambda entry: entry[0] or datetime.min)
    rows = (row for at, row in log if not (at and base.measured and at > base.measured))
    history = {}
    for series, values in history_of(levels([row]) for row in rows).items():
        for side in (head, base):  # the file may hold the compared runs too
            values = values[:-1] if values and values[-1] == side.levels.get(series) else values
        if values and series in head.levels:
            history[series] = values[-DRIFT_WINDOW:]
    return Earlier(history, max(map(len, history.values()), default=0), 0, ())


def _is_in(given: Path, folder: Path) -> bool:
    return given.resolve().parent == folder.resolve()


def _time(section: Section) -> datetime | None:
    return moment(section.environment.measured) if section.environment else None


def _in_order(entries: list[Path]) -> list[Path]:
    """For runs that do not say when they were: by dates or numbers in names, or else by age."""

    def natural(name: str) -> list[str]:
        return [part.zfill(30) if part.isdigit() else part for part in re.split(r"(\d+)", name)]

    dates = {entry: _DATE.search(entry.name) for entry in entries}
    dated = {entry: found.start() for entry, found in dates.items() if found}
    if 2 * len(dated) > len(entries):
        return sorted(entries, key=lambda entry: natural(entry.name[dated.get(entry, 0) :]))
    shapes = [re.sub(r"\d+", "0", entry.name) for entry in entries]
    if 2 * len(set(shapes)) <= len(entries):
        return sorted(entries, key=lambda entry: natural(entry.name))
    return sorted(entries, key=lambda entry: (entry.lstat().st_mtime, natural(entry.name)))
