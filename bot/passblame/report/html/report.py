"""What the HTML view of a report needs beyond the comment's values: the artifacts."""

import json
from typing import Protocol

from passblame.compare.model import Tracing
from passblame.report import CellResult, Report
from passblame.report.costs import trace_report
from passblame.report.downloads import artifact_name
from passblame.report.html.frame import frame_size
from passblame.report.html.page import Values
from passblame.report.layout import template_values
from passblame.results.archive import ARTIFACT_NAME

MAX_TESTS = 1000  # listed for one finding
MAX_STEPS_BYTES = 8 << 20  # of pass-by-pass diffs, in one report
MAX_STEPS, MAX_STEP_LINES = 2000, 60_000


class Artifacts(Protocol):
    """Each method takes a well-formed name, and gives None for a file that is not to be had."""

    def read(self, cell: CellResult, name: str) -> bytes | None: ...

    def download(self, cell: CellResult, name: str, role: str) -> str | None:
        """An address for a link."""

    def frame(self, cell: CellResult, name: str) -> Values | None:
        """For a sandboxed frame: its `src`, or its `srcdoc`."""

    def series(self, cell: CellResult, keys: list[str]) -> dict[str, str]:
        """The addresses of those of a cell's series that have a page."""


def report_values(report: Report, artifacts: Artifacts, on_github: bool) -> Values:
    values: Values = template_values(report) | {"on_github": on_github}
    causes = {cause.finding.id: cause for cause in report.causes}
    steps = _Steps(artifacts)
    for finding in (*values["open"], *values["accepted"], *values["settled"]):
        cause = causes[finding["id"]]
        problem = cause.finding.problem
        files = {
            "bundle": problem.reproducer.bundle if problem.reproducer else None,
            "before": problem.ir_before,
            "after": problem.ir_after,
        }
        finding["files"] = _downloads(artifacts, cause.cell, files)
        finding["steps"] = steps.of(cause.cell, finding.get("ir_steps"))
        finding["all_tests"] = cause.tests[:MAX_TESTS]
        keys = [row["series"] for row in finding["rows"]]
        finding["series"] = artifacts.series(cause.cell, keys) if keys else {}
    with_findings = {name for finding in values["open"] for name in finding["cells"]}
    for cell, facts in zip(report.cells, values["cells"], strict=True):
        # A finding that does not block leaves a cell clean, but it must not look so.
        doubtful = facts["verdict"] != "regressed" and cell.name in with_findings
        settled = "inconclusive" if doubtful else facts["verdict"] or "inconclusive"
        facts["shown_as"] = "running" if cell.pending else settled
        if tracing := cell.comparison and cell.comparison.tracing:
            facts["timeline"] = _timeline(artifacts, cell, tracing.page)
            facts["trace_tables"] = _trace_tables(tracing)
            facts["files"] = _downloads(artifacts, cell, {"perfetto": tracing.perfetto})
    values["has_logs"] = any(each["log"] for cell in values["cells"] for each in cell["doubts"])
    return {"report": values, **values}


def _timeline(artifacts: Artifacts, cell: CellResult, name: str | None) -> Values | None:
    if not name or not ARTIFACT_NAME.fullmatch(name) or not (page := artifacts.read(cell, name)):
        return None
    size = frame_size(page)
    source = size and artifacts.frame(cell, name)
    return source | size if source and size else None


def _trace_tables(tracing: Tracing) -> Values:
    from passblame.report import traces  # numpy, which only a trace needs

    return traces.template_values(trace_report(tracing))


def _downloads(artifacts: Artifacts, cell: CellResult, names: dict[str, str | None]) -> Values:
    return {
        role: {"name": artifact_name(name, role), "url": url}
        for role, name in names.items()
        if name and ARTIFACT_NAME.fullmatch(name) and (url := artifacts.download(cell, name, role))
    }


class _Steps:
    """Reads the pass-by-pass diffs. The weightiest findings come first, and share one budget."""

    def __init__(self, artifacts: Artifacts) -> None:
        self._artifacts = artifacts
        self._bytes, self._steps, self._lines = MAX_STEPS_BYTES, MAX_STEPS, MAX_STEP_LINES

    def of(self, cell: CellResult, name: str | None) -> Values | None:
        """Either `passes`, or in `trouble` why there are none."""
        if not name or not ARTIFACT_NAME.fullmatch(name):
            return None
        content = self._artifacts.read(cell, name) if self._bytes > 0 else b""
        if content is None:
            return {"passes": [], "trouble": "missing"}
        self._bytes -= len(content) + 1
        passes = _parse(content) if self._bytes >= 0 else []
        if passes is None:
            return {"passes": [], "trouble": "damaged"}
        self._steps -= len(passes)
        if self._bytes < 0 or self._steps < 0:
            return {"passes": [], "trouble": "too-large", "file": self._file(cell, name)}
        for step in sorted(passes, key=lambda step: not step["culprit"]):
            lines = step["diff"].count("\n") + 1
            step["shown"] = lines <= self._lines
            self._lines -= lines if step["shown"] else 0
        whole = all(step["shown"] for step in passes)
        return {"passes": passes, "file": None if whole else self._file(cell, name)}

    def _file(self, cell: CellResult, name: str) -> Values | None:
        return _downloads(self._artifacts, cell, {"passes": name}).get("passes")


def _parse(content: bytes) -> list[Values] | None:
    try:
        listed = json.loads(content)
    except (ValueError, RecursionError):
        return None
    if not isinstance(listed, list):
        return None
    passes = []
    for step in listed:
        match step:
            case {"pass": str(name), "stage": str() | None, "culprit": bool(), "diff": str(diff)}:
                counts = {sign: f"\n{diff}".count(f"\n{sign}") for sign in "+-"}
                passes.append(
                    {"name": name, "stage": step["stage"], "culprit": step["culprit"], "diff": diff}
                    | {"added": counts["+"], "removed": counts["-"]}
                )
            case _:
                return None
    return passes
