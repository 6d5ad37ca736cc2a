"""Reads Chrome's trace format, as Proton and the torch profiler write it."""

import re
from typing import Any

import numpy as np

from passblame_runner.traces.assembly import assemble, no_events
from passblame_runner.traces.model import (
    LAUNCH,
    TIME_BITS,
    Clock,
    NotATrace,
    Numbering,
    Tool,
    Trace,
    table,
)

Event = dict[str, Any]
_TORCH_KEYS = {"schemaVersion", "deviceProperties"}
_BLOCK = re.compile(r"(.*) Core\d+ CTA(\d+)", re.DOTALL)
_WARP = re.compile(r"warp (\d+)")
_FREQUENCY = "Frequency (MHz)"
_NOMINAL_MHZ = 1000  # Proton counts cycles, and writes each as a nanosecond


def is_chrome(document: Any) -> bool:
    if isinstance(document, list):
        return bool(document) and isinstance(document[0], dict) and "ph" in document[0]
    return isinstance(document, dict) and "traceEvents" in document


def read_chrome(document: Any) -> Trace:
    listed = document if isinstance(document, list) else document["traceEvents"]
    events = [event for event in listed if event.get("ph") == "X"]
    if scopes := [e for e in events if _BLOCK.fullmatch(str(e.get("pid")))]:
        return _read_scopes(scopes)
    kernels = [event for event in events if str(event.get("cat")).lower() == "kernel"]
    from_torch = isinstance(document, dict) and bool(_TORCH_KEYS & document.keys())
    from_proton = any("call_stack" in (event.get("args") or ()) for event in events)
    if events and not (kernels or from_torch or from_proton):
        raise NotATrace("it is a Chrome trace, but from neither Proton nor the torch profiler")
    tool = Tool.TORCH if from_torch or (kernels and not from_proton) else Tool.PROTON
    return _read_kernels(tool, kernels)


def _read_kernels(tool: Tool, events: list[Event]) -> Trace:
    kernels, rows = Numbering(), []
    for event in events:
        if (span := _nanoseconds(event["dur"])) >> TIME_BITS > 0:
            raise ValueError("a kernel lasts more than 18 minutes")
        if span >= 0:
            arguments = event.get("args") or {}
            shape = hash(tuple(int(n) for key in ("grid", "block") for n in arguments.get(key, ())))
            rows.append((kernels[str(event["name"])], shape, span))
    kernel, shapes, spans = np.array(rows, np.int64).reshape(-1, 3).T
    launches = table(LAUNCH, kernel=kernel, shape=shapes, span=spans)
    return Trace(
        tool, kernels=tuple(kernels), launches=launches, unfinished=len(events) - len(rows)
    )


def _read_scopes(events: list[Event]) -> Trace:
    """Proton writes launch after launch and warp after warp, and does not number the launches.

    So a launch ends where the kernel changes, or where a warp that has had its turn comes again.
    """
    names, places, rows = Numbering(), Numbering(), []
    launches: list[tuple[str, set[int]]] = []
    place, track = -1, None
    for event in events:
        if track != (track := (event["pid"], event["tid"])):
            block, warp = _BLOCK.fullmatch(track[0]), _WARP.match(str(track[1]))
            if not block or not warp:
                raise ValueError(f"{track[1]!r:.40} names no warp")
            before, place = place, places[int(block[2]), 0, 0, int(warp[1])]
            again = bool(launches) and place != before and place in launches[-1][1]
            if again or not launches or launches[-1][0] != block[1]:
                launches.append((block[1], set()))
            launches[-1][1].add(place)
        start = _nanoseconds(event["ts"])
        end = start + _nanoseconds(event["dur"])
        rows.append((len(launches) - 1, place, names[str(event["name"])], start, end))
    columns = np.array(rows, np.int64).T
    frequency = (events[0].get("args") or {}).get(_FREQUENCY, _NOMINAL_MHZ)
    return assemble(
        Tool.PROTON,
        Clock.CYCLES if float(frequency) == _NOMINAL_MHZ else Clock.NANOSECONDS,
        [(kernel, len(warps)) for kernel, warps in launches],
        list(names),
        np.array(list(places), np.int64),
        dict(zip(("launch", "place", "name", "start", "end"), columns, strict=True)),
        no_events(),
        no_events(),
    )


def _nanoseconds(microseconds: Any) -> int:
    return round(float(microseconds) * 1000)
