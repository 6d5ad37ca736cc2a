"""Lasting changes of a series' level, sudden or slow."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from statistics import median

from passblame.history.noise import limit, logs, noise
from passblame_runner.records import Better

MIN_LEVEL_RUNS = 3
MIN_STEP = 0.03
SIGMAS = 5.0  # high, since every position is tried and runs are not independent
DRIFT_RUNS = 10
DRIFT_WINDOW = 120
_QUARTILE_SIGMAS = 1.63  # the upper quartile of |a - b|, for normal a and b


@dataclass(frozen=True)
class ChangePoint:
    index: int  # of the first value at the new level
    before: float  # the median of each level
    after: float


def change_points(values: Sequence[float]) -> tuple[ChangePoint, ...]:
    """By binary segmentation. A slow drift shows as a staircase, and a lone spike not at all."""
    kept = [index for index, value in enumerate(values) if 0 < value < math.inf]
    points = logs(values)
    if len(points) < 2 * MIN_LEVEL_RUNS:
        return ()
    changes = sorted(abs(b - a) for a, b in pairwise(points))
    sigma = changes[len(changes) * 3 // 4] / _QUARTILE_SIGMAS
    sums = [0.0, *accumulate(_smoothed(points, 1))]
    cuts, open_spans = [0, len(points)], [(0, len(points))]
    while open_spans:
        start, end = open_spans.pop()
        if end - start < 2 * MIN_LEVEL_RUNS:
            continue
        places = range(start + MIN_LEVEL_RUNS, end - MIN_LEVEL_RUNS + 1)
        strength, cut = max((_strength(sums, start, place, end), place) for place in places)
        if strength > max(SIGMAS * sigma, MIN_STEP / 2):
            cuts.append(cut)
            open_spans += [(start, cut), (cut, end)]
    cuts.sort()
    # Cuts are judged by medians only now: a level that comes and goes moves neither half's median.
    while len(cuts) > 2:
        heights = [median(points[start:end]) for start, end in pairwise(cuts)]
        step, weakest = min((abs(b - a), i) for i, (a, b) in enumerate(pairwise(heights)))
        if step >= max(math.log1p(MIN_STEP), 2 * sigma):
            break
        del cuts[weakest + 1]
    levels = [median(values[i] for i in kept[start:end]) for start, end in pairwise(cuts)]
    return tuple(
        ChangePoint(kept[cut], *pair)
        for cut, pair in zip(cuts[1:-1], pairwise(levels), strict=True)
    )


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
    most, now = limit(noise(values), exact), min(points[-MIN_LEVEL_RUNS:])
    if now - min(points) <= most:
        return None
    # A larger step was a finding of its own, so only what came after it counts.
    steps = pairwise(_smoothed(points, 1))
    start = max((i for i, (a, b) in enumerate(steps, 1) if abs(b - a) > most), default=0)
    if len(points) - start < DRIFT_RUNS:
        return None
    cuts = [start + point.index for point in change_points(values[start:])]
    spans = list(pairwise([start, *cuts, len(points)]))[:-1]
    if not spans:
        return None
    best, end, first = min((median(points[a:b]), b, a) for a, b in spans)
    if now - best <= most:
        return None
    return ChangePoint(skipped + end, median(values[first:end]), median(values[-MIN_LEVEL_RUNS:]))


def reset(values: Sequence[float], accepted: int) -> list[float]:
    """The series as if it had always been at the level of the accepted run.

    Earlier runs keep their scatter, so the series keeps its threshold.
    """
    level = values[accepted]
    points = logs(values[:accepted])
    scatter = (point - usual for point, usual in zip(points, _smoothed(points, 2), strict=True))
    return [*(level * math.exp(max(-9.0, min(each, 9.0))) for each in scatter), *values[accepted:]]
