"""Lasting changes of a series' level, sudden or slow."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, count, pairwise
from statistics import NormalDist, median

from passblame.history.noise import limit, logs, noise
from passblame_runner.records import Better

MIN_LEVEL_RUNS = 2
SPIKE_RUNS = 2  # a series that is back after so many runs has not changed
MIN_STEP = 0.03
MIN_STEP_SIGMAS = 2.0  # below this the runs of two levels mingle, and no cut can be placed
SIGMAS = 5.0  # high, since every position is tried and runs are not independent
SHORTEST_WINDOW = 6
DRIFT_RUNS = 10
DRIFT_WINDOW = 120
DRIFT_LEVEL_RUNS = 3  # a drift is a finding, and so asks more of a level than a chart does
_FEW_CHANGES = 2  # chosen with `benchmarks/change_points.py`


@dataclass(frozen=True)
class ChangePoint:
    index: int  # of the first value at the new level
    before: float  # the median of each level
    after: float


def change_points(
    values: Sequence[float], shortest: int = MIN_LEVEL_RUNS
) -> tuple[ChangePoint, ...]:
    """A slow drift shows as a staircase, and a lone spike not at all."""
    kept = [index for index, value in enumerate(values) if 0 < value < math.inf]
    points = logs(values)
    if len(points) < 2 * shortest:
        return ()
    levels = _Levels(points, shortest)
    levels.prune()
    levels.place()
    levels.prune()
    heights = [median(values[i] for i in kept[start:end]) for start, end in pairwise(levels.cuts)]
    return tuple(
        ChangePoint(kept[cut], *pair)
        for cut, pair in zip(levels.cuts[1:-1], pairwise(heights), strict=True)
    )


class _Levels:
    """`cuts` holds where each level starts, and then where the last one ends."""

    def __init__(self, points: Sequence[float], shortest: int) -> None:
        self._points, self._shortest, self._sigma = points, shortest, _sigma(points)
        self._height = cache(lambda start, end: median(points[start:end]))
        self.cuts = _segmented(_smoothed(points, 1), max(SIGMAS * self._sigma, MIN_STEP / 2))

    def place(self) -> None:
        """On the raw values, since smoothing moves a step that has a spike beside it.

        Each cut goes where the fewest runs are nearer to the other side's level. Of equals the
        latest wins: only from there on has the series changed for good.
        """
        cuts = self.cuts
        for at in range(1, len(cuts) - 1):
            start, cut, end = cuts[at - 1 : at + 2]
            old, new = self._height(start, cut), self._height(cut, end)
            votes = (
                1 if abs(p - old) < abs(p - new) else -1 for p in self._points[start : end - 1]
            )
            cuts[at] = max(zip(accumulate(votes), count(start + 1)))[1]

    def prune(self) -> None:
        """By medians, and the weakest first: its neighbours then stand on more runs."""
        cuts = self.cuts
        while len(cuts) > 2:
            inner = range(1, len(cuts) - 1)
            steps = sorted((self._step(*cuts[at - 1 : at + 2]), at) for at in inner)
            if weak := next((at for _, at in steps if not self._real(*cuts[at - 1 : at + 2])), 0):
                del cuts[weak]
            elif spike := next((at for at in inner[:-1] if self._is_spike(at)), 0):
                del cuts[spike : spike + 2]
            elif short := next((at for _, at in steps if self._beside_short(at)), 0):
                del cuts[short]
            else:
                return

    def _step(self, start: int, cut: int, end: int) -> float:
        return abs(self._height(cut, end) - self._height(start, cut))

    def _real(self, start: int, cut: int, end: int) -> bool:
        return self._step(start, cut, end) >= self._least(cut - start, end - cut)

    def _least(self, left: int, right: int) -> float:
        """The smallest step that counts between levels of so many runs."""
        error = self._sigma * math.sqrt(1 / left + 1 / right)
        return max(math.log1p(MIN_STEP), MIN_STEP_SIGMAS * self._sigma, SIGMAS * error)

    def _is_spike(self, at: int) -> bool:
        """Whether the level from that cut on is brief, and the series then is back where it was."""
        first, start, end, last = self.cuts[at - 1 : at + 3]
        left_over = abs(self._height(end, last) - self._height(first, start))
        return end - start <= SPIKE_RUNS and left_over < self._least(start - first, last - end)

    def _beside_short(self, at: int) -> bool:
        start, cut, end = self.cuts[at - 1 : at + 2]
        return min(cut - start, end - cut) < self._shortest


def _sigma(points: Sequence[float]) -> float:
    """From the changes between neighbours. The largest three may be a spike and a step."""
    changes = sorted(abs(b - a) for a, b in pairwise(points))
    size = len(changes)
    at = max(min(size * 3 // 4, size - 4), 1)
    expected = math.sqrt(2) * NormalDist().inv_cdf((1 + (at + 1) / (size + 1)) / 2)
    # A few changes can all be small by chance.
    return changes[at] / expected * (1 + (_FEW_CHANGES / size) ** 2)


def _segmented(points: Sequence[float], least: float) -> list[int]:
    """Binary segmentation, by means: a level that comes and goes moves neither half's median."""
    sums = [0.0, *accumulate(points)]
    cuts, open_spans = [0, len(points)], [(0, len(points))]
    while open_spans:
        start, end = open_spans.pop()
        for windows in _windows(start, end):
            places = ((_strength(sums, a, at, b), at) for a, b in windows for at in range(a + 1, b))
            strength, cut = max(places, default=(0.0, 0))
            if strength > least:
                cuts.append(cut)
                open_spans += [(start, cut), (cut, end)]
                break
    return sorted(cuts)


def _windows(start: int, end: int) -> Iterator[list[tuple[int, int]]]:
    """The whole span, then ever shorter ones: a brief level drowns in a long one's mean."""
    yield [(start, end)]
    width = end - start
    while (width := width // 3) >= SHORTEST_WINDOW:
        yield [(at, min(at + width, end)) for at in range(start, end, width // 2)]


def _strength(sums: Sequence[float], start: int, cut: int, end: int) -> float:
    left, right = cut - start, end - cut
    step = (sums[end] - sums[cut]) / right - (sums[cut] - sums[start]) / left
    return abs(step) * math.sqrt(left * right / (left + right))


def _smoothed(points: Sequence[float], reach: int) -> list[float]:
    """A running median, which keeps steps and loses spikes."""
    width = 2 * reach + 1
    starts = (max(0, min(index - reach, len(points) - width)) for index in range(len(points)))
    return [median(points[start : start + width]) for start in starts]


def drift(values: Sequence[float], better: Better, exact: bool = False) -> ChangePoint | None:
    """A loss beyond the threshold, made of steps that were each within it.

    `index` is where it began, `before` the level there and `after` the level now.
    """
    skipped = max(0, len(values) - DRIFT_WINDOW)
    values = values[skipped:]
    sign = 1 if better is Better.LOWER else -1
    points = [sign * point for point in logs(values)]
    if len(points) < max(DRIFT_RUNS, len(values)):
        return None
    most, now = limit(noise(values), exact), min(points[-DRIFT_LEVEL_RUNS:])
    if now - min(points) <= most:
        return None
    # A larger step was a finding of its own, so only what came after it counts.
    steps = pairwise(_smoothed(points, 1))
    start = max((i for i, (a, b) in enumerate(steps, 1) if abs(b - a) > most), default=0)
    if len(points) - start < DRIFT_RUNS:
        return None
    cuts = [start + point.index for point in change_points(values[start:], DRIFT_LEVEL_RUNS)]
    spans = list(pairwise([start, *cuts, len(points)]))[:-1]
    if not spans:
        return None
    best, end, first = min((median(points[a:b]), b, a) for a, b in spans)
    if now - best <= most:
        return None
    return ChangePoint(skipped + end, median(values[first:end]), median(values[-DRIFT_LEVEL_RUNS:]))


def reset(values: Sequence[float], accepted: int) -> list[float]:
    """The series as if it had always been at the level of the accepted run.

    Earlier runs keep their scatter, so the series keeps its threshold.
    """
    level = values[accepted]
    points = logs(values[:accepted])
    scatter = (point - usual for point, usual in zip(points, _smoothed(points, 2), strict=True))
    return [*(level * math.exp(max(-9.0, min(each, 9.0))) for each in scatter), *values[accepted:]]
