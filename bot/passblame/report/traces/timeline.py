"""One launch of a kernel, warp by warp, as the page and the Perfetto file show it."""

import heapq
from dataclasses import dataclass, replace

import numpy as np

from passblame_runner.traces import Trace
from passblame_runner.traces.iket import payload_value
from passblame_runner.traces.model import Table
from passblame_runner.traces.statistics import short_name


@dataclass(frozen=True)
class Event:
    name: str
    start: int
    end: int
    payload: int | float | str | None
    level: int = 0  # ranges on one level do not overlap


@dataclass(frozen=True)
class Lane:
    block: tuple[int, ...]
    warp: int
    start: int
    end: int
    ranges: tuple[Event, ...]
    markers: tuple[Event, ...]


@dataclass(frozen=True)
class Timeline:
    lanes: tuple[Lane, ...]
    warps: int  # in the launch, shown or not
    left_out: int  # ranges and markers of these lanes


def launches_of(trace: Trace, kernel: str) -> Table:
    """`kernel` is its name in the summary."""
    numbers = [at for at, name in enumerate(trace.kernels) if short_name(name) == kernel]
    return np.flatnonzero(np.isin(trace.launches["kernel"], numbers))


def timeline(trace: Trace, kernel: str, most_warps: int, most_events: int) -> Timeline | None:
    """The launch of median length. Past the limits, its slowest blocks and longest ranges.

    When blocks are left out, the times of each that is shown count from its own start.
    """
    launches = launches_of(trace, kernel)
    if not len(launches) or not len(trace.warps):
        return None
    by_span = launches[np.argsort(trace.launches["span"][launches], kind="stable")]
    warps = np.flatnonzero(trace.warps["launch"] == by_span[(len(by_span) - 1) // 2])
    shown = _slowest_blocks(trace.warps, warps, most_warps)
    ranges, markers = (t[np.isin(t["warp"], shown)] for t in (trace.ranges, trace.markers))
    events = len(ranges) + len(markers)
    markers = markers[: max(most_events - len(ranges), most_events // 4)]
    longest = np.argsort(ranges["start"] - ranges["end"], kind="stable")
    ranges = ranges[longest[: most_events - len(markers)]]
    lanes = []
    for at in shown.tolist():
        warp = trace.warps[at]
        # A few blocks of a grid that runs in many waves would be slivers, far apart.
        block = trace.warps[shown][(trace.warps["block"][shown] == warp["block"]).all(axis=1)]
        origin = int(block["start"].min()) if len(shown) < len(warps) else 0
        lanes.append(
            Lane(
                tuple(warp["block"].tolist()),
                int(warp["warp"]),
                int(warp["start"]) - origin,
                int(warp["end"]) - origin,
                _stacked(_events(trace, ranges[ranges["warp"] == at], "end", origin)),
                tuple(_events(trace, markers[markers["warp"] == at], "start", origin)),
            )
        )
    return Timeline(tuple(lanes), len(warps), events - len(ranges) - len(markers))


def _events(trace: Trace, rows: Table, last: str, origin: int) -> list[Event]:
    columns = (rows[key].tolist() for key in ("name", "start", last, "payload_type", "payload"))
    return [
        Event(trace.names[name], start - origin, end - origin, payload_value(kind, bits))
        for name, start, end, kind, bits in zip(*columns, strict=True)
    ]


def _slowest_blocks(table: Table, warps: Table, most: int) -> Table:
    if len(warps) <= most:
        return warps
    rows = table[warps]
    block = np.cumsum(np.append(False, (rows["block"][1:] != rows["block"][:-1]).any(axis=1)))
    lived = np.zeros(block[-1] + 1, np.int64)
    np.maximum.at(lived, block, rows["end"] - rows["start"])
    # Whole blocks, and at least one, since a block's warps can each have another job.
    size = int(np.bincount(block).max())
    chosen = np.argsort(-lived, kind="stable")[: max(most // size, 1)]
    return warps[np.isin(block, chosen)][: max(most, 32)]


def _stacked(ranges: list[Event]) -> tuple[Event, ...]:
    """Each range on the highest level that is free when it starts."""
    events = []
    busy: list[tuple[int, int]] = []
    free: list[int] = []
    for event in sorted(ranges, key=lambda event: (event.start, -event.end)):
        while busy and busy[0][0] <= event.start:
            heapq.heappush(free, heapq.heappop(busy)[1])
        level = heapq.heappop(free) if free else len(busy)
        heapq.heappush(busy, (event.end, level))
        events.append(replace(event, level=level))
    return tuple(events)
