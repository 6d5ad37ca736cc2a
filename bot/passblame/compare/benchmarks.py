"""Holds the rows of two runs of a benchmark against each other. See `docs/internals/noise.md`."""

import math
from collections.abc import Collection, Iterator
from functools import cached_property
from statistics import median

from passblame.compare.identity import finding_id
from passblame.compare.lost_rows import (
    LostRow,
    dead,
    findings_of,
    gone,
    is_none_left,
    lost_at_times,
)
from passblame.compare.model import Basis, Doubt, Finding, Gap, Status
from passblame.compare.shifts import Aside, Loss, RowTotals, Shift, Unjudged
from passblame.history import History, Series, drift, measurements
from passblame.history.noise import limit, share, threshold
from passblame.history.rounds import MIN_LOSS, pace, paired
from passblame.history.series import Reading, readings
from passblame.history.suspects import Move, nominate
from passblame.results import Results, Section
from passblame.results.units import spoken
from passblame_runner.collector import collector_paused
from passblame_runner.records import Better, Kind, Measurement, Pace, Problem

_SIGN = {Better.LOWER: 1, Better.HIGHER: -1}
_WEIGHT = (Basis.PAIRED, Basis.NOMINATED, Basis.DRIFTED, Basis.DRIFTED_ON_BASE)


class Numbers:
    @collector_paused()
    def __init__(
        self,
        base: Section | None,
        head: Section,
        history: History,
        rounds: Results | None,
        drift: bool,
    ) -> None:
        self._before = readings(measurements(base)) if base else {}
        self._after = readings(measurements(head))
        self._has_base, self._repeatable = base is not None, bool(head.measurements)
        self._history = history
        self._several_gpus = any(
            len({series.gpu for series in side}) > 1 for side in (self._before, self._after)
        )
        self._worse: dict[Series, tuple[Basis, Shift]] = {}
        self._unjudged: dict[Unjudged, dict[Series, Aside]] = {why: {} for why in Unjudged}
        self._lost: dict[Series, LostRow] = {}
        self._compared = self._with_history = self._improved = self._cleared = 0
        self._widening = 1.0
        if base is None:
            failed = ((series, row) for series, (_, row) in self._after.items() if row.failed)
            self._lost = {series: dead(row, Basis.NO_BASE) for series, row in failed}
            return
        self._nominate(list(self._matched(head.complete)), drift)
        if len(head.measurements) > len(self._after) or any(r.round for r in base.measurements[:1]):
            at_times = lost_at_times(base.measurements, head.measurements, None)
            self._lost |= {series: row for series, row in at_times.items() if series in self._after}
        if rounds:
            base, head = rounds.side("base"), rounds.side("head")
        self._settle(base.measurements, head.measurements)
        if not self._compared:  # one doubt says it for all of them
            for series in self._unjudged[Unjudged.OTHER_GPU]:
                self._drop_incomparable(series)
        if rounds:
            self._lost_in_rounds(base, head)

    def _drop_incomparable(self, series: Series) -> None:
        if series in self._lost and self._lost[series].how is Loss.INCOMPARABLE:
            del self._lost[series]

    def _lost_in_rounds(self, base: Section, head: Section) -> None:
        """The rows that had a value in head's first run, and not in each round of the second."""
        sound = {series.name for series in self._after} - {series.name for series in self._lost}
        in_turns = [row for row in base.measurements if row.round and row.series in sound]
        broke = (head.end and head.end.error) or head.damage
        self._lost |= lost_at_times(in_turns, head.measurements, broke)

    def _name(self, series: Series) -> str:
        return (
            f"{series.name} on {series.gpu}" if self._several_gpus and series.gpu else series.name
        )

    def _set_aside(
        self, why: Unjudged, series: Series, base: str | None = None, head: str | None = None
    ) -> None:
        self._unjudged[why][series] = Aside(self._name(series), base, head)

    def _matched(
        self, complete: bool
    ) -> Iterator[tuple[Series, float, float, Measurement, Measurement]]:
        """The series with a value on both sides. All others are set aside, and some are lost."""
        lone: dict[str, list[Series]] = {}
        for series in self._before:
            if series not in self._after:
                lone.setdefault(series.name.casefold(), []).append(series)
        for series, head in self._after.items():
            base, other = self._before.get(series), series
            if base is None and (namesakes := lone.get(series.name.casefold())):
                # The same series but for letter case, or else one that cannot be compared.
                alike = (i for i, each in enumerate(namesakes[:100]) if each[1:] == series[1:])
                other = namesakes.pop(next(alike, -1))
                base = self._before[other]
            if base is None:
                self._set_aside(Unjudged.ADDED, series)
            elif other is not series and other[1:] != series[1:]:
                self._incomparable(series, other, base, head)
            elif base.value and head.value:
                yield series, base.value, head.value, base.row, head.row
            else:
                self._without_value(series, base, head)
            if head.row.failed and series not in self._lost and not (base and base.row.failed):
                self._lost[series] = dead(head.row, Basis.BASE_NOT_JUDGED)
        self._vanished([series for namesakes in lone.values() for series in namesakes], complete)

    def _incomparable(self, series: Series, other: Series, base: Reading, head: Reading) -> None:
        if other.gpu != series.gpu:
            why, what, values = Unjudged.OTHER_GPU, "GPU", (other.gpu, series.gpu)
        elif other.method != series.method:
            why, what, values = Unjudged.OTHER_METHOD, "method", (other.method, series.method)
        else:
            why, what, values = Unjudged.OTHER_UNIT, "unit", (other.unit, series.unit)
        self._set_aside(why, series, *values)
        if base.value:
            old, new = (value or "not stated" for value in values)
            said = f"the {what} is {old} on base, and {new} on head"
            changed = LostRow(head.row.group or series.name, Loss.INCOMPARABLE, said)
            self._lost[series] = changed if head.value else dead(head.row)

    def _without_value(self, series: Series, base: Reading, head: Reading) -> None:
        # A benchmark that did nothing takes no memory either, so it must show that it ran.
        if base.value and is_none_left(head.row) and head.row.group in self._running:
            self._compared += 1
            self._improved += 1
            return
        lacking = (base.row.value, head.row.value).count(None)
        why = (Unjudged.ZERO, Unjudged.NO_VALUE, Unjudged.NO_VALUES)[lacking]
        self._set_aside(why, series, _said(base, series), _said(head, series))
        if base.value or (is_none_left(base.row) and not head.value and head.row.value != 0):
            self._lost[series] = dead(head.row)

    @cached_property
    def _running(self) -> set[str]:
        """The benchmarks that have some value on head."""
        return {each.row.group for each in self._after.values() if each.value}

    def _vanished(self, vanished: list[Series], complete: bool) -> None:
        # What was skipped or failed has one row, whatever the ways in which base timed it.
        stopped = {_state(series): row for series, (_, row) in self._after.items() if row.note}
        for series in vanished:
            self._set_aside(Unjudged.VANISHED, series)
            value, row = self._before[series]
            if complete and (value or is_none_left(row)):  # a side that broke is in doubt as it is
                cause = stopped.get(_state(series))
                self._lost[series] = dead(cause) if cause else gone(row)

    def _nominate(
        self, matched: list[tuple[Series, float, float, Measurement, Measurement]], drift: bool
    ) -> None:
        moves = []
        for series, base, head, old, row in matched:
            sign = _SIGN[row.better] if row.better else 1
            change = sign * (math.log(head) - math.log(base))
            spread = (old.spread or 0) + (row.spread or 0)
            move = Move(row.group, change if row.better else abs(change), row.exact, spread)
            if self._history and (earlier := self._history.get(series)):
                move.learn([*earlier, base], head, sign)
                self._with_history += move.noise is not None
            if row.better is None:
                move.from_usual = abs(move.from_usual)
            moves.append(move)
        found = nominate(moves)
        suspects, self._widening = set(found.suspects), found.widening
        self._compared += len(matched)
        for index, (series, base, head, _, row) in enumerate(matched):
            move, earlier = moves[index], self._history.get(series, ()) if self._history else ()
            if index in suspects and row.better:
                most = share(found.limits[index])
                shift = Shift(
                    series, self._name(series), row.better, base, head, most, len(earlier)
                )
                self._worse[series] = (Basis.NOMINATED, shift)
            elif index in suspects:
                values = (spoken(value, series.unit) for value in (base, head))
                self._set_aside(Unjudged.NO_DIRECTION, series, *values)
                self._compared -= 1
            elif -move.change > found.limits[index] and -move.change > limit(move.noise, row.exact):
                self._improved += 1
            elif drift and earlier and row.better:
                self._drifted(series, [*earlier, base, head], row.better, row.exact)

    def _drifted(self, series: Series, values: list[float], better: Better, exact: bool) -> None:
        if point := drift(values, better, exact):
            most, runs = threshold(values, exact), len(values) - point.index
            shift = Shift(series, self._name(series), better, point.before, point.after, most, runs)
            old = drift(values[:-1], better, exact)
            self._worse[series] = (Basis.DRIFTED_ON_BASE if old else Basis.DRIFTED, shift)

    def _settle(self, base: Collection[Measurement], head: Collection[Measurement]) -> None:
        """What one job measured in turns outweighs what was stored."""
        if not (pairs := paired(base, head)):
            return
        rows = {series: each.row for series, each in readings(head).items()}
        known = {series.name for series in self._after}
        stored = {series.name: series for series in self._after if series not in pairs}
        for series, values in pairs.items():
            row = rows[series]
            if row.better is None or series.name not in known:
                continue
            # The second job may have met another GPU than the first.
            first = series if series in self._after else stored.get(series.name, series)
            self._after.setdefault(series, Reading(values[0][1], row))
            for why in (Unjudged.OTHER_GPU, Unjudged.OTHER_METHOD):
                if self._unjudged[why].pop(first, None):
                    self._compared += 1
                    self._drop_incomparable(first)
            basis, named = self._worse.get(first, (None, None))
            found = pace(
                [_SIGN[row.better] * (math.log(b) - math.log(a)) for a, b in values],
                len(pairs),
                math.log(named.loss) if named and basis is Basis.NOMINATED else math.inf,
            )
            if found is Pace.SAME and basis is not Basis.NOMINATED:
                continue
            self._worse.pop(first, None)
            self._cleared += found is Pace.SAME
            if found is not Pace.SAME:
                before, after = map(median, zip(*values, strict=True))
                name, runs = self._name(series), len(self._history.get(series, ()))
                shift = Shift(series, name, row.better, before, after, MIN_LOSS, runs, len(values))
                basis = Basis.PAIRED if found is Pace.SLOWER else Basis.NOMINATED
                self._worse[series] = (basis, shift)

    def findings(self, blocking: Collection[Kind] | None) -> Iterator[Finding]:
        """One for each kernel's timings, one for its counts, and those of its lost rows."""
        lost = ((self._name(series), row) for series, row in self._lost.items())
        yield from findings_of(lost, blocking)
        groups: dict[tuple[Kind, str], dict[Basis, list[Shift]]] = {}
        for series, (basis, shift) in self._worse.items():
            row = self._after[series].row
            cause = (Kind.RESOURCES if row.exact else Kind.SLOWDOWN, row.group or row.series)
            groups.setdefault(cause, {}).setdefault(basis, []).append(shift)
        for (kind, group), by_basis in groups.items():
            id, basis = finding_id(kind, group, None), min(by_basis, key=_WEIGHT.index)
            rows = sorted(by_basis.pop(basis), key=lambda shift: (-shift.loss, shift.name))
            rest: dict[Status, tuple[str, ...]] = {}
            for other, shifts in by_basis.items():
                names = (*rest.get(other.status, ()), *(shift.name for shift in shifts))
                rest[other.status] = tuple(sorted(names))
            yield Finding(
                id=id,
                basis=basis,
                kernel=group,
                tests=tuple(shift.name for shift in rows),
                launches=0,
                problem=Problem(kind, ""),
                elsewhere=rest,
                blocking=blocking is None or kind in blocking,
                rows=tuple(rows),
            )

    def doubts(self) -> Iterator[Doubt]:
        # Lost rows say why nothing was compared, and unlike a doubt they can be accepted.
        explained = self._lost and not self._unjudged[Unjudged.OTHER_GPU]
        if self._unjudged[Unjudged.NO_DIRECTION]:
            yield Doubt("head", Gap.NO_DIRECTION)
        elif self._has_base and (self._before or self._after) and not (self._compared or explained):
            yield Doubt("head", Gap.NONE_COMPARED)

    def totals(self, findings: Collection[Finding]) -> RowTotals | None:
        if not (self._before or self._after):
            return None
        suspects = (f for f in findings if f.is_open and f.basis is Basis.NOMINATED)
        again = {shift.series for finding in suspects for shift in finding.rows}
        again.update(self._unjudged[Unjudged.OTHER_GPU])
        return RowTotals(
            measured=len(self._after),
            compared=self._compared,
            with_history=self._with_history,
            improved=self._improved,
            cleared=self._cleared,
            widening=self._widening,
            unjudged={why: tuple(rows.values()) for why, rows in self._unjudged.items() if rows},
            to_repeat=tuple(sorted({each.name for each in again})) if self._repeatable else (),
        )


def _said(reading: Reading, series: Series) -> str:
    if reading.value:
        return spoken(reading.value, series.unit)
    row = reading.row
    if row.note:
        return f"{'failed' if row.failed else 'skipped'}: {row.note}"
    return "NaN" if row.value is None else f"{row.value:g}"


def _state(series: Series) -> tuple[str, str]:
    """What the rows have in common that time one thing by several methods."""
    return series.name.removesuffix(f" ({series.method})"), series.gpu
