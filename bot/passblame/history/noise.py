"""How far one series moves from run to run when nothing has changed.

Changes are logarithms of ratios throughout, so that slower and faster weigh the same.
"""

import math
from collections.abc import Sequence
from itertools import pairwise

WINDOW = 30  # earlier runs that count
MIN_RUNS = 4  # with fewer, a series has no noise of its own yet
# The margin and floors are a compromise, checked on real nightlies by `benchmarks/history.py`.
MARGIN = 2.5
FLOOR = 0.08
EXACT_FLOOR = 0.02  # for counts, such as bytes
DEFAULT = 0.10


def logs(values: Sequence[float]) -> list[float]:
    return [math.log(value) for value in values if 0 < value < math.inf]


def noise(values: Sequence[float]) -> float | None:
    """The change between neighbours that nine in ten stay within, or None with too few runs.

    A high quantile, since timings are bimodal more often than normal. The largest change never
    counts: a real step makes one large change, while a spike makes two.
    """
    changes = sorted(abs(b - a) for a, b in pairwise(logs(values[-WINDOW - 1 :])))
    if len(changes) < MIN_RUNS - 1:
        return None
    return changes[min(len(changes) * 9 // 10, len(changes) - 2)]


def limit(own_noise: float | None, exact: bool = False) -> float:
    floor = EXACT_FLOOR if exact else DEFAULT if own_noise is None else FLOOR
    return max(math.log1p(floor), MARGIN * (own_noise or 0.0))


def share(change: float) -> float:
    """0.1 for the change that makes a value a tenth larger."""
    return math.expm1(min(change, 700.0))


def threshold(values: Sequence[float], exact: bool = False) -> float:
    """By what share the next value of this series, taken alone, must be worse to be a suspect."""
    return share(limit(noise(values), exact))
