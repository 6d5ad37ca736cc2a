"""Which numbers may be held against each other."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from statistics import median
from typing import NamedTuple

from passblame.results import Section
from passblame.results.units import unit_of
from passblame_runner.records import Better, Measurement


class Series(NamedTuple):
    name: str
    gpu: str  # empty when the tool does not say
    method: str
    unit: str  # a base unit, so that `ms` and `us` are one series

    @property
    def id(self) -> str:
        """Stored and linked to, so this rule must never change."""
        return hashlib.sha256("\0".join(self).encode(errors="replace")).hexdigest()[:16]


# Each series' values in its base unit, oldest first.
History = Mapping[Series, Sequence[float]]


class Reading(NamedTuple):
    value: float | None  # in the base unit; None unless it is finite and above zero
    row: Measurement


def measurements(section: Section) -> tuple[Measurement, ...]:
    """All of a section's numbers: its rows, and the launches that were timed alone."""
    gpu = section.environment.gpu if section.environment else None
    launches = (
        Measurement(
            f"{pair.test} {pair.kernel}#{pair.ordinal}",
            pair.alone_us,
            "us",
            Better.LOWER,
            pair.kernel,
            gpu=gpu,
            method="replay",
        )
        for pair in section.pairs
        if pair.alone_us is not None
    )
    return (*section.measurements, *launches)


def keyed(rows: Iterable[Measurement]) -> Iterator[tuple[Series, Reading]]:
    make = tuple.__new__  # twice as fast as a named tuple's own constructor
    for row in rows:
        base, scale, _, _ = unit_of(row.unit)
        series = make(Series, (row.series, row.gpu or "", row.method, base))
        value = (row.value or 0.0) * scale
        yield series, make(Reading, (value if 0 < value < math.inf else None, row))


def readings(rows: Iterable[Measurement]) -> dict[Series, Reading]:
    """One for each series: the median, where a run has several."""
    found: dict[Series, Reading] = {}
    repeated: dict[Series, list[Reading]] = {}
    for series, reading in keyed(rows):
        first = found.setdefault(series, reading)
        if first is not reading:
            repeated.setdefault(series, [first]).append(reading)
    for series, group in repeated.items():
        if values := [each.value for each in group if each.value]:
            found[series] = Reading(median(values), next(e.row for e in group if e.value))
    return found


def levels(rows: Iterable[Measurement]) -> dict[Series, float]:
    """What to keep of a run. Zero and NaN are left out."""
    return {series: each.value for series, each in readings(rows).items() if each.value}


def history_of(runs: Iterable[Mapping[Series, float]]) -> History:
    """From the `levels` of runs, oldest first."""
    history: dict[Series, list[float]] = {}
    for run in runs:
        for series, value in run.items():
            history.setdefault(series, []).append(value)
    return history
