"""Judges rows that one job measured on base and head in turns."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean, median

from passblame.history.series import Series, levels
from passblame_runner.records import Measurement, Pace

ROUNDS = 6  # asked of the job
MIN_ROUNDS = 4  # below this nothing is settled
MIN_LOSS = 0.02
FALSE_ALARMS = 0.01  # the chance that a job convicts any row that lost less than `MIN_LOSS`


def paired(
    base: Iterable[Measurement], head: Iterable[Measurement]
) -> dict[Series, list[tuple[float, float]]]:
    """Base's and head's value in each round that has both, for the series with enough rounds."""
    before, after = _by_round(base), _by_round(head)
    pairs: dict[Series, list[tuple[float, float]]] = {}
    for number in sorted(before.keys() & after.keys()):
        for series, value in after[number].items():
            if series in before[number]:
                pairs.setdefault(series, []).append((before[number][series], value))
    return {series: found for series, found in pairs.items() if len(found) >= MIN_ROUNDS}


def _by_round(rows: Iterable[Measurement]) -> dict[int, dict[Series, float]]:
    rounds: dict[int, list[Measurement]] = {}
    for row in rows:
        if row.round:
            rounds.setdefault(row.round, []).append(row)
    return {number: levels(each) for number, each in rounds.items()}


def pace(changes: Sequence[float], rows: int, suspected: float = 0.0) -> Pace:
    """From one row's change in each round: logarithms, above zero for worse.

    `rows` counts all that the job judges, and `suspected` is the change that named this one.
    """
    least, mean = math.log1p(MIN_LOSS), fmean(changes)
    error = math.sqrt(fmean((each - mean) ** 2 for each in changes) / (len(changes) - 1))
    if mean > least and _tail((mean - least) / (error or 1e-12), len(changes) - 1) < (
        FALSE_ALARMS / rows
    ):
        return Pace.SLOWER
    return Pace.SAME if median(changes) <= max(least, suspected / 3) else Pace.UNSURE


def _tail(t: float, freedom: int) -> float:
    """The chance that Student's t is above `t`, by the finite series for whole degrees."""
    angle = math.atan(t / math.sqrt(freedom))
    odd = freedom % 2
    term, total = math.cos(angle) if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= math.cos(angle) ** 2 * (power + 1) / (power + 2)
    within = math.sin(angle) * total
    return (1 - (2 / math.pi * (angle + within) if odd else within)) / 2
