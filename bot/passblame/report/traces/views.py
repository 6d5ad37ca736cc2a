"""The text, Markdown and JSON of a trace report, and its table for a PR comment."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from passblame.compare import Conclusion
from passblame.report.traces.figures import bar, duration, label
from passblame.report.traces.report import TraceReport
from passblame.templating.rendering import render_template
from passblame_runner.traces import Change, Clock, KernelChange, Mark, Timing

Values = dict[str, Any]

# The most kernels listed, kernels with a table of their ranges, and rows in such a table.
LISTED_KERNELS, DETAILED_KERNELS, ROWS = 30, 6, 30
COMMENT_ROWS = 5
_TEMPLATES = {"text": "traces/terminal.txt.j2", "markdown": "traces/report.md.j2"}
_NAME_CHARACTERS, _CELL_CHARACTERS = 96, 44


def render(report: TraceReport, view: str) -> str:
    """`view` is text, markdown or json."""
    if view == "json":
        return json.dumps(report.to_json(), indent=2) + "\n"
    return render_template(_TEMPLATES[view], {"trace": template_values(report)})


def render_table(
    report: TraceReport, kernel: str | None = None, overrides: Mapping[str, str] | None = None
) -> str:
    """The short ranked table, in Markdown, for one kernel or for whichever changed most.

    It is empty when the traces have nothing to compare.
    """
    values = {"trace": template_values(report, kernel)}
    return render_template("traces/table.md.j2", values, overrides).lstrip()


def template_values(report: TraceReport, kernel: str | None = None) -> Values:
    """Plain data, which every template in `traces/` takes under the name `trace`."""
    comparison, clock = report.comparison, report.comparison.clock
    kernels = [each for each in comparison.kernels if kernel in (None, each.name)]
    times = _rows([each.time for each in kernels], clock, LISTED_KERNELS)
    markers = {k.name: k.markers for summary in report.sides.values() for k in summary.kernels}
    detailed = [
        _kernel(each, time, clock) | {"markers": _markers(markers[each.name])}
        for each, time in zip(kernels, times["rows"], strict=False)
        if each.ranges
    ]
    sides = [side for each in kernels for side in (each.time.base, each.time.head) if side]
    return {
        "tool": comparison.tool.value,
        "clock": clock.value,
        "paired": report.head is not None,
        "verdict": report.verdict.value,
        "empty": report.empty_sides,
        "lead": _lead(kernels, clock),
        "any_mark": any(each.marked for each in kernels),
        "times": times,
        "kernels": detailed[:DETAILED_KERNELS],
        "more_kernels": max(sum(bool(each.ranges) for each in kernels) - DETAILED_KERNELS, 0),
        "means": any(side.p95 is None for side in sides),
        "unfinished": sum(summary.unfinished for summary in report.sides.values()),
        # One kernel that has a table of its ranges needs no table of kernels.
        "lists_kernels": len(kernels) > min(len(detailed), 1),
        "explains_imbalance": not report.head and _imbalance(times["rows"][:1])["base"],
        "short": _short(report, times, detailed) if kernels else None,
    }


def _short(report: TraceReport, times: Values, detailed: list[Values]) -> Values | None:
    """A comment's table: the leading kernel's ranges, or else the kernels."""
    if report.head and report.verdict is Conclusion.INCONCLUSIVE:
        return None
    kernel = detailed[0] if detailed else None
    if report.head and kernel and kernel["time"] != times["rows"][0]:
        kernel = None
    whole = kernel["ranges"] if kernel else times
    rows = [row for row in whole["rows"] if row["mark"] or not report.head][:COMMENT_ROWS]
    return {
        "what": "range" if kernel else "kernel",
        "kernel": kernel["time"] if kernel and (times["count"] > 1 or not report.head) else None,
        "rows": rows,
        "imbalance": _imbalance(rows),
        "more": whole["marked" if report.head else "count"] - len(rows),
        "held": whole["count"] - whole["marked"],
    }


def _imbalance(rows: list[Values]) -> dict[str, bool]:
    """For each side, whether the tool measured any."""
    return {
        side: any(row[side] and (row[side]["warps"] or row[side]["blocks"]) for row in rows)
        for side in ("base", "head")
    }


def _kernel(kernel: KernelChange, time: Values, clock: Clock) -> Values:
    return {"time": time, "ranges": _rows(kernel.ranges, clock, ROWS)}


def _markers(markers: Sequence[tuple[str, int]]) -> list[Values]:
    return [{"name": label(name, _CELL_CHARACTERS), "count": n} for name, n in markers[:ROWS]]


def _lead(kernels: Sequence[KernelChange], clock: Clock) -> Values | None:
    """What to name first: the slower range or kernel, or failing that the faster one."""
    for mark in (Mark.SLOWER, Mark.FASTER):
        for kernel in kernels:
            if any(change.mark is mark for change in kernel.marked):
                kinds = (mark, Mark.NEW if mark is Mark.SLOWER else Mark.VANISHED)
                inside = next((each for each in kernel.ranges if each.mark in kinds), None)
                return {
                    "mark": mark.value,
                    "kernel": _row(kernel.time, clock, 0),
                    "range": inside and _row(inside, clock, 0),
                }
    return None


def _rows(changes: Sequence[Change], clock: Clock, most: int) -> Values:
    longest = max((abs(change.gained) for change in changes if change.mark), default=0)
    rows = [_row(change, clock, longest) for change in changes[:most]]
    return {
        "rows": rows,
        "imbalance": _imbalance(rows),
        "more": len(changes) - len(rows),
        "count": len(changes),
        "marked": sum(bool(change.mark) for change in changes),
        **{mark.value: _named(changes[most:], mark) for mark in (Mark.NEW, Mark.VANISHED)},
    }


def _named(changes: Sequence[Change], mark: Mark) -> list[str]:
    return [label(each.name, _CELL_CHARACTERS) for each in changes if each.mark is mark][:ROWS]


def _row(change: Change, clock: Clock, longest: float) -> Values:
    before = change.base.typical if change.base else 0
    sign = "+" if change.gained > 0 else "-"
    return {
        "name": label(change.name, _NAME_CHARACTERS),
        "short": label(change.name, _CELL_CHARACTERS),
        "mark": change.mark and change.mark.value,
        "bar": bar(abs(change.gained) / longest) if change.mark and longest else "",
        "gained": sign + duration(abs(change.gained), clock),
        "percent": f"{change.gained / before:+,.0%}" if before else None,
        "base": change.base and _cells(change.base, clock),
        "head": change.head and _cells(change.head, clock),
    }


def _cells(timing: Timing, clock: Clock) -> Values:
    def ratio(value: float | None) -> str:
        return "" if value is None else f"{value:.2f}"

    return {
        "count": timing.count,
        "median": duration(timing.median, clock),
        "p95": "" if timing.p95 is None else duration(timing.p95, clock),
        "own": duration(timing.own, clock),
        "total": duration(timing.total, clock),
        "share": f"{timing.share:.1%}",
        "warps": ratio(timing.warp_imbalance),
        "blocks": ratio(timing.block_imbalance),
    }
