"""The views of traces. All but the files of `write_files` need only summaries."""

from passblame.report.traces.files import write_files
from passblame.report.traces.report import TraceReport
from passblame.report.traces.views import render, render_table, template_values

__all__ = ["TraceReport", "render", "render_table", "template_values", "write_files"]
