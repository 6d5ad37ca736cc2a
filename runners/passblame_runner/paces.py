"""From paired times, of a launch or a call, to a verdict. It needs no GPU."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from passblame_runner.records import Pace, Timing

FALSE_ALARMS = 0.01  # the chance of one in a whole job, shared out over its kernels and looks
LOOKS = (24, 48, 96, 192, 384)  # the rounds after which the samples are judged
SCREENING = range(4, 9)  # the rounds after which a call may be cleared
STANDARD_ERRORS = 4  # of the interval that clears it: 97% at four rounds, by Student's t
TIGHT = 0.005  # half the width of an interval that is good enough to stop at


@dataclass(frozen=True)
class Least:
    """The least change worth reporting.

    Two loads of one binary can differ by a few tenths of a microsecond for good, which no number of
    rounds averages away, so it is a time as well as a share.
    """

    share: float
    us: float

    def of(self, base: Sequence[float]) -> float:
        """As the logarithm of a ratio."""
        return math.log1p(max(self.share, self.us / max(float(np.median(base)), 1e-3)))


OF_A_LAUNCH = Least(0.01, 0.6)
OF_A_CALL = Least(0.015, 0.75)  # whose sides are in processes of their own


@dataclass(frozen=True)
class Estimate:
    pace: Pace
    ratio: float
    low: float
    high: float
    control: float
    settled: bool  # more rounds would change nothing worth their time

    def timing(
        self,
        base_us: float,
        rounds: int,
        seconds: float,
        clocks: Collection[int],
        throttled: Collection[str],
        other_processes: int,
    ) -> Timing:
        return Timing(
            pace=self.pace,
            ratio=self.ratio,
            low=self.low,
            high=self.high,
            base_us=base_us,
            head_us=base_us * self.ratio,
            control=self.control,
            rounds=rounds,
            seconds=seconds,
            clock_mhz=(min(clocks), max(clocks)) if clocks else (),
            throttled=tuple(sorted(throttled)),
            other_processes=other_processes,
        )


def screen(base: Sequence[float], head: Sequence[float]) -> Estimate | None:
    """Clears a call whose first few rounds all agree. It never convicts, so it adds no alarms."""
    if len(base) < SCREENING[0]:
        return None
    logs = _logs(head) - _logs(base)
    least, mean = OF_A_CALL.of(base), float(logs.mean())
    reach = STANDARD_ERRORS * float(logs.std(ddof=1)) / math.sqrt(len(logs))
    if abs(mean) >= 2 / 3 * least or abs(mean) + reach >= 2 * least:
        return None
    low, ratio, high = (math.exp(each) for each in (mean - reach, mean, mean + reach))
    return Estimate(Pace.SAME, ratio, low, high, control=1.0, settled=True)


def estimate(
    base: Sequence[float],
    head: Sequence[float],
    control: Sequence[float],
    comparisons: int,
    threshold: Least = OF_A_LAUNCH,
) -> Estimate:
    """Each sequence has one time in µs for each round."""
    alpha = FALSE_ALARMS / max(comparisons, 1) / len(LOOKS)
    logs = [_logs(times) for times in (base, head, control)]
    # Base and its copy are the same binary, so their mean is the steadier baseline.
    low, ratio, high = _interval(logs[1] - (logs[0] + logs[2]) / 2, alpha)
    control_low, drift, control_high = _interval(logs[2] - logs[0], alpha)
    least = threshold.of(base)
    # What the copy has been shown to differ by, head may differ by too.
    doubt = least / 2 + max(control_low, -control_high, 0)
    if ratio >= least and low > doubt:
        pace = Pace.SLOWER
    elif ratio <= -least and high < -doubt:
        pace = Pace.FASTER
    elif abs(ratio) < least and max(high, -low) < 1.5 * least:
        pace = Pace.SAME
    else:
        pace = Pace.UNSURE
    tight = (high - low) / 2 <= max(TIGHT, abs(ratio) / 4)
    settled = pace is Pace.SAME or (pace is not Pace.UNSURE and tight)
    return Estimate(pace, math.exp(ratio), math.exp(low), math.exp(high), math.exp(drift), settled)


def _logs(times: Sequence[float]) -> NDArray[np.float64]:
    return np.log(np.maximum(np.asarray(times, np.float64), 1e-3))


def _interval(differences: NDArray[np.float64], alpha: float) -> tuple[float, float, float]:
    """Hodges and Lehmann's estimate with Wilcoxon's interval: robust, and nearly a mean's power."""
    n = len(differences)
    first, second = np.triu_indices(n)
    means = np.sort((differences[first] + differences[second]) / 2)
    spread = NormalDist().inv_cdf(1 - alpha / 2) * math.sqrt(n * (n + 1) * (2 * n + 1) / 24)
    cut = math.floor(len(means) / 2 - spread)
    middle = float(np.median(means))
    if cut < 0:  # too few rounds to say anything at this confidence
        return middle - math.log(100), middle, middle + math.log(100)
    return float(means[cut]), middle, float(means[-1 - cut])
