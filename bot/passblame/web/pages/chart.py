"""A series' geometry. Places are per cent of the plot, so that it fits any screen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

DAY = 86_400
MIN_SPREAD = 0.05  # of the values, so that a steady series is not drawn as a wild one


@dataclass(frozen=True)
class Frame:
    start: float
    end: float
    low: float
    high: float

    @classmethod
    def round(cls, times: Sequence[float], values: Sequence[float]) -> "Frame":
        start, end, low, high = min(times), max(times), min(values), max(values)
        margin = max((high - low) * 0.08, abs(high) * MIN_SPREAD - (high - low) / 2) or 1.0
        if start == end:
            start, end = start - DAY, end + DAY
        return cls(start, end, max(low - margin, min(low, 0.0)), min(high + margin, 1.79e308))

    def x(self, at: float) -> float:
        return round(100 * (at - self.start) / (self.end - self.start), 2)

    def y(self, value: float) -> float:
        return round(100 * ((self.high - value) / (self.high - self.low)), 2)

    def line(self, times: Sequence[float], values: Sequence[float]) -> str:
        pairs = zip(times, values, strict=True)
        return " ".join(f"{self.x(at)},{self.y(value)}" for at, value in pairs)

    def rules(self) -> list[float]:
        """Two to six round values."""
        rough = max((self.high - self.low) / 5, 1e-300)
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        return [n * step for n in range(math.ceil(self.low / step), int(self.high / step) + 1)]

    def dates(self) -> list[float]:
        """Up to five, evenly spread, and no day twice."""
        even = (self.start + (self.end - self.start) * n / 4 for n in range(5))
        return list({at // DAY: at for at in even}.values())
