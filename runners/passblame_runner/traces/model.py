"""One model for every tool's trace: flat tables of launches, warps, ranges and markers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from passblame_runner.records import Word

Table = NDArray[Any]

# A time counts from its launch's first event and fits these bits: 18 minutes of nanoseconds.
# That leaves room in an int64 for the number of its warp.
TIME_BITS = 40
MAX_ROWS = 8_000_000


class TraceError(Exception):
    """A trace cannot be read, compared or captured. The message says why."""


class NotATrace(TraceError):
    """The file is sound, but something else. A folder may hold such files beside its traces."""


class Tool(Word):
    IKET = "iket"
    PROTON = "proton"
    TORCH = "torch"


class Clock(Word):
    NANOSECONDS = "ns"
    CYCLES = "cycles"

    @property
    def step(self) -> int:
        """The GPU's global timer moves 32 ns at a time."""
        return 32 if self is Clock.NANOSECONDS else 1


_PAYLOAD = [("payload_type", "i2"), ("payload", "u8")]
# Launches of one `shape` have the same grid and block. The number means nothing else.
LAUNCH = np.dtype([("kernel", "i4"), ("shape", "i8"), ("span", "i8")])
# One warp in one launch. The table is sorted by launch, block and warp.
WARP = np.dtype(
    [("launch", "i4"), ("block", "i8", 3), ("warp", "i8"), ("start", "i8"), ("end", "i8")]
)
RANGE = np.dtype([("warp", "i4"), ("name", "i4"), ("start", "i8"), ("end", "i8"), *_PAYLOAD])
MARKER = np.dtype([("warp", "i4"), ("name", "i4"), ("start", "i8"), *_PAYLOAD])


@dataclass(frozen=True)
class Total:
    """A sum, from a tool that keeps no single events. With no `name` it is the whole kernel's."""

    kernel: str
    name: str | None
    count: int
    total: float
    own: float


@dataclass(frozen=True, eq=False)
class Trace:
    tool: Tool
    clock: Clock = Clock.NANOSECONDS
    kernels: tuple[str, ...] = ()
    names: tuple[str, ...] = ()  # of ranges and markers
    launches: Table = field(default_factory=lambda: np.empty(0, LAUNCH))
    warps: Table = field(default_factory=lambda: np.empty(0, WARP))
    ranges: Table = field(default_factory=lambda: np.empty(0, RANGE))
    markers: Table = field(default_factory=lambda: np.empty(0, MARKER))
    totals: tuple[Total, ...] = ()
    unfinished: int = 0  # events that were left out because they end before they start

    @property
    def is_empty(self) -> bool:
        return not len(self.launches) and not self.totals


class Numbering(dict[Any, int]):
    """Gives each new key the next number."""

    def __missing__(self, key: Any) -> int:
        self[key] = number = len(self)
        return number


def table(dtype: np.dtype[Any], **columns: Any) -> Table:
    made = np.zeros(len(next(iter(columns.values()))), dtype)
    for name, column in columns.items():
        made[name] = column
    return made


def merge(traces: Sequence[Trace]) -> Trace:
    """The traces of one run's processes, as one."""
    traces = [trace for trace in traces if not trace.is_empty] or traces[:1]
    if len(traces) == 1:
        return traces[0]
    if len(tools := sorted({str(trace.tool) for trace in traces})) > 1:
        raise TraceError(f"it holds traces of several tools ({', '.join(tools)}): name one file")
    if len({trace.clock for trace in traces}) > 1:
        raise TraceError("it holds traces in cycles and traces in nanoseconds: name one file")
    if sum(len(trace.warps) + len(trace.ranges) for trace in traces) > MAX_ROWS:
        raise TraceError(f"it holds more than {MAX_ROWS:,} events")
    kernels, names = Numbering(), Numbering()
    launches, warps, ranges, markers = [], [], [], []
    launches_before = warps_before = 0
    for trace in traces:
        kernel_of = np.array([kernels[name] for name in trace.kernels], np.int32)
        name_of = np.array([names[name] for name in trace.names], np.int32)
        launches.append(trace.launches.copy())
        launches[-1]["kernel"] = kernel_of[trace.launches["kernel"]]
        warps.append(trace.warps.copy())
        warps[-1]["launch"] += launches_before
        ranges.append(trace.ranges.copy())
        markers.append(trace.markers.copy())
        for events in (ranges[-1], markers[-1]):
            events["warp"] += warps_before
            events["name"] = name_of[events["name"]]
        launches_before += len(trace.launches)
        warps_before += len(trace.warps)
    return Trace(
        traces[0].tool,
        traces[0].clock,
        tuple(kernels),
        tuple(names),
        np.concatenate(launches),
        np.concatenate(warps),
        np.concatenate(ranges),
        np.concatenate(markers),
        tuple(total for trace in traces for total in trace.totals),
        sum(trace.unfinished for trace in traces),
    )
