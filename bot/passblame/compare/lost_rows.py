"""Rows of a benchmark that base has a value for, and of which head shows nothing."""

import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from passblame.compare.identity import finding_id
from passblame.compare.model import Basis, Finding
from passblame.compare.shifts import Loss
from passblame.history.series import Series, keyed
from passblame_runner.records import Better, Kind, Measurement, Problem

_FIGURES = re.compile(r"0x[0-9a-f]+|\d+")


class LostRow(NamedTuple):
    group: str
    how: Loss
    why: str
    basis: Basis = Basis.LOST


def dead(row: Measurement, basis: Basis = Basis.LOST) -> LostRow:
    """From head's row, which has no value above zero."""
    if row.failed or row.note:
        how, why = Loss.FAILED if row.failed else Loss.SKIPPED, row.note or ""
    elif row.value is None:
        how, why = Loss.NO_VALUE, "the value is NaN, infinite or empty"
    else:
        how, why = Loss.ZERO, f"the value is {row.value:g} {row.unit}".rstrip()
    return LostRow(row.group or row.series, how, why, basis)


def gone(row: Measurement, why: str | None = None) -> LostRow:
    """From base's row."""
    why = why or "head's results have no row of this name"
    return LostRow(row.group or row.series, Loss.GONE, why)


def is_none_left(row: Measurement) -> bool:
    """Whether it is a count of something unwanted, such as spilled bytes, and truly may be 0."""
    return row.exact and row.value == 0 and row.better is Better.LOWER


def lost_at_times(
    base: Collection[Measurement], head: Collection[Measurement], broke: str | None
) -> dict[Series, LostRow]:
    """Of series that were measured several times, where a median would hide the times it failed.

    One that base lacks at times too is lost only if head never has it. `broke` is why head's
    command gave no rows at all.
    """
    before, after = _Turns(base), _Turns(head)
    lost = {}
    for series, (row, rounds) in before.alive.items():
        shown = after.alive[series][1] if series in after.alive else set()
        if shown and (series in before.dead or rounds != before.rounds):
            continue
        if series in after.dead:
            lost[series] = dead(after.dead[series])
        elif rounds - shown:
            at_times = "head's results lack it in some rounds" if shown else None
            lost[series] = gone(row, broke or at_times)
    return lost


class _Turns:
    def __init__(self, rows: Iterable[Measurement]) -> None:
        self.alive: dict[Series, tuple[Measurement, set[int]]] = {}
        self.dead: dict[Series, Measurement] = {}
        self.rounds: set[int] = set()
        for series, (value, row) in keyed(rows):
            self.rounds.add(row.round)
            if value or is_none_left(row):
                self.alive.setdefault(series, (row, set()))[1].add(row.round)
            else:
                self.dead.setdefault(series, row)


def findings_of(
    lost: Iterable[tuple[str, LostRow]],
    blocking: Collection[Kind] | None,
) -> Iterator[Finding]:
    """From the rows with their names: one for each benchmark and reason."""
    kind = Kind.LOST_COVERAGE
    causes: dict[LostRow, dict[str, str]] = {}
    for name, row in lost:
        causes.setdefault(row._replace(why=_FIGURES.sub("#", row.why)), {})[name] = row.why
    for cause, reasons in causes.items():
        names = sorted(reasons)
        # With every name in it, so that accepting these rows accepts no other.
        id = finding_id(kind, cause.group, "\0".join((cause.how, *names)))
        yield Finding(
            id=id,
            basis=cause.basis,
            kernel=cause.group,
            tests=tuple(names),
            launches=0,
            problem=Problem(kind, reasons[names[0]], fault=cause.how.value),
            blocking=blocking is None or kind in blocking,
        )
