"""The files that show a trace's events."""

from pathlib import Path

from passblame.report.traces.report import TraceReport
from passblame_runner.traces import Trace

PAGE_FILE = "trace.html"
PERFETTO_FILE = "trace.perfetto.json"
# Near the start of each, so that another tool's file of the same name is not taken for ours.
MARKS = {PAGE_FILE: b'name="generator" content="passblame"', PERFETTO_FILE: b'"writer":"passblame"'}


def write_files(
    out: Path, report: TraceReport, base: Trace, head: Trace | None = None
) -> tuple[Path, Path]:
    """Writes the page and the Perfetto file of the traces that the report was made from."""
    from passblame.report.traces.page import page_html  # Jinja, which the JSON view does without
    from passblame.report.traces.perfetto import perfetto_json

    traces = {"base": base} | ({"head": head} if head else {})
    out.mkdir(parents=True, exist_ok=True)
    page, perfetto = out / PAGE_FILE, out / PERFETTO_FILE
    page.write_text(page_html(report, traces), encoding="utf-8", errors="replace")
    perfetto.write_text(perfetto_json(report, traces), encoding="utf-8")
    return page, perfetto
