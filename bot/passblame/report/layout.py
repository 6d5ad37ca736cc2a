"""What templates need beyond the facts: counts, groups, and how much detail fits."""

from collections import Counter
from itertools import islice
from typing import Any

from passblame.compare import Finding, Status
from passblame.report import states
from passblame.report.costs import trace_report, traced_name
from passblame.report.facts import Facts, report_facts
from passblame.report.model import Cause, Report
from passblame_runner.records import Kind

MAX_ROWS = 50  # of any list or table
UNCALIBRATED = {"sm_100", "sm_120"}  # their PTX has instructions that were never held against a GPU

_FULL = {
    "blocks": 10,  # findings shown in full; the next ones get a row each
    "evidence": 10,  # of those blocks, how many carry their folded evidence
    "rows": MAX_ROWS,
    "bug_reports": True,
    "lists": True,
}
# What goes when the report is too long, in this order. Each step keeps the earlier ones.
_CUTS: tuple[tuple[str, Facts], ...] = (
    ("bug-reports", {"bug_reports": False}),
    ("later-evidence", {"evidence": 3}),
    ("lists", {"lists": False}),
    ("later-evidence", {"evidence": 1}),
    ("findings", {"blocks": 3, "rows": 10}),
    ("evidence", {"evidence": 0}),
    ("findings", {"blocks": 1, "rows": 1}),
    ("findings", {"blocks": 0, "rows": 0}),
)


def levels(**full: int) -> list[Facts]:
    found: list[Facts] = [{"show": _FULL | full, "dropped": []}]
    for name, cut in _CUTS:
        dropped = list(dict.fromkeys([*found[-1]["dropped"], name]))
        found.append({"show": found[-1]["show"] | cut, "dropped": dropped})
    return found


def _group(finding: Finding) -> str:
    if finding.accepted is not None:
        return "accepted"
    return "open" if finding.is_open else finding.status.value


def template_values(report: Report) -> Facts:
    counts = Counter(_group(cause.finding) for cause in report.causes)
    shown = [
        cause
        for group in counts
        for cause in islice((c for c in report.causes if _group(c.finding) == group), 2 * MAX_ROWS)
    ]
    values = report_facts(report, shown, MAX_ROWS)
    _add_trace_tables(values, report, shown)
    for finding in (*values["findings"], *values["accepted"]):
        finding |= states.of_finding(finding)
        finding["tests"] = finding["tests"][:MAX_ROWS]
        finding["count_elsewhere"] = {k: len(v) for k, v in finding.pop("tests_elsewhere").items()}
    unsettled = [cause.finding for cause in report.causes if cause.finding.is_open]
    new = [finding for finding in unsettled if finding.status is Status.NEW]
    cells = values["cells"]
    heads = [cell["head"] for cell in cells if cell["head"]]
    lost: dict[str, dict[str, None]] = {}
    for cell in cells:
        cell |= states.of_cell(cell)
        for how, tests in cell.pop("lost_tests").items():
            lost.setdefault(how, {}).update(dict.fromkeys(tests))
    values |= {
        "open": [each for each in values["findings"] if each["unsettled"]],
        "settled": [each for each in values["findings"] if not each["unsettled"]],
        "counts": {name: counts[name] for name in ("open", "accepted", *map(str, Status))}
        | {"new": len(new), "suspected": len(unsettled) - len(new)}
        | {"not_open": len(report.causes) - len(unsettled)},
        "blocking": dict(Counter(finding.kind.value for finding in new if finding.blocking)),
        "advisory": dict(Counter(finding.kind.value for finding in new if not finding.blocking)),
        "lost": sum(finding.kind is Kind.LOST_COVERAGE for finding in unsettled),
        "lost_count": len({t for f in unsettled if f.kind is Kind.LOST_COVERAGE for t in f.tests}),
        "fewer_tests": max((cell["fewer_tests"] for cell in cells), default=0),
        "cells_done": sum(cell["state"] != "pending" for cell in cells),
        "troubled_cells": [cell for cell in cells if cell["failure"] is not None or cell["doubts"]],
        "unclean_cells": [cell for cell in cells if cell["verdict"] != "clean"],
        "profiled_cells": [cell for cell in cells if cell["profile"]],
        "has_base": any(cell["has_base"] for cell in cells) or report.base_commit is not None,
        "without_gpu": any(head["device"] == "cpu" for head in heads),
        "uncalibrated": sorted(
            {head["arch"] for head in heads if head["device"] == "cpu"} & UNCALIBRATED
        ),
        "imported": any(head["tool"] for head in heads),
        "oracles": sorted(
            {str(each["oracle"]) for head in heads for each in head["compilers"]} or {"source"}
        ),
        "lost_tests": {
            how: {"count": len(tests), "tests": list(islice(tests, MAX_ROWS))}
            for how, tests in lost.items()
        },
        "differences": _differences(cells),
    }
    return values | states.of_report(values)


def _add_trace_tables(values: Facts, report: Report, causes: list[Cause]) -> None:
    """A kernel's table goes beside its slowdown. The cell gets one for what none explains."""
    findings = {each["id"]: each for each in (*values["findings"], *values["accepted"])}
    for finding in findings.values():
        finding["trace"] = None
    for cell, facts in zip(report.cells, values["cells"], strict=True):
        if cell.comparison is None or (tracing := cell.comparison.tracing) is None:
            continue
        from passblame.report import traces  # numpy, which only a trace needs

        traced, shown = trace_report(tracing), set()
        for finding in (cause.finding for cause in causes if cause.cell is cell):
            slower = finding.is_open and finding.kind is Kind.SLOWDOWN
            if (
                slower
                and finding.kernel_name
                and (name := traced_name(tracing, finding.kernel_name))
            ):
                findings[finding.id]["trace"] = traces.template_values(traced, name)
                shown.add(name)
        rest = [each for each in traced.comparison.kernels if each.name not in shown]
        table = None
        if not shown:
            table = traces.template_values(traced)
        elif rest and rest[0].marked:
            table = traces.template_values(traced, rest[0].name)
        facts["trace"] = facts["trace"] | {"kernels": [], "table": table}


def _differences(cells: list[Facts]) -> list[Any]:
    """Each once, whatever the number of cells that have it."""
    found = {tuple(each.values()): each for cell in cells for each in cell["differences"]}
    return list(found.values())
