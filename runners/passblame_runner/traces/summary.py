"""What is kept of a trace: small enough for a results record, and enough to compare."""

import dataclasses
import math
from dataclasses import dataclass
from typing import Any

from passblame_runner.decode import Decoder
from passblame_runner.traces.model import Clock, Tool, TraceError

VERSION = 1
MAX_ENTRIES = 20_000  # kernels, ranges and markers together
MAX_NAME = 1000

Markers = tuple[tuple[str, int], ...]  # each name with its count


@dataclass(frozen=True)
class Timing:
    """One range of a kernel, or the kernel's launches. Times are in the summary's clock."""

    name: str
    count: int
    median: float  # the mean, where the tool keeps only sums
    p95: float | None
    total: float
    own: float
    share: float  # of own time in all the time that the kernel's warps lived
    # What base and head are compared by: own time for one warp in one launch, or a launch's span.
    typical: float
    noise: float  # how far `typical` can move for no reason
    # The slowest over the mean, so 1 is even. None where there is only one, or only sums.
    warp_imbalance: float | None = None
    block_imbalance: float | None = None


@dataclass(frozen=True)
class KernelSummary:
    time: Timing
    ranges: tuple[Timing, ...] = ()  # by own time, most first
    markers: Markers = ()

    @property
    def name(self) -> str:
        return self.time.name


@dataclass(frozen=True)
class Summary:
    tool: Tool
    clock: Clock
    kernels: tuple[KernelSummary, ...]  # by total time, most first
    unfinished: int = 0

    def to_json(self) -> dict[str, Any]:
        """Plain data for `json.dumps`."""
        kernels = [
            {
                "time": dataclasses.asdict(kernel.time),
                "ranges": [dataclasses.asdict(timing) for timing in kernel.ranges],
                "markers": dict(kernel.markers),
            }
            for kernel in self.kernels
        ]
        return {
            "version": VERSION,
            "tool": self.tool.value,
            "clock": self.clock.value,
            "kernels": kernels,
            "unfinished": self.unfinished,
        }

    @staticmethod
    def from_json(data: Any) -> "Summary":
        """Checks every value, since a summary comes from beside the code under test."""
        try:
            if data["version"] != VERSION:
                raise ValueError(f"its version is {data['version']!r:.20}, not {VERSION}")
            kernels = data["kernels"]
            if sum(1 + len(k["ranges"]) + len(k["markers"]) for k in kernels) > MAX_ENTRIES:
                raise ValueError(f"it has more than {MAX_ENTRIES:,} entries")
            checks = {str: _name, float: _number, int: _count, Markers: _markers}
            summary: Summary = Decoder(checks=checks).check_for(Summary)(data)
            return summary
        except KeyError as error:
            raise TraceError(f"the trace summary has no {error}") from None
        except (AttributeError, OverflowError, TypeError, ValueError) as error:
            raise TraceError(f"the trace summary is damaged: {error!s:.200}") from None


def _markers(value: Any) -> Markers:
    return tuple((_name(name), _count(count)) for name, count in value.items())


def _count(value: Any) -> int:
    return int(_number(value))


def _number(value: Any) -> float:
    if type(value) not in (int, float) or not math.isfinite(value) or not 0 <= value < 1e30:
        raise ValueError(f"{value!r:.40} stands where a time or a count belongs")
    number: float = value
    return number


def _name(value: Any) -> str:
    if not isinstance(value, str) or len(value) > MAX_NAME:
        raise ValueError(f"{value!r:.40} stands where a name belongs")
    return value
