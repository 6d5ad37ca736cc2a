"""Base and head in one file of Chrome's trace format, which Perfetto opens."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from passblame.report.traces.report import TraceReport
from passblame.report.traces.timeline import Event, Lane, launches_of, timeline
from passblame_runner.traces import Timing, Trace

# For each side of each kernel.
MAX_KERNELS, MAX_WARPS, MAX_EVENTS = 20, 256, 20_000

Record = dict[str, Any]


def perfetto_json(report: TraceReport, traces: Mapping[str, Trace]) -> str:
    """A process for each side of each kernel. All start at 0, so that they line up."""
    records: list[Record] = []
    process = 0
    for kernel in report.comparison.kernels[:MAX_KERNELS]:
        for side, timing in (("base", kernel.time.base), ("head", kernel.time.head)):
            if timing:
                process += 1
                title = f"{side}: {kernel.name}" if report.head else kernel.name
                records.append(_name("process_name", title) | {"pid": process})
                tracks = _tracks(traces[side], timing, [getattr(c, side) for c in kernel.ranges])
                for number, (name, events) in enumerate(tracks):
                    # Perfetto takes thread numbers to be unique across processes.
                    where = {"pid": process, "tid": process * 100_000 + number}
                    records += [r | where for r in (_name("thread_name", name), *events)]
    about = {"displayTimeUnit": "ns", "otherData": {"writer": "passblame"}}
    return json.dumps({**about, "traceEvents": records}, separators=(",", ":"))


def _tracks(
    trace: Trace, kernel: Timing, ranges: list[Timing | None]
) -> Iterator[tuple[str, list[Record]]]:
    if launch := timeline(trace, kernel.name, MAX_WARPS, MAX_EVENTS):
        for lane in launch.lanes:
            yield from _lane_tracks(lane, kernel.name)
    elif spans := trace.launches["span"][launches_of(trace, kernel.name)[:MAX_EVENTS]].tolist():
        events, start = [], 0
        for span in spans:
            events.append(_slice(Event(kernel.name, start, start := start + span, None)))
        yield "launches, end to end", events
    else:
        for timing in filter(None, (kernel, *ranges)):
            yield (
                f"mean of {timing.name}",
                [_slice(Event(timing.name, 0, round(timing.median), None))],
            )


def _lane_tracks(lane: Lane, kernel: str) -> Iterator[tuple[str, list[Record]]]:
    """Slices of one track must nest, so a range that crosses another goes to a further track."""
    title = f"block {','.join(map(str, lane.block))} warp {lane.warp}"
    tracks: list[tuple[list[int], list[Record]]] = []
    lifetime = Event(kernel, lane.start, lane.end, None)
    for event in sorted((lifetime, *lane.ranges), key=lambda event: (event.start, -event.end)):
        for ends, records in tracks:
            while ends and ends[-1] <= event.start:
                ends.pop()
            if not ends or event.end <= ends[-1]:
                ends.append(event.end)
                records.append(_slice(event))
                break
        else:
            tracks.append(([event.end], [_slice(event)]))
    tracks[0][1].extend(_record(marker) | {"ph": "i", "s": "t"} for marker in lane.markers)
    for number, (_, records) in enumerate(tracks):
        yield f"{title} ({number + 1})" if number else title, records


def _name(kind: str, name: str) -> Record:
    return {"ph": "M", "name": kind, "args": {"name": name}}


def _record(event: Event) -> Record:
    # As text, because JSON has no NaN and JavaScript no 64-bit integer.
    payload = {} if event.payload is None else {"args": {"payload": str(event.payload)}}
    return {"name": event.name[:200], "ts": event.start / 1000, **payload}


def _slice(event: Event) -> Record:
    return _record(event) | {"ph": "X", "dur": (event.end - event.start) / 1000}
