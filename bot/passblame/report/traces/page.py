"""The HTML page: the tables, and each kernel's timelines. It has no script and loads nothing."""

import math
from collections.abc import Mapping
from typing import Any

from passblame.report.traces.figures import duration, label
from passblame.report.traces.report import TraceReport
from passblame.report.traces.timeline import Event, Lane, Timeline, timeline
from passblame.report.traces.views import DETAILED_KERNELS, template_values
from passblame.templating import engine
from passblame_runner.traces import Clock, KernelChange, Trace

Values = dict[str, Any]

# For each side of each kernel. They keep the page to a few megabytes, whatever the trace's size.
MAX_WARPS, MAX_EVENTS, MAX_LEVELS = 8, 2000, 8
COLOURS = 8  # as in the template; further ranges are grey
_WIDTH = 1000  # of a timeline, in its own units
_LEVEL_HEIGHT, _LANE_HEIGHT = 8, 14  # the least, in pixels
# In a frame each of these lines is so many pixels high, whatever the width and the font.
_LINES = {"kernel": 44, "legend": 40, "side": 40, "axis": 22, "gap": 4, "end": 12}
_PHONE_TICK = 55  # per cent: on a phone only the last tick up to here is labelled, and zero


def page_html(report: TraceReport, traces: Mapping[str, Trace]) -> str:
    values = template_values(report)
    clock = report.comparison.clock
    sections = []
    for kernel in report.comparison.kernels[:DETAILED_KERNELS]:
        timelines = {
            side: found
            for side, trace in traces.items()
            if (found := timeline(trace, kernel.name, MAX_WARPS, MAX_EVENTS))
        }
        if timelines or kernel.ranges:
            own = template_values(report, kernel.name)
            tables = {"time": own["times"]["rows"][0], "tables": own["kernels"]}
            sections.append(tables | _chart(kernel, timelines, clock))
    return engine.template("traces/page.html").render(
        trace=values, sections=sections, lines=_LINES, framed_height=_framed_height(sections)
    )


def _framed_height(sections: list[Values]) -> int:
    """Of the timelines alone, which is 0 if there are none."""
    height = 0
    for section in (each for each in sections if each["sides"]):
        height += _LINES["kernel"] + _LINES["legend"]
        for side in section["sides"]:
            height += _LINES["side"] + _LINES["axis"]
            height += sum(lane["height"] + _LINES["gap"] for lane in side["lanes"])
    return height and height + _LINES["end"]


def _chart(kernel: KernelChange, timelines: Mapping[str, Timeline], clock: Clock) -> Values:
    """Both sides are drawn to one scale, and in the same colours."""
    colours = {change.name: at for at, change in enumerate(kernel.ranges[:COLOURS])}
    lanes = [lane for side in timelines.values() for lane in side.lanes]
    ends = [event.end for lane in lanes for event in (*lane.ranges, *lane.markers)]
    longest = max([1, *ends, *(lane.end for lane in lanes)])

    def shape(event: Event) -> Values:
        payload = f"{event.payload:.7g}" if isinstance(event.payload, float) else event.payload
        return {
            "name": label(event.name, 40),
            "x": round(event.start / longest * _WIDTH, 2),
            "width": max(round((event.end - event.start) / longest * _WIDTH, 2), 0.5),
            "level": min(event.level, MAX_LEVELS - 1),
            "colour": colours.get(event.name, COLOURS),
            "start": duration(event.start, clock),
            "length": duration(event.end - event.start, clock),
            "payload": payload,
        }

    def row(lane: Lane) -> Values:
        ranges = [shape(event) for event in lane.ranges]
        levels = 1 + max((each["level"] for each in ranges), default=0)
        height = max(_LEVEL_HEIGHT * levels, _LANE_HEIGHT)
        return {
            "block": ",".join(map(str, lane.block if any(lane.block[1:]) else lane.block[:1])),
            "warp": lane.warp,
            "life": shape(Event("", lane.start, lane.end, None)),
            "height": height,
            "level_height": height / levels,
            "ranges": [each | {"y": each["level"] * (height / levels)} for each in ranges],
            "markers": [shape(event) for event in lane.markers],
        }

    ticks = range(0, longest - longest // 8, _round_step(longest))
    middle = max(time for time in ticks if time / longest * 100 <= _PHONE_TICK)
    return {
        "legend": [label(name, 40) for name in colours],
        "more_ranges": len(kernel.ranges) > COLOURS,
        "ticks": [
            {"percent": round(time / longest * 100, 2), "label": duration(time, clock)}
            | {"spare": time not in (0, middle)}
            for time in ticks
        ],
        "sides": [
            {"name": name, "lanes": list(map(row, t.lanes)), "warps": t.warps, "left": t.left_out}
            for name, t in timelines.items()
        ],
    }


def _round_step(longest: int) -> int:
    power: int = 10 ** int(math.log10(max(longest / 6, 1)))
    return next(power * factor for factor in (1, 2, 5, 10) if power * factor * 6 >= longest)
